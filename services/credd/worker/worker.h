/* A worker of credd's: it stands between one sandbox's gateway worker and one server. It does the
 * TLS, adds the secrets that the parent permits, and masks them in what comes back.
 *
 * It asks for "permits" with "requests", each [METHOD, PATH]. Each of the "permits" in the answer
 * is
 *
 *   [ID, ...]                     the values to add
 *   {"reason", "retry_after"}     a refusal
 *   {}                            ask again
 *
 * and "values" has {"header", "value", "masks"} for each ID that it has not been sent before. */
#pragma once

#include "libipc/message.h"

#define PERMITS_AT_ONCE 64

/* Takes "host" and "port", and the sockets "parent" and "orders". */
void worker_run(json_object *params, IpcFds *fds);
