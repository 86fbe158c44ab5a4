/* Copies of read-only volumes that other hosts have made. */
#include "services/volumed/replicas.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "services/common/files.h"
#include "services/common/mover.h"
#include "services/common/storage.h"
#include "services/volumed/verified.h"

static const char *const names[] = {STORED_FILES};

/* Returns whether the volume is to have that file. */
static int read_traits(const Order *order, const char *name, FileTraits *ret, Error *error) {
    json_object *given = json_member(json_member(order->call->params, "files"), name);

    *ret = (FileTraits){0};
    if (given && file_traits_parse(given, ret, error) < 0)
        return -EINVAL;
    return given != NULL;
}

int replica_open(Order *order, Error *error) {
    for (size_t i = 0; i < COUNT(names); i++) {
        int r =
            ipc_fds_put(&order->fds, names[i], store_open_file(&order->volume, names[i], O_RDONLY));
        if (r < 0 && r != -ENOENT)
            return ERROR_ERRNO(error, r, "cannot open the %s of %s", names[i], order->volume.id);
    }
    return order->fds.count > 0
               ? 0
               : ERROR_SET(error, ERR_NOT_FOUND, "this host has no copy of %s", order->volume.id);
}

static int make_file(const Order *order, const char *name, const FileTraits *traits) {
    const Volume *seed = streq(name, FILE_DISK) && *order->disk.id ? &order->disk : &order->source;

    AUTO_CLOSE int fd = store_make_file(&order->volume, name);
    AUTO_CLOSE int from = traits->seeded ? store_open_file(seed, name, O_RDONLY) : -EBADF;
    if (fd < 0 || (traits->seeded && from < 0))
        return fd < 0 ? fd : from;
    if ((traits->seeded && ioctl(fd, FICLONE, from) < 0) || ftruncate(fd, traits->size) < 0)
        return negative_errno();
    return take_fd(&fd);
}

int replica_stage(Order *order, Error *error) {
    FileTraits traits;

    if (store_create(&order->volume, error) < 0)
        return -EIO;
    for (size_t i = 0; i < COUNT(names); i++) {
        int r = read_traits(order, names[i], &traits, error);
        if (r < 0)
            return r;
        if (r > 0 &&
            (r = ipc_fds_put(&order->fds, names[i], make_file(order, names[i], &traits))) < 0)
            return ERROR_ERRNO(error, r, "cannot make the %s of a copy", names[i]);
    }
    return 0;
}

static int stamp(int fd, const FileTraits *traits) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {traits->seconds, traits->nanoseconds}};

    return checked(futimens(fd, times));
}

static int flush(int fd, const FileTraits *traits) {
    return checked(fsync(fd));
}

static int each_staged(const Order *order, int (*step)(int fd, const FileTraits *traits),
                       Error *error) {
    FileTraits traits;

    for (size_t i = 0; i < COUNT(names); i++) {
        int r = read_traits(order, names[i], &traits, error);
        if (r < 0)
            return r;
        AUTO_CLOSE int fd = r > 0 ? store_open_file(&order->source, names[i], O_RDONLY) : -EBADF;
        if (r > 0 && (r = fd < 0 ? fd : step(fd, &traits)) < 0)
            return ERROR_ERRNO(error, r, "cannot finish the %s of %s", names[i], order->volume.id);
    }
    return 0;
}

/* Taking the snapshot writes the files out, but only a flush tells whether that has worked. Before
 * the snapshot, a flush would also write every extent to btrfs's log. */
int replica_commit(Order *order, Error *error) {
    if (each_staged(order, stamp, error) < 0 ||
        store_snapshot(&order->volume, &order->source, error) < 0)
        return -EIO;
    if (each_staged(order, flush, error) < 0) {
        store_delete(&order->volume, &(Error){0});
        return -EIO;
    }
    if (streq(order->volume.kind, STORAGE_SNAPSHOTS))
        verified_assume(&order->volume);
    return 0;
}
