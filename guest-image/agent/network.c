/* Gives the control interface a network namespace of its own, so that nothing a workload does to
 * the guest's network reaches it, and listens there. */
#include "guest-image/agent/agent.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "services/common/guest.h"

#define CONTROL_NAME "control"

static void configure(unsigned long operation, struct ifreq *request) {
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, operation, request) < 0)
        die("configure a network interface");
}

/* The engines do not agree on the order of the interfaces. */
static struct ifreq find_interface(const char *mac) {
    struct ifreq request = {.ifr_name = "eth0"};

    for (;; request.ifr_name[3]++) {
        configure(SIOCGIFHWADDR, &request);
        if (memcmp(request.ifr_hwaddr.sa_data, ether_aton(mac), ETH_ALEN) == 0)
            return request;
    }
}

static void move_control_interface(int namespace) {
    struct ifreq interface = find_interface(CONTROL_GUEST_MAC);
    configure(SIOCGIFINDEX, &interface);

    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr namespace_header;
        int namespace;
        struct rtattr name_header;
        char name[sizeof(CONTROL_NAME)];
    } request = {
        .header = {sizeof(request), RTM_SETLINK, NLM_F_REQUEST, 0, 0},
        .link = {.ifi_index = interface.ifr_ifindex},
        .namespace_header = {RTA_LENGTH(sizeof(int)), IFLA_NET_NS_FD},
        .namespace = namespace,
        .name_header = {RTA_LENGTH(sizeof(CONTROL_NAME)), IFLA_IFNAME},
        .name = CONTROL_NAME,
    };
    /* The kernel acts within the call. If it refuses, configuring the interface fails next. */
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0)
        die("move the control interface");
}

static void set_address(unsigned long operation, in_addr_t value) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {value}};
    struct ifreq request = {.ifr_name = CONTROL_NAME};

    memcpy(&request.ifr_addr, &address, sizeof(address));
    configure(operation, &request);
}

static int listen_for_host(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(CONTROL_PORT)};
    struct arpreq host = {
        .arp_ha.sa_family = ARPHRD_ETHER, .arp_flags = ATF_COM | ATF_PERM, .arp_dev = CONTROL_NAME};
    struct sockaddr_in host_address = {.sin_family = AF_INET,
                                       .sin_addr = {inet_addr(CONTROL_HOST_ADDRESS)}};

    put_file("/proc/sys/net/ipv6/conf/" CONTROL_NAME "/disable_ipv6", "1");
    set_address(SIOCSIFADDR, inet_addr(CONTROL_GUEST_ADDRESS));
    set_address(SIOCSIFNETMASK, htonl(UINT32_MAX << (32 - CONTROL_PREFIX_LENGTH)));
    configure(SIOCSIFFLAGS, &(struct ifreq){.ifr_name = CONTROL_NAME, .ifr_flags = IFF_UP});

    memcpy(&host.arp_pa, &host_address, sizeof(host_address));
    memcpy(host.arp_ha.sa_data, ether_aton(CONTROL_HOST_MAC), ETH_ALEN);

    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || ioctl(fd, SIOCSARP, &host) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 1024) < 0)
        die("listen on the control interface");
    return fd;
}

static int current_namespace(void) {
    int fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        die("open the network namespace");
    return fd;
}

static void enter(int namespace) {
    if (setns(namespace, CLONE_NEWNET) < 0)
        die("enter a network namespace");
}

int network_start(void) {
    AUTO_CLOSE int workload = current_namespace();
    if (unshare(CLONE_NEWNET) < 0)
        die("make a network namespace");
    AUTO_CLOSE int control = current_namespace();

    enter(workload);
    move_control_interface(control);
    configure(SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});

    struct ifreq egress = find_interface(EGRESS_GUEST_MAC);
    TEXT_COPY(egress.ifr_newname, "eth0");
    configure(SIOCSIFNAME, &egress);

    enter(control);
    int fd = listen_for_host();
    enter(workload);
    return fd;
}
