/* Base64 with the standard alphabet and padding, and hexadecimal digits. */
#pragma once

#include "services/common/buffer.h"

/* Returns an allocated string. */
char *base64_encode(const void *data, size_t size);
/* The same in the alphabet for URLs, and without padding. */
char *base64_encode_for_url(const void *data, size_t size);
/* Appends the bytes. -EINVAL for anything but the one encoding that they have. */
int base64_decode(const char *text, Buffer *out);

/* -EINVAL unless the text is exactly twice that many digits. */
int hex_decode(const char *text, void *out, size_t size);
