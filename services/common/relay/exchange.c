/* An exchange, between the link that brought it and the link that answers it. */
#include <stdarg.h>

#include "libipc/loop.h"
#include "services/common/egress/rule.h"
#include "services/common/relay/link.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_BAD_REQUEST, __VA_ARGS__)

/* How often a request that its server has refused is sent again, and how much of the bodies is kept
 * for that: of one, and in all. Past these, the client gets the refusal. */
#define REFUSALS_MAX 16
#define SENT_BODY_MAX (4 * MIB)
#define SENT_BODIES_MAX (32 * MIB)

static size_t sent_bodies_size;

Exchange *exchange_new(Link *client) {
    Exchange *exchange = NEW(Exchange);

    exchange->request.length = exchange->response.length = -1;
    exchange->client = client;
    TAILQ_INSERT_TAIL(&client->exchanges, exchange, at_client);
    client->exchange_count++;
    return exchange;
}

static void flow_done(Flow *flow) {
    buffer_done(&flow->fields);
    buffer_done(&flow->trailers);
    buffer_done(&flow->body);
}

static void drop_sent_body(Exchange *exchange) {
    sent_bodies_size -= exchange->sent_body.size;
    buffer_done(&exchange->sent_body);
    exchange->sent_body_lost = true;
}

static void collect(Exchange *exchange) {
    if (exchange->client || exchange->server || exchange->queue || exchange->undecided)
        return;
    if (relay_hooks->ended)
        relay_hooks->ended(exchange);
    drop_sent_body(exchange);
    flow_done(&exchange->request);
    flow_done(&exchange->response);
    free(exchange->method);
    free(exchange->authority);
    free(exchange->target);
    free(exchange->phrase);
    free(exchange);
}

static void count_down(Link *link) {
    if (--link->exchange_count == 0)
        link->idle_since = loop_now();
}

void exchange_leave_client(Exchange *exchange) {
    TAILQ_REMOVE(&exchange->client->exchanges, exchange, at_client);
    count_down(TAKE(exchange->client));
    if (exchange->queue)
        upstream_dequeue(exchange);
    link_wake(exchange->server);
    collect(exchange);
}

static void detach_server(Exchange *exchange) {
    TAILQ_REMOVE(&exchange->server->exchanges, exchange, at_server);
    count_down(TAKE(exchange->server));
    exchange->server_stream = 0;
    link_wake(exchange->client);
}

void exchange_leave_server(Exchange *exchange) {
    detach_server(exchange);
    collect(exchange);
}

/* Requests */

static bool is_visible(const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at <= ' ' || *at == 0x7f)
            return false;
    return *text;
}

static bool is_capital_word(const char *text) {
    for (const char *at = text; *at; at++)
        if ((*at < 'A' || *at > 'Z') && *at != '-')
            return false;
    return *text;
}

int exchange_begin(Exchange *exchange, Error *error) {
    if (exchange->method && strcasecmp(exchange->method, "CONNECT") == 0)
        return REFUSE(error, "CONNECT is refused; the gateway needs no proxy settings");
    if (!exchange->method || !is_capital_word(exchange->method))
        return REFUSE(error, "the method must be a word in capitals");
    if (streq(exchange->method, METHOD_WEBSOCKET))
        return REFUSE(error, METHOD_WEBSOCKET " is no method; a WebSocket begins with GET");
    if (!exchange->target || exchange->target[0] != '/' || !is_visible(exchange->target) ||
        strchr(exchange->target, '#'))
        return REFUSE(error, "the request's target must be a path");
    if (!exchange->authority)
        return REFUSE(error, "the request names no host");

    exchange->expects_continue =
        exchange->has_body &&
        field_lists(fields_get(&exchange->request.fields, "expect"), "100-continue");
    fields_strip_hop(&exchange->request.fields);
    fields_strip_rerouting(&exchange->request.fields);
    if (exchange->expects_continue)
        fields_add(&exchange->request.fields, "Expect", "100-continue");
    exchange->request.started = exchange->undecided = true;
    relay_hooks->request(exchange, exchange->client->userdata);
    return 0;
}

const char *exchange_rule_method(const Exchange *exchange) {
    return request_method(exchange->method, exchange->websocket,
                          exchange->has_body && exchange->request.length != 0);
}

static int show_body(Exchange *exchange, size_t added, Error *error) {
    const Buffer *body = &exchange->request.body;

    if (exchange->rewriter)
        return relay_hooks->rewrite(exchange, added, error);
    return added > 0 && relay_hooks->request_body
               ? relay_hooks->request_body(exchange, body->data + body->size - added, added, error)
               : 0;
}

void exchange_check_body(Exchange *exchange, size_t added) {
    Buffer *body = &exchange->request.body;
    Link *server = exchange->server;
    Error error;

    if (relay_watcher)
        relay_watcher->request_body(exchange, added ? body->data + body->size - added : NULL,
                                    added);
    if ((!server && !exchange->queue) || show_body(exchange, added, &error) >= 0)
        return;
    buffer_consume(body, body->size);
    if (!server)
        upstream_dequeue(exchange);
    else if (exchange->server_stream > 0)
        http2_cancel(server, exchange->server_stream);
    else if (exchange->request.head_sent)
        link_abort(server);
    exchange_fail(exchange, 403, error.message);
}

bool exchange_wants_request(const Exchange *exchange) {
    return exchange->undecided || exchange->queue || exchange->server;
}

void exchange_forward(Exchange *exchange, Upstream *upstream) {
    exchange->undecided = false;
    if (!exchange->client || exchange->broken) {
        collect(exchange);
        return;
    }
    upstream_enqueue(upstream, exchange);
    if (exchange->held) {
        fields_remove(&exchange->request.fields, "Expect");
        exchange_continue(exchange);
    }
    if (exchange->rewriter) {
        exchange_check_body(exchange, exchange->request.body.size);
        link_wake(exchange->client);
    }
}

void exchange_release(Exchange *exchange) {
    exchange->held = false;
    link_wake(exchange->server);
}

void exchange_answer(Exchange *exchange, const char *type, Buffer *body) {
    Flow *response = &exchange->response;

    link_wake(exchange->server);
    if (exchange->server)
        detach_server(exchange);
    else
        upstream_dequeue(exchange);
    exchange->status = 200;
    fields_add(&response->fields, "Content-Type", type);
    response->length = (int64_t)body->size;
    buffer_move(&response->body, body);
    response->started = response->ended = true;
    link_wake(exchange->client);
}

/* Without a way to dial, a refusal is passed on to the client, which has one. */
static bool can_dial(const Exchange *exchange) {
    return upstream_options(exchange->server->upstream)->dial;
}

void exchange_copy_sent(Exchange *exchange, const void *data, size_t size) {
    if (exchange->sent_body_lost || !can_dial(exchange) ||
        exchange->sent_body.size + size > SENT_BODY_MAX ||
        sent_bodies_size + size > SENT_BODIES_MAX) {
        drop_sent_body(exchange);
        return;
    }
    buffer_append(&exchange->sent_body, data, size);
    sent_bodies_size += size;
}

/* Responses */

void exchange_continue(Exchange *exchange) {
    exchange->may_continue = true;
    link_wake(exchange->client);
}

bool exchange_take_continue(Exchange *exchange) {
    if (!exchange->expects_continue || !exchange->may_continue || exchange->response.head_sent)
        return false;
    exchange->expects_continue = false;
    return true;
}

bool exchange_response_has_body(const Exchange *exchange) {
    return !streq(exchange->method, "HEAD") && exchange->status != 204 && exchange->status != 304;
}

void exchange_refuse(Exchange *exchange, int status, const char *format, ...) {
    Flow *response = &exchange->response;
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_sanitize(message);

    exchange->status = status;
    free(TAKE(exchange->phrase));
    fields_add(&response->fields, "Content-Type", "text/plain; charset=utf-8");
    response->length = (int64_t)strlen(message) + 1;
    if (exchange_response_has_body(exchange))
        buffer_printf(&response->body, "%s\n", message);
    response->started = response->ended = true;
    exchange->undecided = false;
    link_wake(exchange->client);
    collect(exchange);
}

/* A status of 0 breaks the exchange off without an answer. */
void exchange_fail(Exchange *exchange, int status, const char *message) {
    if (exchange->server)
        detach_server(exchange);
    if (exchange->response.started || status == 0) {
        exchange->broken |= !exchange->response.ended;
        link_wake(exchange->client);
        collect(exchange);
        return;
    }
    buffer_done(&exchange->response.fields);
    exchange_refuse(exchange, status, "egress %s: %s", status == 403 ? "denied" : "failed",
                    message);
}

static bool is_idempotent(const char *method) {
    return field_lists("GET, HEAD, OPTIONS, PUT, DELETE", method);
}

static bool may_retry(const Exchange *exchange, bool refused) {
    const Link *server = exchange->server;
    /* The server may have closed an idle connection just as this request set out. */
    bool stale = server->reused && server->in.size == 0 && !server->half_closing;

    if (!exchange->client || exchange->broken)
        return false;
    if (refused)
        return can_dial(exchange) && !exchange->sent_body_lost && exchange->retries < REFUSALS_MAX;
    return exchange->retries == 0 && (!exchange->request.head_sent ||
                                      (stale && !exchange->has_body && exchange->status == 0 &&
                                       is_idempotent(exchange->method)));
}

static void retry(Exchange *exchange) {
    Upstream *upstream = exchange->server->upstream;
    Flow *request = &exchange->request;

    detach_server(exchange);
    sent_bodies_size -= exchange->sent_body.size;
    buffer_move(&exchange->sent_body, &request->body);
    buffer_move(&request->body, &exchange->sent_body);
    request->head_sent = request->end_sent = false;
    exchange->retries++;
    upstream_enqueue(upstream, exchange);
}

void exchange_lose_server(Exchange *exchange, bool unprocessed, const char *message) {
    bool refused = !exchange->response.started && exchange->status < 200 &&
                   (unprocessed || (exchange->server->session && !exchange->request.head_sent));

    if (may_retry(exchange, refused)) {
        retry(exchange);
    } else if (refused && exchange->client && link_is_http2(exchange->client)) {
        /* That makes it a REFUSED_STREAM for the client too. */
        exchange->request.head_sent = false;
        exchange_fail(exchange, 0, NULL);
    } else {
        exchange_fail(exchange, 502, message);
    }
}

/* HTTP/1.1 can drop the rest of a response only with the connection. */
static void abandon_server(Exchange *exchange) {
    if (exchange->server && !exchange->server->session)
        exchange->server->draining = true;
    link_wake(exchange->server);
}

static void repeat(Exchange *exchange) {
    Upstream *upstream = exchange->server->upstream;

    abandon_server(exchange);
    detach_server(exchange);
    flow_done(&exchange->response);
    free(TAKE(exchange->phrase));
    exchange->response = (Flow){.length = -1};
    exchange->status = 0;
    exchange->request.head_sent = exchange->request.end_sent = false;
    exchange_forward(exchange, upstream);
}

int exchange_respond(Exchange *exchange) {
    Error error;

    exchange->server_length = exchange->response.length;
    int r = relay_hooks->response ? relay_hooks->response(exchange, &error) : 0;
    if (r == -EAGAIN)
        repeat(exchange);
    else if (r < 0)
        exchange_fail(exchange, 502, error.message);
    if (r < 0)
        return -EPROTO;
    fields_strip_hop(&exchange->response.fields);
    drop_sent_body(exchange);
    exchange->response.started = true;
    link_wake(exchange->client);
    return 0;
}

/* After a failure the backlog stays, so that the response never seems complete. */
static void filter(Exchange *exchange, const char *data, size_t size) {
    int r = exchange->broken ? -EPIPE : relay_hooks->filter(exchange, data, size);

    exchange->response.backlog = r != 0;
    exchange->broken |= r < 0;
    if (r < 0)
        link_wake(exchange->server);
}

void exchange_refill(Exchange *exchange) {
    if (!exchange->response.backlog || exchange->response.body.size >= BUFFER_FULL ||
        exchange->broken)
        return;
    filter(exchange, NULL, 0);
    link_wake(exchange->client);
    if (!exchange->response.backlog)
        link_wake(exchange->server);
}

void exchange_cut_response(Exchange *exchange) {
    if (!exchange->response.ended)
        abandon_server(exchange);
    exchange->response.ended = true;
}

void exchange_add_response(Exchange *exchange, const char *data, size_t size) {
    if (size == 0 || exchange->response.ended)
        return;
    if (relay_hooks->filter)
        filter(exchange, data, size);
    else
        buffer_append(&exchange->response.body, data, size);
    link_wake(exchange->client);
}

void exchange_end_response(Exchange *exchange) {
    if (exchange->response.ended)
        return;
    exchange->response.ended = true;
    if (relay_hooks->filter)
        filter(exchange, NULL, 0);
    link_wake(exchange->client);
}

void exchange_push(Exchange *exchange) {
    link_wake(exchange->client);
}

void link_cancel_if(Link *link, bool (*test)(const Exchange *exchange, void *userdata),
                    void *userdata) {
    Exchange *exchange;

    TAILQ_FOREACH (exchange, &link->exchanges, at_client)
        if (exchange->request.started && exchange_wants_request(exchange) &&
            test(exchange, userdata)) {
            exchange->broken = true;
            buffer_done(&exchange->request.body);
            buffer_done(&exchange->response.body);
            link_wake(exchange->server);
            link_wake(link);
        }
}
