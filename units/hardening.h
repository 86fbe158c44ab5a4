/* The lines of a systemd unit that confine it, derived from a policy. */
#pragma once

#include "policy/policy.h"

/* Prints them on stdout. The policy is that of the unit's most privileged process, since every
 * process starts with what the unit has, and then confines itself further. */
void hardening_print(const Policy *policy);
