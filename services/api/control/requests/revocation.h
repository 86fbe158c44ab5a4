/* Ends the open requests and streams of a key that has been revoked or has expired, whether they
 * showed the key or a token of it. It does the same when the key's user has lost a role, or the
 * sandbox is no longer shared with the user. */
#pragma once

#include "services/api/control/requests/request.h"

void revocation_start(void);

/* For dispatch.c, around each request. */
void revocation_watch(Request *request);
void revocation_unwatch(Request *request);

/* For after key_revoke(), even if that failed, since it may have taken effect all the same. */
void revocation_enforce(void);
