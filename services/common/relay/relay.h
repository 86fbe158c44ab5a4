/* Relays HTTP/1.1, HTTP/2, WebSocket and plain TCP between sockets that it is given. Each message
 * is parsed, and written out afresh. It opens no file or socket, and starts no thread.
 *
 * A link is one connection, to a client or to a server. An exchange is one request with its
 * response. An upstream is a pool of links to one server. */
#pragma once

#include <gnutls/gnutls.h>
#include <sys/queue.h>

#include "libipc/text.h"
#include "services/common/client_certificate.h"
#include "services/common/relay/fields.h"

#define RELAY_STREAMS_MAX 100
/* Of a message's head. They are generous, so that the client's or the server's limit comes first.
 */
#define RELAY_HEAD_MAX (128 * KIB)
#define RELAY_FIELDS_MAX 1000

typedef struct Link Link;
typedef struct Upstream Upstream;

/* One direction of an exchange. */
typedef struct Flow {
    Fields fields, trailers; /* without Host, the framing, and whatever concerns one hop */
    int64_t length;          /* as declared, or -1 */
    Buffer body;

    bool started, ended;      /* as it is read */
    bool backlog;             /* a filter has more of it than the body had room for */
    bool head_sent, end_sent; /* as it is written */
    size_t unacknowledged;    /* bytes that HTTP/2's window has yet to get back */
} Flow;

typedef struct Exchange {
    char *method, *authority, *target; /* the target starts with a slash */
    bool websocket;
    int status;
    char *phrase; /* NULL over HTTP/2 */
    Flow request, response;
    int64_t server_length; /* the response's length as the server declared it, before any hook */
    void *userdata;
    /* Set before it is forwarded. With the first, the hook `rewrite` sees its body. With the second
     * too, the server gets nothing until exchange_release(). */
    void *rewriter;
    bool held;

    Link *client, *server;
    Upstream *queue;
    int32_t client_stream, server_stream;
    bool undecided, has_body, broken;
    bool expects_continue; /* the client awaits a 100 */
    bool may_continue;     /* the server has sent one */
    bool half_closed;      /* the client has closed its side, after the whole request */
    unsigned retries;
    Buffer sent_body; /* a copy, in case an HTTP/2 server refuses the stream */
    bool sent_body_lost;
    TAILQ_ENTRY(Exchange) at_client, at_server;
} Exchange;

/* Only `request` is required. Hooks about a link get the userdata that it was made with. */
typedef struct RelayHooks {
    /* Must lead to exchange_forward() or exchange_refuse(), now or later. The exchange lives until
     * then, even if its client has gone. */
    void (*request)(Exchange *exchange, void *userdata);
    /* Sees a request's body before the server does. Failing yields a 403, and the server's request
     * is broken off. */
    int (*request_body)(Exchange *exchange, const char *data, size_t size, Error *error);
    /* May change the last bytes of a request's body, which have just been added. It is also called
     * when the body has ended. Failing is as above. */
    int (*rewrite)(Exchange *exchange, size_t added, Error *error);
    /* A client's bytes were refused before they became a request. It may add to the message. */
    void (*malformed)(Error *error, void *userdata);
    /* The server's final head, or a 101. A 100 is passed on without its fields, and other interim
     * ones are dropped. Failing yields a 502, except that with -EAGAIN the request, which must have
     * no body, is sent again. */
    int (*response)(Exchange *exchange, Error *error);
    /* Turns the server's bytes into the response's body. It is also called without data: when the
     * response has ended, and, after it has returned 1, when the body has room. Meanwhile the
     * server is held up. Failing breaks the exchange off. */
    int (*filter)(Exchange *exchange, const char *data, size_t size);
    void (*ended)(Exchange *exchange);
    /* Sees a client's bytes before a tunnel passes them on. Failing resets the tunnel. */
    int (*tunnel_data)(const char *data, size_t size, void *userdata);
    /* A link to a server is ready for requests. */
    void (*established)(bool http2, void *userdata);
    /* A server takes no new requests on a link, though it may go on with those that it has. */
    void (*going_away)(void *userdata);
    /* A link is about to be freed. The error is NULL after an orderly end. It has the code
     * "handshake" if TLS failed, and never quotes the peer. */
    void (*closed)(const Error *error, void *userdata);
} RelayHooks;

void relay_start(const RelayHooks *hooks);

/* For a process that has to see all that leaves. Neither function need return. */
typedef struct RelayWatcher {
    /* Before so many bytes go to a server. What the socket did not take follows, negated. */
    void (*sending)(ssize_t size);
    /* Like the hook `request_body`, but also for a request that waits or has been refused, and
     * without data once an HTTP/2 request has ended. */
    void (*request_body)(Exchange *exchange, const char *data, size_t size);
} RelayWatcher;

/* NULL is none. */
void relay_watch(const RelayWatcher *watcher);
/* Resets every connection, which drops what the kernel has yet to send. For just before an exit. */
void relay_reset_all(void);

/* Loads the system's roots, and those of a file if it exists. Call it before any TLS, and before
 * confinement; forked workers share the result. */
int relay_load_tls(const char *ca_file, Error *error);
/* For a client that does its own TLS. */
gnutls_certificate_credentials_t relay_roots(void);
/* Trusts one more certificate, in this process alone. */
void relay_add_root(const char *pem);

/* Serves a client in either version of HTTP. With credentials, which must outlive the link, it does
 * so over TLS, and refuses an SNI other than the host. Takes the socket, like all of these. */
Link *relay_serve(int fd, gnutls_certificate_credentials_t credentials, const char *host,
                  void *userdata);
/* Copies bytes both ways. Returns the client's link, and only that one is reported as closed. */
Link *relay_tunnel(int client, int server, void *userdata);

/* Resets the connection at once. The `closed` hook follows from the loop. */
void link_abort(Link *link);
/* Closes a client's link once the exchanges that it has are over. */
void link_drain(Link *link);
/* Breaks off those of a client's exchanges for which the function is true. */
void link_cancel_if(Link *link, bool (*test)(const Exchange *exchange, void *userdata),
                    void *userdata);
bool link_is_http2(const Link *link);

/* The request's method as egress rules see it. */
const char *exchange_rule_method(const Exchange *exchange);
void exchange_forward(Exchange *exchange, Upstream *upstream);
/* Answers with a line of text. Fields that were added to the response are sent too. */
void exchange_refuse(Exchange *exchange, int status, const char *format, ...) PRINTF(3, 4);
/* For an exchange that is held. The second answers it with 200, and empties the buffer. */
void exchange_release(Exchange *exchange);
void exchange_answer(Exchange *exchange, const char *type, Buffer *body);
/* For a filter that has added to the body of its own accord. */
void exchange_push(Exchange *exchange);
/* For a hook that needs no more of a response: ends it, and drops what the server still sends. */
void exchange_cut_response(Exchange *exchange);
bool exchange_response_has_body(const Exchange *exchange);

typedef struct UpstreamOptions {
    bool secure;      /* for :scheme */
    bool http2;       /* one link may carry many requests, unless the server turns out to lack it */
    bool never_index; /* keeps requests out of HPACK's table, where their sizes would leak */
    ClientCertificate *certificate; /* may be NULL, and must outlive the links */
    /* Must call upstream_add(). Without it, requests are broken off when no link takes any. */
    void (*dial)(void *userdata);
    void *userdata;
} UpstreamOptions;

Upstream *upstream_new(const UpstreamOptions *options);
/* Frees it, unless it has links or exchanges. */
bool upstream_release(Upstream *upstream);

/* Begins a link, which lives at least until link_connect() or link_fail(). */
Link *upstream_add(Upstream *upstream, void *userdata);
/* With a host, does TLS and verifies the server; `http2` then offers that version beside 1.1.
 * Without one, `http2` says which is spoken. */
void link_connect(Link *link, int fd, const char *host, bool http2);
/* The exchanges that wait for this link get the status and the message. */
void link_fail(Link *link, int status, const char *message);
