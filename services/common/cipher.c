/* Symmetric cryptography. */
#include "services/common/cipher.h"

#include <nettle/gcm.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>

#include "services/common/id.h"

static void begin(struct gcm_aes256_ctx *state, const void *key, const uint8_t *nonce,
                  const char *context) {
    gcm_aes256_set_key(state, key);
    gcm_aes256_set_iv(state, BOX_NONCE_SIZE, nonce);
    gcm_aes256_update(state, strlen(context), (const uint8_t *)context);
}

static void finish(struct gcm_aes256_ctx *state, uint8_t tag[static BOX_TAG_SIZE]) {
    gcm_aes256_digest(state, BOX_TAG_SIZE, tag);
    explicit_bzero(state, sizeof(*state));
}

void box_close(const void *key, const char *context, const void *data, size_t size, Buffer *out) {
    AUTO_FREE uint8_t *box = must(malloc(size + BOX_OVERHEAD));
    struct gcm_aes256_ctx state;

    random_bytes(box, BOX_NONCE_SIZE);
    begin(&state, key, box, context);
    gcm_aes256_encrypt(&state, size, box + BOX_NONCE_SIZE, data);
    finish(&state, box + BOX_NONCE_SIZE + size);
    buffer_append(out, box, size + BOX_OVERHEAD);
}

int box_open(const void *key, const char *context, const void *box, size_t size, void *out) {
    const uint8_t *bytes = box;
    struct gcm_aes256_ctx state;
    uint8_t tag[BOX_TAG_SIZE];

    if (size < BOX_OVERHEAD)
        return -EBADMSG;
    begin(&state, key, bytes, context);
    gcm_aes256_decrypt(&state, size - BOX_OVERHEAD, out, bytes + BOX_NONCE_SIZE);
    finish(&state, tag);
    if (memeql_sec(tag, bytes + size - BOX_TAG_SIZE, BOX_TAG_SIZE))
        return 0;
    explicit_bzero(out, size - BOX_OVERHEAD);
    return -EBADMSG;
}

void mac_compute(const void *key, const char *context, const void *data, size_t size, void *out) {
    struct hmac_sha256_ctx state;

    hmac_sha256_set_key(&state, KEY_SIZE, key);
    hmac_sha256_update(&state, strlen(context) + 1, (const uint8_t *)context);
    hmac_sha256_update(&state, size, data);
    hmac_sha256_digest(&state, MAC_SIZE, out);
    explicit_bzero(&state, sizeof(state));
}

void mac_format(const void *key, const char *context, const void *data, size_t size,
                char out[static MAC_TEXT_SIZE]) {
    uint8_t mac[MAC_SIZE];

    mac_compute(key, context, data, size, mac);
    hex_encode(mac, sizeof(mac), out);
}
