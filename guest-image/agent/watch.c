/* Reports changes in a directory, or in a tree of them. */
#include <fts.h>
#include <sys/inotify.h>

#include "guest-image/agent/worker.h"

#define EVENTS                                                                                     \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF)

static int notifier, top;
static Strings paths; /* by the number of the watch */

static void put_change(FrameChange change, const char *path) {
    frame_put_record(&host.out, FRAME_CHANGE, NUMBERS(change), (const char *const[]){path, NULL});
}

static int add_directory(const char *path) {
    int number = checked(inotify_add_watch(notifier, path, EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK));

    if (number < 0)
        return number;
    while (paths.count <= (size_t)number)
        STRINGS_ADD(&paths, "");
    free(paths.items[number]);
    paths.items[number] = must(strdup(path));
    return number;
}

/* Files may have come into a new directory before it was watched, so those are reported. */
static int add_tree(const char *path, bool is_new) {
    FTS *walk = must(fts_open((char *const[]){(char *)path, NULL},
                              FTS_PHYSICAL | FTS_NOCHDIR | (is_new ? 0 : FTS_COMFOLLOW), NULL));
    int r = 0;

    for (const FTSENT *entry; r != -ENOSPC && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D)
            r = add_directory(entry->fts_path);
        if (is_new && entry->fts_level > 0 && entry->fts_info != FTS_DP)
            put_change(CHANGE_CREATE, entry->fts_path);
    }
    fts_close(walk);
    return r == -ENOSPC ? -EMFILE : 0;
}

static void drop_tree(const char *path) {
    for (size_t number = 0; number < paths.count; number++) {
        const char *rest = after_prefix(paths.items[number], path);
        if (rest && (!*rest || *rest == '/')) {
            inotify_rm_watch(notifier, (int)number);
            paths.items[number][0] = '\0';
        }
    }
}

static FrameChange change_of(uint32_t mask) {
    return mask & (IN_CREATE | IN_MOVED_TO) ? CHANGE_CREATE
           : mask & IN_MODIFY               ? CHANGE_WRITE
           : mask & IN_DELETE               ? CHANGE_REMOVE
           : mask & IN_MOVED_FROM           ? CHANGE_RENAME
                                            : CHANGE_CHMOD;
}

static int handle(const struct inotify_event *event, bool recursive, bool uploads_chmod) {
    static uint32_t upload;
    const char *directory = event->wd >= 0 ? paths.items[event->wd] : "";
    AUTO_FREE char *path =
        text_format("%s/%s", streq(directory, "/") ? "" : directory, event->len ? event->name : "");

    if (event->mask & IN_Q_OVERFLOW)
        put_change(CHANGE_OVERFLOW, "");
    if (event->len && after_prefix(event->name, DRAFT_PREFIX))
        upload = event->cookie;
    if (!event->len || !*directory || after_prefix(event->name, DRAFT_PREFIX))
        return 0;
    /* The kernel calls an upload that has no name yet #INODE. */
    if ((event->mask & IN_ATTRIB) && *event->name == '#' && lstat(path, &(struct stat){0}) < 0)
        return 0;

    put_change(change_of(event->mask), path);
    if (event->cookie && event->cookie == upload && uploads_chmod)
        put_change(CHANGE_CHMOD, path);
    if (event->cookie && event->cookie == upload)
        put_change(CHANGE_WRITE, path);
    if (!recursive || !(event->mask & IN_ISDIR))
        return 0;
    if (event->mask & (IN_MOVED_FROM | IN_DELETE))
        drop_tree(path);
    return event->mask & (IN_CREATE | IN_MOVED_TO) ? add_tree(path, true) : 0;
}

int watch_begin(const FileRequest *request) {
    notifier = checked(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    top = notifier < 0 ? notifier : add_directory(request->path);

    int r = top < 0 || !request->numbers[0] ? top : add_tree(request->path, false);
    return r < 0 ? r : notifier;
}

int watch_collect(const FileRequest *request) {
    static _Alignas(struct inotify_event) char events[64 * KIB];
    ssize_t size = read(notifier, events, sizeof(events));
    int r = 0;

    for (ssize_t at = 0; r >= 0 && at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        at += (ssize_t)(sizeof(*event) + event->len);
        r = event->wd == top && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF))
                ? -ENOENT
                : handle(event, request->numbers[0], request->numbers[1]);
    }
    return r < 0 ? r : size > 0;
}

int file_watch(const FileRequest *request) {
    int r = watch_begin(request);

    if (r >= 0)
        frame_put(&host.out, FRAME_DONE, NULL, 0);
    while (r >= 0) {
        struct pollfd fds[] = {{host.fd, POLLIN}, {notifier, POLLIN}};
        host_flush();
        if (poll(fds, COUNT(fds), -1) < 0 || fds[0].revents)
            return 0;
        r = watch_collect(request);
    }
    return r;
}
