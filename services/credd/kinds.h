/* The kinds of secret, and what each needs in its value, its options and its bindings. */
#pragma once

#include "services/common/secret.h"
#include "services/credd/binding.h"

/* As an entry of the store, or a definition, names it. */
const char *kind_of(json_object *entry);
/* Checks an entry that is about to be stored. */
int kind_check_value(json_object *entry, const char *value, Error *error);
int kind_check_bindings(json_object *entry, Error *error);
/* Adapts bindings that have just been parsed. */
void kind_adapt(json_object *entry, Bindings *bindings);
/* The names of the variables in which a sandbox gets a placeholder, or NULL. */
json_object *kind_variables(json_object *entry);
/* Yields what a worker needs to use the value, as worker/worker.h describes. */
json_object *kind_render(json_object *entry, const Binding *binding, const char *value);
/* Whether a release without kinds would misread the entry. */
bool kind_is_extended(json_object *entry);
