/* A server of SFTP, version 3, so that scp and editors work with a template that has none. */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

#include "guest-image/agent/agent.h"

#define PACKET_MAX (256 * KIB)
#define NAMES_AT_ONCE 100
#define HANDLES_MAX 1024

enum {
    INIT = 1,
    VERSION,
    OPEN,
    CLOSE,
    READ,
    WRITE,
    LSTAT,
    FSTAT,
    SETSTAT,
    FSETSTAT,
    OPENDIR,
    READDIR,
    REMOVE,
    MKDIR,
    RMDIR,
    REALPATH,
    STAT,
    RENAME,
    READLINK,
    SYMLINK,
    STATUS = 101,
    HANDLE,
    DATA,
    NAME,
    ATTRS,
    EXTENDED = 200
};
enum {
    HAS_SIZE = 1,
    HAS_OWNER = 2,
    HAS_MODE = 4,
    HAS_TIMES = 8
};
enum {
    MAY_READ = 1,
    MAY_WRITE = 2,
    APPENDS = 4,
    CREATES = 8,
    TRUNCATES = 16,
    IS_NEW = 32
};
/* A handler returns this once it has put an answer of its own, and else 0 or a negative errno. */
#define ANSWERED 1
#define AT_END (-ENODATA)

typedef struct Attributes {
    uint64_t flags, size, uid, gid, mode, accessed, modified;
} Attributes;

typedef struct Handle {
    bool is_open;
    DIR *directory;
} Handle;

static Buffer request, answer;
static uint64_t request_id;
static Handle handles[HANDLES_MAX]; /* by descriptor */

/* The wire */

/* What a request lacks reads as zero. */
static uint64_t take_number(size_t bytes) {
    uint64_t value = 0;

    for (; bytes > 0 && request.size > 0; bytes--, buffer_consume(&request, 1))
        value = value << 8 | (uint8_t)*request.data;
    return value;
}

static char *take_text(void) {
    size_t size = take_number(4);
    size = MIN_OF(size, request.size);
    char *text = must(strndup(size ? request.data : "", size));

    buffer_consume(&request, size);
    return text;
}

static int take_handle(void) {
    take_number(4);
    uint64_t fd = take_number(4);

    return fd < HANDLES_MAX && handles[fd].is_open ? (int)fd : -EBADF;
}

static Attributes take_attributes(void) {
    Attributes given = {take_number(4)};

    given.size = take_number(given.flags & HAS_SIZE ? 8 : 0);
    given.uid = take_number(given.flags & HAS_OWNER ? 4 : 0);
    given.gid = take_number(given.flags & HAS_OWNER ? 4 : 0);
    given.mode = take_number(given.flags & HAS_MODE ? 4 : 0);
    given.accessed = take_number(given.flags & HAS_TIMES ? 4 : 0);
    given.modified = take_number(given.flags & HAS_TIMES ? 4 : 0);
    return given;
}

static void put_number(Buffer *out, uint64_t value, size_t bytes) {
    uint64_t wire = htobe64(value);

    buffer_append(out, (char *)&wire + sizeof(wire) - bytes, bytes);
}

static void put_text(Buffer *out, const char *text) {
    put_number(out, strlen(text), 4);
    buffer_add(out, text);
}

static void put_attributes(Buffer *out, const struct stat *status) {
    const uint64_t rest[] = {status->st_uid, status->st_gid, status->st_mode,
                             (uint64_t)status->st_atime, (uint64_t)status->st_mtime};

    put_number(out, HAS_SIZE | HAS_OWNER | HAS_MODE | HAS_TIMES, 4);
    put_number(out, (uint64_t)status->st_size, 8);
    for (size_t i = 0; i < COUNT(rest); i++)
        put_number(out, rest[i], 4);
}

static int begin_answer(unsigned type) {
    put_number(&answer, type, 1);
    put_number(&answer, request_id, 4);
    return ANSWERED;
}

static void put_status(int result) {
    begin_answer(STATUS);
    put_number(&answer,
               result == 0                               ? 0
               : result == AT_END                        ? 1
               : result == -ENOENT || result == -ENOTDIR ? 2
               : result == -EACCES || result == -EPERM   ? 3
               : result == -ENOSYS                       ? 8
                                                         : 4,
               4);
    put_text(&answer, strerror(-result));
    put_text(&answer, "");
}

/* Files */

static int answer_handle(int fd, bool is_directory) {
    if (fd < 0 || fd >= HANDLES_MAX)
        return fd < 0 ? negative_errno() : close(fd) - EMFILE;
    handles[fd] = (Handle){true, is_directory ? must(fdopendir(fd)) : NULL};
    begin_answer(HANDLE);
    put_number(&answer, 4, 4);
    put_number(&answer, (uint64_t)fd, 4);
    return ANSWERED;
}

static int open_file(const char *path) {
    uint64_t how = take_number(4);
    const Attributes given = take_attributes();
    int flags = (!(how & MAY_WRITE) ? O_RDONLY
                 : how & MAY_READ   ? O_RDWR
                                    : O_WRONLY) |
                (how & APPENDS ? O_APPEND : 0) | (how & CREATES ? O_CREAT : 0) |
                (how & TRUNCATES ? O_TRUNC : 0) | (how & IS_NEW ? O_EXCL : 0);

    return answer_handle(open(path, flags | O_CLOEXEC, given.flags & HAS_MODE ? given.mode : 0666),
                         false);
}

static int read_file(int fd) {
    static char piece[PACKET_MAX / 2];
    off_t offset = (off_t)take_number(8);
    size_t size = take_number(4);

    ssize_t count = pread(fd, piece, MIN_OF(size, sizeof(piece)), offset);
    if (count <= 0)
        return count < 0 ? negative_errno() : AT_END;
    begin_answer(DATA);
    put_number(&answer, (uint64_t)count, 4);
    buffer_append(&answer, piece, (size_t)count);
    return ANSWERED;
}

static int write_file(int fd) {
    off_t offset = (off_t)take_number(8);

    take_number(4);
    for (ssize_t count; request.size > 0; offset += count, buffer_consume(&request, (size_t)count))
        if ((count = pwrite(fd, request.data, request.size, offset)) < 0)
            return negative_errno();
    return 0;
}

static int describe(int directory, const char *path, int flags) {
    struct stat status;

    if (fstatat(directory, path, &status, flags) < 0)
        return negative_errno();
    begin_answer(ATTRS);
    put_attributes(&answer, &status);
    return ANSWERED;
}

/* Of the path, or without one of the descriptor. */
static int change(int fd, const char *path) {
    const Attributes to = take_attributes();
    const struct timespec times[] = {{(time_t)to.accessed}, {(time_t)to.modified}};

    if ((to.flags & HAS_SIZE &&
         (path ? truncate(path, (off_t)to.size) : ftruncate(fd, (off_t)to.size)) < 0) ||
        (to.flags & HAS_OWNER &&
         fchownat(fd, path ? path : "", (uid_t)to.uid, (gid_t)to.gid, AT_EMPTY_PATH) < 0) ||
        (to.flags & HAS_MODE &&
         (path ? chmod(path, to.mode & ALLPERMS) : fchmod(fd, to.mode & ALLPERMS)) < 0) ||
        (to.flags & HAS_TIMES && (path ? utimensat(fd, path, times, 0) : futimens(fd, times)) < 0))
        return negative_errno();
    return 0;
}

/* Names */

/* Clients print this line as it is, for `ls -l`. */
static char *list_line(const char *name, const struct stat *status) {
    char mode[] = "-rwxrwxrwx";
    char date[32];

    mode[0] = "?pc?d?b?-?l?s???"[(status->st_mode & S_IFMT) >> 12];
    for (int bit = 0; bit < 9; bit++)
        if (!(status->st_mode & (S_IRUSR >> bit)))
            mode[bit + 1] = '-';
    strftime(date, sizeof(date), "%b %e %H:%M", gmtime_r(&status->st_mtime, &(struct tm){0}));
    return text_format("%s %4ju %-8s %-8s %8jd %s %s", mode, (uintmax_t)status->st_nlink,
                       user_name(status->st_uid), group_name(status->st_gid),
                       (intmax_t)status->st_size, date, name);
}

static int read_directory(DIR *directory) {
    AUTO_BUFFER Buffer names = {0};
    size_t count = 0;
    struct stat status;

    for (const struct dirent *entry; count < NAMES_AT_ONCE && (entry = readdir(directory));) {
        if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        AUTO_FREE char *line = list_line(entry->d_name, &status);
        put_text(&names, entry->d_name);
        put_text(&names, line);
        put_attributes(&names, &status);
        count++;
    }
    if (count == 0)
        return AT_END;
    begin_answer(NAME);
    put_number(&answer, count, 4);
    buffer_move(&answer, &names);
    return ANSWERED;
}

static int answer_name(const char *name) {
    begin_answer(NAME);
    put_number(&answer, 1, 4);
    put_text(&answer, name);
    put_text(&answer, name);
    put_number(&answer, 0, 4);
    return ANSWERED;
}

/* scp asks this of a directory that it is about to make. */
static int resolve(const char *path) {
    AUTO_FREE char *whole = path_from_home(path);
    AUTO_FREE char *real = realpath(whole, NULL);

    return real || errno == ENOENT ? answer_name(real ? real : whole) : negative_errno();
}

static int read_link(const char *path) {
    char target[PATH_MAX] = "";

    return readlink(path, target, sizeof(target) - 1) < 0 ? negative_errno() : answer_name(target);
}

/* Requests */

static int serve_handle(uint64_t type) {
    int fd = take_handle();

    if (fd < 0)
        return fd;
    Handle *handle = &handles[fd];
    switch (type) {
    case CLOSE:
        handle->is_open = false;
        return checked(handle->directory ? closedir(handle->directory) : close(fd));
    case READ:
        return read_file(fd);
    case WRITE:
        return write_file(fd);
    case FSTAT:
        return describe(fd, "", AT_EMPTY_PATH);
    case FSETSTAT:
        return change(fd, NULL);
    default:
        return handle->directory ? read_directory(handle->directory) : -ENOTDIR;
    }
}

static int serve_extension(const char *name) {
    AUTO_FREE char *first = take_text();
    AUTO_FREE char *second = take_text();

    return streq(name, "posix-rename@openssh.com")  ? checked(rename(first, second))
           : streq(name, "expand-path@openssh.com") ? resolve(first)
                                                    : -ENOSYS;
}

static int serve_path(uint64_t type) {
    AUTO_FREE char *path = take_text();
    AUTO_FREE char *second = type == RENAME || type == SYMLINK ? take_text() : NULL;
    const Attributes given = type == MKDIR ? take_attributes() : (Attributes){0};

    switch (type) {
    case OPEN:
        return open_file(path);
    case OPENDIR:
        return answer_handle(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), true);
    case STAT:
    case LSTAT:
        return describe(AT_FDCWD, path, type == LSTAT ? AT_SYMLINK_NOFOLLOW : 0);
    case SETSTAT:
        return change(AT_FDCWD, path);
    case REMOVE:
    case RMDIR:
        return checked(unlinkat(AT_FDCWD, path, type == RMDIR ? AT_REMOVEDIR : 0));
    case MKDIR:
        return checked(mkdir(path, given.flags & HAS_MODE ? given.mode & ALLPERMS : 0777));
    case REALPATH:
        return resolve(path);
    case RENAME:
        return checked(renameat2(AT_FDCWD, path, AT_FDCWD, second, RENAME_NOREPLACE));
    case READLINK:
        return read_link(path);
    case SYMLINK: /* The target comes first, as OpenSSH has it. */
        return checked(symlink(path, second));
    default:
        return type == EXTENDED ? serve_extension(path) : -ENOSYS;
    }
}

static void serve_request(void) {
    uint64_t type = take_number(1);

    request_id = take_number(4);
    if (type == INIT) {
        request_id = 3;
        begin_answer(VERSION);
        put_text(&answer, "posix-rename@openssh.com");
        put_text(&answer, "1");
        put_text(&answer, "expand-path@openssh.com");
        put_text(&answer, "1");
        return;
    }
    bool has_handle =
        (type >= CLOSE && type <= WRITE) || type == FSTAT || type == FSETSTAT || type == READDIR;
    int r = has_handle ? serve_handle(type) : serve_path(type);
    if (r != ANSWERED)
        put_status(r);
}

static void receive(size_t size) {
    buffer_consume(&request, request.size);
    while (request.size < size)
        if (size > PACKET_MAX || buffer_read(&request, STDIN_FILENO, size - request.size) <= 0)
            _exit(size > PACKET_MAX);
}

void sftp_serve(void) {
    Buffer out = {0};

    close_range(STDERR_FILENO + 1, ~0U, 0);
    signal(SIGPIPE, SIG_DFL);
    for (;;) {
        receive(4);
        receive(take_number(4));
        serve_request();
        put_number(&out, answer.size, 4);
        buffer_move(&out, &answer);
        for (ssize_t count; out.size > 0; buffer_consume(&out, (size_t)count))
            if ((count = write(STDOUT_FILENO, out.data, out.size)) < 0)
                _exit(EXIT_FAILURE);
    }
}
