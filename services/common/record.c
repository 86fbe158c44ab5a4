/* A file that names a running process. */
#include "services/common/record.h"

#include <poll.h>
#include <sys/pidfd.h>

#include "services/common/files.h"

static char *describe(pid_t pid) {
    AUTO_FREE char *path = text_format("/proc/%d/stat", pid);
    AUTO_FREE char *status = file_read_trimmed(AT_FDCWD, path);

    /* The start time is the 20th field after the name, which may itself contain anything. */
    const char *field = status ? strrchr(status, ')') : NULL;
    for (int i = 0; field && i < 20; i++)
        field = strchr(field + 1, ' ');
    return field ? text_format("%d %llu", pid, strtoull(field, NULL, 10)) : NULL;
}

int record_write(int directory, const char *name, pid_t pid) {
    AUTO_FREE char *text = describe(pid);
    return text ? file_replace(directory, name, text, 0644) : -ESRCH;
}

int record_open(int directory, const char *name, pid_t *ret_pid) {
    AUTO_FREE char *recorded = NULL;

    int r = file_read(directory, name, &recorded, NULL);
    if (r < 0)
        return r;

    pid_t pid = (pid_t)strtol(recorded, NULL, 10);
    AUTO_CLOSE int pidfd = pidfd_open(pid, 0);
    if (pidfd < 0)
        return errno == EINVAL || errno == ENOENT ? -ESRCH : negative_errno();

    AUTO_FREE char *actual = describe(pid);
    if (!actual || !streq(actual, recorded) ||
        poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0)
        return -ESRCH;
    if (ret_pid)
        *ret_pid = pid;
    return take_fd(&pidfd);
}
