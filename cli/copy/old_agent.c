/* Copies a tree with a request for each file. An agent that knows no archives lives on in every
 * snapshot that it was saved in. */
#include <fcntl.h>
#include <limits.h>

#include "cli/copy/contents.h"
#include "cli/copy/placing.h"
#include "services/common/tree_walk.h"

/* Into the sandbox */

typedef struct Sender {
    Copy *copy;
    Strings closing; /* the requests that give directories their modes, once they are full */
    Error *error;
} Sender;

static char *path_with_mode(const Copy *copy, const char *suffix, const char *path, mode_t mode) {
    AUTO_FREE char *octal = text_format("%o", mode & ALLPERMS);
    char *route = copy_path(copy, suffix, path);

    query_add(&route, "mode", octal);
    return route;
}

static int send_file(Copy *copy, const TreeItem *item, Error *error) {
    AUTO_FREE char *route = path_with_mode(copy, "", item->name, item->status.st_mode);
    AUTO_CLOSE int fd =
        openat(item->directory, item->base, O_RDONLY | O_CLOEXEC | (item->is_top ? 0 : O_NOFOLLOW));

    if (fd < 0)
        return copy_complain(item->path, errno, copy);
    copy->files++;
    copy_advance(copy, (uint64_t)item->status.st_size);
    return api_request(&copy->api,
                       &(Request){"PUT", route, .produce = produce_from_file, .userdata = &fd},
                       NULL, error);
}

static int send_link(Copy *copy, const TreeItem *item, Error *error) {
    AUTO_FREE char *route = copy_path(copy, "/symlink", item->name);
    AUTO_FREE char *existing = copy_path(copy, "", item->name);
    char target[PATH_MAX] = "";

    if (readlinkat(item->directory, item->base, target, sizeof(target) - 1) < 0)
        return copy_complain(item->path, errno, copy);
    query_add(&route, "target", target);
    int r = api_request(&copy->api, &(Request){"POST", route}, NULL, error);
    if (r >= 0 || !error_is(error, ERR_ALREADY_EXISTS))
        return r;
    r = api_request(&copy->api, &(Request){"DELETE", existing}, NULL, error);
    return r < 0 ? r : api_request(&copy->api, &(Request){"POST", route}, NULL, error);
}

static int send_item(const TreeItem *item, void *userdata) {
    Sender *sender = userdata;
    mode_t mode = item->status.st_mode;

    if (!S_ISDIR(mode))
        return (S_ISLNK(mode) ? send_link : send_file)(sender->copy, item, sender->error);
    AUTO_FREE char *route = path_with_mode(sender->copy, "/mkdir", item->name, mode | S_IRWXU);
    int r = api_request(&sender->copy->api, &(Request){"POST", route}, NULL, sender->error);
    if (r >= 0 && (mode & S_IRWXU) != S_IRWXU)
        strings_add(&sender->closing, path_with_mode(sender->copy, "/chmod", item->name, mode));
    return r < 0 && !error_is(sender->error, ERR_ALREADY_EXISTS) ? r : 0;
}

static int on_complaint(const char *path, int number, void *sender) {
    return copy_complain(path, number, ((Sender *)sender)->copy);
}

int copy_upload_singly(Copy *copy, const char *from, const char *to, Error *error) {
    Sender sender = {copy, .error = error};

    int r = tree_walk(&(TreeWalk){copy->excluded, send_item, on_complaint, &sender}, from, to);
    for (size_t i = sender.closing.count; r >= 0 && i-- > 0;)
        r = api_request(&copy->api, &(Request){"POST", sender.closing.items[i]}, NULL, error);
    strings_done(&sender.closing);
    return r;
}

/* Out of it */

/* In a tree's listing, a directory that the user may not read looks like an empty one. */
static int check_if_empty(Copy *copy, json_object *entry, json_object *next, Error *error) {
    AUTO_FREE char *path = entry_bytes(entry, "path");
    AUTO_FREE char *following = entry_bytes(next, "path");
    AUTO_FREE char *route = copy_path(copy, "/list", path);
    const char *below = after_prefix(following, path);

    if (!copy->user || !streq(json_string(entry, "type"), "directory") ||
        (below && *below == '/') ||
        api_request(&copy->api, &(Request){"GET", route}, NULL, error) >= 0)
        return 0;
    return error_is(error, ERR_PERMISSION_DENIED) ? -EACCES : 0;
}

int copy_download_singly(const Placing *placing, Error *error) {
    AUTO_FREE char *route = copy_path(placing->copy, "/list", *placing->top ? placing->top : "/");
    AUTO_JSON json_object *entries = json_array();

    query_add(&route, "depth", "0");
    if (api_list(&placing->copy->api, route, "entries", entries, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(entries); i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        AUTO_FREE char *from = entry_bytes(entry, "path");
        AUTO_FREE char *target = entry_bytes(entry, "target");
        const Arrival arrival = contents_arrival(entry, target);

        if (placing_add(placing, after_prefix(from, placing->top), from, &arrival, error) < 0 ||
            check_if_empty(placing->copy, entry, json_object_array_get_idx(entries, i + 1), error) <
                0)
            return -EINVAL;
    }
    return 0;
}
