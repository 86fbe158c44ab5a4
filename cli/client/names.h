/* Finds sandboxes by name, by the start of an id, and by labels. */
#pragma once

#include "cli/client/api.h"
#include "services/common/id.h"
#include "services/common/string_list.h"

/* Yields the sandbox of just that name, or NULL. */
int sandbox_named(Api *api, const char *name, json_object **ret, Error *error);
/* Takes an id, a name, or at least four letters that begin one id alone. */
int sandbox_resolve(Api *api, const char *text, char id[static ID_SIZE], Error *error);
/* Adds those that have all of the labels. The states are optional. */
int sandboxes_find(Api *api, json_object *labels, const char *states, const char *owner,
                   json_object *sandboxes, Error *error);
