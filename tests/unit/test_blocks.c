/* services/common/blocks.c */
#include <sys/mman.h>

#include "services/common/blocks.h"
#include "tests/unit/support.h"

#define SIZE (4 * BLOCKS_CHUNK)

static int sparse_file(size_t size) {
    int fd = memfd_create("blocks", MFD_CLOEXEC);

    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    return fd;
}

static void an_update_leaves_the_data_and_keeps_the_holes(void **state) {
    AUTO_CLOSE int fd = sparse_file(SIZE);
    AUTO_FREE char *data = calloc(1, SIZE);
    AUTO_FREE char *found = malloc(SIZE);

    /* The second chunk is a hole but for its last byte, which has to become zero again. */
    assert_int_equal(blocks_write(fd, "x", 1, 2 * BLOCKS_CHUNK - 1), 0);
    data[BLOCK_BYTES] = data[SIZE - 1] = 'y';
    assert_int_equal(blocks_update(fd, fd, data, SIZE, 0), 0);
    assert_int_equal(lseek(fd, 2 * BLOCKS_CHUNK, SEEK_HOLE), 2 * BLOCKS_CHUNK);
    assert_int_equal(blocks_read(fd, found, SIZE, 0), 0);
    assert_memory_equal(found, data, SIZE);
}

static void the_end_of_a_file_is_no_hole(void **state) {
    AUTO_CLOSE int fd = sparse_file(SIZE - BLOCK_BYTES);
    AUTO_FREE char *data = calloc(1, SIZE);

    assert_int_equal(blocks_update(fd, fd, data, SIZE, 0), -ENODATA);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_update_leaves_the_data_and_keeps_the_holes),
        cmocka_unit_test(the_end_of_a_file_is_no_hole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
