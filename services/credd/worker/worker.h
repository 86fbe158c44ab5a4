/* A worker of credd's: it stands between one sandbox's gateway worker and one host. It does the
 * TLS, adds the secrets that the parent permits, and masks them in what comes back.
 *
 * It asks for "permits" with "requests", each [METHOD, PATH, PORT, TLS]. Each of the "permits" in
 * the answer is
 *
 *   [ID, ...]                     the values to add, which may be none
 *   {"reason", "retry_after"}     a refusal
 *   {"failure"}                   its token could not be had
 *   {"held"}                      it awaits an approval: ask again soon, or refuse with that text
 *   {}                            ask again
 *
 * and "values" has {"header", "value", "masks"} for each ID that it has not been sent before.
 * "header" is the place to fill. A value may also have the members of its binding's manner and, if
 * it is a token, the time "until" which it is masked. A key to sign with has "access_key_id",
 * perhaps "session_token", and whether its host is a "wildcard". Those include the
 * host's other secrets, which are only masked. After the order "refresh" it asks without requests,
 * to get just those. */
#pragma once

#include "libipc/message.h"

#define PERMITS_AT_ONCE 64

/* Takes "host", and the sockets "parent" and "orders". */
void worker_run(json_object *params, IpcFds *fds);
