/* netd makes a sandbox's network: a namespace with two taps and no route out. It keeps no state,
 * since a namespace lasts for as long as a descriptor or a VMM holds it. */
#pragma once

#include <libmnl/libmnl.h>

#include "libipc/text.h"

/* namespace.c: each returns with the process back in its own empty namespace. */
int namespace_leave_host(void);
int namespace_create(int devices, gid_t group, uint64_t rate, Error *error);
int namespace_connect(int namespace, Error *error);

/* taps.c and rules.c: act on the current namespace. */
int taps_create(int devices, gid_t group, unsigned *ret_control_index);
int rules_install(unsigned control_index, uint64_t rate);

/* netlink.c: sends the messages, and reads that many acknowledgements. */
int netlink_submit(int bus, const void *messages, size_t size, unsigned acknowledgements);
