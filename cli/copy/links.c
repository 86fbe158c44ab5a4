/* Decides whether a symbolic link from a guest stays within the copy.
 *
 * A later copy can replace a link or fill a free name, but never replaces a directory. So ".." is
 * accepted only where directories alone have led, and no series of copies makes a link leave. */
#include "cli/copy/links.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "cli/copy/git.h"

#define LINKS_MAX 40 /* the kernel's limit for one path */

typedef struct Walk {
    json_object *tree, *occupied;
    int top;
    char *at; /* a path of the tree, or one that is free */
    unsigned links;
} Walk;

bool tree_has(json_object *tree, const char *path, TreeKind kind) {
    json_object *value = json_member(tree, path);

    return json_object_is_type(value, json_type_int) && json_object_get_int(value) == (int)kind;
}

static bool ascend(Walk *walk) {
    char *slash = strrchr(walk->at, '/');

    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static bool descend(Walk *walk, const char *name) {
    AUTO_FREE char *parent = walk->at;
    struct stat status;

    walk->at = text_format("%s/%s", parent, name);
    if (json_member(walk->tree, walk->at))
        return !tree_has(walk->tree, walk->at, TREE_LEFT_OUT);
    if (git_is_dot_git(name))
        return false;
    if (fstatat(walk->top, walk->at + 1, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    return S_ISREG(status.st_mode) && tree_has(walk->tree, parent, TREE_DIRECTORY) &&
           !json_member(walk->occupied, parent);
}

/* Moves from a link to where it leads. */
// NOLINTNEXTLINE(misc-no-recursion): LINKS_MAX bounds it
static bool follow(Walk *walk) {
    AUTO_FREE char *target = must(strdup(json_string(walk->tree, walk->at)));
    bool only_directories = true;

    if (!*target || *target == '/' || strlen(target) >= PATH_MAX || ++walk->links > LINKS_MAX)
        return false;
    ascend(walk);
    for (char *rest = target, *part; (part = strsep(&rest, "/"));) {
        if (!*part || streq(part, "."))
            continue;
        if (streq(part, "..") ? !only_directories || !ascend(walk) : !descend(walk, part))
            return false;
        only_directories &= tree_has(walk->tree, walk->at, TREE_DIRECTORY);
        if (json_object_is_type(json_member(walk->tree, walk->at), json_type_string) &&
            !follow(walk))
            return false;
    }
    return true;
}

bool link_stays_inside(json_object *tree, json_object *occupied, int top, const char *path) {
    Walk walk = {tree, occupied, top, must(strdup(path))};

    bool stays = follow(&walk);
    free(walk.at);
    return stays;
}
