/* How the client stores and lists secrets. */
#pragma once

#include "cli/client/api.h"

/* The allocated path and query of a secret in the API, or of the list for a name of NULL. */
char *secret_route(const char *name, const char *scope, const char *sandbox);
/* Adds those of the scopes above the key's own to the array. */
int secrets_list_wider(Api *api, json_object *secrets, Error *error);
/* Seals the definition to credd, and sends it. The scope and the sandbox may be NULL. */
int secret_store(Api *api, const char *name, const char *scope, const char *sandbox,
                 json_object *definition, Error *error);
/* Seals a sink's definition, and yields the body of the request that stores it. */
int sink_seal(Api *api, const char *name, json_object *definition, json_object **ret, Error *error);
