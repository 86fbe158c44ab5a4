/* One exchange with the kernel. */
#include "services/netd/netd.h"

static void mnl_closep(struct mnl_socket **socket) {
    if (*socket)
        mnl_socket_close(*socket);
}

int netlink_submit(int bus, const void *messages, size_t size, unsigned acknowledgements) {
    /* The kernel answers within the call that sends, so there is never anything to wait for. */
    CLEANUP(mnl_closep)
    struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC | SOCK_NONBLOCK);
    _Alignas(struct nlmsghdr) char reply[8192];

    if (!socket || mnl_socket_sendto(socket, messages, size) < 0)
        return negative_errno();
    for (unsigned i = 0; i < acknowledgements; i++) {
        ssize_t length = mnl_socket_recvfrom(socket, reply, sizeof(reply));
        if (length < 0 || mnl_cb_run(reply, (size_t)length, 0, 0, NULL, NULL) < 0)
            return negative_errno();
    }
    return 0;
}
