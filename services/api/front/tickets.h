/* Lets the hosts of a cluster resume their TLS sessions. Each request between two has a connection
 * of its own, and a whole handshake costs two signatures by credd and four verifications. */
#pragma once

#include <gnutls/gnutls.h>

/* For a server's session, before its handshake. */
int tickets_offer(gnutls_session_t session);
/* For a client's session with that host: before its handshake, and once it has read an answer. */
void ticket_present(gnutls_session_t session, const char *host);
void ticket_keep(gnutls_session_t session, const char *host);
