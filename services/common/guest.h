/* What every guest looks like from outside. All guests share these values, because each has a
 * network namespace to itself, and snapshots hold them, so they never change. */
#pragma once

#define CONTROL_TAP "control"
#define CONTROL_HOST_ADDRESS "192.0.2.5"
#define CONTROL_GUEST_ADDRESS "192.0.2.6"
#define CONTROL_PREFIX_LENGTH 30
#define CONTROL_HOST_MAC "02:42:48:00:01:01"
#define CONTROL_GUEST_MAC "02:42:48:00:01:02"
#define CONTROL_PORT 700

#define EGRESS_TAP "egress"
/* The host's address is also the guest's DNS server. */
#define EGRESS_HOST_ADDRESS "192.0.2.1"
#define EGRESS_GUEST_ADDRESS "192.0.2.2"
#define EGRESS_PREFIX_LENGTH 30
#define EGRESS_HOST_MAC "02:42:48:00:00:01"
#define EGRESS_GUEST_MAC "02:42:48:00:00:02"

/* After its own disk, a guest has so many writable drives, as many that are read-only, and last the
 * one with its kernel's modules. Those that it is given no disk for are empty. */
#define DRIVES_OF_EACH_KIND 4
#define DRIVES 8

/* The root of the sandboxes' CA, where Debian's update-ca-certificates finds it. */
#define GUEST_ROOT_FILE "/usr/local/share/ca-certificates/bulkhead.crt"
/* A command's variable, with the host keys that credd shows in SSH servers' places. */
#define GUEST_KNOWN_HOSTS "BULKHEAD_KNOWN_HOSTS"
