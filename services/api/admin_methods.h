/* What root asks of api on the administration socket. */
#pragma once

#include "libipc/server.h"

/* "status" names the address of that socket. */
const IpcMethod *admin_methods(int http_listener);

/* Runs "sandbox.quarantine" or "sandbox.release" on a sandbox of this host, in any project. */
int admin_change(const char *action, const char *id, json_object **ret, Error *error);
