/* Walks a tree of files for a copy. */
#include "services/common/tree_walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

bool tree_excludes(const Strings *patterns, const char *path, bool is_directory) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;

    for (size_t i = 0; patterns && i < patterns->count; i++) {
        const char *given = patterns->items[i];
        size_t length = strlen(given);
        bool for_directories = length > 0 && given[length - 1] == '/';
        AUTO_FREE char *pattern = must(strndup(given, length - for_directories));
        const char *anchored = pattern + (*pattern == '/'               ? 1
                                          : after_prefix(pattern, "./") ? 2
                                                                        : 0);

        if ((is_directory || !for_directories) &&
            fnmatch(anchored, strchr(pattern, '/') ? path : name, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

static void closedirp(DIR **directory) {
    if (*directory)
        closedir(*directory);
}

/* `below` is the item's path from the top, which for the top is "". */
// NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds it
static int walk_item(const TreeWalk *walk, TreeItem *item, const char *below) {
    if (fstatat(item->directory, item->base, &item->status,
                item->is_top ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return walk->complain(item->path, errno, walk->userdata);
    mode_t mode = item->status.st_mode;
    if (!item->is_top && tree_excludes(walk->excluded, below, S_ISDIR(mode)))
        return 0;
    if (strlen(below) >= PATH_MAX || (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)))
        return walk->complain(item->path, strlen(below) >= PATH_MAX ? ENAMETOOLONG : ESPIPE,
                              walk->userdata);
    int r = walk->visit(item, walk->userdata);
    if (r < 0 || !S_ISDIR(mode))
        return r;

    int fd = openat(item->directory, item->base,
                    O_RDONLY | O_DIRECTORY | O_CLOEXEC | (item->is_top ? 0 : O_NOFOLLOW));
    if (fd < 0)
        return walk->complain(item->path, errno, walk->userdata);
    CLEANUP(closedirp) DIR *directory = must(fdopendir(fd));
    for (const struct dirent *entry; r >= 0 && (errno = 0, entry = readdir(directory));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        AUTO_FREE char *path =
            text_format("%s/%s", streq(item->path, "/") ? "" : item->path, entry->d_name);
        AUTO_FREE char *name = text_format("%s/%s", item->name, entry->d_name);
        AUTO_FREE char *deeper = text_format("%s%s%s", below, *below ? "/" : "", entry->d_name);
        r = walk_item(walk, &(TreeItem){path, name, fd, entry->d_name}, deeper);
    }
    return r >= 0 && errno ? walk->complain(item->path, errno, walk->userdata) : r;
}

int tree_walk(const TreeWalk *walk, const char *path, const char *name) {
    return walk_item(walk, &(TreeItem){path, name, AT_FDCWD, path, .is_top = true}, "");
}
