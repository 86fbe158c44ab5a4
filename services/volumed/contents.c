/* What is in a volume's files. They are only ever copied and hashed, never parsed. */
#include "services/volumed/contents.h"

#include <linux/fs.h>
#include <nettle/sha2.h>
#include <sys/ioctl.h>

#include "services/common/blocks.h"
#include "services/common/files.h"
#include "services/common/storage.h"
#include "services/volumed/verified.h"

static int blank(const Volume *sandbox, const char *name, int64_t mib, Error *error) {
    AUTO_CLOSE int fd = store_open_file(sandbox, name, O_WRONLY | O_CREAT);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);

    int r = fd < 0 ? fd : size != 0 ? checked(ftruncate(fd, 0)) : 0;
    if (r >= 0 && mib > 0)
        r = checked(ftruncate(fd, mib * (off_t)MIB));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot clear the %s of %s", name, sandbox->id) : 0;
}

int contents_drop_dump(const Volume *sandbox, Error *error) {
    return blank(sandbox, FILE_DUMP, 0, error);
}

int contents_clear(const Volume *sandbox, int64_t memory_mib, Error *error) {
    if (blank(sandbox, FILE_MEMORY, memory_mib, error) < 0 ||
        blank(sandbox, FILE_STATE, 0, error) < 0)
        return -EIO;
    return contents_drop_dump(sandbox, error);
}

int contents_clear_disk(const Volume *sandbox, int64_t disk_mib, Error *error) {
    return blank(sandbox, FILE_DISK, disk_mib, error);
}

/* Returns the copy, which has that name. */
static int reflink_disk(const Volume *volume, const char *name, const Volume *source) {
    AUTO_CLOSE int from = store_open_file(source, FILE_DISK, O_RDONLY);
    AUTO_CLOSE int to = from < 0 ? from : store_open_file(volume, name, O_WRONLY | O_CREAT);

    if (to < 0)
        return to;
    return ftruncate(to, 0) < 0 || ioctl(to, FICLONE, from) < 0 ? negative_errno() : take_fd(&to);
}

int contents_share_disk(const Volume *volume, const Volume *source, Error *error) {
    AUTO_CLOSE int copy = reflink_disk(volume, FILE_DISK, source);

    return copy < 0 ? ERROR_ERRNO(error, copy, "cannot copy the disk of %s", source->id) : 0;
}

/* The new file is made as the dump, for which a disk has no other use. */
int contents_revert_disk(const Volume *volume, const Volume *source, Error *error) {
    AUTO_CLOSE int directory = store_open_volume(volume);
    AUTO_CLOSE int copy = directory < 0 ? directory : reflink_disk(volume, FILE_DUMP, source);

    int r = copy;
    if (r >= 0 && (fsync(copy) < 0 || renameat(directory, FILE_DUMP, directory, FILE_DISK) < 0 ||
                   fsync(directory) < 0))
        r = negative_errno();
    return r < 0 ? ERROR_ERRNO(error, r, "cannot revert the disk %s", volume->id) : 0;
}

int contents_finish_disk(const Volume *volume, Error *error) {
    AUTO_CLOSE int disk = store_open_file(volume, FILE_DISK, O_WRONLY);
    off_t size = disk < 0 ? 0 : lseek(disk, 0, SEEK_END);

    int r = disk < 0 ? disk : checked(ftruncate(disk, size + (-size & (off_t)(BLOCK_BYTES - 1))));
    if (r >= 0)
        r = checked(fsync(disk));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot flush the disk %s", volume->id) : 0;
}

int contents_grow_disk(const Volume *sandbox, int64_t disk_mib, Error *error) {
    AUTO_CLOSE int disk = store_open_file(sandbox, FILE_DISK, O_WRONLY);
    off_t size = disk < 0 ? 0 : lseek(disk, 0, SEEK_END);

    if (size > disk_mib * (off_t)MIB)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the template needs a disk of at least %d MiB", (int)(size / (off_t)MIB));
    int r = disk < 0 ? disk : checked(ftruncate(disk, disk_mib * (off_t)MIB));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot grow the disk") : 0;
}

int contents_extend_disk(const Volume *sandbox, int64_t disk_mib, Error *error) {
    AUTO_CLOSE int disk = store_open_file(sandbox, FILE_DISK, O_RDONLY);

    return disk >= 0 && lseek(disk, 0, SEEK_END) < disk_mib * (off_t)MIB
               ? contents_grow_disk(sandbox, disk_mib, error)
               : 0;
}

int contents_take_dump(const Volume *sandbox, Error *error) {
    AUTO_CLOSE int dump = store_open_file(sandbox, FILE_DUMP, O_RDONLY | O_CREAT);
    off_t size = dump < 0 ? -1 : lseek(dump, 0, SEEK_END);

    if (size == 0)
        return 0;
    AUTO_CLOSE int memory = dump < 0 ? dump : store_open_file(sandbox, FILE_MEMORY, O_RDWR);
    int r = memory < 0                           ? memory
            : size != lseek(memory, 0, SEEK_END) ? -EBADMSG
                                                 : checked(ioctl(memory, FICLONE, dump));
    int dropped = contents_drop_dump(sandbox, error);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot store the memory") : dropped;
}

static int hash_file(const Volume *volume, const char *name, struct sha256_ctx *digest) {
    AUTO_FREE uint8_t *chunk = must(malloc(BLOCKS_CHUNK));
    AUTO_CLOSE int fd = store_open_file(volume, name, O_RDONLY);
    off_t end = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    int r = MIN_OF(fd, 0);

    for (off_t at = 0; r >= 0 && at < end; at += (off_t)BLOCKS_CHUNK) {
        size_t size = MIN_OF((size_t)(end - at), BLOCKS_CHUNK);
        if ((r = blocks_read(fd, chunk, size, at)) >= 0)
            sha256_update(digest, size, chunk);
    }
    return r;
}

/* Hashing the large files would take longer than storing their changes. Their sizes and times show
 * a write, and btrfs's checksums show decay. */
int contents_seal(const Volume *snapshot, char ret[static SEAL_SIZE], Error *error) {
    static const char *const names[] = {FILE_DISK, FILE_MEMORY, FILE_STATE};
    uint8_t bytes[SHA256_DIGEST_SIZE];
    struct sha256_ctx digest;
    struct stat status;

    sha256_init(&digest);
    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_CLOSE int fd = store_open_file(snapshot, names[i], O_RDONLY);
        int r = fd < 0 ? fd : checked(fstat(fd, &status));
        if (r < 0)
            return ERROR_ERRNO(error, r, "its %s cannot be read", names[i]);

        AUTO_FREE char *facts = text_format("%s %ld %ld %ld\n", names[i], status.st_size,
                                            status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
        sha256_update(&digest, strlen(facts), (const uint8_t *)facts);
    }
    int r = hash_file(snapshot, FILE_STATE, &digest);
    if (r < 0)
        return ERROR_ERRNO(error, r, "its state cannot be read");
    sha256_digest(&digest, sizeof(bytes), bytes);
    hex_encode(bytes, sizeof(bytes), ret);
    return 0;
}

int contents_verify(const Volume *snapshot, const char *seal, Error *error) {
    char found[SEAL_SIZE];

    int r = contents_seal(snapshot, found, error);
    if (r >= 0 && !streq(found, seal))
        return ERROR_SET(error, ERR_SNAPSHOT_DAMAGED, "its files have changed since it was taken");
    if (r >= 0 && (r = verified_read_memory(snapshot)) < 0)
        error_format_errno(error, r, "its memory cannot be read");
    if (r == -EIO || r == -ENOENT || r == -ENODATA || r == -EUCLEAN)
        error->code = ERR_SNAPSHOT_DAMAGED;
    return r;
}

int contents_open(const Volume *volume, int flags, IpcFds *fds, Error *error) {
    static const char *const names[] = {FILE_DISK, FILE_MEMORY, FILE_STATE, FILE_NAMES};

    for (size_t i = 0; i < COUNT(names); i++) {
        int r = ipc_fds_put(fds, names[i], store_open_file(volume, names[i], flags));
        if (r < 0)
            return ERROR_ERRNO(error, r, "cannot open the %s of %s", names[i], volume->id);
    }
    return 0;
}
