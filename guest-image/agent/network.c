/* The guest's two interfaces. The control interface gets a network namespace of its own, so that
 * nothing a workload does to the guest's network reaches it. */
#include "guest-image/agent/agent.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/ether.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "services/common/guest.h"

#define CONTROL_NAME "control"

static void configure(unsigned long operation, void *request) {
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

static struct sockaddr socket_address(in_addr_t value) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {value}};
    struct sockaddr any;

    memcpy(&any, &address, sizeof(address));
    return any;
}

/* The host does not speak ARP. */
static void raise_interface(const char *name, const char *own, int prefix, const char *host,
                            const char *host_mac) {
    AUTO_FREE char *ipv6 = text_format("/proc/sys/net/ipv6/conf/%s/disable_ipv6", name);
    struct ifreq request = {.ifr_addr = socket_address(inet_addr(own))};
    struct arpreq neighbour = {socket_address(inet_addr(host)), {ARPHRD_ETHER}, ATF_COM | ATF_PERM};

    put_file(ipv6, "1");
    TEXT_COPY(request.ifr_name, name);
    configure(SIOCSIFADDR, &request);
    request.ifr_addr = socket_address(htonl(UINT32_MAX << (32 - prefix)));
    configure(SIOCSIFNETMASK, &request);
    request.ifr_flags = IFF_UP;
    configure(SIOCSIFFLAGS, &request);

    TEXT_COPY(neighbour.arp_dev, name);
    memcpy(neighbour.arp_ha.sa_data, ether_aton(host_mac), ETH_ALEN);
    configure(SIOCSARP, &neighbour);
}

static void connect_to_gateway(void) {
    struct ifreq egress = find_interface(EGRESS_GUEST_MAC);
    struct rtentry route = {.rt_dst = socket_address(INADDR_ANY),
                            .rt_genmask = socket_address(INADDR_ANY),
                            .rt_gateway = socket_address(inet_addr(EGRESS_HOST_ADDRESS)),
                            .rt_flags = RTF_UP | RTF_GATEWAY};

    TEXT_COPY(egress.ifr_newname, "eth0");
    configure(SIOCSIFNAME, &egress);
    raise_interface("eth0", EGRESS_GUEST_ADDRESS, EGRESS_PREFIX_LENGTH, EGRESS_HOST_ADDRESS,
                    EGRESS_HOST_MAC);
    configure(SIOCADDRT, &route);
    /* In many images it is a link to a resolver that does not run here. */
    unlink("/etc/resolv.conf");
    put_file("/etc/resolv.conf", "nameserver " EGRESS_HOST_ADDRESS "\n");
}

static int listen_for_host(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(CONTROL_PORT)};

    raise_interface(CONTROL_NAME, CONTROL_GUEST_ADDRESS, CONTROL_PREFIX_LENGTH,
                    CONTROL_HOST_ADDRESS, CONTROL_HOST_MAC);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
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
    connect_to_gateway();

    enter(control);
    int fd = listen_for_host();
    enter(workload);
    return fd;
}
