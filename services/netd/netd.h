/* netd makes a sandbox's network: a namespace with two taps and no route out. It keeps no state,
 * since a namespace lasts for as long as a descriptor or a VMM holds it. */
#pragma once

#include <libmnl/libmnl.h>

#include "libipc/message.h"

/* Where every TCP connection of the guest's is taken, whatever it was meant for. */
#define GATEWAY_PORT 1
#define DNS_PORT 53

/* namespace.c: each returns with the process back in its own empty namespace. */
int namespace_leave_host(void);
int namespace_create(int devices, gid_t group, uint64_t rate, Error *error);
int namespace_connect(int namespace, Error *error);
/* Adds the sockets "tcp" and "dns", on which the gateway gets all that the guest may send. */
int namespace_listen(int namespace, IpcFds *fds, Error *error);

typedef struct Taps {
    unsigned control, egress; /* their indexes */
} Taps;

/* taps.c and rules.c: act on the current namespace. */
int taps_create(int devices, gid_t group, Taps *ret);
int rules_install(const Taps *taps, uint64_t rate);

/* netlink.c: sends the messages, and reads that many acknowledgements. */
int netlink_submit(int bus, const void *messages, size_t size, unsigned acknowledgements);
