/* Trees of files as tar, in and out. */
#include <fcntl.h>

#include "guest-image/agent/worker.h"
#include "services/common/tree_archive.h"

/* A file up to this size is received before it is made, which spares it a draft. */
#define SMALL_FILE (128 * KIB)

static void put_failure(const char *path, int result) {
    frame_put_record(&host.out, FRAME_FAILED, NUMBERS(STEP_OTHER, (uint64_t)-result), ARGV(path));
}

/* Packing */

typedef struct Complaints {
    bool reports;
    Buffer report;
    char *fatal; /* without a report, the path at which it has stopped */
} Complaints;

static int send_data(const void *data, size_t size, void *userdata) {
    for (size_t at = 0; at < size; at += FRAME_DATA_MAX) {
        frame_put(&host.out, FRAME_DATA, (const char *)data + at,
                  MIN_OF(size - at, FRAME_DATA_MAX));
        host_flush();
    }
    return 0;
}

static int complain(const char *path, int number, void *userdata) {
    Complaints *complaints = userdata;
    AUTO_FREE char *line = tree_describe_complaint(path, number);

    if (!complaints->reports && number != ESPIPE) {
        complaints->fatal = must(strdup(path));
        return -number;
    }
    if (!complaints->reports || complaints->report.size > REPORT_BYTES_MAX - 2 * KIB)
        return 0;
    buffer_printf(&complaints->report, "%s\n", line);
    if (complaints->report.size > REPORT_BYTES_MAX - 2 * KIB)
        buffer_add(&complaints->report, "more may be left out\n");
    return 0;
}

int file_pack(const FileRequest *request) {
    Complaints complaints = {request->numbers[1]};
    AUTO_STRINGS Strings excluded = {0};
    Packer packer = {&excluded, send_data, complain, &complaints};
    const char *name = strrchr(request->path, '/') + 1;

    if (access(request->path, R_OK) < 0)
        return negative_errno();
    for (char *rest = must(strdup(request->second)), *line; (line = strsep(&rest, "\n"));)
        if (*line)
            STRINGS_ADD(&excluded, line);
    frame_put(&host.out, FRAME_DONE, NULL, 0);
    host_flush();
    packer_begin(&packer);
    int r = packer_end(
        &packer, packer_add(&packer, request->path, request->numbers[0] || !*name ? "." : name));
    send_data(complaints.report.data, complaints.report.size, NULL);
    if (r < 0)
        put_failure(complaints.fatal ? complaints.fatal : request->path, r);
    else
        frame_put(&host.out, FRAME_END, NULL, 0);
    return 0;
}

/* Unpacking */

/* A new directory gets its mode and its time once it has been filled. */
typedef struct Made {
    char *path;
    mode_t mode;
    struct timespec times[2];
    struct Made *earlier;
} Made;

typedef struct Unpacking {
    const char *top;
    struct archive *archive;
    struct archive_entry *entry;
    Made *made;
    bool ended;
} Unpacking;

static la_ssize_t receive_data(struct archive *archive, void *userdata, const void **ret) {
    Unpacking *unpacking = userdata;
    Frame frame = {0};

    while (!unpacking->ended && frame.size == 0) {
        frame = host_receive();
        unpacking->ended = frame.type != FRAME_DATA;
    }
    *ret = frame.data;
    return unpacking->ended ? 0 : (la_ssize_t)frame.size;
}

static int fill_from_archive(int fd, void *userdata) {
    const Unpacking *unpacking = userdata;
    const void *data = NULL;
    la_int64_t offset = 0;
    la_int64_t at = 0;
    size_t size = 0;
    int r;

    while ((r = archive_read_data_block(unpacking->archive, &data, &size, &offset)) == ARCHIVE_OK) {
        if (offset != at && lseek(fd, offset, SEEK_SET) < 0)
            return negative_errno();
        at = offset + (la_int64_t)size;
        for (ssize_t count; size > 0; data = (const char *)data + count, size -= (size_t)count)
            if ((count = write(fd, data, size)) < 0)
                return negative_errno();
    }
    if (r != ARCHIVE_EOF)
        return -EBADMSG;
    return at < archive_entry_size(unpacking->entry)
               ? checked(ftruncate(fd, archive_entry_size(unpacking->entry)))
               : 0;
}

static int fill_from_memory(int fd, void *userdata) {
    Buffer *contents = userdata;

    for (ssize_t count; contents->size > 0; buffer_consume(contents, (size_t)count))
        if ((count = write(fd, contents->data, contents->size)) < 0)
            return negative_errno();
    return 0;
}

static int make_file(Unpacking *unpacking, const char *path,
                     const struct timespec times[static 2]) {
    static Buffer contents;
    mode_t mode = archive_entry_perm(unpacking->entry);
    size_t size = (size_t)archive_entry_size(unpacking->entry);
    FileRequest request = {path, .numbers = {mode, WRITE_REPLACE}, .fill = fill_from_archive,
                           .userdata = unpacking};

    if (size <= SMALL_FILE && archive_entry_sparse_count(unpacking->entry) == 0) {
        buffer_consume(&contents, contents.size);
        if (archive_read_data(unpacking->archive, buffer_reserve(&contents, size), size) !=
            (la_ssize_t)size)
            return -EBADMSG;
        contents.size = size;
        request.fill = fill_from_memory;
        request.userdata = &contents;

        mode_t mask = umask(0);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        umask(mask);
        int r = fd < 0 ? 0 : fill_from_memory(fd, &contents);
        if (r < 0)
            unlink(path);
        if (fd >= 0)
            return r < 0 ? r : checked(futimens(fd, times));
    }
    int r = file_store(&request);
    /* Only its owner can set the time of a file that others may write. */
    if (r >= 0)
        utimensat(AT_FDCWD, path, times, 0);
    return r;
}

/* One that exists stays as it is. */
static int make_directory(Unpacking *unpacking, const char *path,
                          const struct timespec times[static 2]) {
    mode_t mode = archive_entry_perm(unpacking->entry);
    struct stat status;

    int r = checked(mkdir(path, mode | S_IRWXU));
    if (r == -ENOENT) {
        make_parents(path);
        r = checked(mkdir(path, mode | S_IRWXU));
    }
    if (r < 0)
        return r != -EEXIST                                          ? r
               : stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? 0
                                                                     : -ENOTDIR;
    Made *made = NEW(Made);
    *made = (Made){must(strdup(path)), mode, {times[0], times[1]}, unpacking->made};
    unpacking->made = made;
    return 0;
}

static int make_other(const Unpacking *unpacking, const char *path,
                      const struct timespec times[static 2]) {
    struct archive_entry *entry = unpacking->entry;
    const char *first = archive_entry_hardlink(entry);
    AUTO_FREE char *below = first ? unpacker_path(first) : NULL;
    AUTO_FREE char *original = below ? text_format("%s%s", unpacking->top, below) : NULL;

    if (first && !original)
        return -EBADMSG;
    if (original && streq(original, path))
        return 0;
    make_parents(path);
    if (unlink(path) < 0 && errno != ENOENT)
        return negative_errno();
    int r = original ? link(original, path)
            : archive_entry_symlink(entry)
                ? symlink(archive_entry_symlink(entry), path)
                : mknod(path, archive_entry_mode(entry), archive_entry_rdev(entry));
    return checked(r < 0 ? r : utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW));
}

static int make(Unpacking *unpacking, const char *path) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, unpacker_time(unpacking->entry)};
    mode_t type =
        archive_entry_hardlink(unpacking->entry) ? 0 : archive_entry_filetype(unpacking->entry);

    return type == S_IFREG   ? make_file(unpacking, path, times)
           : type == S_IFDIR ? make_directory(unpacking, path, times)
                             : make_other(unpacking, path, times);
}

int file_unpack(const FileRequest *request) {
    Unpacking unpacking = {request->path};
    AUTO_FREE char *path = NULL;
    int r;

    frame_put(&host.out, FRAME_DONE, NULL, 0);
    unpacking.archive = unpacker_open(receive_data, &unpacking);
    while ((r = unpacker_next(unpacking.archive, &unpacking.entry)) > 0) {
        AUTO_FREE char *below = unpacker_path(archive_entry_pathname(unpacking.entry));
        free(path);
        path = text_format("%s%s", request->path, below ? below : "");
        if ((r = below ? make(&unpacking, path) : -EBADMSG) < 0)
            break;
    }
    for (const Made *made = unpacking.made; made; made = made->earlier) {
        chmod(made->path, made->mode);
        utimensat(AT_FDCWD, made->path, made->times, 0);
    }
    while (r >= 0 && receive_data(NULL, &unpacking, &(const void *){NULL}) > 0)
        continue;
    if (r < 0)
        put_failure(path ? path : request->path, r);
    else
        frame_put(&host.out, FRAME_DONE, NULL, 0);
    return 0;
}
