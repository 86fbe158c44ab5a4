/* Opens the connections that leave the host. Whatever a worker has checked is checked again. */
#pragma once

#include "libipc/client.h"
#include "services/common/egress/routing.h"
#include "services/common/egress/tally.h"

void outbound_start(IpcClient *dialer, const Routing *routing);

typedef struct Wish {
    const char *host; /* a normal name, or an address */
    uint16_t port;
    bool opaque;          /* the bytes are to pass unread */
    const Regime *regime; /* which may change while the connection is being made */
    Tally *tally;
} Wish;

/* Returns a connected socket, and where it leads. The error has the code "denied" or "unreachable".
 * For use in a task. */
int outbound_connect(const Wish *wish, Address *ret, Error *error);
