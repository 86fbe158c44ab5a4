/* Memory for keys and values. */
#include "services/credd/locked.h"

#include <sys/mman.h>

int locked_allocate(size_t size, Locked *ret, Error *error) {
    char *data = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED)
        return ERROR_ERRNO(error, negative_errno(), "cannot allocate memory for a secret");
    if (mlock(data, size + 1) < 0 || madvise(data, size + 1, MADV_DONTDUMP) < 0) {
        int r = negative_errno();
        munmap(data, size + 1);
        return ERROR_ERRNO(error, r, "cannot lock memory for a secret; raise RLIMIT_MEMLOCK to 8M");
    }
    *ret = (Locked){data, size};
    return 0;
}

int locked_copy(const void *data, size_t size, Locked *ret, Error *error) {
    int r = locked_allocate(size, ret, error);
    if (r >= 0)
        memcpy(ret->data, data, size);
    return r;
}

void locked_done(Locked *locked) {
    if (locked->data) {
        explicit_bzero(locked->data, locked->size);
        munmap(locked->data, locked->size + 1);
    }
    *locked = (Locked){0};
}
