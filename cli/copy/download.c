/* Copies a tree out of a sandbox. The guest chooses every name in it, so each is resolved one
 * component at a time from the destination, and no link is ever followed. */
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "cli/copy/copy.h"
#include "services/common/files.h"

typedef struct Download {
    Copy *copy;
    int root;         /* the directory that holds the copy */
    const char *name; /* of the copy, which may be "." */
    const char *top;  /* the tree's path in the guest */
    mode_t allowed;   /* never setuid, setgid or sticky */
    int fd;           /* of the file that is arriving */
} Download;

/* The exact bytes of a member that may not be UTF-8, allocated. */
static char *bytes_of(json_object *entry, const char *member) {
    AUTO_FREE char *other = text_format("%s_encoded", member);

    if (!json_member(entry, other))
        return must(strdup(json_string(entry, member)));
    char *decoded = must(curl_easy_unescape(NULL, json_string(entry, other), 0, NULL));
    char *copy = must(strdup(decoded));
    curl_free(decoded);
    return copy;
}

static mode_t mode_of(const Download *download, json_object *entry) {
    return (mode_t)strtoul(json_string(entry, "mode"), NULL, 8) & download->allowed;
}

/* Returns the directory that holds the last component, and leaves that component in the path. */
static int open_parent(const Download *download, char **path) {
    AUTO_CLOSE int directory = fcntl(download->root, F_DUPFD_CLOEXEC, 0);

    for (;;) {
        char *rest = *path;
        const char *part = strsep(&rest, "/");

        if (directory < 0)
            return negative_errno();
        if (!*part || streq(part, ".."))
            return -EXDEV;
        if (!rest)
            return take_fd(&directory);
        int next = openat(directory, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        closep(&directory);
        directory = next;
        *path = rest;
    }
}

static int consume(const char *data, size_t size, void *userdata, Error *error) {
    Download *download = userdata;

    int r = write_all(download->fd, data, size);
    copy_advance(download->copy, size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write the copy") : 0;
}

static int fetch(Download *download, json_object *entry, const char *from, int directory,
                 const char *draft, Error *error) {
    AUTO_FREE char *route = copy_path(download->copy, "", from);
    AUTO_CLOSE int fd = download->fd =
        openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(download, entry));

    if (fd < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot write the copy of %s", from);
    download->copy->files++;
    copy_advance(download->copy, 0);
    return api_request(&download->copy->api, &(Request){"GET", route, NULL, consume, download},
                       NULL, error);
}

/* A file or link takes its name only once it is whole, and replaces a link without following it. */
static int place(Download *download, json_object *entry, const char *from, int directory,
                 const char *name, Error *error) {
    AUTO_FREE char *target = bytes_of(entry, "target");
    char id[ID_SIZE];
    int r = 0;

    id_generate(id);
    AUTO_FREE char *draft = text_format(".bulkhead-%s", id);
    if (streq(json_string(entry, "type"), "file"))
        r = fetch(download, entry, from, directory, draft, error);
    else if (symlinkat(target, directory, draft) < 0)
        r = ERROR_ERRNO(error, negative_errno(), "cannot write the copy of %s", from);
    if (r >= 0 && renameat(directory, draft, directory, name) < 0)
        r = ERROR_ERRNO(error, negative_errno(), "cannot write the copy of %s", from);
    if (r < 0)
        unlinkat(directory, draft, 0);
    return r;
}

static int make_directory(int parent, const char *name, mode_t mode) {
    if (mkdirat(parent, name, mode | S_IRWXU) < 0 && errno != EEXIST)
        return negative_errno();
    AUTO_CLOSE int made = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return made < 0 ? negative_errno() : 0;
}

static int receive(Download *download, json_object *entry, Error *error) {
    AUTO_FREE char *from = bytes_of(entry, "path");
    const char *type = json_string(entry, "type");
    const char *below = streq(from, download->top)
                            ? ""
                            : after_prefix(from, streq(download->top, "/") ? "" : download->top);

    if (streq(type, "other")) {
        copy_skip(download->copy, from);
        return 0;
    }
    AUTO_FREE char *local = text_format("%s%s", download->name, below ? below : "");
    char *name = local;
    AUTO_CLOSE int directory =
        below && (!*below || *below == '/') ? open_parent(download, &name) : -EXDEV;
    if (directory == -EXDEV)
        return ERROR_SET(error, "guest_failed", "the sandbox listed %s, which is outside the tree",
                         from);
    if (directory >= 0 && !streq(type, "directory"))
        return place(download, entry, from, directory, name, error);

    int r = directory < 0 ? directory : make_directory(directory, name, mode_of(download, entry));
    return r < 0
               ? ERROR_ERRNO(error, r,
                             "cannot copy %s, as a link or file is in the way or access is lacking",
                             from)
               : 0;
}

/* The top of the tree first. If that is a link, what it leads to takes its place. */
static int list(Copy *copy, const char *from, json_object *entries, Error *error) {
    AUTO_FREE char *route = copy_path(copy, "/list", from);
    json_object *top = NULL;

    if (copy_stat(copy, from, &top, error) < 0)
        return -EINVAL;
    json_object_array_add(entries, top);
    if (streq(json_string(top, "type"), "symlink")) {
        json_object_object_add(top, "type",
                               json_str(entry_leads_to_directory(top) ? "directory" : "file"));
        json_object_object_add(top, "mode",
                               json_str(entry_leads_to_directory(top) ? "777" : "666"));
    }
    query_add(&route, "depth", "0");
    return entry_leads_to_directory(top) ? api_list(&copy->api, route, "entries", entries, error)
                                         : 0;
}

/* In a tree's listing, a directory that the user may not read looks like an empty one. */
static int check_if_empty(Copy *copy, json_object *entry, json_object *next, Error *error) {
    AUTO_FREE char *path = bytes_of(entry, "path");
    AUTO_FREE char *following = bytes_of(next, "path");
    AUTO_FREE char *route = copy_path(copy, "/list", path);
    const char *below = after_prefix(following, path);

    if (!copy->user || !streq(json_string(entry, "type"), "directory") ||
        (below && *below == '/') ||
        api_request(&copy->api, &(Request){"GET", route}, NULL, error) >= 0)
        return 0;
    return error_is(error, "permission_denied") ? -EACCES : 0;
}

int copy_download(Copy *copy, const char *from, const char *to, Error *error) {
    AUTO_JSON json_object *entries = json_array();
    AUTO_CLOSE int root = directory_open(AT_FDCWD, to);
    AUTO_FREE char *name = copy_name(root >= 0 ? from : to);
    AUTO_FREE char *scratch = must(strdup(to));
    mode_t mask = umask(0);
    struct stat status;

    umask(mask);
    /* The copy is renamed into place, which for root would replace /dev/null or /dev/stdout. */
    if (root < 0 && stat(to, &status) == 0 &&
        (!S_ISREG(status.st_mode) || after_prefix(to, "/dev/std")))
        return ERROR_SET(
            error, "usage",
            "%s is a device or a stream; copy to a file, or use `bulkhead exec ID -- cat PATH`",
            to);
    int r = list(copy, from, entries, error);
    if (r < 0)
        return r;
    json_object *first = json_object_array_get_idx(entries, 0);
    if (root < 0 && *to && (to[strlen(to) - 1] != '/' || entry_leads_to_directory(first)))
        root = directory_open(AT_FDCWD, dirname(scratch));
    if (root < 0)
        return ERROR_ERRNO(error, root, "cannot write to %s", to);

    AUTO_FREE char *top = bytes_of(first, "path");
    Download download = {copy, root, name, top, ACCESSPERMS & ~mask};
    for (size_t i = 0; i < json_object_array_length(entries); i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        if (streq(json_string(entry, "type"), "file"))
            copy->total_bytes += (uint64_t)json_integer(entry, "size");
    }
    for (size_t i = 0; r >= 0 && i < json_object_array_length(entries); i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        r = receive(&download, entry, error);
        if (r >= 0)
            r = check_if_empty(copy, entry, json_object_array_get_idx(entries, i + 1), error);
    }
    return r;
}
