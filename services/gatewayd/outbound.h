/* Opens the connections that leave the host. Whatever a worker has checked is checked again. */
#pragma once

#include "libipc/client.h"
#include "services/common/egress/routing.h"
#include "services/common/egress/tally.h"
#include "services/common/task.h"

/* The client is the dialer's. */
void outbound_start(IpcClient *client, const Routing *settings);

typedef struct Wish {
    const char *host; /* a normal name, or an address */
    uint16_t port;
    bool opaque;          /* the bytes are to pass unread */
    const Regime *regime; /* which may change while the connection is being made */
    Tally *tally;
    /* The sandbox's calls to the dialer, which takes only so many from all sandboxes together. */
    Lock *share;
} Wish;

/* Returns a connected socket, and where it leads. The error has the code "denied" or "unreachable".
 * For use in a task. */
int outbound_connect(const Wish *wish, Address *ret, Error *error);
