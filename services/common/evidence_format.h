/* What the writer and the verifier of evidence agree on. docs/evidence.md has the format. */
#pragma once

#include <nettle/eddsa.h>

#include "services/common/digest.h"

#define EVIDENCE_FORMAT_NAME "bulkhead evidence "
#define EVIDENCE_FORMAT EVIDENCE_FORMAT_NAME "1"
/* Each line but the last is this, its link, LINK_CLOSING and the rest of an object. */
#define LINK_OPENING "{\"link\":\""
#define LINK_CLOSING "\","
#define LINK_LENGTH ((size_t)2 * SHA256_DIGEST_SIZE)
/* What is signed is this and the last link. */
#define SIGNED_PREFIX EVIDENCE_FORMAT " "

/* A public key in PEM is these lines around the base64 of KEY_INFO and the key. */
#define KEY_PEM_BEGIN "-----BEGIN PUBLIC KEY-----"
#define KEY_PEM_END "-----END PUBLIC KEY-----"
#define KEY_INFO "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"
#define KEY_INFO_SIZE (sizeof(KEY_INFO) - 1)

/* Replaces a link, which is "" at first, with that of the next line. */
static inline void link_advance(char link[static DIGEST_TEXT_SIZE], const char *rest, size_t size) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, strlen(link), (const uint8_t *)link);
    sha256_update(&hash, size, (const uint8_t *)rest);
    sha256_digest(&hash, sizeof(digest), digest);
    hex_encode(digest, sizeof(digest), link);
}
