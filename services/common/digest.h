/* Hashing and comparing text. */
#pragma once

#include <nettle/memops.h>
#include <nettle/sha2.h>

#include "services/common/id.h"

#define DIGEST_TEXT_SIZE (2 * SHA256_DIGEST_SIZE + 1)

/* SHA-256, in hexadecimal. */
static inline void digest_text(const char *text, char out[static DIGEST_TEXT_SIZE]) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, strlen(text), (const uint8_t *)text);
    sha256_digest(&hash, sizeof(digest), digest);
    hex_encode(digest, sizeof(digest), out);
}

/* Its time does not tell how much of the secret was right. The first may be NULL. */
static inline bool secret_equals(const char *given, const char *secret) {
    return given && strlen(given) == strlen(secret) && memeql_sec(given, secret, strlen(secret));
}
