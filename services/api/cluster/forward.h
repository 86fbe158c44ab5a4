/* Passes a request to another host's api, and its response back, as both arrive. */
#pragma once

#include "services/api/server.h"

/* -ENOTCONN if nothing of the request was sent, so that another host may have it. */
int forward_request(Request *request, const char *node, Error *error);
