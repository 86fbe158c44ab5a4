/* Signs a JSON Web Token (RFC 7519) with RS256. */
#pragma once

#include "libipc/fields.h"

/* Takes an RSA key in PEM, the key's id or NULL, and the claims, to which it adds "iat" and "exp".
 * The token is allocated. */
int jwt_sign(const char *pem, const char *key_id, json_object *claims, int64_t seconds, char **ret,
             Error *error);
