/* The contents of files, in and out. */
#include <fcntl.h>
#include <libgen.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "guest-image/agent/worker.h"

/* Without a copy. If the file shrinks meanwhile, the frame cannot be completed. */
static void send_bytes(int fd, size_t size) {
    host_flush();
    for (ssize_t sent; size > 0; size -= (size_t)sent)
        if ((sent = sendfile(host.fd, fd, NULL, size)) <= 0)
            _exit(EXIT_FAILURE);
}

static void send_piece(int fd, size_t size) {
    frame_put_header(&host.out, FRAME_DATA, size);
    send_bytes(fd, size);
}

/* Sends all up to the end of the last hole, and returns that offset. */
static uint64_t send_up_to_last_hole(int fd, off_t size) {
    off_t at = 0;

    for (off_t hole; (hole = lseek(fd, at, SEEK_HOLE)) >= 0 && hole < size;) {
        lseek(fd, at, SEEK_SET);
        for (; at < hole; at += MIN_OF(hole - at, (off_t)FRAME_DATA_MAX))
            send_piece(fd, MIN_OF((size_t)(hole - at), FRAME_DATA_MAX));
        off_t data = lseek(fd, at, SEEK_DATA);
        at = data < 0 ? size : MIN_OF(data, size);
        frame_put_numbers(&host.out, FRAME_GAP, (uint64_t)(at - hole));
    }
    lseek(fd, at, SEEK_SET);
    return (uint64_t)at;
}

int file_download(const FileRequest *request) {
    static char piece[FRAME_DATA_MAX];
    /* Opening a FIFO would wait for a writer. */
    AUTO_CLOSE int fd = open(request->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    uint64_t offset = request->numbers[0];
    uint64_t left = request->numbers[1];
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE;

    uint64_t size = (uint64_t)status.st_size;
    offset = offset == FRAME_NONE ? size - MIN_OF(size, left) : MIN_OF(offset, size);
    if (offset > 0 && lseek(fd, (off_t)offset, SEEK_SET) < 0)
        return negative_errno();
    entry_put(request, request->path, &status);
    /* So that the end of a frame does not cut a segment short. */
    setsockopt(host.fd, IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int));
    if (streq(request->second, READ_SPARSE) && (uint64_t)status.st_blocks * 512 < size &&
        size > FRAME_DATA_MAX)
        offset = send_up_to_last_hole(fd, status.st_size);
    uint64_t bulk = MIN_OF(left, size - offset);
    if (streq(request->second, READ_BULK) && bulk > 2 * FRAME_DATA_MAX) {
        frame_put_numbers(&host.out, FRAME_BULK, bulk);
        send_bytes(fd, bulk);
        left -= bulk;
        offset += bulk;
    }
    /* The files of /proc and /sys do not know their sizes, so the end of any file is read. */
    for (; MIN_OF(left, size - offset) > FRAME_DATA_MAX;
         left -= FRAME_DATA_MAX, offset += FRAME_DATA_MAX)
        send_piece(fd, FRAME_DATA_MAX);
    setsockopt(host.fd, IPPROTO_TCP, TCP_CORK, &(int){0}, sizeof(int));
    for (ssize_t count; left > 0 && (count = read(fd, piece, MIN_OF(left, sizeof(piece)))) != 0;
         left -= (size_t)count) {
        if (count < 0)
            return negative_errno();
        host_flush();
        frame_put(&host.out, FRAME_DATA, piece, (size_t)count);
    }
    frame_put(&host.out, FRAME_END, NULL, 0);
    return 0;
}

static int concatenate(Frame sources, int fd) {
    for (const char *given; (given = frame_take_string(&sources));) {
        AUTO_FREE char *path = path_from_home(given);
        AUTO_CLOSE int from = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        ssize_t size = from;

        while (from >= 0 && (size = sendfile(fd, from, NULL, GIB)) > 0)
            continue;
        if (size < 0)
            return negative_errno();
    }
    return 0;
}

static int receive_into(const FileRequest *request, int fd) {
    if (request->fill)
        return request->fill(fd, request->userdata);
    if (request->sources.size > 0)
        return concatenate(request->sources, fd);
    frame_put(&host.out, FRAME_DONE, NULL, 0);
    for (Frame frame; (frame = host_receive()).type == FRAME_DATA;)
        for (ssize_t size; frame.size > 0; frame.data += size, frame.size -= (size_t)size)
            if ((size = write(fd, frame.data, frame.size)) < 0)
                return negative_errno();
    return 0;
}

/* See FILE_AS_ROOT. A device, and a file in /proc, stays whose it is. */
static int give_to_user(int fd, const FileRequest *request) {
    struct stat status;

    if (!request->as_root || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    if (status.st_uid != getuid() && fchown(fd, getuid(), getgid()) < 0 && errno != EPERM)
        return negative_errno();
    return metadata_replace(fd, request->metadata);
}

static int write_in_place(const FileRequest *request, const char *path) {
    uint64_t mode = request->numbers[0];
    uint64_t offset = request->numbers[1];
    int flags = offset == WRITE_APPEND ? O_APPEND : offset == WRITE_REPLACE ? O_TRUNC : 0;
    AUTO_CLOSE int fd =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | flags, 0666);

    if (fd < 0 || (flags == 0 && lseek(fd, (off_t)offset, SEEK_SET) < 0) ||
        (mode != FRAME_NONE && fchmod(fd, (mode_t)mode) < 0))
        return negative_errno();
    int r = receive_into(request, fd);
    return r < 0 ? r : give_to_user(fd, request);
}

/* Room is taken first, so that a full disk leaves the old contents. */
static int copy_over(const FileRequest *request, int from, const char *path) {
    uint64_t mode = request->numbers[0];
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    off_t size = lseek(from, 0, SEEK_END);

    if (fd < 0 || (mode != FRAME_NONE && fchmod(fd, (mode_t)mode) < 0) ||
        (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP))
        return negative_errno();
    for (off_t at = 0; at < size;)
        if (sendfile(fd, from, &at, (size_t)(size - at)) < 0)
            return negative_errno();
    return ftruncate(fd, size) < 0 ? negative_errno() : give_to_user(fd, request);
}

/* The new contents have no name until they are whole, so an upload that breaks off leaves nothing.
 * The file keeps its owner, and its mode unless another is given. */
static int replace(const FileRequest *request, const char *path, const struct stat *old) {
    uint64_t mode = request->numbers[0];
    AUTO_FREE char *copy = must(strdup(path));
    const char *directory = dirname(copy);
    AUTO_CLOSE int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);

    /* Some file systems cannot, and a file may be writable in a directory that is not. */
    if (fd < 0)
        return errno == EOPNOTSUPP || (old && (errno == EACCES || errno == EROFS))
                   ? write_in_place(request, path)
                   : negative_errno();
    if (old && access(path, W_OK) < 0)
        return negative_errno();
    int r = receive_into(request, fd);
    if (r < 0)
        return r;
    if (old && file_is_mounted(path))
        return copy_over(request, fd, path);
    if ((old && fchown(fd, old->st_uid, old->st_gid) < 0 && errno != EPERM) ||
        ((old || mode != FRAME_NONE) &&
         fchmod(fd, mode != FRAME_NONE ? (mode_t)mode : old->st_mode) < 0))
        return negative_errno();

    if ((r = give_to_user(fd, request)) < 0)
        return r;

    AUTO_FREE char *draft = text_format("%s/" DRAFT_PREFIX "%d", directory, getpid());
    if (linkat(fd, "", AT_FDCWD, draft, AT_EMPTY_PATH) < 0 &&
        linkat(AT_FDCWD, text_format("/proc/self/fd/%d", fd), AT_FDCWD, draft, AT_SYMLINK_FOLLOW) <
            0)
        return negative_errno();
    r = checked(rename(draft, path));
    unlink(draft);
    return r;
}

int file_store(const FileRequest *request) {
    AUTO_FREE char *followed = realpath(request->path, NULL);
    const char *path = followed ? followed : request->path;
    struct stat status;

    bool exists = stat(path, &status) == 0;
    if (!exists)
        make_parents(path);
    return request->numbers[1] != WRITE_REPLACE || (exists && !S_ISREG(status.st_mode))
               ? write_in_place(request, path)
               : replace(request, path, exists ? &status : NULL);
}

int file_upload(const FileRequest *request) {
    struct stat status;

    int r = file_store(request);
    if (r < 0 || (r = checked(stat(request->path, &status))) < 0)
        return r;
    entry_put(request, request->path, &status);
    return 0;
}

/* The sources go only once the whole has its name. */
int file_compose(FileRequest *request) {
    struct stat target = {0};
    struct stat source;
    uint64_t count = 0;

    request->sources = request->metadata;
    request->metadata = (Frame){0};
    stat(request->path, &target);
    Frame rest = request->sources;
    for (const char *given; (given = frame_take_string(&rest)); count++) {
        AUTO_FREE char *path = path_from_home(given);
        if (stat(path, &source) < 0)
            return negative_errno();
        if (!S_ISREG(source.st_mode))
            return -ESPIPE;
        if (source.st_dev == target.st_dev && source.st_ino == target.st_ino)
            return -EINVAL;
    }
    if (count == 0 || count != request->numbers[0])
        return -ENAMETOOLONG;

    request->numbers[0] = FRAME_NONE;
    request->numbers[1] = WRITE_REPLACE;
    int r = file_upload(request);
    rest = request->sources;
    for (const char *given; r >= 0 && (given = frame_take_string(&rest));) {
        AUTO_FREE char *path = path_from_home(given);
        unlink(path);
    }
    return r;
}
