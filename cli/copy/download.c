/* Copies files out of a sandbox: a tree as one archive, and a single file as itself. */
#include <libgen.h>

#include "cli/base/terminal.h"
#include "cli/copy/confine.h"
#include "cli/copy/contents.h"
#include "cli/copy/git.h"
#include "cli/copy/stream.h"
#include "services/common/files.h"
#include "services/common/tree_archive.h"

typedef struct Destination {
    const char *given;
    bool exists, into;
    bool alone; /* it is for one source */
    int holder; /* the directory in which each copy gets its name */
} Destination;

/* Archives */

static la_ssize_t read_piece(struct archive *archive, void *userdata, const void **ret) {
    static char piece[256 * KIB];

    *ret = piece;
    return interrupted ? -1 : read(((ArchiveStream *)userdata)->fd, piece, sizeof(piece));
}

static int receive_entries(const Placing *placing, ArchiveStream *stream, Error *error) {
    AUTO_UNPACKER struct archive *archive = unpacker_open(read_piece, stream);
    Member member = {archive};
    int r;

    while ((r = unpacker_next(archive, &member.entry)) > 0) {
        const char *name = archive_entry_pathname(member.entry);
        AUTO_FREE char *path = *name == '/' ? NULL : unpacker_path(name);
        AUTO_FREE char *from = path ? text_format("%s%s", placing->top, path) : must(strdup(name));
        const Arrival arrival = {
            archive_entry_hardlink(member.entry) ? 0 : archive_entry_mode(member.entry),
            unpacker_time(member.entry), archive_entry_symlink(member.entry), contents_unpack,
            &member};

        if ((!path || *path) && placing_add(placing, path, from, &arrival, error) < 0)
            return -EINVAL;
    }
    return r < 0 ? ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox sent a broken archive") : 0;
}

static int pass_to_output(int fd, Error *error) {
    AUTO_BUFFER Buffer piece = {0};
    int r;

    while ((r = buffer_read(&piece, fd, 256 * KIB)) > 0 &&
           (r = write_all(STDOUT_FILENO, piece.data, piece.size)) >= 0)
        buffer_consume(&piece, piece.size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write the archive") : 0;
}

/* Without a Placing, the archive goes to standard output. */
static int fetch_archive(Copy *copy, const char *from, const Placing *placing, Error *error) {
    AUTO_FREE char *route = copy_archive_path(copy, from);
    ArchiveStream stream;

    if (stream_start(&stream, &copy->api, route, false, error) < 0)
        return -EIO;
    int r = placing ? receive_entries(placing, &stream, error) : pass_to_output(stream.fd, error);
    r = stream_finish(&stream, r, error);
    if (r >= 0)
        copy_report(copy, &stream.report);
    buffer_done(&stream.report);
    return r;
}

static int download_tree(Copy *copy, json_object *source, const Destination *to, const char *name,
                         Error *error) {
    AUTO_FREE char *top = entry_bytes(source, "path");
    AUTO_FREE char *contents = text_format("%s/.", top);
    CLEANUP(placing_done) Placing placing = {copy, -EBADF, streq(top, "/") ? "" : top};
    const Arrival arrival = contents_arrival(source, NULL);

    if (placing_begin(&placing, to->holder, name, &arrival, error) < 0 ||
        (to->alone && copy_confine(copy, placing.root, error) < 0))
        return -EINVAL;
    int r = fetch_archive(copy, contents, &placing, error);
    if (r < 0 && error_is(error, ERR_NOT_IMPLEMENTED))
        r = copy_download_singly(&placing, error);
    return r < 0 ? r : placing_end(&placing, error);
}

/* Sources */

/* If the source is a link, what it leads to takes its place. */
static int describe_source(Copy *copy, const char *from, json_object **ret, Error *error) {
    if (copy_stat(copy, from, ret, error) < 0)
        return -EINVAL;
    if (streq(json_string(*ret, "type"), "symlink")) {
        bool is_directory = entry_leads_to_directory(*ret);

        json_object_object_add(*ret, "type", json_str(is_directory ? "directory" : "file"));
        json_object_object_add(*ret, "mode", json_str(is_directory ? "777" : "666"));
        json_object_object_del(*ret, "size");
    }
    return 0;
}

static int download(Copy *copy, const char *from, const Destination *to, Error *error) {
    AUTO_FREE char *name = copy_name(to->into ? from : to->given);
    AUTO_JSON json_object *source = NULL;

    if (describe_source(copy, from, &source, error) < 0)
        return -EINVAL;
    if (entry_leads_to_directory(source))
        return download_tree(copy, source, to, name, error);
    if (!to->into && to->given[strlen(to->given) - 1] == '/')
        return ERROR_ERRNO(error, to->exists ? -ENOTDIR : -ENOENT, "cannot write to %s", to->given);

    const Arrival arrival = contents_arrival(source, NULL);
    if (S_ISREG(arrival.mode))
        return place_file(copy, &arrival, to->holder, name, from, error);
    copy_skip(copy, from);
    return 0;
}

/* An earlier source may have made the destination part of a repository. */
static int check_no_repository(const char *from, const Destination *to, Error *error) {
    AUTO_FREE char *name = copy_name(to->into ? from : to->given);

    return git_protects(to->holder, name) ||
                   (git_takes_over(to->holder, name) && directory_is_occupied(to->holder))
               ? ERROR_SET(error, ERR_CONFLICT, "cannot copy %.300s to %.300s: " IN_A_REPOSITORY,
                           from, to->given)
               : 0;
}

static int download_all(Copy *copy, const Strings *from, const Destination *to, Error *error) {
    AUTO_FREE char *name = copy_name(!to->alone ? "." : to->into ? from->items[0] : to->given);

    if (check_no_repository(from->items[0], to, error) < 0 ||
        copy_drop_privileges(&copy->api, to->holder, name, error) < 0 ||
        copy_confine(copy, to->holder, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < from->count; i++)
        if ((i > 0 && check_no_repository(from->items[i], to, error) < 0) ||
            download(copy, from->items[i], to, error) < 0)
            return -EINVAL;
    return 0;
}

int copy_download(Copy *copy, const Strings *from, const char *to, Error *error) {
    AUTO_FREE char *scratch = must(strdup(to));
    struct stat status;

    if (streq(to, "-"))
        return from->count > 1 || isatty(STDOUT_FILENO)
                   ? ERROR_SET(error, ERR_USAGE, "- takes one source, and is for a pipe or a file")
                   : fetch_archive(copy, from->items[0], NULL, error);
    bool exists = stat(to, &status) == 0;
    bool into = exists && S_ISDIR(status.st_mode);
    /* The copy is renamed into place, which for root would replace /dev/null or /dev/stdout. */
    if (exists && !into && (!S_ISREG(status.st_mode) || after_prefix(to, "/dev/std")))
        return ERROR_SET(
            error, ERR_USAGE,
            "%s is a device or a stream; copy to a file, or use `bulkhead exec ID -- cat PATH`",
            to);
    if (from->count > 1 && !into)
        return ERROR_SET(error, ERR_USAGE,
                         "several sources need a directory that exists, and %s is none", to);

    const char *holder = into || !*to ? to : dirname(scratch);
    AUTO_CLOSE int fd = directory_open(AT_FDCWD, holder);
    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot write to %s", to);
    if (git_contains(holder))
        return ERROR_SET(error, ERR_CONFLICT, "cannot copy %.300s to %.300s: " IN_A_REPOSITORY,
                         from->items[0], to);
    return download_all(copy, from, &(Destination){to, exists, into, from->count == 1, fd}, error);
}
