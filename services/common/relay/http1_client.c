/* HTTP/1.1 with a client: reads its requests, one at a time, and writes the responses. */
#include "services/common/relay/link.h"

static void refuse(Link *link, Error *error) {
    int status = error_is(error, ERR_TOO_LARGE) ? 431 : 400;

    if (relay_hooks->malformed)
        relay_hooks->malformed(error, link->userdata);
    buffer_printf(&link->out,
                  "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"
                  "egress denied: %s\n",
                  status, http_reason(status), error->message);
    link_finish(link);
}

static bool asks_for_websocket(const HttpMessage *message) {
    return streq(message->method, "GET") && !message->chunked && message->length == 0 &&
           field_lists(http_header(message, "Connection"), "upgrade") &&
           field_lists(http_header(message, "Upgrade"), "websocket");
}

static Exchange *read_head(Link *link) {
    HttpMessage *message = link->message;
    Error error;

    int r = http_parse_head(message, &link->in, &error);
    if (r == -EAGAIN) {
        if (link->at_end || link->draining)
            link_finish(link);
        return NULL;
    }
    if (r < 0) {
        refuse(link, &error);
        return NULL;
    }

    Exchange *exchange = exchange_new(link);
    const char *host = http_header(message, "Host");
    exchange->method = must(strdup(message->method));
    exchange->target = must(strdup(message->target));
    exchange->authority = host ? must(strdup(host)) : NULL;
    exchange->has_body = message->chunked || message->length > 0;
    exchange->websocket = asks_for_websocket(message);
    exchange->request.ended = !exchange->has_body && !exchange->websocket;
    http1_take_fields(message, &exchange->request);
    link->draining |= !message->keep_alive || message->is_http_1_0;
    if (exchange_begin(exchange, &error) >= 0)
        return exchange;
    exchange_leave_client(exchange);
    refuse(link, &error);
    return NULL;
}

/* What follows a request to upgrade is passed on only once the server has agreed. */
static void read_body(Link *link, Exchange *exchange) {
    Flow *request = &exchange->request;
    size_t before = request->body.size;
    Error error;

    if (request->ended || before >= BUFFER_FULL || (exchange->websocket && exchange->status != 101))
        return;
    if (exchange->websocket) {
        buffer_move(&request->body, &link->in);
        request->ended = link->at_end;
    } else if (link->in.size > 0) {
        if (http_parse_body(link->message, &link->in, &request->body, &error) < 0) {
            if (relay_hooks->malformed)
                relay_hooks->malformed(&error, link->userdata);
            link_break(link, error.code, "%s", error.message);
            return;
        }
        request->ended = link->message->complete;
        exchange_check_body(exchange, request->body.size - before);
    }
    if (request->ended || request->body.size > before)
        link_wake(exchange->server);
}

static bool is_chunked(const Link *link, const Exchange *exchange) {
    return exchange->response.length < 0 && exchange->status != 101 &&
           exchange_response_has_body(exchange) && !link->message->is_http_1_0;
}

static void write_head(Link *link, Exchange *exchange) {
    char line[32];

    /* A client that was not told to go on may or may not send its body. */
    link->draining |=
        (exchange->expects_continue && !exchange->request.ended) || exchange->status == 101;
    snprintf(line, sizeof(line), "HTTP/1.1 %d ", exchange->status);
    buffer_add(&link->out, line);
    buffer_add(&link->out, exchange->phrase ? exchange->phrase : http_reason(exchange->status));
    buffer_add(&link->out, exchange->status == 101
                               ? "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                           : link->draining ? "\r\nConnection: close\r\n"
                                            : "\r\n");
    http1_put_head_end(&link->out, &exchange->response, is_chunked(link, exchange));
    exchange->response.head_sent = true;
}

static void write_response(Link *link, Exchange *exchange) {
    if (exchange_take_continue(exchange) && !link->message->is_http_1_0)
        buffer_add(&link->out, "HTTP/1.1 100 Continue\r\n\r\n");
    if (!exchange->response.started)
        return;
    if (!exchange->response.head_sent)
        write_head(link, exchange);
    bool was_full = exchange->response.body.size >= BUFFER_FULL;
    if (http1_put_body(link, &exchange->response, is_chunked(link, exchange)) &&
        (was_full || exchange->response.unacknowledged))
        link_wake(exchange->server);
    exchange_refill(exchange);
}

/* The end of a client's input looks the same whether it has left or still listens. After a whole
 * request the server is shown that end too, and decides as it would without the relay. */
static bool client_has_left(const Link *link, const Exchange *exchange) {
    if (!link->at_end)
        return false;
    if (exchange->websocket)
        return link->error || exchange->status != 101;
    return link->error || link->gone || (!exchange->request.ended && link->in.size == 0);
}

/* Returns whether the exchange is over. */
static bool serve(Link *link, Exchange *exchange) {
    if (!exchange_wants_request(exchange))
        buffer_consume(&exchange->request.body, exchange->request.body.size);
    read_body(link, exchange);
    write_response(link, exchange);

    if (exchange->broken && exchange->response.body.size == 0) {
        /* A reset may overtake what was sent, so it is used only where nothing else shows it. */
        link->cut = exchange->response.head_sent && exchange->response.length < 0 &&
                    !is_chunked(link, exchange);
        link->draining = true;
        return true;
    }
    if (exchange->response.end_sent &&
        (exchange->request.ended || exchange->websocket || link->draining))
        return true;
    if (client_has_left(link, exchange)) {
        link->draining = true;
        return true;
    }
    if (link->at_end && link->in.size == 0 && !exchange->websocket && !exchange->half_closed) {
        exchange->half_closed = true;
        link_wake(exchange->server);
    }
    if (!exchange_wants_request(exchange) && !exchange->request.ended && link->in.size > 0 &&
        !exchange->websocket)
        link_wake(link);
    return false;
}

void http1_advance_client(Link *link) {
    if (!link->message)
        http1_reset(link);

    while (!link->finished && !link->dead) {
        Exchange *exchange = TAILQ_FIRST(&link->exchanges);
        if (!exchange && link_has_room(link))
            exchange = read_head(link);
        if (!exchange || !serve(link, exchange))
            return;
        exchange_leave_client(exchange);
        http1_reset(link);
        if (link->draining)
            link_finish(link);
    }
}
