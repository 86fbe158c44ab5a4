/* Calls between the hosts' controllers, and requests that are forwarded. The controller makes each
 * connection, and the peer front does all that is said on it; see front/peers.h. For use in tasks.
 */
#pragma once

#include "services/api/control/requests/request.h"

/* To the peer front. It is negative while there is none. */
void peers_set_channel(int channel);

/* Takes the parameters. They and the result may be NULL. It gives up on a host that is lost. */
int peer_call(const char *node, const char *method, json_object *params, uint64_t patience,
              json_object **ret, Error *error);
/* As peer_call(), for a method that must be ordered. */
int peer_order(const char *node, const char *method, json_object *params, uint64_t patience,
               json_object **ret, Error *error);
/* Calls a method without parameters on the other hosts that have a lease, and meanwhile runs `here`
 * unless that is NULL. It waits for all of them, and reports the last failure. */
int peers_broadcast(const char *method, uint64_t patience, int (*here)(Error *error), Error *error);
/* That host authenticates the request, and records it. -ENOTCONN if nothing of it was sent, so that
 * another host may have it. */
int peer_forward(Request *request, const char *node, Error *error);

typedef struct PeerMethod {
    const char *name;
    int (*run)(json_object *params, json_object **ret, Error *error);
    /* It runs only if the database shows that a controller has asked. Any other method does no more
     * than bring this host in line with the database. */
    bool ordered;
} PeerMethod;

/* Each table ends with an empty entry. */
void peers_offer(const PeerMethod *own, const PeerMethod *roots);
/* Gives the peer front a connection that claims to be from another host. */
int peer_accept(int socket, Error *error);
/* Serves a call that the peer front has had from one. */
int peer_serve(json_object *call, json_object **ret, Error *error);
