/* The certificate of the API's listener: the operator's, or else one that credd makes.
 *
 * That one has a root of its own. The sandboxes' CA certifies a worker for any name that its policy
 * allows, so no client of the API may trust it. */
#pragma once

#include "services/common/task.h"

/* For a task. */
int listener_open(const char *host_name, Error *error);
/* In PEM. NULL while the operator's certificate is in use. */
const char *listener_root(void);

/* In seconds since 1970. That of credd's own is its root's, since it is renewed on use. */
int64_t listener_expiry(void);

/* Yields "id" and "chain". */
int listener_certificate(IpcCall *call, Answer *answer, Error *error);
/* Takes that "id" or the node's, an "algorithm" and a "hash"; yields "signature". */
int listener_sign(IpcCall *call, Error *error);
/* Takes "chain" and "key" in PEM, or neither to go back to credd's own. */
int listener_import(IpcCall *call, Answer *answer, Error *error);
