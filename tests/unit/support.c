/* What several unit tests need. */
#include "tests/unit/support.h"

#include <ftw.h>

#include "services/common/files.h"

void check_contains(const char *text, const char *part, const char *file, int line) {
    if (!text || !strstr(text, part))
        fail_msg("%s:%d: \"%s\" lacks \"%s\"", file, line, text ? text : "(null)", part);
}

char *repeated(char character, size_t count) {
    return memset(must(calloc(1, count + 1)), character, count);
}

char *exact_copy(const char *data, size_t size) {
    return memcpy(must(malloc(size ? size : 1)), data, size);
}

static int count_entry(const char *entry, void *count) {
    ++*(int *)count;
    return 0;
}

int open_descriptors(void) {
    int count = 0;

    assert_int_equal(directory_each(AT_FDCWD, "/proc/self/fd", count_entry, &count), 0);
    return count;
}

int directory_setup(void **state) {
    *state = must(strdup("/tmp/bulkhead-unit.XXXXXX"));
    return mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    return remove(path);
}

int directory_teardown(void **state) {
    AUTO_FREE char *path = *state;
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
