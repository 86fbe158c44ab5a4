/* Logins by OpenID Connect. Each is an API key of a user's that lasts while the provider renews it.
 * credd speaks to the provider, and this sees only who the person is. For use in tasks. */
#pragma once

#include "services/api/control/access/keys.h"

void sessions_start(void);

/* Takes what credd's "oidc.finish" yields. The project may be NULL. Yields the "key" and whose it
 * is. */
int session_open(json_object *person, const char *project, json_object **ret, Error *error);
/* Ends a login. Open requests are left to revocation.h. */
int session_close(const char *key_id, Error *error);
