/* What api does for credd, which has neither a network nor the database: it fetches sockets from
 * gatewayd, and in a cluster it lets one host at a time mint a token. It sees no secret. */
#pragma once

#include "libipc/text.h"

/* Opens the channel on which credd asks, in place of any earlier one. For a task. */
int courier_open(Error *error);
