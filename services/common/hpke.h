/* Public-key encryption of one message: HPKE (RFC 9180) in base mode, with DHKEM(X25519,
 * HKDF-SHA256), HKDF-SHA256 and ChaCha20-Poly1305. An envelope is `enc`, then the ciphertext. */
#pragma once

#include "services/common/buffer.h"

#define HPKE_KEY_SIZE 32

/* Both sides must give the same texts, which are not part of the envelope. */
typedef struct HpkeContext {
    const char *info;
    const char *aad;
} HpkeContext;

void hpke_public_key(const uint8_t private_key[static HPKE_KEY_SIZE],
                     uint8_t out[static HPKE_KEY_SIZE]);

/* Both append to the buffer, and fail with -EBADMSG. */
int hpke_seal(const uint8_t public_key[static HPKE_KEY_SIZE], HpkeContext context, const void *data,
              size_t size, Buffer *out);
int hpke_open(const uint8_t private_key[static HPKE_KEY_SIZE], HpkeContext context,
              const void *envelope, size_t size, Buffer *out);
