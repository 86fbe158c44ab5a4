/* What OpenID providers publish, and the checking of their tokens against that. Workers read all of
 * it. For use in tasks. */
#pragma once

#include "services/common/task.h"

/* Yields the issuer's endpoints, a "scope" to ask for, and perhaps a "client_auth". */
int provider_describe(const char *issuer, json_object **ret, Error *error);
/* The parameters are those of the errand "oidc.verify", without the keys. The error has the code
 * ERR_UNAUTHENTICATED if the token is at fault. */
int provider_verify(json_object *params, Answer *ret, Error *error);
