/* Finds and revokes the secrets that users have set. For use in tasks. */
#pragma once

#include "services/api/wire/json.h"

/* Yields them as credd's "secret.owned" does. The project and the user may be NULL, for all. */
int owned_secrets_list(const char *organisation, const char *project, const char *user,
                       json_object **ret, Error *error);
/* Whether one of them serves only its owner or one sandbox. */
bool owned_secret_is_private(json_object *secret);
/* Revokes those that are private. */
int owned_secrets_revoke(const char *organisation, const char *project, const char *user,
                         Error *error);
