/* One call of a method, as the controller has it. The front has parsed it, and is believed about
 * how the client has connected, but never about who it is: each credential is checked here. For use
 * in tasks. */
#pragma once

#include "services/api/control/access/links.h"
#include "services/api/control/requests/method.h"
#include "services/api/control/sandbox/sandbox.h"
#include "services/api/memory/budget.h"
#include "services/api/wire/arguments.h"
#include "services/api/wire/stream.h"

/* For actions.h. */
typedef struct Action {
    const char *name;
    int64_t project_id; /* if it is not the caller's */
    char sandbox[ID_SIZE];
    const char *reason; /* why it has failed, or NULL */
    json_object *details;
    bool admitted;
    bool reached; /* its guest */
    bool recorded;
} Action;

/* What the front has found in the request. A text that it lacks is NULL. */
typedef struct Shown {
    const char *key;
    const char *project;      /* to act in, in place of the key's own */
    const char *reason;       /* an admin's, for entering what is private */
    const char *token;        /* a sandbox's */
    json_object *port_tokens; /* the first is from the query, or is E2B's */
    const char *long_id;      /* the token within one */
    int64_t port;
    bool by_host;        /* it names the port by its Host */
    bool wants_page;     /* it is a browser's */
    bool about_contexts; /* see wire/ports.h */

    json_object *query;
    const char *bad_query; /* why there is none */
    const char *idempotency_key, *last_event_id;
    bool reads; /* it is a GET or a HEAD */

    const char *address, *host;
    bool secure;            /* the client has used TLS, to the API or to a reverse proxy */
    int64_t hops;           /* how many hosts it has been through */
    json_object *responses; /* for the metrics: how many the front has sent, by class */
} Shown;

typedef struct Request {
    const Method *method;
    const char *ids[2]; /* what the path names, or "" */
    Shown shown;

    Caller caller;    /* once authenticated */
    Sandbox *sandbox; /* see ABOUT_SANDBOX */
    char signer[LONG_ID_SIZE],
        signed_id[ID_SIZE];            /* the token that has signed its URL, and its sandbox */
    char entered[NAME_LENGTH_MAX + 1]; /* the owner of what an admin has been let into, or "" */
    Link link;                         /* the terms of its port token */
    bool sets_cookie;                  /* a browser has shown a port token in the query */
    bool only_contexts;                /* its token opens no more of the interpreter */
    bool fails_natively; /* its failure has the native form, whatever the front has supposed */
    Action action;

    Stream stream;
    json_object *body; /* that has been read before its handler has it */
    ConnectionMemory memory;
    struct Share *share;

    /* For revocation.h. */
    LIST_ENTRY(Request) open;
    int delegate;        /* the socket to the child that answers it, or negative */
    uint64_t revoked_at; /* 0 unless its key has ended since it began */
    bool revokes;        /* it may be revoking its own key, and is still owed its answer */
} Request;

/* From here on, the task's memory counts for the request, which is a stranger's at first. */
void request_open(Request *request, int fd);
#define AUTO_REQUEST CLEANUP(request_release)

/* Charges the request to the project, once its credential has been checked, and fails if the
 * project has its share of open requests. Doing so again changes nothing. */
int request_claim(Request *request, int64_t project_id, bool has_key, Error *error);
void request_release(Request *request);

/* Appends some of the body, unless that is complete. The controller only ever copies these bytes.
 */
int request_read(Request *request, Buffer *body, uint64_t deadline, Error *error);
/* The body as the front has parsed it. An empty one reads as {}. */
int request_json(Request *request, json_object **ret, Error *error);
/* The same into `body`, where request_json() finds it. */
int request_peek_json(Request *request, Error *error);
/* Allocated, or NULL. It is the header's, with the user's name: users do not share these keys. */
char *request_idempotency_key(const Request *request);
/* The query's parameters, as an object of strings. */
int request_query(const Request *request, json_object **ret, Error *error);
/* As JSON_UNPACK(). The texts are borrowed from the request. */
int query_unpack(const Request *request, const JsonField *fields, Error *error);
#define QUERY_UNPACK(request, error, ...)                                                          \
    query_unpack(request, (const JsonField[]){__VA_ARGS__, {0}}, error)

/* Held during a call of a kind that a project may have only a few of at once on this host. */
typedef struct Slot {
    const char *kind; /* NULL until it is taken */
    int64_t project_id;
    LIST_ENTRY(Slot) link;
} Slot;

/* The kind is a literal in the plural, and the refusal names it. */
int slot_take(Slot *slot, int64_t project_id, const char *kind, int most, Error *error);
void slot_release(Slot *slot);
#define AUTO_SLOT CLEANUP(slot_release)
