/* HTTP/1.1 as a client, for confined workers. */
#pragma once

#include "services/common/blocking_socket.h"

/* Sends the whole request, appends the answer's body, and returns its status. The socket is closed
 * afterwards unless it can take another. */
int http_exchange(BlockingSocket *socket, Buffer *request, size_t most, Buffer *body, Error *error);
/* The same, but it reads only the start of the body, and that only of an error. The socket is of
 * no further use. */
int http_probe(BlockingSocket *socket, Buffer *request, Buffer *body, Error *error);
