/* A client's connection, one request on it, and the writing of its response. */
#pragma once

#include "services/api/front/seats.h"
#include "services/api/front/transport.h"
#include "services/api/wire/stream.h"
#include "services/common/http.h"

typedef struct Client {
    Transport transport;
    Seat seat;
    ConnectionMemory memory;
    Buffer in, out;
    uint64_t progress; /* when it last took some of `out`, or had nothing to take */
    int64_t owner;     /* of its last request, whose turn its next credential is checked in */
    bool closing;

    /* On a connection from another host, these are about that host's client. */
    bool secure;       /* it uses TLS */
    int64_t hops;      /* how many hosts the request has been through */
    bool awaits_claim; /* that host wants to be told whose the request is */
} Client;

/* The form of a failure. */
typedef enum Dialect {
    DIALECT_NATIVE,
    DIALECT_E2B,
    DIALECT_CONNECT
} Dialect;

/* Who writes the response. It decides which headers pass, in both directions. */
typedef enum Answerer {
    BY_CONTROLLER,
    BY_WORKER,
    BY_GUEST,
    BY_OTHER_HOST
} Answerer;

typedef struct HttpRequest {
    Client *client;
    HttpMessage message;
    Dialect dialect;
    Answerer answerer;
    bool for_envd;  /* its query may be signed */
    bool continued; /* "Expect: 100-continue" has been met */
    bool uploading; /* its body is still being passed on */

    uint16_t port;       /* of a guest, or 0 if it is for none */
    bool by_host;        /* its Host is PORT-ID.DOMAIN */
    bool from_sibling;   /* see cors.h */
    char host_mask[301]; /* what the guest is told in place of that Host, or "" */
    char frame[128];     /* the origin that may show the response in a frame, or "" */

    Buffer headers; /* lines for the response */
    bool immutable; /* a cache may keep it for good */
    bool answered;  /* the response has begun */
    bool ended;
    bool events, chunked;
    bool raw;       /* after a 101, neither side's bytes are HTTP */
    bool mid_piece; /* an event or a message has been written in part */
    uint64_t owed;  /* of its declared length */
} HttpRequest;

/* Reads from the connection into `in`. */
int client_receive(Client *client, uint64_t deadline);
/* Sends what the socket takes of `out`. Fails for a client that has gone, or has stalled. The
 * second waits until all has been sent. */
int client_push(Client *client);
int client_flush(Client *client);
/* Tells the client in the only way that is left that its response is not whole. */
void client_reset(Client *client);

/* These only queue. */

/* Meets "Expect: 100-continue", once. */
void answer_go_on(HttpRequest *request);
void answer_begin(HttpRequest *request, int status, uint64_t length);
/* The response ends by itself when it has its length. */
void answer_piece(HttpRequest *request, const char *data, size_t size);
void answer_end(HttpRequest *request);
/* The type is NULL for a response without a body. */
void answer_whole(HttpRequest *request, int status, const char *type, const char *body);

/* How many responses there have been, by the status's first digit. */
json_object *answers_describe(void);

/* Tells the host that has forwarded a request whose it is, in a response with this status. */
#define STATUS_CLAIMED 102
#define CLAIM_PROJECT "X-Bulkhead-Project"
#define CLAIM_KEY "X-Bulkhead-Has-Key"
/* Takes a CLAIM packet's object. */
void answer_claimed(HttpRequest *request, json_object *claim);
