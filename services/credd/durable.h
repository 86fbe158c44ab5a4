/* Files that survive a loss of power. These calls block. */
#pragma once

#include "services/common/buffer.h"

/* Creates or replaces a file in one step, and flushes it and its directory. */
int durable_replace(int directory, const char *name, const void *data, size_t size);

/* Appends a file's contents. -EFBIG if it has more than that many bytes. */
int durable_read(int directory, const char *name, size_t most, Buffer *out);
