/* Connections between the hosts' apis, on the API's own port, by TLS with a certificate at each
 * end.
 *
 * Each begins with a line of JSON that has "version". With "method" and "params", one more line
 * answers it, with "result" or "error". Otherwise it has "hops", "secure" and perhaps "client", and
 * a request of that client's follows in HTTP. For use in tasks. */
#pragma once

#include "services/api/cluster/link.h"
#include "services/api/server.h"

/* Connects, and queues the first line, which it takes. */
int peer_open(const char *node, json_object *greeting, Link *link, Error *error);
/* Takes the parameters. They and the result may be NULL. It gives up on a host that is lost. */
int peer_call(const char *node, const char *method, json_object *params, uint64_t patience,
              json_object **ret, Error *error);
/* Fails once there is no sense in waiting for that host any longer. */
int peer_check(const char *node, Error *error);

typedef struct PeerMethod {
    const char *name;
    int (*run)(json_object *params, json_object **ret, Error *error);
} PeerMethod;

/* The table ends with an empty entry. */
void peers_offer(const PeerMethod *methods);
/* For a new connection from a peer. Returns whether a request follows. */
bool peer_greet(Request *request);
