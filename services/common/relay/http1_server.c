/* HTTP/1.1 with a server: writes one request at a time, and reads its response. */
#include "services/common/relay/link.h"

static bool is_chunked(const Exchange *exchange) {
    return exchange->has_body && exchange->request.length < 0;
}

static void write_head(Link *link, Exchange *exchange) {
    Flow *request = &exchange->request;
    bool reads = streq(exchange->method, "GET") || streq(exchange->method, "HEAD");

    buffer_add(&link->out, exchange->method);
    buffer_add(&link->out, " ");
    buffer_add(&link->out, exchange->target);
    buffer_add(&link->out, " HTTP/1.1\r\n");
    http1_put_field(&link->out, "Host", exchange->authority);
    if (exchange->websocket)
        buffer_add(&link->out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    /* Some servers ignore such a body, and would take it for the next request. */
    if (exchange->has_body && (reads || field_lists("OPTIONS, DELETE, TRACE", exchange->method))) {
        http1_put_field(&link->out, "Connection", "close");
        link->draining = true;
    }
    if (!exchange->has_body && field_lists("POST, PUT, PATCH", exchange->method))
        request->length = 0;
    http1_put_head_end(&link->out, request, is_chunked(exchange));
    request->head_sent = true;
}

static void write_request(Link *link, Exchange *exchange) {
    Flow *request = &exchange->request;

    if (exchange->held)
        return;
    if (!request->head_sent)
        write_head(link, exchange);
    if (http1_put_body(link, request, is_chunked(exchange)))
        link_wake(exchange->client);
    if (exchange->half_closed && request->end_sent)
        link->half_closing = link->draining = true;
}

/* Returns 0 once the response has started, or -EAGAIN. After any other, the exchange has left. */
static int read_head(Link *link, Exchange *exchange) {
    HttpMessage *message = link->message;
    Error error;
    int r;

    while ((r = http_parse_head(message, &link->in, &error)) == 0 && message->status >= 100 &&
           message->status < 200 && message->status != 101) {
        if (message->status == 100)
            exchange_continue(exchange);
        http1_reset(link);
    }
    if (r == -EAGAIN)
        return r;
    if (r >= 0 && (message->status < 100 || (message->status == 101 && !exchange->websocket)))
        r = ERROR_SET(&error, ERR_BAD_REQUEST, "the status %d is out of place", message->status);
    if (r < 0) {
        AUTO_FREE char *text = text_format("the server's response is refused: %s", error.message);
        exchange_fail(exchange, 502, text);
        return r;
    }

    exchange->status = message->status;
    exchange->phrase = must(strdup(message->phrase));
    http1_take_fields(message, &exchange->response);
    if (exchange->status == 101 || exchange->status == 204)
        exchange->response.length = -1;
    link->draining |= !message->keep_alive || message->is_http_1_0 || exchange->status == 101;
    if (link->draining && relay_hooks->going_away)
        relay_hooks->going_away(link->userdata);
    return exchange_respond(exchange);
}

static void read_body(Link *link, Exchange *exchange) {
    static Buffer piece;
    HttpMessage *message = link->message;
    Error error;

    if (exchange->status != 101 &&
        (!exchange_response_has_body(exchange) || exchange->server_length == 0)) {
        exchange_end_response(exchange);
    } else if (flow_is_full(&exchange->response) && link->in.size > 0) {
        return;
    } else if (exchange->status == 101 || (!message->chunked && exchange->server_length < 0)) {
        link->draining = true;
        exchange_add_response(exchange, link->in.data, link->in.size);
        buffer_consume(&link->in, link->in.size);
        if (link->at_end && !link->error)
            exchange_end_response(exchange);
    } else if (link->in.size > 0) {
        int r = http_parse_body(message, &link->in, &piece, &error);
        exchange_add_response(exchange, piece.data, piece.size);
        buffer_consume(&piece, piece.size);
        if (r < 0)
            link_break(link, error.code, "%s", error.message);
        else if (message->complete)
            exchange_end_response(exchange);
    }
}

/* Returns whether the link is fit for another exchange. Otherwise it is still busy, or ending. */
static bool serve(Link *link, Exchange *exchange) {
    if (!exchange->client || exchange->broken) {
        bool used = exchange->request.head_sent;
        exchange_leave_server(exchange);
        if (used)
            link_abort(link);
        return !used;
    }

    write_request(link, exchange);
    int r = exchange->response.started ? 0 : read_head(link, exchange);
    if (r < 0 && r != -EAGAIN) {
        link_abort(link);
        return false;
    }
    if (r >= 0)
        read_body(link, exchange);

    /* A WebSocket whose client has closed its side. */
    if (exchange->status == 101 && exchange->request.end_sent)
        exchange_end_response(exchange);
    if (!exchange->response.ended) {
        link->dead |= link->at_end && (r < 0 || link->in.size == 0);
        return false;
    }
    link->draining |= !exchange->request.end_sent && (exchange->has_body || exchange->websocket);
    link->reused = true;
    exchange_leave_server(exchange);
    http1_reset(link);
    return true;
}

void http1_advance_server(Link *link) {
    Exchange *exchange = TAILQ_FIRST(&link->exchanges);

    if (!link->message)
        http1_reset(link);
    /* Bytes that no request asked for must not be taken for the next one's response. */
    if (exchange && !exchange->request.head_sent && (link->in.size > 0 || link->at_end))
        link->dead = true;
    else if (exchange && !serve(link, exchange))
        return;
    else if (link->draining || link->at_end || link->in.size > 0)
        link_finish(link);
    else if (exchange)
        upstream_offer(link);
}
