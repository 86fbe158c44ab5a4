/* Large files by their blocks. */
#include "services/common/blocks.h"

int blocks_read(int fd, void *data, size_t size, off_t at) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, at + (off_t)done);
        if (count <= 0)
            return count < 0 ? negative_errno() : -ENODATA;
        done += (size_t)count;
    }
    return 0;
}

int blocks_write(int fd, const void *data, size_t size, off_t at) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)data + done, size - done, at + (off_t)done);
        if (count <= 0)
            return count < 0 ? negative_errno() : -ENOSPC;
        done += (size_t)count;
    }
    return 0;
}

static int write_differences(int fd, const char *old, const char *data, size_t size, off_t at) {
    int r = 0;

    for (size_t first = 0, end; r >= 0 && first < size; first = end + BLOCK_BYTES) {
        for (end = first; end < size && memcmp(old + end, data + end, BLOCK_BYTES) != 0;)
            end += BLOCK_BYTES;
        r = blocks_write(fd, data + first, end - first, at + (off_t)first);
    }
    return r;
}

static bool chunk_is_hole(int fd, off_t at) {
    off_t data = lseek(fd, at, SEEK_DATA);

    if (data < 0 && errno == ENXIO)
        data = lseek(fd, 0, SEEK_END);
    return data >= at + (off_t)BLOCKS_CHUNK;
}

int blocks_update(int fd, int reference, const char *data, size_t size, off_t at) {
    static char zeroes[BLOCKS_CHUNK]; /* not const, which would put it in the program's file */
    AUTO_FREE char *old = must(malloc(MIN_OF(size, BLOCKS_CHUNK) + 1));
    int r = 0;

    for (size_t done = 0; r >= 0 && done < size; done += BLOCKS_CHUNK) {
        size_t piece = MIN_OF(size - done, BLOCKS_CHUNK);
        off_t place = at + (off_t)done;
        /* Most of a guest's memory is a hole, and reading that fills the page cache with zeroes. */
        if (piece == BLOCKS_CHUNK && chunk_is_hole(reference, place))
            r = write_differences(fd, zeroes, data + done, piece, place);
        else if ((r = blocks_read(reference, old, piece, place)) >= 0)
            r = write_differences(fd, old, data + done, piece, place);
    }
    return r;
}

int blocks_next(int fd, off_t *at) {
    off_t first = lseek(fd, *at, SEEK_DATA);
    off_t end = first < 0 ? first : lseek(fd, first, SEEK_HOLE);

    if (end < 0)
        return errno == ENXIO ? 0 : negative_errno();
    *at = first;
    return (int)MIN_OF((size_t)(end - first), BLOCKS_CHUNK);
}
