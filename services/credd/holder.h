/* A sandbox as credd knows it: its scope, its policy, and the secrets that are attached to it.
 *
 * api registers it, and gets a channel that is bound to it. gatewayd's parent keeps that channel
 * and opens one from it for each worker, so credd never has to believe a worker about who it is.
 * The registration lasts for as long as a channel from api does. */
#pragma once

#include "services/common/bucket.h"
#include "services/credd/history.h"

typedef struct Holder {
    json_object *registration; /* from which the scope borrows */
    Scope scope;
    char owner[ID_SIZE]; /* the sandbox's id, or for a trial one of its own */
    bool has_tokens;
    Pins pins;
    History history;
    uint64_t rate; /* its own limit on uses in a minute, or 0 */
    Regime regime;

    /* The pins' secrets at that generation of the store. NULL for one that is gone. */
    Secret *secrets[SECRETS_ATTACHED_MAX];
    uint64_t generation;

    /* For each way in which a secret is in use, the rules of its bindings. NULL until it is needed.
     */
    json_object *grants;
    sd_event_source *expiry_timer;

    Bucket certificates, denied_certificates, openings, refusals;
    int64_t unrecorded_refusals;
    sd_event_source *refusal_timer;

    LIST_HEAD(, Channel) channels;
    LIST_HEAD(, Session) sessions;
    LIST_HEAD(, Broker) brokers;
    LIST_ENTRY(Holder) link;
} Holder;

/* Takes "scope", "policy", "ceiling", "secrets", "history", "rate_per_minute" and "required", the
 * names that must exist. Yields "credentials", the rules that the secrets' bindings allow,
 * "guarded", those of them that ask, "marked", those that narrow, "masked", the hosts that must be
 * reached through credd, the new "history", and a "channel". */
int holder_register(IpcCall *call, Error *error);
/* The same without any effect, and so without a channel. It also yields "secrets", pinned. */
int holder_preview(IpcCall *call, Error *error);

/* Registers a holder for which there is no guest. Returns its channel, with which it ends. That has
 * a gateway worker's "connection.open", and "broker.try". */
int holder_open_trial(json_object *params, Holder **ret, Error *error);

/* Brings the secrets, and the regime's rules for them, up to date. */
void holder_refresh(Holder *holder);
size_t holders_count(void);
/* For after a change to any secret. */
void holders_review(void);
/* For after a change to that entry, if it is a set of tokens: has the workers mask them. */
void holders_mask_tokens(const char *name);
/* Whether that owner has a secret of that version that has not expired. */
bool holders_use(const char *owner, const char *version);

/* grants.c: ends the streams that a secret was permitted for, once the sandbox has lost it. */
/* Before a session begins, if there are no `grants`. The holder must be up to date. */
void grants_note(Holder *holder);
void grants_review(Holder *holder);
void grants_done(Holder *holder);

/* sessions.c: a worker for each host that a sandbox uses a secret at. The client is the spawner's.
 */
void sessions_start(IpcClient *client);
/* Root's method. It takes the "certificate" that the server of `bulkhead selftest` will show. */
int sessions_trust_selftest(IpcCall *call, Error *error);
/* Has the workers ask for the secrets that they now have to mask. */
void sessions_refresh(Holder *holder);
/* With -EAGAIN it has done nothing, and is to be repeated once a mint has ended. */
int session_open_connection(Holder *holder, IpcCall *call, Error *error);
void sessions_end(Holder *holder);
/* Only those with a host that the rule covers. */
void sessions_end_at(Holder *holder, const Rule *rule);

/* brokers.c: a worker for each connection on which credd logs in. */
void brokers_start(IpcClient *client);
/* Takes "host", "port", and the socket "server" or else the "failure" to make one. It answers with
 * the socket "client". The second has no client, and answers once it has logged in. */
int broker_open(Holder *holder, IpcCall *call, Error *error);
int broker_try(Holder *holder, IpcCall *call, Error *error);
/* Those that the rule covers, or without one all. */
void brokers_end_at(Holder *holder, const Rule *rule);

/* permits.c: decides on each request, and records it. */
typedef struct Petition {
    Holder *holder;
    const char *host;
    json_object *given; /* has a member for each value that the worker has been sent */
    /* Has a member for the host, and for each masked one that gatewayd has found at its address. */
    json_object *masked_hosts;
    uint64_t awaited; /* a minting_count() before which there is no sense in asking again */
} Petition;

/* Takes [[METHOD, PATH, PORT, TLS], ...]. Yields {"permits", "values"}, as worker/worker.h
 * describes. */
int permits_decide(Petition *petition, json_object *requests, json_object **ret, Error *error);
/* Records the use of the client certificate that is bound to the port, if there is one, and then
 * adds its "certificate" and "certificate_id" to the order. With -EAGAIN it is on its way. */
int permits_certificate(Petition *petition, uint16_t port, json_object *order, Error *error);
/* Records that the sandbox's worker was refused something other than a request. Returns false if
 * no record names the host. */
bool permits_record_refusal(Holder *holder, const char *host, const char *reason);
void permits_end(Holder *holder);
