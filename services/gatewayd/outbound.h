/* Opens the connections that leave the host. Whatever a worker has checked is checked again. */
#pragma once

#include "libipc/client.h"
#include "services/common/egress/routing.h"
#include "services/common/egress/tally.h"
#include "services/common/task.h"
#include "services/gatewayd/watches.h"

void outbound_start(const Routing *settings);

/* api's method. It takes "address" and "port", and fails with "denied" if no policy could allow
 * them. It sends nothing there. */
int outbound_check_address(IpcCall *call, Error *error);

/* What a sandbox's denied and masked names have lately resolved to. All zeroes is empty. */
typedef struct DeniedNames {
    json_object *addresses; /* {NAME: {ADDRESS: true}} */
    uint64_t until;
    Lock lock;
} DeniedNames;

typedef struct Wish {
    const char *host; /* a normal name, or an address */
    uint16_t port;
    bool opaque;          /* the bytes are to pass unread */
    bool verifies;        /* the worker will check the server's certificate */
    bool restricted;      /* for requests that a rule denies at some other name */
    const Regime *regime; /* which may change while the connection is being made */
    Tally *tally;         /* NULL for a connection of credd's own, which credd records */
    /* The sandbox's calls to the dialer, which takes only so many from all sandboxes together. */
    Lock *share;
    IpcClient *credd; /* the sandbox's channel, for a proxy that has a password */
    DeniedNames *denied;
    Watch *const *watch; /* there is one whenever the regime has tripwires */
    int *selftest; /* the socket to take for SELFTEST_HOST, which is negative for most sandboxes */
} Wish;

typedef struct Destination {
    Address address;
    json_object *masked_hosts; /* an array of those that have the address too, or NULL */
} Destination;

/* Returns a connected socket, and where it leads. The error has the code ERR_DENIED or
 * "unreachable", or "inspect" if the host has turned out to lead where only requests may go. For
 * use in a task. */
int outbound_connect(const Wish *wish, Destination *ret, Error *error);
