/* What the relay's own files share.
 *
 * Nothing here calls across links. Whoever changes an exchange wakes the link at its other end,
 * which then looks at what there is to do. A link is freed only at the end of its own turn. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "services/common/http.h"
#include "services/common/relay/relay.h"

/* A buffer with this much in it takes no more. */
#define BUFFER_FULL (64 * KIB)

typedef TAILQ_HEAD(Exchanges, Exchange) Exchanges;

struct Link {
    int fd; /* negative while it is being dialled */
    bool is_client;
    bool readable, writable, hung_up; /* as epoll last said */
    bool at_end;                      /* all input has been read */
    bool gone;                        /* the peer has closed both directions */
    Buffer in, out;

    gnutls_session_t tls;
    char *host;
    gnutls_typed_vdata_st wanted[2]; /* of the server's certificate */
    bool handshaking, said_goodbye;
    Buffer sealed; /* what has been encrypted, and not sent yet */

    void (*advance)(Link *link);     /* consumes `in` and fills `out`; NULL until established */
    HttpMessage *message;            /* HTTP/1.1 */
    nghttp2_session *session;        /* HTTP/2 */
    size_t field_count, field_bytes; /* of the block that is arriving */
    bool sent_goaway;
    Link *peer; /* a tunnel */

    Upstream *upstream;
    Exchanges exchanges;
    size_t exchange_count;
    bool half_closing; /* the server is to see the end of the stream after what is in `out` */
    bool reused;       /* it has carried an exchange to its end */
    bool draining;     /* it takes no new exchange */
    bool finished;     /* nothing more will be added to `out` */
    bool shut;         /* and all of that has been sent */
    bool cut;          /* ... after which it is reset, to show that something is missing */
    bool dead;
    int status; /* for the exchanges that its failure leaves unanswered */
    Error *error;

    uint64_t idle_since;
    void *userdata;
    bool awake;
    TAILQ_ENTRY(Link) in_turn, in_all, in_pool;
};

static inline bool flow_is_full(const Flow *flow) {
    return flow->body.size >= BUFFER_FULL || flow->backlog;
}

/* Whether its end is all that is left to write. */
static inline bool flow_is_spent(const Flow *flow) {
    return flow->ended && !flow->backlog && flow->body.size == 0;
}

extern const RelayHooks *relay_hooks;
extern const RelayWatcher *relay_watcher;

/* link.c */
Link *link_new(bool is_client, void *userdata);
void link_attach(Link *link, int fd);
void link_wake(Link *link);
bool link_has_room(const Link *link);
/* Sends what is queued, and closes. */
void link_finish(Link *link);
/* Resets the connection. The first cause is the one that is reported. */
void link_break(Link *link, ErrorCode code, const char *format, ...) PRINTF(3, 4);

/* tls.c */
void tls_accept(Link *link, gnutls_certificate_credentials_t credentials, const char *host);
void tls_connect(Link *link, const char *host, bool offer_http2);
/* Goes on with the handshake, and decrypts into `in`. */
void tls_receive(Link *link, const char *data, size_t size);
/* Encrypts `out` into `sealed`. */
void tls_seal(Link *link);
bool tls_chose_http2(const Link *link);

/* http1_client.c, http1_server.c and http2.c, named for the peer. */
void http1_advance_client(Link *link);
void http1_advance_server(Link *link);
void http2_start(Link *link);
size_t http2_capacity(const Link *link);
void http2_cancel(Link *link, int32_t stream);

/* http1.c: what both directions share. */
/* Prepares the link's parser for the next message. */
void http1_reset(Link *link);
void http1_take_fields(const HttpMessage *message, Flow *flow);
void http1_put_field(Buffer *out, const char *name, const char *value);
/* The fields and the framing, up to the empty line. */
void http1_put_head_end(Buffer *out, const Flow *flow, bool chunked);
/* Moves the body that is there, and ends it once the flow has. Returns whether anything moved. */
bool http1_put_body(Link *link, Flow *flow, bool chunked);

/* exchange.c */
Exchange *exchange_new(Link *client);
/* Checks the request's head, and hands it to the hook. */
int exchange_begin(Exchange *exchange, Error *error);
/* Shows the hooks the bytes that have just been added to the request's body, or its end. */
void exchange_check_body(Exchange *exchange, size_t added);
/* Whether anybody is still to read the request's body. */
bool exchange_wants_request(const Exchange *exchange);
/* Notes bytes of the request's body as they go to an HTTP/2 server. */
void exchange_copy_sent(Exchange *exchange, const void *data, size_t size);
/* The server has sent a 100. */
void exchange_continue(Exchange *exchange);
/* Whether the client is now to be sent a 100. It is true only once. */
bool exchange_take_continue(Exchange *exchange);
/* After a failure, the exchange has left its server, which must drop the rest of the response. */
int exchange_respond(Exchange *exchange);
void exchange_add_response(Exchange *exchange, const char *data, size_t size);
void exchange_end_response(Exchange *exchange);
/* Has the filter go on with its backlog, if the response's body has room. */
void exchange_refill(Exchange *exchange);
/* Each of these may free the exchange. */
void exchange_leave_client(Exchange *exchange);
void exchange_leave_server(Exchange *exchange);
void exchange_fail(Exchange *exchange, int status, const char *message);
/* The server has gone without a whole response. Tries again where that is harmless. `unprocessed`
 * is the server's word that it has not acted on the request. */
void exchange_lose_server(Exchange *exchange, bool unprocessed, const char *message);

/* upstream.c */
void upstream_enqueue(Upstream *upstream, Exchange *exchange);
void upstream_dequeue(Exchange *exchange);
/* The link may have room for more exchanges, or will never have again. */
void upstream_offer(Link *link);
void upstream_establish(Link *link, bool http2);
void upstream_remove(Link *link);
const UpstreamOptions *upstream_options(const Upstream *upstream);
