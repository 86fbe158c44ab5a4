/* What root asks of api on the administration socket. */
#pragma once

#include "libipc/server.h"

/* "status" names the address of that socket. */
const IpcMethod *admin_methods(int http_listener);
