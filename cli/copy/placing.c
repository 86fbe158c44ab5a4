/* Puts what a sandbox sends below a local directory. */
#include "cli/copy/placing.h"

#include "cli/copy/git.h"
#include "cli/copy/links.h"
#include "services/common/files.h"
#include "services/common/tree_walk.h"

/* Returns the directory that holds the last component of a path such as "/a/b". */
static int open_parent(const Placing *placing, const char *path) {
    AUTO_FREE char *parts = must(strdup(path + 1));
    AUTO_CLOSE int directory = checked(fcntl(placing->root, F_DUPFD_CLOEXEC, 0));

    for (char *rest = parts, *part; directory >= 0 && (part = strsep(&rest, "/")) && rest;) {
        int next = checked(openat(directory, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        closep(&directory);
        directory = next;
    }
    return take_fd(&directory);
}

static int refuse_write(int r, const char *from, Error *error) {
    if (r == -EACCES)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "cannot write the copy of %.500s, since uid %u may not; `cp` has no "
                         "privilege, so give all of the destination one owner",
                         from, geteuid());
    return ERROR_ERRNO(error, r, "cannot write the copy of %.500s%s", from,
                       r == -ENOTDIR ? ", as a link or file is in the way" : "");
}

/* A file or link takes its name only once it is whole, and replaces a link without following it. */
static char *temporary_name(void) {
    char id[ID_SIZE];

    id_generate(id);
    return text_format(".bulkhead-%s", id);
}

/* Never setuid, setgid or sticky. The umask applies too. */
static mode_t mode_of(const Arrival *arrival) {
    return arrival->mode & ACCESSPERMS;
}

int place_file(Copy *copy, const Arrival *arrival, int directory, const char *name,
               const char *from, Error *error) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, arrival->modified};
    AUTO_FREE char *temporary = temporary_name();

    AUTO_CLOSE int fd = checked(
        openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_of(arrival)));
    if (fd < 0)
        return refuse_write(fd, from, error);
    copy->files++;
    copy_advance(copy, 0);
    int r = arrival->fill(copy, arrival->source, fd, error);
    futimens(fd, times);
    if (r >= 0 && renameat(directory, temporary, directory, name) < 0)
        r = refuse_write(negative_errno(), from, error);
    if (r < 0)
        unlinkat(directory, temporary, 0);
    return r;
}

/* A new repository among a repository's own files would take them over. */
static bool takes_over(const Placing *placing, int directory, const char *path) {
    const char *name = strrchr(path, '/') + 1;
    AUTO_FREE char *parent = must(strndup(path, (size_t)(name - 1 - path)));

    return json_member(placing->occupied, parent) && git_takes_over(directory, name);
}

static int place_link(const Placing *placing, const char *path, Error *error) {
    AUTO_FREE char *from = text_format("%s%s", placing->top, path);
    AUTO_FREE char *temporary = temporary_name();
    const char *target = json_string(placing->tree, path);

    if (!placing->copy->unsafe_links &&
        !link_stays_inside(placing->tree, placing->occupied, placing->root, path)) {
        copy_warn(placing->copy,
                  "%s is left out: it is a link to %s, which may lead out of the copy; "
                  "--unsafe-links copies it",
                  from, target);
        return 0;
    }
    AUTO_CLOSE int directory = open_parent(placing, path);
    /* The other parts of a bare repository may have come since the link was noted. */
    if (directory >= 0 && takes_over(placing, directory, path)) {
        copy_warn(placing->copy, "%s is left out: " IN_A_REPOSITORY, from);
        return 0;
    }
    int r = directory < 0 ? directory : checked(symlinkat(target, directory, temporary));
    if (r >= 0 &&
        (r = checked(renameat(directory, temporary, directory, strrchr(path, '/') + 1))) < 0)
        unlinkat(directory, temporary, 0);
    return r < 0 ? refuse_write(r, from, error) : 0;
}

static int stop_at_first(const char *entry, void *unused) {
    return -ENOTEMPTY;
}

bool directory_is_occupied(int directory) {
    return directory_each(directory, ".", stop_at_first, NULL) < 0;
}

/* Returns the directory, which may have been there, and notes it in the tree under that path. */
static int make_directory(const Placing *placing, int parent, const char *name, const char *path,
                          const Arrival *arrival) {
    int r = checked(mkdirat(parent, name, mode_of(arrival) | S_IRWXU));
    if (r < 0 && r != -EEXIST)
        return r;

    int made = checked(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (r >= 0)
        json_object_object_add(placing->times, path, json_int(arrival->modified.tv_sec));
    else if (made >= 0 && directory_is_occupied(made))
        json_object_object_add(placing->occupied, path, json_boolean(true));
    json_object_object_add(placing->tree, path, json_int(TREE_DIRECTORY));
    return made;
}

/* A link is only noted, since what it leads to may come later. */
static int place(const Placing *placing, const char *parent, const char *path, const char *from,
                 const Arrival *arrival, Error *error) {
    const char *name = path + strlen(parent) + 1;
    struct stat status;

    AUTO_CLOSE int directory = open_parent(placing, path);
    if (directory < 0)
        return refuse_write(directory, from, error);
    json_object_object_add(placing->tree, path, json_int(TREE_LEFT_OUT));

    if (tree_excludes(placing->copy->excluded, path + 1, S_ISDIR(arrival->mode)))
        return 0;
    if (git_protects(directory, name) || takes_over(placing, directory, path)) {
        copy_warn(placing->copy, "%s is left out: " IN_A_REPOSITORY, from);
    } else if (S_ISREG(arrival->mode)) {
        if (json_member(placing->occupied, parent))
            json_object_object_add(placing->tree, path, json_int(TREE_FILE));
        else
            json_object_object_del(placing->tree, path);
        return place_file(placing->copy, arrival, directory, name, from, error);
    } else if (S_ISDIR(arrival->mode)) {
        AUTO_CLOSE int made = make_directory(placing, directory, name, path, arrival);
        return made < 0 ? refuse_write(made, from, error) : 0;
    } else if (S_ISLNK(arrival->mode) && arrival->target) {
        if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode))
            return refuse_write(-EISDIR, from, error);
        json_object_object_add(placing->tree, path, json_str(arrival->target));
    } else {
        copy_skip(placing->copy, from);
    }
    return 0;
}

int placing_begin(Placing *placing, int parent, const char *name, const Arrival *top,
                  Error *error) {
    placing->tree = json_empty();
    placing->occupied = json_empty();
    placing->times = json_empty();
    placing->root = make_directory(placing, parent, name, "", top);
    return placing->root < 0 ? refuse_write(placing->root, placing->top, error) : 0;
}

/* It must have a plain name, in a directory that has come before it. */
int placing_add(const Placing *placing, const char *path, const char *from, const Arrival *arrival,
                Error *error) {
    const char *slash = path ? strrchr(path, '/') : NULL;

    if (slash && slash[1] && !streq(slash, "/.") && !streq(slash, "/..")) {
        AUTO_FREE char *parent = must(strndup(path, (size_t)(slash - path)));

        if (tree_has(placing->tree, parent, TREE_DIRECTORY))
            return place(placing, parent, path, from, arrival, error);
        if (tree_has(placing->tree, parent, TREE_LEFT_OUT))
            return json_object_object_add(placing->tree, path, json_int(TREE_LEFT_OUT));
    }
    return ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox listed %s, which is outside the tree",
                     from);
}

int placing_end(const Placing *placing, Error *error) {
    json_object_object_foreach (placing->tree, path, value)
        if (json_object_is_type(value, json_type_string) && place_link(placing, path, error) < 0)
            return -EINVAL;
    json_object_object_foreach (placing->times, made, time) {
        const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {json_object_get_int64(time)}};
        AUTO_FREE char *inside = text_format("%s/.", made);
        AUTO_CLOSE int directory = open_parent(placing, inside);
        utimensat(directory, ".", times, 0);
    }
    return 0;
}

void placing_done(Placing *placing) {
    closep(&placing->root);
    json_object_put(placing->tree);
    json_object_put(placing->occupied);
    json_object_put(placing->times);
}
