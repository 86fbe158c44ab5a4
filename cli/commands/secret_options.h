/* The options of a secret's kind, from the command line. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"

/* Whether the secret stands on the sandbox's identity, so that there is no value to read. */
bool secret_is_keyless(const Arguments *arguments);
/* Checks the value where that needs no server, and adds "options" to the definition. */
int secret_options_pack(const Arguments *arguments, const char *value, json_object *definition,
                        Error *error);
