/* A restored guest has a new gateway, which knows none of its TCP connections. A program that only
 * reads would wait for ever, so each connection is made to send a probe. The host answers with a
 * reset. A peer inside the guest answers as usual, in whichever container and behind whatever NAT.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "guest-image/agent/agent.h"

static void probe(int fd) {
    struct tcp_info info = {0};
    int reuse = 0;

    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0)
        return;
    if (info.tcpi_state == TCP_ESTABLISHED) {
        /* Leaving repair mode sends a window probe, even if the socket was not in that mode. Its
         * only other effect is to clear SO_REUSEADDR. */
        getsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, &(socklen_t){sizeof(reuse)});
        setsockopt(fd, IPPROTO_TCP, TCP_REPAIR, &(int){TCP_REPAIR_OFF}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
    } else if (info.tcpi_state == TCP_FIN_WAIT2) {
        /* A half-closed socket sends no window probe. In the other states, the kernel has something
         * to send again, or the program has had the end of its input. */
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){1}, sizeof(int));
    }
}

static void probe_sockets_of(pid_t pid) {
    AUTO_FREE char *path = text_format("/proc/%d/fd", pid);
    AUTO_CLOSE int process = pidfd_open(pid, 0);
    DIR *directory = opendir(path);

    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        char target[sizeof("socket:")] = "";
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) < 0 ||
            !streq(target, "socket:"))
            continue;
        AUTO_CLOSE int fd = pidfd_getfd(process, (int)strtol(entry->d_name, NULL, 10), 0);
        probe(fd);
    }
    if (directory)
        closedir(directory);
}

void connections_probe(void) {
    CLEANUP(processes_done) Processes processes = {0};

    if (freezer_found_no_process())
        return;
    for (pid_t pid; (pid = processes_next(&processes)) > 0;)
        probe_sockets_of(pid);
}
