/* Tells a job, which will come to an end by itself, from a server, which waits for others. */
#include <dirent.h>

#include "guest-image/agent/agent.h"

#define TCP_STATE_LISTEN " 0A "

/* Adds " INODE " for each listening socket. The inode is a line's tenth field. */
static void add_listeners(const char *path, Buffer *inodes) {
    AUTO_FREE char *table = get_file(path);

    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        if (!strstr(line, TCP_STATE_LISTEN))
            continue;
        for (int field = 0; field < 9; field++) {
            line += strspn(line, " ");
            line += strcspn(line, " ");
        }
        buffer_printf(inodes, " %llu ", strtoull(line, NULL, 10));
    }
}

static bool holds_one_of(pid_t pid, const char *inodes) {
    AUTO_FREE char *path = text_format("/proc/%d/fd", pid);
    DIR *directory = opendir(path);
    bool found = false;

    for (const struct dirent *entry; directory && !found && (entry = readdir(directory));) {
        char target[40] = "";
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) < 0)
            continue;
        const char *number = after_prefix(target, "socket:[");
        AUTO_FREE char *inode = number ? text_format(" %llu ", strtoull(number, NULL, 10)) : NULL;
        found = inode && strstr(inodes, inode);
    }
    if (directory)
        closedir(directory);
    return found;
}

bool tree_is_server(uint64_t tree) {
    AUTO_FREE char *members = tree_members(tree);
    AUTO_BUFFER Buffer inodes = {0};

    add_listeners("/proc/net/tcp", &inodes);
    add_listeners("/proc/net/tcp6", &inodes);
    for (char *at = members; inodes.size > 0 && *at; at += *at == '\n')
        if (holds_one_of((pid_t)strtol(at, &at, 10), buffer_text(&inodes)))
            return true;
    return false;
}
