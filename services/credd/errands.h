/* Conversations with a server that no guest takes part in, such as for a token. A worker has each
 * one; see worker/errands/errand.h. For use in tasks.
 *
 * credd has no network, so api gets each socket from gatewayd. In a cluster, api also lets one host
 * at a time mint a token. It does both on a channel that it opens here, as credd's "courier". */
#pragma once

#include "services/common/https_url.h"
#include "services/common/task.h"

/* The client is the nursery's. */
void errands_start(IpcClient *nursery);
/* api's method. It yields the "channel". */
int courier_open(IpcCall *call, Error *error);

/* Returns a socket to that port. The request may be NULL, or else is the only one to be sent. */
int courier_connect(const char *host, uint16_t port, const char *method, const char *target,
                    Error *error);
/* Waits until no other host has the turn of that name, and this host has all that they have stored.
 */
int courier_take_turn(const char *name, Error *error);
/* Gives the others what this host has stored, and then the turn. */
void courier_end_turn(const char *name);

/* Takes the parameters of api's "approval.ask". */
int courier_ask_approval(json_object *params, Answer *ret, Error *error);

/* Has a worker run that method on the socket. Takes the parameters and the socket. */
int errand_run(const char *method, json_object *params, int server, Answer *ret, Error *error);
/* As errand_run(), for a method that takes more sockets than the "server". */
int errand_run_with(const char *method, json_object *params, IpcFds *sockets, Answer *ret,
                    Error *error);
/* As errand_run(), on a new connection, for a request with that verb to the parameters' "url". The
 * error names the server. */
int errand_send(const char *method, const char *verb, json_object *params, Answer *ret,
                Error *error);
