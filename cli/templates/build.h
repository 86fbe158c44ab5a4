/* Builds a template, as a command line describes it. */
#pragma once

#include "cli/base/arguments.h"
#include "cli/client/api.h"

/* The operands and options are those of `template build`. `only` is as for context_upload().
 * An Api that is still empty is opened. */
int template_build(Api *api, const Arguments *arguments, json_object *only, Error *error);
