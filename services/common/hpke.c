/* Public-key encryption of one message. The names are those of RFC 9180, sections 4 and 5. */
#include "services/common/hpke.h"

#include <nettle/chacha-poly1305.h>
#include <nettle/curve25519.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>

#include "services/common/id.h"

#define HASH_SIZE SHA256_DIGEST_SIZE
#define TAG_SIZE CHACHA_POLY1305_DIGEST_SIZE

typedef struct Bytes {
    const void *data;
    size_t size;
} Bytes;

#define LITERAL(text) ((Bytes){text, sizeof(text) - 1})
#define NOTHING LITERAL("")
#define KEM_SUITE LITERAL("HPKE-v1KEM\x00\x20")
#define SUITE LITERAL("HPKE-v1HPKE\x00\x20\x00\x01\x00\x03")

static void hmac(Bytes key, const Bytes *parts, size_t count, uint8_t *out, size_t size) {
    struct hmac_sha256_ctx state;

    hmac_sha256_set_key(&state, key.size, key.data);
    for (size_t i = 0; i < count; i++)
        hmac_sha256_update(&state, parts[i].size, parts[i].data);
    hmac_sha256_digest(&state, size, out);
    explicit_bzero(&state, sizeof(state));
}

static void labeled_extract(Bytes suite, Bytes salt, const char *label, Bytes ikm,
                            uint8_t out[static HASH_SIZE]) {
    const Bytes parts[] = {suite, {label, strlen(label)}, ikm};
    hmac(salt, parts, COUNT(parts), out, HASH_SIZE);
}

/* No output is longer than one hash, so HKDF needs only its first block. */
static void labeled_expand(Bytes suite, const uint8_t prk[static HASH_SIZE], const char *label,
                           Bytes info, uint8_t *out, uint8_t size) {
    const uint8_t length[] = {0, size};
    const Bytes parts[] = {{length, 2}, suite, {label, strlen(label)}, info, LITERAL("\x01")};
    hmac((Bytes){prk, HASH_SIZE}, parts, COUNT(parts), out, size);
}

/* One side's private key meets the other's public key. `both` is `enc` and the recipient's key. */
static int set_up(const uint8_t *ours, const uint8_t *theirs, Bytes both, HpkeContext context,
                  struct chacha_poly1305_ctx *cipher) {
    static const uint8_t zeroes[HPKE_KEY_SIZE];
    uint8_t schedule[1 + 2 * HASH_SIZE] = {0};
    struct {
        uint8_t dh[HPKE_KEY_SIZE], prk[HASH_SIZE], shared[HASH_SIZE], secret[HASH_SIZE];
        uint8_t key[CHACHA_POLY1305_KEY_SIZE], nonce[CHACHA_POLY1305_NONCE_SIZE];
    } keys;

    curve25519_mul(keys.dh, ours, theirs);
    if (memeql_sec(keys.dh, zeroes, sizeof(zeroes)))
        return -EBADMSG;
    labeled_extract(KEM_SUITE, NOTHING, "eae_prk", (Bytes){keys.dh, sizeof(keys.dh)}, keys.prk);
    labeled_expand(KEM_SUITE, keys.prk, "shared_secret", both, keys.shared, HASH_SIZE);

    labeled_extract(SUITE, NOTHING, "psk_id_hash", NOTHING, schedule + 1);
    labeled_extract(SUITE, NOTHING, "info_hash", (Bytes){context.info, strlen(context.info)},
                    schedule + 1 + HASH_SIZE);
    labeled_extract(SUITE, (Bytes){keys.shared, HASH_SIZE}, "secret", NOTHING, keys.secret);
    const Bytes info = {schedule, sizeof(schedule)};
    labeled_expand(SUITE, keys.secret, "key", info, keys.key, sizeof(keys.key));
    labeled_expand(SUITE, keys.secret, "base_nonce", info, keys.nonce, sizeof(keys.nonce));

    chacha_poly1305_set_key(cipher, keys.key);
    chacha_poly1305_set_nonce(cipher, keys.nonce);
    chacha_poly1305_update(cipher, strlen(context.aad), (const uint8_t *)context.aad);
    explicit_bzero(&keys, sizeof(keys));
    return 0;
}

void hpke_public_key(const uint8_t private_key[static HPKE_KEY_SIZE],
                     uint8_t out[static HPKE_KEY_SIZE]) {
    curve25519_mul_g(out, private_key);
}

int hpke_seal(const uint8_t public_key[static HPKE_KEY_SIZE], HpkeContext context, const void *data,
              size_t size, Buffer *out) {
    AUTO_FREE uint8_t *sealed = must(malloc(size + TAG_SIZE));
    struct chacha_poly1305_ctx cipher;
    uint8_t ephemeral[HPKE_KEY_SIZE];
    uint8_t both[2 * HPKE_KEY_SIZE];

    random_bytes(ephemeral, sizeof(ephemeral));
    hpke_public_key(ephemeral, both);
    memcpy(both + HPKE_KEY_SIZE, public_key, HPKE_KEY_SIZE);
    int r = set_up(ephemeral, public_key, (Bytes){both, sizeof(both)}, context, &cipher);
    explicit_bzero(ephemeral, sizeof(ephemeral));
    if (r < 0)
        return r;

    chacha_poly1305_encrypt(&cipher, size, sealed, data);
    chacha_poly1305_digest(&cipher, TAG_SIZE, sealed + size);
    explicit_bzero(&cipher, sizeof(cipher));
    buffer_append(out, both, HPKE_KEY_SIZE);
    buffer_append(out, sealed, size + TAG_SIZE);
    return 0;
}

int hpke_open(const uint8_t private_key[static HPKE_KEY_SIZE], HpkeContext context,
              const void *envelope, size_t size, Buffer *out) {
    struct chacha_poly1305_ctx cipher;
    uint8_t both[2 * HPKE_KEY_SIZE];
    uint8_t tag[TAG_SIZE];

    if (size < HPKE_KEY_SIZE + TAG_SIZE)
        return -EBADMSG;
    memcpy(both, envelope, HPKE_KEY_SIZE);
    hpke_public_key(private_key, both + HPKE_KEY_SIZE);
    int r = set_up(private_key, both, (Bytes){both, sizeof(both)}, context, &cipher);
    if (r < 0)
        return r;

    const uint8_t *sealed = (const uint8_t *)envelope + HPKE_KEY_SIZE;
    size_t length = size - HPKE_KEY_SIZE - TAG_SIZE;
    AUTO_FREE uint8_t *plain = must(malloc(length + 1));
    chacha_poly1305_decrypt(&cipher, length, plain, sealed);
    chacha_poly1305_digest(&cipher, TAG_SIZE, tag);
    explicit_bzero(&cipher, sizeof(cipher));
    if (!memeql_sec(tag, sealed + length, TAG_SIZE))
        return -EBADMSG;
    buffer_append(out, plain, length);
    return 0;
}
