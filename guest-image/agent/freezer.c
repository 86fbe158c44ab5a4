/* Keeps every process but the agent's own from running, so that memory which is saved meanwhile can
 * be restored and reseeded before any of them draws a random number.
 *
 * The root cgroup has no freezer. So each cgroup below it is frozen, and the processes that are in
 * the root itself wait in one that is made for them. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "guest-image/agent/agent.h"

#define WAITING_ROOM "agent.frozen"
#define PASSES_MAX 32
/* A process that takes longer is blocked in the kernel, and freezes before it leaves that. */
#define STOP_PATIENCE_MS 500

/* A mount of our own, which stays whatever the workload mounts or unmounts. */
static int root = -EBADF;
/* Those that the workload had frozen itself are not among them, and stay so. */
static Strings frozen;
static bool freezing; /* from a freeze until its thaw */
static bool vacant;   /* that freeze has found no process */

void freezer_prepare(void) {
    root = (int)syscall(SYS_open_tree, AT_FDCWD, CGROUP_ROOT, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    /* The process group tells the agent's workers from commands, which each begin a session. */
    if (root < 0 || setpgid(0, 0) < 0)
        die("prepare the freezer");
}

static char *read_control(const char *group, const char *file) {
    AUTO_FREE char *path = text_format("%s/%s", group, file);

    return get_file_at(root, path);
}

static int write_control(const char *group, const char *file, const char *text) {
    AUTO_FREE char *path = text_format("%s/%s", group, file);
    AUTO_CLOSE int fd = openat(root, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 || write(fd, text, strlen(text)) < 0 ? negative_errno() : 0;
}

static bool has_line(const char *text, const char *line) {
    for (const char *at = text; (at = strstr(at, line)); at++)
        if (at == text || at[-1] == '\n')
            return true;
    return false;
}

/* Scripts that nest containers move all of the root's processes to a cgroup, the agent included. */
static int return_to_root(void) {
    AUTO_FREE char *members = read_control(".", "cgroup.procs");

    return has_line(members, "1\n") ? 0 : write_control(".", "cgroup.procs", "1");
}

/* Returns 1 if it was not frozen before. */
static int freeze_group(const char *group) {
    AUTO_FREE char *state = read_control(group, "cgroup.freeze");

    if (!streq(state, "0\n"))
        return 0;
    int r = return_to_root();
    if (r >= 0)
        r = write_control(group, "cgroup.freeze", "1");
    if (r < 0)
        return r == -ENOENT || r == -ENODEV ? 0 : r;
    STRINGS_ADD(&frozen, group);
    return 1;
}

static int is_populated(const char *group) {
    AUTO_FREE char *events = read_control(group, "cgroup.events");

    return !has_line(events, "populated 0");
}

/* Returns the sum of what the function does for the groups below the root. */
static int each_group(int (*visit)(const char *group)) {
    int fd = openat(root, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    int count = 0;
    int r = 0;

    if (!directory)
        return negative_errno();
    for (const struct dirent *entry; r >= 0 && (entry = readdir(directory)); count += r)
        r = entry->d_type == DT_DIR && !streq(entry->d_name, ".") && !streq(entry->d_name, "..")
                ? visit(entry->d_name)
                : 0;
    closedir(directory);
    return r < 0 ? r : count;
}

/* Moves the workload's processes, and returns how many it found. */
static int move_processes(const char *from, const char *to) {
    AUTO_FREE char *members = read_control(from, "cgroup.procs");
    int count = 0;

    for (char *rest = members, *pid; (pid = strsep(&rest, "\n")) && *pid;) {
        if (!process_is_workload((pid_t)strtol(pid, NULL, 10)))
            continue;
        if (count++ == 0 && streq(to, WAITING_ROOM))
            mkdirat(root, to, 0755);
        int r = write_control(to, "cgroup.procs", pid);
        if (r < 0 && r != -ESRCH)
            return r;
    }
    return count;
}

static void await_stop(int64_t deadline) {
    for (size_t i = 0; i < frozen.count && now_ms() < deadline;) {
        AUTO_FREE char *events = read_control(frozen.items[i], "cgroup.events");
        if (has_line(events, "frozen 0"))
            usleep(500);
        else
            i++;
    }
}

/* Without a child of the agent's there can be only what the kernel has started. */
static bool is_vacant(void) {
    siginfo_t child;

    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 && errno == ECHILD &&
           each_group(is_populated) == 0 && move_processes(".", WAITING_ROOM) == 0;
}

/* A restore then has less to thaw. */
static void thaw_empty_groups(void) {
    AUTO_STRINGS Strings all = frozen;

    frozen = (Strings){0};
    for (size_t i = 0; i < all.count; i++) {
        if (!is_populated(all.items[i]) && !streq(all.items[i], WAITING_ROOM))
            write_control(all.items[i], "cgroup.freeze", "0");
        else
            STRINGS_ADD(&frozen, all.items[i]);
    }
}

/* What still runs during one pass may fork, move or make a cgroup, which the next pass finds. */
int freezer_freeze(void) {
    int64_t deadline = now_ms() + STOP_PATIENCE_MS;

    freezing = true;
    vacant = is_vacant();
    if (vacant)
        return 0;
    for (int pass = 0; pass < PASSES_MAX; pass++) {
        int moved = move_processes(".", WAITING_ROOM);
        int groups = moved < 0 ? moved : each_group(freeze_group);
        if (groups < 0)
            return groups;
        if (moved + groups == 0) {
            thaw_empty_groups();
            return 0;
        }
        await_stop(deadline);
    }
    return -EBUSY;
}

bool freezer_found_no_process(void) {
    return freezing && vacant;
}

void freezer_include(const char *group) {
    vacant = false;
    if (freezing)
        freeze_group(group);
}

void freezer_thaw(void) {
    freezing = false;
    for (size_t i = 0; i < frozen.count; i++) {
        bool ours = streq(frozen.items[i], WAITING_ROOM);
        if (ours)
            move_processes(WAITING_ROOM, ".");
        write_control(frozen.items[i], "cgroup.freeze", "0");
        if (ours)
            unlinkat(root, WAITING_ROOM, AT_REMOVEDIR);
    }
    strings_done(&frozen);
}
