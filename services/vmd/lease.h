/* In a cluster, guests run only while the host has its lease. api renews it, and vmd enforces it,
 * so that it also ends on a host whose api has stopped. */
#pragma once

#include "libipc/server.h"

/* The function kills a VM that cannot be paused. A single host has no lease, and needs none. */
void lease_start(void (*stop)(const char *id));
/* Fails while no guest may run. */
int lease_check(Error *error);
/* Takes "ms" from now. Yields "lapsed": whether guests were paused since the last call. */
int lease_renew(IpcCall *call, Error *error);
