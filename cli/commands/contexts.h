/* Saved contexts: an installation's address, key and roots under a name. */
#pragma once

#include "cli/base/arguments.h"

/* Puts the context that applies, if any, into this process's environment. */
int context_apply(const Arguments *arguments, Error *error);
