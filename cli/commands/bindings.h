/* A secret's bindings, from the options of `secret set` and the list of known services. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"

/* Adds "bindings" to the definition, and the "variables" of a service. */
int bindings_pack(const Arguments *arguments, json_object *definition, Error *error);
