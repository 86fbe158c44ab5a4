/* Hashing, and comparing secrets. */
#pragma once

#include <nettle/memops.h>
#include <nettle/sha2.h>

#include "services/common/id.h"

#define DIGEST_TEXT_SIZE (2 * SHA256_DIGEST_SIZE + 1)
#define DIGEST_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* SHA-256. The last two write it in hexadecimal. */
static inline void digest_bytes(const void *data, size_t size,
                                uint8_t ret[static SHA256_DIGEST_SIZE]) {
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, size, data);
    sha256_digest(&hash, SHA256_DIGEST_SIZE, ret);
}

static inline void digest_in_hex(const void *data, size_t size, char ret[static DIGEST_TEXT_SIZE]) {
    uint8_t digest[SHA256_DIGEST_SIZE];

    digest_bytes(data, size, digest);
    hex_encode(digest, sizeof(digest), ret);
}

static inline void digest_text(const char *text, char out[static DIGEST_TEXT_SIZE]) {
    digest_in_hex(text, strlen(text), out);
}

/* Its time does not tell how much of the secret was right. The first may be NULL. */
static inline bool secret_equals(const char *given, const char *secret) {
    return given && strlen(given) == strlen(secret) && memeql_sec(given, secret, strlen(secret));
}
