/* Checks a signed token as OpenID Connect Core 1.0, section 3.1.3.7, has it. It is pure. */
#pragma once

#include "libipc/fields.h"
#include "services/common/digest.h"

/* By this much the issuer's clock and the host's may differ. */
#define CLOCK_SKEW_SECONDS 60

typedef struct Expected {
    json_object *keys; /* an array of JWKs */
    const char *issuer, *audience;
    const char *nonce; /* or NULL */
    bool is_client;    /* the audience is a client, which the token must have been issued to */
    int64_t now;       /* in seconds */
} Expected;

/* Yields the claims, and a digest of what is signed. The error has the code ERR_STALE if none of
 * the keys has signed it, since the issuer may have new ones. */
int id_token_verify(const char *token, const Expected *expected, json_object **ret,
                    char ret_digest[static DIGEST_TEXT_SIZE], Error *error);
