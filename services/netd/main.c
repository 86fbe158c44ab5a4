/* bulkhead-netd(8). */
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/netd/netd.h"

static int devices = -EBADF;

static int reply_with(IpcCall *call, const char *name, int fd) {
    AUTO_FDS IpcFds fds = {0};

    if (ipc_fds_put(&fds, name, fd) < 0)
        return -EINVAL;
    ipc_reply(call, NULL, &fds);
    return 0;
}

static int network_create(IpcCall *call, Error *error) {
    gid_t group = (gid_t)this_daemon.settings.vm_uid_base;
    uint64_t rate = this_daemon.settings.vm_network_rate;

    return reply_with(call, "network", namespace_create(devices, group, rate, error));
}

static int network_connect(IpcCall *call, Error *error) {
    return reply_with(call, "socket", namespace_connect(ipc_fds_get(&call->fds, "network"), error));
}

static int network_listen(IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};

    int r = namespace_listen(ipc_fds_get(&call->fds, "network"), &fds, error);
    if (r >= 0)
        ipc_reply(call, NULL, &fds);
    return r;
}

static const IpcMethod methods[] = {
    {"status", daemon_status},
    {"network.create", network_create},
    {"network.connect", network_connect},
    {"network.listen", network_listen},
    {0},
};

/* Without udev, /dev/net/tun may be for root alone. Rather than change the host's node, make one
 * in a file system that is mounted nowhere. */
static int open_devices(void) {
    struct stat status;

    if (geteuid() != 0 || (stat("/dev/net/tun", &status) == 0 && (status.st_mode & 0006) == 0006))
        return directory_open(AT_FDCWD, "/dev/net");

    AUTO_CLOSE int fd = tmpfs_create();
    if (fd < 0)
        return fd;
    if (mknodat(fd, "tun", S_IFCHR, makedev(10, 200)) < 0 || fchmodat(fd, "tun", 0666, 0) < 0)
        return negative_errno();
    return take_fd(&fd);
}

int main(int argc, char **argv) {
    Error error;

    daemon_init(&policy_netd, argc, argv);
    int listener = daemon_take_socket(SOCK_SEQPACKET);

    devices = open_devices();
    if (devices < 0) {
        error_format_errno(&error, devices, "cannot find /dev/net/tun");
        daemon_fail(&error);
    }
    int r = namespace_leave_host();
    if (r < 0) {
        error_format_errno(&error, r, "cannot leave the host's network");
        daemon_fail(&error);
    }

    AUTO_FREE char *path = text_format("/proc/self/fd/%d", devices);
    daemon_confine(&policy_netd, &(PolicyPlace){"devices", path});
    daemon_ready(listener, methods);
    return daemon_run();
}
