/* Saved contexts: an installation's address, key and roots under a name. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"

/* Puts the context that applies, if any, into this process's environment. */
int context_apply(const Arguments *arguments, Error *error);
/* Saves a login in the context that the arguments name, or else in one that is called
 * "login". That becomes the current one. */
int context_store_login(const Arguments *arguments, const char *url, const char *key,
                        json_object *public_keys, Error *error);
/* Takes the key from each context that has it. */
int context_forget_key(const char *key, Error *error);
