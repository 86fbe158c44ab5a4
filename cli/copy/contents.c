/* Writes one file's contents as they arrive from a sandbox. */
#include "cli/copy/contents.h"

#include <endian.h>

#include "services/common/blocks.h"
#include "services/common/clock.h"

#define SIZE_UNLISTED UINT64_MAX
/* The files of /proc announce no size. This is the most that those of one copy may come to. */
#define UNSIZED_BYTES_MAX (16 * MIB)

typedef struct Contents {
    Copy *copy;
    int fd;
    uint64_t announced, limit;
    bool begun, exceeded;
    uint64_t header[2]; /* of a record: its offset and its length */
    size_t header_size;
    uint64_t at, left; /* within that record */
} Contents;

static bool is_zero(const char *data, size_t size) {
    return !*data && memcmp(data, data + 1, size - 1) == 0;
}

static int write_sparsely(int fd, const char *data, size_t size, uint64_t at) {
    size_t first = 0;

    for (size_t end = 0, piece; end < size; end += piece) {
        piece = MIN_OF(size - end, BLOCK_BYTES - (at + end) % BLOCK_BYTES);
        if (!is_zero(data + end, piece))
            continue;
        int r = blocks_write(fd, data + first, end - first, (off_t)(at + first));
        if (r < 0)
            return r;
        first = end + piece;
    }
    return blocks_write(fd, data + first, size - first, (off_t)(at + first));
}

static int stop_at_limit(Contents *contents, Error *error) {
    contents->exceeded = true;
    return ERROR_SET(error, ERR_TOO_LARGE, "the file is larger than was announced");
}

static int begin_record(Contents *contents, Error *error) {
    uint64_t offset = be64toh(contents->header[0]);

    contents->header_size = 0;
    if (!contents->begun) {
        contents->begun = true;
        if (contents->announced == SIZE_UNLISTED)
            contents->announced = offset;
        contents->limit = contents->announced || offset
                              ? contents->announced
                              : UNSIZED_BYTES_MAX - contents->copy->unsized_bytes;
        return 0;
    }
    if (offset > contents->limit)
        return stop_at_limit(contents, error);
    copy_advance(contents->copy, offset - contents->at);
    contents->at = offset;
    contents->left = be64toh(contents->header[1]);
    return 0;
}

static int consume(const char *data, size_t size, void *userdata, Error *error) {
    Contents *contents = userdata;

    for (size_t piece; size > 0; data += piece, size -= piece) {
        if (contents->left == 0) {
            piece = MIN_OF(size, sizeof(contents->header) - contents->header_size);
            memcpy((char *)contents->header + contents->header_size, data, piece);
            contents->header_size += piece;
            if (contents->header_size == sizeof(contents->header) &&
                begin_record(contents, error) < 0)
                return -EFBIG;
            continue;
        }
        piece = MIN_OF(MIN_OF(size, contents->left), contents->limit - contents->at);
        if (piece == 0)
            return stop_at_limit(contents, error);
        int r = write_sparsely(contents->fd, data, piece, contents->at);
        if (r < 0)
            return ERROR_ERRNO(error, r, "cannot write the copy");
        contents->at += piece;
        contents->left -= piece;
        copy_advance(contents->copy, piece);
    }
    return 0;
}

static int fetch(Copy *copy, void *entry, int fd, Error *error) {
    AUTO_FREE char *from = entry_bytes(entry, "path");
    AUTO_FREE char *route = copy_path(copy, "", from);
    Contents contents = {copy, fd,
                         json_member(entry, "size") ? (uint64_t)json_integer(entry, "size")
                                                    : SIZE_UNLISTED};

    query_add(&route, "sparse", "true");
    int r =
        api_request(&copy->api, &(Request){"GET", route, NULL, consume, &contents}, NULL, error);
    if (r < 0 && !contents.exceeded)
        return r;

    uint64_t end = contents.exceeded ? contents.announced : contents.at;
    copy->unsized_bytes += contents.announced ? 0 : end;
    if (contents.exceeded)
        copy_complain(from, TREE_CHANGED, copy);
    r = checked(ftruncate(fd, (off_t)end));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write the copy of %s", from) : 0;
}

Arrival contents_arrival(json_object *entry, const char *target) {
    const char *type = json_string(entry, "type");
    mode_t mode = (mode_t)strtoul(json_string(entry, "mode"), NULL, 8) & ALLPERMS;
    uint64_t time = 0;

    time_parse(json_string(entry, "modified_at"), &time, &(Error){0});
    mode |= streq(type, "file")        ? S_IFREG
            : streq(type, "directory") ? S_IFDIR
            : streq(type, "symlink")   ? S_IFLNK
                                       : 0;
    return (Arrival){mode, {(time_t)(time / SEC)}, target, fetch, entry};
}

int contents_unpack(Copy *copy, void *source, int fd, Error *error) {
    const Member *member = source;
    la_int64_t announced = archive_entry_size(member->entry);
    const void *data = NULL;
    la_int64_t offset = 0;
    size_t size = 0;
    int status = ARCHIVE_OK;
    int r = 0;

    while (r >= 0 &&
           (status = archive_read_data_block(member->archive, &data, &size, &offset)) ==
               ARCHIVE_OK &&
           offset >= 0 && offset <= announced && size <= (uint64_t)(announced - offset)) {
        r = write_sparsely(fd, data, size, (uint64_t)offset);
        copy_advance(copy, size);
    }
    if (r >= 0 && status != ARCHIVE_EOF)
        return ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox sent a broken archive");
    r = r < 0 ? r : checked(ftruncate(fd, announced));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write the copy") : 0;
}
