/* Strict base64 and hexadecimal, by nettle. */
#include "services/common/base64.h"

#include <nettle/base16.h>
#include <nettle/base64.h>

char *base64_encode(const void *data, size_t size) {
    char *text = must(calloc(BASE64_ENCODE_RAW_LENGTH(size) + 1, 1));

    base64_encode_raw(text, size, data);
    return text;
}

int base64_decode(const char *text, Buffer *out) {
    size_t length = strlen(text);
    uint8_t *room = (uint8_t *)buffer_reserve(out, BASE64_DECODE_LENGTH(length));
    struct base64_decode_ctx decoder;
    size_t size = 0;

    base64_decode_init(&decoder);
    /* nettle skips white space and takes "A===". Either makes the text too long for its bytes. */
    if (!base64_decode_update(&decoder, &size, room, length, text) ||
        !base64_decode_final(&decoder) || length != BASE64_ENCODE_RAW_LENGTH(size))
        return -EINVAL;
    out->size += size;
    return 0;
}

int hex_decode(const char *text, void *out, size_t size) {
    struct base16_decode_ctx decoder;

    /* nettle would skip white space, and write some bytes before it fails. */
    if (strspn(text, "0123456789abcdefABCDEF") != 2 * size || text[2 * size])
        return -EINVAL;
    base16_decode_init(&decoder);
    return base16_decode_update(&decoder, &size, out, 2 * size, text) ? 0 : -EINVAL;
}

char *base64_encode_for_url(const void *data, size_t size) {
    char *text = base64_encode(data, size);

    text[strcspn(text, "=")] = '\0';
    for (char *at = text; (at = strpbrk(at, "+/")); at++)
        *at = *at == '+' ? '-' : '_';
    return text;
}
