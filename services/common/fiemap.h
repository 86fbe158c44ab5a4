/* Where a file's blocks are on the disk, as btrfs tells any process. This blocks. */
#pragma once

#include "services/common/buffer.h"

typedef struct Extent {
    uint64_t start, length;
    bool shared;     /* another file may have it too */
    bool pending;    /* it is still in the page cache, so it has no address and statfs() lacks it */
    bool packed;     /* it is compressed, so only its start is known */
    uint64_t offset; /* in its file */
} Extent;

/* Calls the function for each extent, in order. The file's first block may be kept with its
 * metadata, and then has none. */
int file_each_extent(int file, void (*visit)(const Extent *extent, void *userdata), void *userdata);
/* Appends them to the buffer, as an array. */
int file_list_extents(int file, Buffer *out);
