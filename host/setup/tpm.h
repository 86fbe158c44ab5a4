/* credd's master keys as a systemd credential, which only this host's TPM opens. Only the default
 * installation has one, since only it runs under systemd. */
#pragma once

#include "host/base/installation.h"

bool tpm_has_keys(const Installation *installation);
/* Replaces the master key. After a failure or a kill, the next call finishes the work. */
int tpm_rotate(const Installation *installation, Error *error);
