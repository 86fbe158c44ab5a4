/* Copies local files into a sandbox, as one archive. */
#include <libgen.h>

#include "cli/base/terminal.h"
#include "cli/copy/copy.h"
#include "cli/copy/stream.h"
#include "services/common/files.h"
#include "services/common/tree_archive.h"

typedef struct Upload {
    Copy *copy;
    ArchiveStream stream;
    Packer packer;
} Upload;

/* The source itself is the only link that is followed, and a guest may have made it. */
static int check_source_link(const char *from, Error *error) {
    AUTO_FREE char *scratch = must(strdup(from));
    struct stat status;

    if (lstat(from, &status) < 0 || !S_ISLNK(status.st_mode))
        return 0;
    AUTO_FREE char *directory = realpath(dirname(scratch), NULL);
    AUTO_FREE char *target = realpath(from, NULL);
    const char *below = directory && target ? after_prefix(target, directory) : NULL;
    if (below && *below && (*below == '/' || streq(directory, "/")))
        return 0;
    return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                     "%.300s is a link to %.300s, which is not below its own directory; name that, "
                     "or add --unsafe-links",
                     from, target ? target : "something");
}

static int check_source(const Copy *copy, const char *from, Error *error) {
    if (streq(from, "-"))
        return ERROR_SET(error, ERR_USAGE, "- must be the only source, and takes no --exclude");
    if (faccessat(AT_FDCWD, from, R_OK, AT_EACCESS) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot read %s", from);
    return copy->unsafe_links ? 0 : check_source_link(from, error);
}

static int on_write(const void *data, size_t size, void *userdata) {
    Upload *upload = userdata;

    upload->copy->files = upload->packer.files;
    copy_advance(upload->copy, size);
    return interrupted ? -EINTR : write_all(upload->stream.fd, data, size);
}

static int on_complaint(const char *path, int number, void *upload) {
    return copy_complain(path, number, ((Upload *)upload)->copy);
}

/* A single source is the archive's top, so that the record has its own path. */
static int send_archive(Copy *copy, const Strings *from, const char *to, Error *error) {
    AUTO_FREE char *route = copy_path(copy, "/archive", to);
    Upload upload = {copy, .packer = {copy->excluded, on_write, on_complaint, &upload}};

    int r = stream_start(&upload.stream, &copy->api, route, true, error);
    if (r < 0)
        return r;
    packer_begin(&upload.packer);
    for (size_t i = 0; r >= 0 && i < from->count; i++) {
        AUTO_FREE char *name = copy_name(from->count > 1 ? from->items[i] : ".");
        r = packer_add(&upload.packer, from->items[i], name);
    }
    r = packer_end(&upload.packer, r);
    return stream_finish(&upload.stream, r < 0 ? ERROR_ERRNO(error, r, "cannot send the files") : 0,
                         error);
}

static int send_input(Copy *copy, const char *to, Error *error) {
    AUTO_FREE char *route = copy_path(copy, "/archive", to);

    return api_request(
        &copy->api,
        &(Request){"PUT", route, .userdata = &(int){STDIN_FILENO}, .produce = produce_from_file},
        NULL, error);
}

int copy_upload(Copy *copy, const Strings *from, const char *to, Error *error) {
    bool is_stream = from->count == 1 && streq(from->items[0], "-") && copy->excluded->count == 0;
    AUTO_FREE char *name = copy_name(from->items[0]);
    AUTO_JSON json_object *existing = NULL;

    for (size_t i = 0; !is_stream && i < from->count; i++)
        if (check_source(copy, from->items[i], error) < 0)
            return -EINVAL;
    if (copy_stat(copy, to, &existing, error) < 0 && !error_is(error, ERR_FILE_NOT_FOUND))
        return -EINVAL;
    bool into = entry_leads_to_directory(existing) || to[strlen(to) - 1] == '/';
    if (existing && !entry_leads_to_directory(existing) && (is_stream || from->count > 1))
        return ERROR_SET(error, ERR_CONFLICT, "%s is no directory in the sandbox", to);
    if (is_stream)
        return send_input(copy, to, error);

    AUTO_FREE char *target = into && from->count == 1 && !streq(name, ".")
                                 ? text_format("%s/%s", to, name)
                                 : must(strdup(to));
    int r = send_archive(copy, from, target, error);
    if (r >= 0 || !error_is(error, ERR_NOT_IMPLEMENTED))
        return r;
    for (size_t i = 0; i < from->count; i++) {
        AUTO_FREE char *own = copy_name(from->count > 1 ? from->items[i] : ".");
        AUTO_FREE char *path = text_format("%s/%s", target, own);
        if (copy_upload_singly(copy, from->items[i], path, error) < 0)
            return -EIO;
    }
    return 0;
}
