/* Requests about files, other than their contents. */
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#include "guest-image/agent/worker.h"

void entry_put(const FileRequest *request, const char *path, const struct stat *status) {
    char target[PATH_MAX] = "";
    struct stat followed = {0};
    AUTO_STRINGS Strings texts = {0};

    if (S_ISLNK(status->st_mode) && readlink(path, target, sizeof(target) - 1) > 0)
        stat(path, &followed);
    uint64_t modified = status->st_mtim.tv_sec < 0 ? 0
                                                   : (uint64_t)status->st_mtim.tv_sec * SEC +
                                                         (uint64_t)status->st_mtim.tv_nsec / 1000;
    STRINGS_ADD(&texts, path, user_name(status->st_uid), group_name(status->st_gid), target);
    if (request->as_root)
        metadata_get(path, &texts);
    frame_put_record(
        &host.out, FRAME_ENTRY,
        NUMBERS(status->st_mode, (uint64_t)status->st_size, modified, followed.st_mode),
        (const char *const *)texts.items);
}

static int describe(const FileRequest *request) {
    struct stat status;

    if (lstat(request->path, &status) < 0)
        return negative_errno();
    entry_put(request, request->path, &status);
    return 0;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A link is followed only if it is the directory that was asked for. */
static int list(const FileRequest *request) {
    AUTO_CLOSE int readable = open(request->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (readable < 0)
        return negative_errno();

    FTS *walk = must(fts_open((char *const[]){(char *)request->path, NULL},
                              FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name));
    frame_put(&host.out, FRAME_DONE, NULL, 0);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_ERR)
            return -entry->fts_errno;
        if (entry->fts_level == 0 || entry->fts_info == FTS_DP || entry->fts_info == FTS_DNR ||
            entry->fts_info == FTS_NS)
            continue;
        if ((uint64_t)entry->fts_level >= request->numbers[0])
            fts_set(walk, entry, FTS_SKIP);
        entry_put(request, entry->fts_path, entry->fts_statp);
        if (host.out.size > 64 * KIB)
            host_flush();
    }
    frame_put(&host.out, FRAME_END, NULL, 0);
    return 0;
}

static int remove_tree(const char *path) {
    FTS *walk = must(fts_open((char *const[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL));

    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && remove(entry->fts_accpath) < 0)
            return negative_errno();
    return 0;
}

static int remove_path(const FileRequest *request) {
    int r = streq(request->path, "/") ? -EBUSY : checked(remove(request->path));

    if (r == -ENOTEMPTY && request->numbers[0])
        r = remove_tree(request->path);
    if (r >= 0)
        frame_put(&host.out, FRAME_DONE, NULL, 0);
    return r;
}

/* Returns the path of what it has made or changed. */
static const char *change(FrameFileVerb verb, const FileRequest *request) {
    const char *path = verb == FILE_MOVE ? path_from_home(request->second) : request->path;
    uint64_t mode = request->numbers[0];
    struct stat status;

    if (verb == FILE_MOVE && lstat(request->path, &status) < 0)
        return NULL;
    if (verb != FILE_CHMOD)
        make_parents(path);
    if ((verb == FILE_MKDIR && mkdir(path, 0777) < 0) ||
        (verb == FILE_MOVE && rename(request->path, path) < 0) ||
        (verb == FILE_SYMLINK && symlink(request->second, path) < 0) ||
        ((verb == FILE_MKDIR || verb == FILE_CHMOD) && mode != FRAME_NONE &&
         chmod(path, (mode_t)mode) < 0))
        return NULL;
    return path;
}

/* The worker ends with its request, so nothing here is freed. */
int files_serve(const struct passwd *account, Frame *request) {
    FileRequest file = {0};
    uint64_t verb = 0;

    if (frame_take_numbers(request, &verb, 1) < 0 ||
        frame_take_numbers(request, file.numbers, 2) < 0 ||
        !(file.path = frame_take_string(request)) || !(file.second = frame_take_string(request)))
        return -EPROTO;
    const char *rights = frame_take_string(request);
    file.as_root = rights && streq(rights, FILE_AS_ROOT);
    file.metadata = *request;
    /* With that bit, a process keeps its capabilities under another uid. */
    if ((file.as_root && prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0) ||
        account_become(account) < 0)
        return negative_errno();
    file.path = path_from_home(file.path);

    switch (verb) {
    case FILE_READ:
        return file_download(&file);
    case FILE_WRITE:
        return file_upload(&file);
    case FILE_STAT:
        return describe(&file);
    case FILE_LIST:
        return list(&file);
    case FILE_WATCH:
        return file_watch(&file);
    case FILE_WATCHER_CREATE:
        return watcher_create(&file);
    case FILE_WATCHER_POLL:
    case FILE_WATCHER_REMOVE:
        return watcher_ask((FrameFileVerb)verb, &file);
    case FILE_COMPOSE:
        return file_compose(&file);
    case FILE_PACK:
        return file_pack(&file);
    case FILE_UNPACK:
        return file_unpack(&file);
    case FILE_REMOVE:
        return remove_path(&file);
    case FILE_MKDIR:
    case FILE_MOVE:
    case FILE_SYMLINK:
    case FILE_CHMOD:
        file.path = change((FrameFileVerb)verb, &file);
        return file.path ? describe(&file) : negative_errno();
    default:
        return -EOPNOTSUPP;
    }
}
