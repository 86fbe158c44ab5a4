/* Where a file's blocks are on the disk. */
#include "services/common/fiemap.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#define EXTENTS_PER_CALL 2048

int file_each_extent(int file, void (*visit)(const Extent *extent, void *userdata),
                     void *userdata) {
    AUTO_FREE struct fiemap *map =
        must(calloc(1, sizeof(*map) + EXTENTS_PER_CALL * sizeof(map->fm_extents[0])));

    for (uint64_t at = 0;;) {
        *map = (struct fiemap){at, FIEMAP_MAX_OFFSET - at, .fm_extent_count = EXTENTS_PER_CALL};
        if (ioctl(file, FS_IOC_FIEMAP, map) < 0)
            return negative_errno();

        for (size_t i = 0; i < map->fm_mapped_extents; i++) {
            const struct fiemap_extent *found = &map->fm_extents[i];
            uint32_t flags = found->fe_flags;

            if (!(flags & FIEMAP_EXTENT_DATA_INLINE))
                visit(&(Extent){found->fe_physical, found->fe_length, flags & FIEMAP_EXTENT_SHARED,
                                flags & FIEMAP_EXTENT_UNKNOWN, flags & FIEMAP_EXTENT_ENCODED,
                                found->fe_logical},
                      userdata);
            at = found->fe_logical + found->fe_length;
        }
        if (map->fm_mapped_extents < EXTENTS_PER_CALL)
            return 0;
    }
}

static void append(const Extent *extent, void *out) {
    buffer_append(out, extent, sizeof(*extent));
}

int file_list_extents(int file, Buffer *out) {
    return file_each_extent(file, append, out);
}
