/* Base64 with the standard alphabet and padding, and hexadecimal digits. */
#include "services/common/base64.h"

#include <ctype.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const void *data, size_t size) {
    char *text = must(malloc((size + 2) / 3 * 4 + 1));
    const uint8_t *bytes = data;
    char *out = text;

    for (size_t at = 0; at < size; at += 3, out += 4) {
        size_t count = MIN_OF(size - at, 3);
        uint32_t group = 0;

        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        memset(out, '=', 4);
        for (size_t i = 0; i <= count; i++)
            out[i] = alphabet[group >> (18 - 6 * i) & 63];
    }
    *out = '\0';
    return text;
}

int base64_decode(const char *text, Buffer *out) {
    size_t digits = strspn(text, alphabet);
    size_t padding = strspn(text + digits, "=");
    uint32_t group = 0;
    unsigned bits = 0;

    if (text[digits + padding] || padding > 2 || (digits + padding) % 4 != 0)
        return -EINVAL;
    for (size_t i = 0; i < digits; i++) {
        group = group << 6 | (uint32_t)(strchr(alphabet, text[i]) - alphabet);
        if ((bits += 6) >= 8) {
            bits -= 8;
            buffer_append(out, &(uint8_t){(uint8_t)(group >> bits)}, 1);
            group &= (1U << bits) - 1;
        }
    }
    return group == 0 ? 0 : -EINVAL;
}

static unsigned digit_value(char digit) {
    return (unsigned)(digit <= '9' ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10);
}

int hex_decode(const char *text, void *out, size_t size) {
    if (strspn(text, "0123456789abcdefABCDEF") != 2 * size || text[2 * size])
        return -EINVAL;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] =
            (uint8_t)(digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]));
    return 0;
}
