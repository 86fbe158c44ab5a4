/* Files that survive a loss of power. */
#include "services/credd/durable.h"

#include "services/common/files.h"

int durable_replace(int directory, const char *name, const void *data, size_t size) {
    /* Always the same name, so that crashes cannot pile drafts up. */
    AUTO_FREE char *draft = text_format("%s~", name);

    AUTO_CLOSE int fd =
        openat(directory, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return negative_errno();

    int r = write_all(fd, data, size);
    if (r >= 0)
        r = checked(fsync(fd));
    if (r >= 0)
        r = checked(renameat(directory, draft, directory, name));
    if (r < 0)
        unlinkat(directory, draft, 0);
    return r < 0 ? r : checked(fsync(directory));
}

int durable_read(int directory, const char *name, size_t most, Buffer *out) {
    int r;

    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return negative_errno();
    while ((r = buffer_read(out, fd, 64 * KIB)) > 0)
        if (out->size > most)
            return -EFBIG;
    return r;
}
