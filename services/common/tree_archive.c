/* A tree of files as a stream of tar. */
#include "services/common/tree_archive.h"

#include <fcntl.h>
#include <limits.h>

#include "services/common/buffer.h"

#define PIECE (124 * KIB)
/* The files of /proc announce no size, so a small file is read to its end before its header. */
#define UNSIZED_BYTES_MAX (16 * MIB)

char *tree_describe_complaint(const char *path, int number) {
    char *line =
        number == TREE_CHANGED
            ? text_format("%.900s is cut off, since its size changed; copy it again at rest", path)
            : text_format("%.900s is left out: %s", path,
                          number == ESPIPE ? "it is no file, directory or symbolic link"
                                           : strerror(number));

    text_sanitize(line);
    return line;
}

/* Packing */

static la_ssize_t on_write(struct archive *archive, void *userdata, const void *data, size_t size) {
    Packer *packer = userdata;

    if (packer->failure >= 0)
        packer->failure = packer->write(data, size, packer->userdata);
    return packer->failure < 0 ? -1 : (la_ssize_t)size;
}

void packer_begin(Packer *packer) {
    packer->archive = must(archive_write_new());
    archive_write_set_format_pax_restricted(packer->archive);
    archive_write_set_format_option(packer->archive, "pax", "hdrcharset", "BINARY");
    archive_write_set_bytes_per_block(packer->archive, PIECE);
    archive_write_set_bytes_in_last_block(packer->archive, 1);
    archive_write_open(packer->archive, packer, NULL, on_write, NULL);
}

int packer_end(Packer *packer, int result) {
    packer->failure = result < 0 ? result : packer->failure;
    archive_write_free(TAKE(packer->archive));
    return packer->failure;
}

static int put_header(Packer *packer, struct archive_entry *entry) {
    return archive_write_header(packer->archive, entry) >= ARCHIVE_WARN ? 0
           : packer->failure < 0                                        ? packer->failure
                                                                        : -EINVAL;
}

static int put_small_file(Packer *packer, const TreeItem *item, struct archive_entry *entry,
                          int fd) {
    AUTO_BUFFER Buffer all = {0};
    size_t announced = (size_t)item->status.st_size;
    int r;

    do
        r = buffer_read(&all, fd, all.size || !announced ? PIECE : announced + 1);
    while (r > 0 && all.size != announced && all.size <= UNSIZED_BYTES_MAX);
    if (r < 0)
        return packer->complain(item->path, -r, packer->userdata);
    archive_entry_set_size(entry, (la_int64_t)all.size);
    if ((r = put_header(packer, entry)) < 0)
        return r;
    archive_write_data(packer->archive, all.data, all.size);
    return all.size > UNSIZED_BYTES_MAX
               ? packer->complain(item->path, TREE_CHANGED, packer->userdata)
               : packer->failure;
}

/* A last, empty piece of data keeps the size of a file that ends in a hole. */
static void map_data(struct archive_entry *entry, int fd, off_t size) {
    for (off_t at = 0, data; (data = lseek(fd, at, SEEK_DATA)) >= 0 && data < size;) {
        at = MIN_OF(lseek(fd, data, SEEK_HOLE), size);
        if (at <= data)
            break;
        archive_entry_sparse_add_entry(entry, data, at - data);
    }
    archive_entry_sparse_add_entry(entry, size, 0);
}

/* Returns the errno to complain of, or 0. libarchive does not look at the bytes of a hole, and
 * fills up a file that falls short. */
static int put_contents(Packer *packer, struct archive_entry *entry, int fd) {
    static char piece[PIECE];
    la_int64_t start = 0;
    la_int64_t size = archive_entry_size(entry);
    bool is_sparse = archive_entry_sparse_reset(entry) > 0;
    la_int64_t length = size;
    off_t at = 0;

    while (packer->failure >= 0 && at < size) {
        if (is_sparse && archive_entry_sparse_next(entry, &start, &length) != ARCHIVE_OK)
            start = size;
        for (size_t hole; at < start; at += (off_t)hole)
            archive_write_data(packer->archive, piece, hole = MIN_OF((size_t)(start - at), GIB));
        for (ssize_t count; packer->failure >= 0 && at < MIN_OF(start + length, size);
             at += count) {
            count = pread(fd, piece, MIN_OF((size_t)(start + length - at), sizeof(piece)), at);
            if (count <= 0)
                return count < 0 ? errno : TREE_CHANGED;
            archive_write_data(packer->archive, piece, (size_t)count);
        }
    }
    return lseek(fd, 0, SEEK_END) > at ? TREE_CHANGED : 0;
}

static int put_file(Packer *packer, const TreeItem *item, struct archive_entry *entry) {
    AUTO_CLOSE int fd = openat(item->directory, item->base,
                               O_RDONLY | O_CLOEXEC | O_NONBLOCK | (item->is_top ? 0 : O_NOFOLLOW));
    off_t size = item->status.st_size;

    if (fd < 0)
        return packer->complain(item->path, errno, packer->userdata);
    packer->files++;
    if (size <= (off_t)PIECE)
        return put_small_file(packer, item, entry, fd);
    archive_entry_set_size(entry, size);
    if (item->status.st_blocks * 512 < size && lseek(fd, 0, SEEK_HOLE) < size)
        map_data(entry, fd, size);
    int r = put_header(packer, entry);
    int number = r < 0 ? 0 : put_contents(packer, entry, fd);
    return r < 0 || packer->failure < 0 ? MIN_OF(r, packer->failure)
           : number                     ? packer->complain(item->path, number, packer->userdata)
                                        : 0;
}

static void entry_freep(struct archive_entry **entry) {
    archive_entry_free(*entry);
}

static int put_item(const TreeItem *item, void *userdata) {
    CLEANUP(entry_freep) struct archive_entry *entry = must(archive_entry_new());
    Packer *packer = userdata;
    char target[PATH_MAX];

    archive_entry_copy_pathname(entry, item->name);
    archive_entry_set_mode(entry, item->status.st_mode);
    archive_entry_set_mtime(entry, item->status.st_mtim.tv_sec, 0);
    if (S_ISREG(item->status.st_mode))
        return put_file(packer, item, entry);
    if (S_ISLNK(item->status.st_mode)) {
        ssize_t size = readlinkat(item->directory, item->base, target, sizeof(target) - 1);
        if (size < 0)
            return packer->complain(item->path, errno, packer->userdata);
        target[size] = '\0';
        archive_entry_copy_symlink(entry, target);
    }
    return put_header(packer, entry);
}

static int pass_complaint(const char *path, int number, void *userdata) {
    const Packer *packer = userdata;

    return packer->complain(path, number, packer->userdata);
}

int packer_add(Packer *packer, const char *path, const char *name) {
    return tree_walk(&(TreeWalk){packer->excluded, put_item, pass_complaint, packer}, path, name);
}

/* Unpacking */

struct archive *unpacker_open(archive_read_callback *read, void *userdata) {
    AUTO_UNPACKER struct archive *archive = must(archive_read_new());

    archive_read_support_format_tar(archive);
    return archive_read_open(archive, userdata, NULL, read, NULL) == ARCHIVE_OK ? TAKE(archive)
                                                                                : NULL;
}

/* libarchive warns of a name that is not in the locale's charset, and leaves its bytes alone. */
int unpacker_next(struct archive *archive, struct archive_entry **ret) {
    int r = archive ? archive_read_next_header(archive, ret) : ARCHIVE_FATAL;

    if (r == ARCHIVE_EOF)
        return 0;
    return (r == ARCHIVE_OK || r == ARCHIVE_WARN) && archive_entry_pathname(*ret) ? 1 : -EBADMSG;
}

char *unpacker_path(const char *name) {
    AUTO_FREE char *copy = must(strdup(name));
    AUTO_BUFFER Buffer path = {0};

    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (streq(part, ".."))
            return NULL;
        if (*part && !streq(part, "."))
            buffer_printf(&path, "/%s", part);
    }
    return must(strdup(buffer_text(&path)));
}

struct timespec unpacker_time(struct archive_entry *entry) {
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}
