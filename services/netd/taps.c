/* A sandbox's two taps. They persist, because the VMM opens them later by name. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

#include "services/common/guest.h"
#include "services/netd/netd.h"

#define LOOPBACK_INDEX 1

typedef struct Batch {
    _Alignas(struct nlmsghdr) char bytes[2048];
    size_t size;
    unsigned count;
} Batch;

static struct nlmsghdr *begin(Batch *batch, uint16_t type, uint16_t flags) {
    struct nlmsghdr *message = mnl_nlmsg_put_header(batch->bytes + batch->size);

    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return message;
}

static void end(Batch *batch, const struct nlmsghdr *message) {
    batch->size += message->nlmsg_len;
    batch->count++;
}

/* Returns the interface's index. Some kernels let no unprivileged process open a tap that has
 * neither owner nor group, and the VMM's uid is not known yet, so all VMMs share a group for this
 * alone. */
static int create_tap(int devices, gid_t group, const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    TEXT_COPY(request.ifr_name, name);
    AUTO_CLOSE int fd = openat(devices, "tun", O_RDWR | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0 || ioctl(fd, TUNSETGROUP, group) < 0 ||
        ioctl(fd, TUNSETPERSIST, 1) < 0)
        return negative_errno();

    unsigned index = if_nametoindex(name);
    return index ? (int)index : negative_errno();
}

static struct nlmsghdr *change_link(Batch *batch, int index, unsigned flags) {
    struct nlmsghdr *message = begin(batch, RTM_SETLINK, 0);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(message, sizeof(*link));

    *link = (struct ifinfomsg){.ifi_index = index, .ifi_flags = flags, .ifi_change = flags};
    return message;
}

/* A kernel without IPv6 refuses this, and has no need of it. */
static int forgo_ipv6(int index) {
    Batch batch = {0};
    struct nlmsghdr *message = change_link(&batch, index, 0);
    struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(message, AF_INET6);

    mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(message, ipv6);
    mnl_attr_nest_end(message, families);

    int r = netlink_submit(NETLINK_ROUTE, message, message->nlmsg_len, 1);
    return r == -EAFNOSUPPORT ? 0 : r;
}

/* Without ARP, the host's kernel neither answers nor believes a guest's. */
static void raise_link(Batch *batch, int index, const char *mac) {
    struct nlmsghdr *message = change_link(batch, index, IFF_UP | IFF_NOARP);

    mnl_attr_put(message, IFLA_ADDRESS, ETH_ALEN, ether_aton(mac));
    end(batch, message);
}

static void add_address(Batch *batch, int index, const char *own, uint8_t prefix) {
    struct nlmsghdr *message = begin(batch, RTM_NEWADDR, NLM_F_CREATE);
    struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(message, sizeof(*address));

    *address = (struct ifaddrmsg){
        .ifa_family = AF_INET, .ifa_prefixlen = prefix, .ifa_index = (unsigned)index};
    mnl_attr_put_u32(message, IFA_LOCAL, inet_addr(own));
    end(batch, message);
}

static void add_neighbour(Batch *batch, int index, const char *guest, const char *mac) {
    struct nlmsghdr *message = begin(batch, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE);
    struct ndmsg *neighbour = mnl_nlmsg_put_extra_header(message, sizeof(*neighbour));

    *neighbour =
        (struct ndmsg){.ndm_family = AF_INET, .ndm_ifindex = index, .ndm_state = NUD_PERMANENT};
    mnl_attr_put_u32(message, NDA_DST, inet_addr(guest));
    mnl_attr_put(message, NDA_LLADDR, ETH_ALEN, ether_aton(mac));
    end(batch, message);
}

/* Every address but the guest's own two is this namespace's, so there is nowhere to forward to. */
static void claim_all_addresses(Batch *batch) {
    end(batch, change_link(batch, LOOPBACK_INDEX, IFF_UP));

    struct nlmsghdr *message = begin(batch, RTM_NEWROUTE, NLM_F_CREATE);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof(*route));
    *route = (struct rtmsg){.rtm_family = AF_INET,
                            .rtm_table = RT_TABLE_MAIN,
                            .rtm_protocol = RTPROT_STATIC,
                            .rtm_scope = RT_SCOPE_HOST,
                            .rtm_type = RTN_LOCAL};
    mnl_attr_put_u32(message, RTA_OIF, LOOPBACK_INDEX);
    end(batch, message);
}

int taps_create(int devices, gid_t group, Taps *ret) {
    Batch batch = {0};

    int egress = create_tap(devices, group, EGRESS_TAP);
    int control = egress < 0 ? egress : create_tap(devices, group, CONTROL_TAP);
    int r = control < 0 ? control : forgo_ipv6(control);
    if (r < 0 || (r = forgo_ipv6(egress)) < 0)
        return r;

    raise_link(&batch, control, CONTROL_HOST_MAC);
    add_address(&batch, control, CONTROL_HOST_ADDRESS, CONTROL_PREFIX_LENGTH);
    add_neighbour(&batch, control, CONTROL_GUEST_ADDRESS, CONTROL_GUEST_MAC);
    raise_link(&batch, egress, EGRESS_HOST_MAC);
    add_address(&batch, egress, EGRESS_HOST_ADDRESS, EGRESS_PREFIX_LENGTH);
    add_neighbour(&batch, egress, EGRESS_GUEST_ADDRESS, EGRESS_GUEST_MAC);
    claim_all_addresses(&batch);
    r = netlink_submit(NETLINK_ROUTE, batch.bytes, batch.size, batch.count);
    if (r >= 0)
        *ret = (Taps){(unsigned)control, (unsigned)egress};
    return r;
}
