/* A socket that another process has connected, perhaps with TLS on it. These calls wait, for a
 * bounded time, and so are for confined workers that have one job. */
#pragma once

#include <gnutls/gnutls.h>

#include "services/common/buffer.h"

/* All zeroes is a closed one. */
typedef struct BlockingSocket {
    bool open;
    int fd;
    gnutls_session_t session; /* NULL without TLS */
    Buffer in;
} BlockingSocket;

/* The socket may lead anywhere, so the server must prove to be the host. */
int socket_connect_tls(BlockingSocket *socket, const char *host,
                       gnutls_certificate_credentials_t roots, Error *error);
/* The protocol is the one to agree to by ALPN. */
int socket_accept_tls(BlockingSocket *socket, gnutls_certificate_credentials_t credentials,
                      const char *protocol, Error *error);

/* Empties the buffer, unless it returns false. */
bool socket_send(BlockingSocket *socket, Buffer *out);
/* Adds to `in`. The end of the stream is a failure. */
int socket_receive(BlockingSocket *socket, Error *error);
/* Asks the server to end the TLS connection, and returns whether it has done so in answer. It first
 * waits for so long, in which a server that is leaving for its own reasons will have left. */
bool socket_end_tls(BlockingSocket *socket, uint64_t pause);
/* Passes bytes both ways, beginning with what each has in `in`, until one has ended. */
void sockets_join(BlockingSocket *first, BlockingSocket *second);

void socket_close(BlockingSocket *socket);
#define AUTO_SOCKET CLEANUP(socket_close)
