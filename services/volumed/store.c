/* The btrfs tree, laid out as services/common/storage.h describes. */
#include "services/volumed/store.h"

#include <btrfsutil.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "services/common/files.h"
#include "services/common/storage.h"

#define COPY_CHUNK MIB

static int store = -EBADF;

/* A VMM runs under a uid of its own and reaches its files through bind mounts, so the modes of the
 * files admit anyone. The directories above them admit only volumed. */
static const struct {
    const char *name;
    mode_t mode;
    bool imported;
} files[] = {
    {FILE_KERNEL, 0444, true},  {FILE_INITRD, 0444, true}, {FILE_DISK, 0666, true},
    {FILE_MEMORY, 0666, false}, {FILE_STATE, 0666, false}, {FILE_NAMES, 0600, false},
};

/* btrfs's ioctls do not take O_PATH descriptors. */
static int open_directory(int parent, const char *name) {
    return checked(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int open_volume(const Volume *volume) {
    AUTO_FREE char *path = text_format("%s/%s", volume->kind, volume->id);
    return open_directory(store, path);
}

static int outcome(enum btrfs_util_error status) {
    return status == BTRFS_UTIL_OK ? 0 : negative_errno();
}

static int check_format(const char *path, Error *error) {
    AUTO_FREE char *format = NULL;

    int r = file_read(store, "format", &format, NULL);
    /* An empty file is a first start that the power cut short. */
    if (r == -ENOENT || (r >= 0 && !*format))
        r = file_replace(store, "format", STORAGE_FORMAT "\n", 0600);
    else if (r >= 0 && !streq(format, STORAGE_FORMAT "\n"))
        return ERROR_SET(error, "internal",
                         "%s has format %.*s, and this release reads only format " STORAGE_FORMAT
                         "; upgrade Bulkhead",
                         path, (int)strcspn(format, "\n"), format);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot use %s/format", path) : 0;
}

int store_open(const char *path, Error *error) {
    static const char *const kinds[] = {STORAGE_TEMPLATES, STORAGE_BASES, STORAGE_SANDBOXES};
    struct statfs status;

    store = checked(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (store < 0 || fstatfs(store, &status) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot open %s", path);
    if (status.f_type != BTRFS_SUPER_MAGIC)
        return ERROR_SET(error, "internal", "%s is not on btrfs", path);

    int r = check_format(path, error);
    for (size_t i = 0; r >= 0 && i < COUNT(kinds); i++)
        if (mkdirat(store, kinds[i], 0700) < 0 && errno != EEXIST)
            return ERROR_ERRNO(error, negative_errno(), "cannot create %s/%s", path, kinds[i]);
    return r;
}

int store_space(uint64_t *ret_available, uint64_t *ret_size, Error *error) {
    struct statfs status;

    if (fstatfs(store, &status) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot measure the storage");
    *ret_available = status.f_bavail * (uint64_t)status.f_bsize;
    *ret_size = status.f_blocks * (uint64_t)status.f_bsize;
    return 0;
}

static int copy_range(int from, int to, off_t at, off_t end) {
    AUTO_FREE char *chunk = must(malloc(COPY_CHUNK));

    if (lseek(to, at, SEEK_SET) < 0)
        return negative_errno();
    while (at < end) {
        ssize_t size = pread(from, chunk, MIN_OF((size_t)(end - at), COPY_CHUNK), at);
        int r = size < 0    ? negative_errno()
                : size == 0 ? -ENODATA
                            : write_all(to, chunk, (size_t)size);
        if (r < 0)
            return r;
        at += size;
    }
    return 0;
}

/* Keeps the holes. */
static int copy_file(int from, int to) {
    struct stat status;

    if (fstat(from, &status) < 0)
        return negative_errno();
    if (!S_ISREG(status.st_mode))
        return -EINVAL;
    for (off_t at = 0, end; (at = lseek(from, at, SEEK_DATA)) >= 0; at = end) {
        end = lseek(from, at, SEEK_HOLE);
        int r = end < 0 ? negative_errno() : copy_range(from, to, at, end);
        if (r < 0)
            return r;
    }
    return errno == ENXIO ? checked(ftruncate(to, status.st_size)) : negative_errno();
}

static int fill(int volume, const IpcFds *sources) {
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_CLOSE int fd =
            openat(volume, files[i].name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 || fchmod(fd, files[i].mode) < 0)
            return negative_errno();

        int r = files[i].imported ? copy_file(ipc_fds_get(sources, files[i].name), fd) : 0;
        if (r >= 0)
            r = checked(fsync(fd));
        if (r < 0)
            return r;
    }
    return outcome(btrfs_util_set_subvolume_read_only_fd(volume, true));
}

int store_import(const Volume *volume, const IpcFds *sources, Error *error) {
    AUTO_CLOSE int parent = open_directory(store, volume->kind);
    int r = parent < 0 ? parent
                       : outcome(btrfs_util_create_subvolume_fd(parent, volume->id, 0, NULL, NULL));
    AUTO_CLOSE int fd = r < 0 ? r : open_volume(volume);

    r = fd < 0 ? fd : fill(fd, sources);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot store the template") : 0;
}

/* The guest grows the file system itself, when it boots. */
static int grow_disk(const Volume *volume, Error *error) {
    AUTO_CLOSE int directory = open_volume(volume);
    AUTO_CLOSE int disk =
        directory < 0 ? directory : checked(openat(directory, FILE_DISK, O_WRONLY | O_CLOEXEC));
    off_t size = disk < 0 ? 0 : lseek(disk, 0, SEEK_END);

    if (size > volume->disk_mib * (off_t)MIB)
        return ERROR_SET(error, "invalid_argument", "the template needs a disk of at least %d MiB",
                         (int)(size / (off_t)MIB));
    int r = disk < 0 ? disk : checked(ftruncate(disk, volume->disk_mib * (off_t)MIB));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot grow the disk") : 0;
}

int store_snapshot(const Volume *volume, const Volume *source, Error *error) {
    int flags = streq(volume->kind, STORAGE_SANDBOXES) ? 0 : BTRFS_UTIL_CREATE_SNAPSHOT_READ_ONLY;

    AUTO_CLOSE int from = open_volume(source);
    AUTO_CLOSE int parent = from < 0 ? from : open_directory(store, volume->kind);
    int r =
        parent < 0
            ? parent
            : outcome(btrfs_util_create_snapshot_fd2(from, parent, volume->id, flags, NULL, NULL));
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot snapshot %s/%s", source->kind, source->id);
    return volume->disk_mib ? grow_disk(volume, error) : 0;
}

int store_open_names(const Volume *volume, Error *error) {
    AUTO_CLOSE int directory = open_volume(volume);
    int fd = directory < 0
                 ? directory
                 : checked(openat(directory, FILE_NAMES, O_RDWR | O_NOFOLLOW | O_CLOEXEC));

    return fd < 0 ? ERROR_ERRNO(error, fd, "cannot open the names of %s", volume->id) : fd;
}

/* Slower, but needs no user_subvol_rm_allowed, which an operator's own btrfs may lack. */
static int empty_and_remove(int parent, int volume, const char *id) {
    for (size_t i = 0; i < COUNT(files); i++)
        if (unlinkat(volume, files[i].name, 0) < 0 && errno != ENOENT)
            return negative_errno();
    return checked(unlinkat(parent, id, AT_REMOVEDIR));
}

int store_delete(const Volume *volume, Error *error) {
    AUTO_CLOSE int fd = open_volume(volume);
    if (fd == -ENOENT)
        return 0;

    AUTO_CLOSE int parent = fd < 0 ? fd : open_directory(store, volume->kind);
    int r = parent < 0 ? parent : outcome(btrfs_util_set_subvolume_read_only_fd(fd, false));
    if (r >= 0)
        r = outcome(btrfs_util_delete_subvolume_fd(parent, volume->id, 0));
    if (r == -EPERM)
        r = empty_and_remove(parent, fd, volume->id);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot delete %s/%s", volume->kind, volume->id) : 0;
}
