/* HTTP/2 with a client or a server. nghttp2 checks the frames, the fields and the lengths.
 *
 * A stream's window reopens as the other side of its exchange takes the bytes. The connection's
 * reopens at once, so that a stalled stream holds up no other. */
#include <inttypes.h>

#include "services/common/relay/link.h"

/* A client is on this host; a server may be far away. A guest's socket must hold more than the
 * client's window: see tcp_wmem in the agent's boot.c. */
#define CLIENT_WINDOW (256 * KIB)
#define SERVER_WINDOW (2 * MIB)
#define CONNECTION_WINDOW (16 * MIB)

static Flow *incoming(const Link *link, Exchange *exchange) {
    return link->is_client ? &exchange->request : &exchange->response;
}

static Flow *outgoing(const Link *link, Exchange *exchange) {
    return link->is_client ? &exchange->response : &exchange->request;
}

static Link *other_link(const Link *link, const Exchange *exchange) {
    return link->is_client ? exchange->server : exchange->client;
}

static Exchange *exchange_of(const Link *link, int32_t stream) {
    return nghttp2_session_get_stream_user_data(link->session, stream);
}

/* Ends the stream, about which no callback hears any more. */
static void reset(Link *link, int32_t stream, uint32_t code) {
    nghttp2_session_set_stream_user_data(link->session, stream, NULL);
    nghttp2_submit_rst_stream(link->session, NGHTTP2_FLAG_NONE, stream, code);
}

void http2_cancel(Link *link, int32_t stream) {
    reset(link, stream, NGHTTP2_CANCEL);
    link_wake(link);
}

/* Reading */

static int on_begin_fields(nghttp2_session *session, const nghttp2_frame *frame, void *userdata) {
    Link *link = userdata;

    link->field_count = link->field_bytes = 0;
    if (link->is_client && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        Exchange *exchange = exchange_new(link);
        exchange->client_stream = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, exchange);
    }
    return 0;
}

/* Returns false if the field contradicts an earlier one. */
static bool take_field(Exchange *exchange, Flow *flow, const char *name, const char *value) {
    bool is_request = flow == &exchange->request;
    char **place = streq(name, ":method") ? &exchange->method
                   : streq(name, ":path") ? &exchange->target
                   : streq(name, ":authority") || (is_request && streq(name, "host"))
                       ? &exchange->authority
                       : NULL;

    /* The trailers of a response that a hook has cut short would pass it unseen. */
    if (flow->started && flow->ended)
        return true;
    if (flow->started)
        fields_add(&flow->trailers, name, value);
    else if (place && *place)
        return strcasecmp(*place, value) == 0;
    else if (place)
        *place = must(strdup(value));
    else if (streq(name, ":status"))
        exchange->status = (int)strtol(value, NULL, 10);
    else if (streq(name, "content-length"))
        flow->length = strtoll(value, NULL, 10);
    else if (*name != ':')
        fields_add(&flow->fields, name, value);
    return true;
}

/* NOLINTNEXTLINE(readability-function-size): nghttp2 fixes the parameters */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                    void *userdata) {
    Link *link = userdata;
    Exchange *exchange = exchange_of(link, frame->hd.stream_id);
    Error error;

    if (!exchange)
        return 0;
    Flow *flow = incoming(link, exchange);
    link->field_bytes += name_size + value_size + 4;
    if (++link->field_count > RELAY_FIELDS_MAX || link->field_bytes > RELAY_HEAD_MAX)
        error_format(&error, ERR_TOO_LARGE, "the headers are too many or too long");
    else if (take_field(exchange, flow, (const char *)name, (const char *)value))
        return 0;
    else
        error_format(&error, ERR_BAD_REQUEST, ":authority and Host differ");
    if (link->is_client && relay_hooks->malformed)
        relay_hooks->malformed(&error, link->userdata);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* Each returns false if the exchange has left the link. */
static bool begin_request(Link *link, Exchange *exchange, bool ends) {
    Error error;

    exchange->has_body = !ends;
    exchange->request.ended = ends;
    if (exchange_begin(exchange, &error) >= 0)
        return true;
    if (relay_hooks->malformed)
        relay_hooks->malformed(&error, link->userdata);
    reset(link, exchange->client_stream, NGHTTP2_PROTOCOL_ERROR);
    exchange_leave_client(exchange);
    return false;
}

static bool begin_response(Link *link, Exchange *exchange) {
    int32_t stream = exchange->server_stream;

    if (exchange->status == 100)
        exchange_continue(exchange);
    if (exchange->status < 200) {
        buffer_done(&exchange->response.fields);
        exchange->response.length = -1;
    } else if (exchange_respond(exchange) < 0) {
        reset(link, stream, NGHTTP2_CANCEL);
        return false;
    }
    return true;
}

static void take_goaway(Link *link) {
    link->draining = true;
    if (link->is_client)
        return;
    if (relay_hooks->going_away)
        relay_hooks->going_away(link->userdata);
    upstream_offer(link);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *userdata) {
    Link *link = userdata;
    Exchange *exchange = exchange_of(link, frame->hd.stream_id);
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    if (frame->hd.type == NGHTTP2_GOAWAY)
        take_goaway(link);
    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && !incoming(link, exchange)->started &&
        !(link->is_client ? begin_request(link, exchange, ends) : begin_response(link, exchange)))
        return 0;
    if (!ends)
        return 0;

    fields_strip_hop(&incoming(link, exchange)->trailers);
    fields_strip_rerouting(&exchange->request.trailers);
    if (!link->is_client) {
        exchange_end_response(exchange);
    } else if (!exchange->request.ended) {
        exchange->request.ended = true;
        exchange_check_body(exchange, 0);
    }
    link_wake(other_link(link, exchange));
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *userdata) {
    Link *link = userdata;
    Exchange *exchange = exchange_of(link, stream);

    nghttp2_session_consume_connection(session, size);
    if (!exchange)
        return 0;
    incoming(link, exchange)->unacknowledged += size;
    if (link->is_client) {
        buffer_append(&exchange->request.body, data, size);
        exchange_check_body(exchange, size);
    } else {
        exchange_add_response(exchange, (const char *)data, size);
    }
    link_wake(other_link(link, exchange));
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code,
                            void *userdata) {
    Link *link = userdata;
    Exchange *exchange = exchange_of(link, stream);

    if (!exchange)
        return 0;
    nghttp2_session_set_stream_user_data(session, stream, NULL);
    if (link->is_client)
        exchange_leave_client(exchange);
    else if (exchange->response.ended)
        exchange_leave_server(exchange);
    else
        exchange_lose_server(exchange, code == NGHTTP2_REFUSED_STREAM,
                             "the server reset the stream");
    link->reused = true;
    return 0;
}

/* Writing */

typedef struct Block {
    nghttp2_nv *items;
    size_t count;
    uint8_t flags;
    char length[24];
} Block;

#define BLOCK_STEP 32

static void block_done(Block *block) {
    free(block->items);
}
#define AUTO_BLOCK CLEANUP(block_done)

/* nghttp2 copies the texts, and puts the names in lower case. */
static void add(Block *block, const char *name, const char *value) {
    if (block->count % BLOCK_STEP == 0)
        block->items =
            must(reallocarray(block->items, block->count + BLOCK_STEP, sizeof(nghttp2_nv)));
    block->items[block->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), block->flags};
}

static void add_fields(Block *block, const Fields *fields, int64_t length) {
    if (length >= 0) {
        snprintf(block->length, sizeof(block->length), "%" PRId64, length);
        add(block, "content-length", block->length);
    }
    FIELDS_EACH (field, fields)
        add(block, field.name, field.value);
}

static ssize_t provide(nghttp2_session *session, int32_t stream, uint8_t *data, size_t most,
                       uint32_t *flags, nghttp2_data_source *source, void *userdata) {
    Link *link = userdata;
    Exchange *exchange = exchange_of(link, stream);

    if (!exchange)
        return NGHTTP2_ERR_DEFERRED;
    Flow *flow = outgoing(link, exchange);
    size_t size = MIN_OF(most, flow->body.size);
    if (size > 0) {
        memcpy(data, flow->body.data, size);
        buffer_consume(&flow->body, size);
        if (!link->is_client)
            exchange_copy_sent(exchange, data, size);
        link_wake(other_link(link, exchange));
    }
    if (exchange->broken || flow->backlog)
        link_wake(size > 0 ? link : NULL);
    if (!flow_is_spent(flow) || exchange->broken)
        return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;

    flow->end_sent = true;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (flow->trailers.size > 0) {
        AUTO_BLOCK Block block = {0};
        add_fields(&block, &flow->trailers, -1);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_submit_trailer(session, stream, block.items, block.count);
    }
    return (ssize_t)size;
}

/* NULL if the head is all there is, which to gRPC is not the same as an empty body. */
static const nghttp2_data_provider *provider_for(Flow *flow) {
    static const nghttp2_data_provider provider = {.read_callback = provide};

    flow->head_sent = true;
    flow->end_sent = flow_is_spent(flow) && flow->trailers.size == 0;
    return flow->end_sent ? NULL : &provider;
}

static void keep_flowing(Link *link, Exchange *exchange, int32_t stream) {
    Flow *in = incoming(link, exchange);
    const Flow *out = outgoing(link, exchange);

    if (out->head_sent && !out->end_sent && (out->body.size > 0 || out->ended))
        nghttp2_session_resume_data(link->session, stream);
    if (in->unacknowledged > 0 && !flow_is_full(in)) {
        nghttp2_session_consume_stream(link->session, stream, in->unacknowledged);
        in->unacknowledged = 0;
    }
}

static void submit_response(Link *link, Exchange *exchange) {
    AUTO_BLOCK Block block = {0};
    char status[16];

    snprintf(status, sizeof(status), "%d", exchange->status);
    add(&block, ":status", status);
    add_fields(&block, &exchange->response.fields, exchange->response.length);
    exchange->broken |= nghttp2_submit_response(link->session, exchange->client_stream, block.items,
                                                block.count, provider_for(&exchange->response)) < 0;
}

static void tend_client(Link *link, Exchange *exchange) {
    static const nghttp2_nv go_on = {(uint8_t *)":status", (uint8_t *)"100", 7, 3};
    int32_t stream = exchange->client_stream;

    if (exchange_take_continue(exchange))
        nghttp2_submit_headers(link->session, NGHTTP2_FLAG_NONE, stream, NULL, &go_on, 1, NULL);
    exchange_refill(exchange);
    if (exchange->response.started && !exchange->response.head_sent)
        submit_response(link, exchange);
    if (exchange->broken && exchange->response.body.size == 0) {
        /* The client may safely repeat what no server has taken. */
        bool taken = exchange->request.head_sent || exchange->response.started;
        reset(link, stream, taken ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_REFUSED_STREAM);
        exchange_leave_client(exchange);
        return;
    }
    if (exchange->request.started && !exchange_wants_request(exchange))
        buffer_done(&exchange->request.body);
    keep_flowing(link, exchange, stream);
}

static void submit_request(Link *link, Exchange *exchange) {
    const UpstreamOptions *options = upstream_options(link->upstream);
    AUTO_BLOCK Block block = {.flags = options->never_index ? NGHTTP2_NV_FLAG_NO_INDEX : 0};

    add(&block, ":method", exchange->method);
    add(&block, ":scheme", options->secure ? "https" : "http");
    add(&block, ":authority", exchange->authority);
    add(&block, ":path", exchange->target);
    add_fields(&block, &exchange->request.fields, exchange->request.length);
    exchange->server_stream = nghttp2_submit_request(link->session, NULL, block.items, block.count,
                                                     provider_for(&exchange->request), exchange);
}

static void tend_server(Link *link, Exchange *exchange) {
    if (!exchange->client || exchange->broken) {
        if (exchange->server_stream > 0)
            reset(link, exchange->server_stream, NGHTTP2_CANCEL);
        exchange_leave_server(exchange);
        return;
    }
    if (exchange->held)
        return;
    if (!exchange->request.head_sent)
        submit_request(link, exchange);
    if (exchange->server_stream > 0) {
        keep_flowing(link, exchange, exchange->server_stream);
        return;
    }
    link->draining = true;
    exchange->request.head_sent = false;
    exchange_lose_server(exchange, true, "the server takes no more requests");
}

static void write_frames(Link *link) {
    const uint8_t *data = NULL;
    ssize_t size = 0;

    while (link_has_room(link) && (size = nghttp2_session_mem_send(link->session, &data)) > 0)
        buffer_append(&link->out, data, (size_t)size);
    if (size < 0)
        link_break(link, ERR_INTERNAL, "HTTP/2 failed: %s", nghttp2_strerror((int)size));
}

static void advance(Link *link) {
    size_t busy = link->exchange_count;

    if (link->finished)
        return;
    ssize_t r = nghttp2_session_mem_recv(link->session, (uint8_t *)link->in.data, link->in.size);
    buffer_consume(&link->in, link->in.size);
    if (r < 0) {
        link_break(link, ERR_BAD_REQUEST, "HTTP/2 failed: %s", nghttp2_strerror((int)r));
        return;
    }

    for (Exchange *exchange = TAILQ_FIRST(&link->exchanges), *next; exchange; exchange = next) {
        next = link->is_client ? TAILQ_NEXT(exchange, at_client) : TAILQ_NEXT(exchange, at_server);
        (link->is_client ? tend_client : tend_server)(link, exchange);
    }
    if (link->draining && !link->sent_goaway && (link->is_client || link->exchange_count == 0)) {
        link->sent_goaway = true;
        nghttp2_submit_goaway(link->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(link->session),
                              NGHTTP2_NO_ERROR, NULL, 0);
    }
    write_frames(link);

    if (link->at_end)
        link->dead = true;
    else if (!nghttp2_session_want_write(link->session) &&
             (!nghttp2_session_want_read(link->session) ||
              (link->sent_goaway && link->exchange_count == 0)))
        link_finish(link);
    else if (!link->is_client && link->exchange_count < busy)
        upstream_offer(link);
}

size_t http2_capacity(const Link *link) {
    uint32_t most =
        nghttp2_session_get_remote_settings(link->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return most ? MIN_OF(most, RELAY_STREAMS_MAX) : 1;
}

void http2_start(Link *link) {
    static nghttp2_session_callbacks *callbacks;
    static nghttp2_option *options;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, RELAY_STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, link->is_client ? CLIENT_WINDOW : SERVER_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, RELAY_HEAD_MAX},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };

    if (!callbacks) {
        if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
            abort();
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_fields);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        /* It judges a block by an upper estimate, and fields are added on the way. */
        nghttp2_option_set_max_send_header_block_length(options, 2 * RELAY_HEAD_MAX);
    }
    if ((link->is_client ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
            &link->session, callbacks, link, options) < 0 ||
        nghttp2_submit_settings(link->session, NGHTTP2_FLAG_NONE, settings, COUNT(settings)) < 0 ||
        nghttp2_session_set_local_window_size(link->session, NGHTTP2_FLAG_NONE, 0,
                                              CONNECTION_WINDOW) < 0)
        abort();
    link->advance = advance;
}
