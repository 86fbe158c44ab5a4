/* Symmetric cryptography: AES-256-GCM with random nonces, and HMAC-SHA256. */
#pragma once

#include "services/common/buffer.h"

#define KEY_SIZE 32
#define MAC_SIZE 32
#define MAC_TEXT_SIZE (2 * MAC_SIZE + 1)
/* A box is a nonce, the ciphertext and a tag. */
#define BOX_NONCE_SIZE 12
#define BOX_TAG_SIZE 16
#define BOX_OVERHEAD (BOX_NONCE_SIZE + BOX_TAG_SIZE)

/* Appends the box, which opens only with the same key and context. */
void box_close(const void *key, const char *context, const void *data, size_t size, Buffer *out);
/* Writes the box's size less BOX_OVERHEAD. -EBADMSG if it is not authentic. */
int box_open(const void *key, const char *context, const void *box, size_t size, void *out);

/* The MAC of the context, with its NUL, followed by the data. */
void mac_compute(const void *key, const char *context, const void *data, size_t size, void *out);
/* The same in hexadecimal digits. The output may be the context. */
void mac_format(const void *key, const char *context, const void *data, size_t size,
                char out[static MAC_TEXT_SIZE]);
