/* The lines that point a shell at an installation, for `bulkhead env` and `key create --exports`.
 */
#pragma once

#include "cli/client/api.h"

/* The public keys are those of api_public_keys(). */
void exports_print(const char *url, const char *key, const char *e2b_key, json_object *public_keys);
/* Makes the key for E2B_API_KEY, and yields it allocated. */
int e2b_key_create(Api *admin, char **ret, Error *error);
/* Where another machine finds this one's API. */
int remote_url(const Api *api, char **ret, Error *error);
