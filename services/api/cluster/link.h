/* A connection that api makes: to another host's api, or to the object store. For use in tasks. */
#pragma once

#include "services/api/transport.h"
#include "services/common/cluster.h"

typedef struct Link {
    bool open;
    Transport transport;
    Buffer in, out;
} Link;

/* All errors here have the code "unavailable", and say only what went wrong. */
int link_connect(Link *link, const Endpoint *endpoint, Error *error);
/* Begins TLS, and verifies that the server is that host. */
int link_secure(Link *link, gnutls_certificate_credentials_t credentials, const char *host,
                Error *error);

/* Sends all of `out`. The patience of both is for any progress at all. */
int link_flush(Link *link, uint64_t patience, Error *error);
/* Appends to `in`. */
int link_receive(Link *link, uint64_t patience, Error *error);

/* It may be connected again afterwards. */
void link_done(Link *link);
#define AUTO_LINK CLEANUP(link_done)
