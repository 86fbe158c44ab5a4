/* A worker: the process that reads one sandbox's DNS, TLS and HTTP. It cannot open a socket or a
 * file. What it needs, it asks of gatewayd's parent and of credd, which both check for themselves.
 */
#pragma once

#include "services/common/egress/ruleset.h"
#include "services/common/egress/tally.h"
#include "services/common/relay/relay.h"
#include "services/common/task.h"

/* From the guest, and as many again to servers. */
#define CONNECTIONS_MAX 512
/* To servers, being made at once. */
#define CONNECTING_MAX 128
/* Requests for approvals that the parent passes on at once. */
#define QUESTIONS_MAX 4

/* main.c */
void worker_run(json_object *params, IpcFds *fds);
extern Regime regime;
extern Event regime_changed;
/* Counts its changes. */
extern unsigned regime_generation;

/* Decides, and records it. An attempt that cannot be recorded is denied, and a tripwire trips. */
Verdict worker_decide(const Attempt *attempt, const char *host);
/* Records a refusal for a reason other than the policy. The host may be NULL. */
void worker_record_refusal(const char *kind, const char *host, uint16_t port, const char *reason);

/* For use in a task. */
int worker_ask_parent(const char *method, json_object *params, Answer *ret, Error *error);
int worker_ask_credd(const char *method, json_object *params, IpcFds *fds, Answer *ret,
                     Error *error);

/* What every link's userdata begins with. */
typedef struct Party {
    bool is_server;
    char host[HOST_SIZE];
    uint16_t port;
    Address address; /* once a socket leads there */
    bool has_address;
    bool opaque, verifies, restricted; /* as in the parent's Wish */
    /* The deny rules whose addresses the parent was to compare with that socket's. */
    size_t alias_rules;
    unsigned deny_generation;
    /* That of the masked hosts whose addresses it was compared with, or 0 if it was not. */
    unsigned mask_generation;
    bool other_protocol; /* a tunnel that has begun with neither HTTP nor TLS */
    bool approved;       /* a tunnel that has used up an approval for one use */
    Link *link;
    LIST_ENTRY(Party) siblings;
} Party;

/* Returns a socket to the party's host, and notes where it leads. Unless the party is opaque, it
 * yields an array of the masked hosts that have that address too, or NULL. For use in a task. */
int worker_connect(Party *party, json_object **ret_masked_hosts, Error *error);
/* As regime_may_alias_masked() has it. */
bool party_may_alias_masked(const Party *party);
/* As regime_binds_port() has it. */
bool party_is_at_bound_port(const Party *party);
/* The verdict on the party's connection as a whole, which is not recorded. */
Passage party_passage(const Party *party);

/* holds.c: an attempt that needs an approval waits here, for as long as the function says that its
 * client does. Returns whether it has used up an approval for one use, and 0 too if the policy no
 * longer asks. The error is for the guest. For use in a task. */
int hold_for_approval(const Attempt *attempt, const char *host, bool (*is_wanted)(void *userdata),
                      void *userdata, Error *error);

/* The same for an attempt that narrows the sandbox, until this worker goes by the mark. */
int hold_for_marks(const Attempt *attempt, Error *error);

/* tripwires.c. None of these returns if the sandbox trips. */
/* For each new regime, with its policy and the parent's trip_file.h. */
void tripwires_enforce(json_object *policy, int fd);
_Noreturn void trip(const char *format, ...) PRINTF(1, 2);
/* A negative size gives some back. */
void budget_spend(ssize_t size);
void decoys_check_lookup(const char *name);
void decoys_check_head(const Exchange *exchange, const char *host);
/* The tail is as decoys_find_in_stream() has it. */
void decoys_check_stream(Buffer *tail, const char *data, size_t size, const char *host);

/* clients.c: the guest's connections. */
void clients_start(int listener);
/* Closes whatever the regime now forbids. */
void clients_enforce(void);

/* requests.c: the guest's requests. The party is the client. */
void request_judge(Exchange *exchange, const Party *party, bool secure);
int request_judge_body(Exchange *exchange, const char *data, size_t size, Error *error);
void request_watch_body(Exchange *exchange, const char *data, size_t size);
bool request_may_be_masked(const Exchange *exchange);
/* Whether the regime now forbids a request that is under way. */
bool request_is_forbidden(const Exchange *exchange, void *userdata);
void request_ended(Exchange *exchange);

/* servers.c: the connections to servers, in a pool for each. */
typedef struct Route {
    const char *host;
    uint16_t port;
    bool secure, http2, masked;
    bool restricted; /* for requests that a rule denies at some other name */
} Route;

Upstream *servers_find(const Route *route);
/* The relay's hook for a response that has come through credd; see relay/refetch.h. */
int servers_check_response(Exchange *exchange, Error *error);
void server_closed(Party *party);
void servers_enforce(void);

/* certificates.c: what the guest is shown in a server's place. */
typedef struct Certificate {
    char host[HOST_SIZE];
    gnutls_certificate_credentials_t credentials;
    uint64_t issued_at;
    unsigned users;
    LIST_ENTRY(Certificate) link;
} Certificate;

/* For use in a task. */
int certificate_get(const char *host, Certificate **ret, Error *error);
void certificate_release(Certificate *certificate);

/* lookups.c: the guest's DNS. */
void lookups_start(int socket);
/* Serves a TCP connection until it ends. For use in a task. */
void lookups_serve_stream(int fd);
