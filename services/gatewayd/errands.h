/* Connections for credd's own requests, such as for a token. They belong to no sandbox, so only the
 * operator's settings and ceiling limit them. */
#pragma once

#include "libipc/server.h"

/* The ceiling may be NULL, and must last. */
void errands_start(json_object *limit);

/* api's method. It takes "host" and "port", the "method" and "target" of the request if there will
 * be just one, and a channel to "credd" if the proxy has a password. It yields a "socket". */
int errand_connect(IpcCall *call, Error *error);
