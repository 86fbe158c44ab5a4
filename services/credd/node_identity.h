/* The certificate by which a cluster's hosts know each other. It has a root of its own, which
 * certifies nothing else. */
#pragma once

#include "services/common/task.h"

#define NODE_ROOT "node/root"
#define NODE_OWN "node/own"

void node_identity_name(const char *node);
/* Makes the root unless there is one. For a task. */
int node_identity_found(Error *error);
/* Yields "id", "chain" and "root". listener_sign() signs with its key. */
int node_identity_certificate(IpcCall *call, Answer *answer, Error *error);
