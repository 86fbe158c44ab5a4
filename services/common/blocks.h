/* Large files by their blocks. Where a file is a reflink, each block that is left alone stays
 * shared with its parent. These calls block. */
#pragma once

#include <sys/types.h>

#include "libipc/base.h"

#define BLOCK_BYTES ((size_t)4096)
#define BLOCKS_CHUNK MIB

/* -ENODATA if the file ends first. */
int blocks_read(int fd, void *data, size_t size, off_t at);
int blocks_write(int fd, const void *data, size_t size, off_t at);

/* Writes only the blocks that differ from those of the reference, which has the same contents as
 * the file, and may be the file itself. The place and the size are whole blocks. */
int blocks_update(int fd, int reference, const char *data, size_t size, off_t at);

/* Skips a hole, and returns how many bytes of data follow, up to BLOCKS_CHUNK. 0 at the end. */
int blocks_next(int fd, off_t *at);
