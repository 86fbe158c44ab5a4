/* A browser's session key, in two halves. */
#include "services/api/wire/session.h"

#include "services/common/base64.h"

static void mix(uint8_t bytes[static KEY_BYTES], const uint8_t pad[static KEY_BYTES]) {
    for (size_t i = 0; i < KEY_BYTES; i++)
        bytes[i] ^= pad[i];
}

SessionHalves session_split(const char *key) {
    uint8_t bytes[KEY_BYTES];
    uint8_t pad[KEY_BYTES];
    SessionHalves halves;

    if (hex_decode(key + strlen(KEY_PREFIX), bytes, KEY_BYTES) < 0)
        abort();
    random_bytes(pad, KEY_BYTES);
    mix(bytes, pad);
    hex_encode(bytes, KEY_BYTES, halves.cookie);
    hex_encode(pad, KEY_BYTES, halves.proof);
    return halves;
}

int session_join(const char *cookie, const char *proof, char ret[static SESSION_KEY_SIZE]) {
    uint8_t bytes[KEY_BYTES];
    uint8_t pad[KEY_BYTES];

    if (hex_decode(cookie, bytes, KEY_BYTES) < 0 || hex_decode(proof, pad, KEY_BYTES) < 0)
        return -EINVAL;
    mix(bytes, pad);
    hex_encode(bytes, KEY_BYTES, stpcpy(ret, KEY_PREFIX));
    return 0;
}
