/* The HTTP server. */
#include "services/api/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <strings.h>
#include <sys/socket.h>

#include "libipc/loop.h"
#include "services/common/log.h"
#include "services/common/task.h"

#define CONNECTIONS_MAX 8192
#define READ_SIZE (16 * KIB)
/* For a head or a JSON body to arrive. */
#define REQUEST_DEADLINE (30 * SEC)
/* Longer than clients keep idle connections, so that none is closed just as it is reused. */
#define IDLE_DEADLINE (620 * SEC)
/* For a client to take any of a response. */
#define STALL_DEADLINE (3600 * SEC)
#define LINGER_DEADLINE (5 * SEC)

static RequestHandler dispatch;
static size_t connections;

static int status_for(const Error *error) {
    static const struct {
        const char *code;
        int status;
    } statuses[] = {
        {"bad_request", 400},        {"invalid_argument", 400},    {"invalid_json", 400},
        {"unknown_field", 400},      {"unauthenticated", 401},     {"not_found", 404},
        {"template_not_found", 404}, {"method_not_allowed", 405},  {"request_timeout", 408},
        {"conflict", 409},           {"too_large", 413},           {"command_not_executable", 422},
        {"command_not_found", 422},  {"directory_not_found", 422}, {"user_not_found", 422},
        {"guest_failed", 502},       {"no_capacity", 503},         {"unavailable", 503},
        {"permission_denied", 403},  {"quota_exceeded", 429},      {"file_not_found", 404},
        {"already_exists", 409},     {"bad_range", 416},           {"port_closed", 502},
        {"disk_full", 507},          {"secret_not_found", 404},    {"audit_damaged", 409},
    };

    for (size_t i = 0; i < COUNT(statuses); i++)
        if (error_is(error, statuses[i].code))
            return statuses[i].status;
    return 500;
}

static int receive(Request *request, uint64_t deadline) {
    Transport *transport = &request->transport;
    int r = -EAGAIN;

    while (r == -EAGAIN) {
        r = transport_pending(transport) ? 0 : task_wait_fd(transport->fd, POLLIN, deadline);
        if (r >= 0)
            r = transport_receive(transport, &request->in, READ_SIZE);
    }
    return r == 0 ? -ECONNRESET : r;
}

static int incomplete(int cause, Error *error) {
    if (cause == -ETIMEDOUT)
        return ERROR_SET(error, "request_timeout", "the request did not arrive within %d s",
                         (int)(REQUEST_DEADLINE / SEC));
    return ERROR_SET(error, "bad_request", "the connection ended in the middle of a request");
}

static int send_all(Request *request, Buffer *out) {
    int r = 0;

    while (r >= 0 && (r = transport_send(&request->transport, out)) >= 0 && out->size > 0)
        r = task_wait_fd(request->transport.fd, POLLOUT, loop_now() + STALL_DEADLINE);
    request->closing |= r < 0;
    return r;
}

static int send_text(Request *request, const char *text) {
    AUTO_BUFFER Buffer out = {0};

    buffer_append(&out, text, strlen(text));
    return send_all(request, &out);
}

/* Appends at least one byte, unless the body ends. */
static int read_body(Request *request, Buffer *body, uint64_t deadline, Error *error) {
    const char *expectation = http_header(&request->message, "Expect");
    size_t before = body->size;

    for (;;) {
        int r = http_parse_body(&request->message, &request->in, body, error);
        if (r < 0 || request->message.complete || body->size > before)
            return r;
        if (expectation && !request->continued && strcasecmp(expectation, "100-continue") == 0)
            r = send_text(request, "HTTP/1.1 100 Continue\r\n\r\n");
        request->continued = true;
        if (r < 0 || (r = receive(request, deadline)) < 0)
            return incomplete(r, error);
    }
}

int request_json(Request *request, json_object **ret, Error *error) {
    uint64_t deadline = loop_now() + REQUEST_DEADLINE;
    AUTO_BUFFER Buffer body = {0};

    for (;;) {
        if (request->message.length > JSON_BODY_MAX || body.size > JSON_BODY_MAX)
            return ERROR_SET(error, "too_large", "the body has more than %d MiB",
                             (int)(JSON_BODY_MAX / MIB));
        if (request->message.complete)
            break;
        int r = read_body(request, &body, deadline, error);
        if (r < 0)
            return r;
    }

    /* Some editors and shells begin a file with a byte-order mark. */
    if (after_prefix(buffer_text(&body), "\xef\xbb\xbf"))
        buffer_consume(&body, 3);
    if (body.size == 0)
        buffer_append(&body, "{}", 2);
    return json_parse_object(body.data, body.size, ret, error);
}

int request_query(const Request *request, json_object **ret, Error *error) {
    AUTO_JSON json_object *query = json_empty();

    for (const char *at = strchrnul(request->message.target, '?'); *at;) {
        const char *pair = at + 1;
        at = strchrnul(pair, '&');
        if (at == pair)
            continue;

        size_t length = strcspn(pair, "=&");
        const char *rest = pair + length + (pair[length] == '=');
        AUTO_FREE char *name = http_decode(pair, length, true);
        AUTO_FREE char *value = http_decode(rest, (size_t)(at - rest), true);
        if (!name || !value || !text_is_utf8(value, strlen(value)))
            return ERROR_SET(error, "invalid_argument",
                             "the query parameter \"%.*s\" is not percent-encoded UTF-8",
                             (int)MIN_OF(length, 64), pair);
        if (json_member(query, name))
            return ERROR_SET(error, "invalid_argument", "the query has \"%.64s\" twice", name);
        json_object_object_add(query, name, json_str(value));
    }
    *ret = TAKE(query);
    return 0;
}

bool request_abandoned(const Request *request) {
    return poll(&(struct pollfd){.fd = request->transport.fd, .events = POLLRDHUP}, 1, 0) > 0;
}

static void begin_response(Request *request, int status, const char *type, Buffer *out) {
    AUTO_BUFFER Buffer unread = {0};
    Error error;

    /* The connection is of further use only if the whole request has arrived. */
    if (!request->closing)
        http_parse_body(&request->message, &request->in, &unread, &error);
    request->closing |=
        !request->message.complete || !request->message.keep_alive || request->message.is_http_1_0;
    request->answered = true;

    buffer_printf(out, "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\n%s%s", status,
                  http_reason(status), request->closing ? "Connection: close\r\n" : "",
                  buffer_text(&request->headers));
    if (type)
        buffer_printf(out, "Content-Type: %s\r\nX-Content-Type-Options: nosniff\r\n", type);
}

void respond(Request *request, int status, const char *type, const char *body, size_t size) {
    const char *method = request->message.method;
    AUTO_BUFFER Buffer out = {0};

    begin_response(request, status, type, &out);
    if (status != 204)
        buffer_printf(&out, "Content-Length: %zu\r\n", size);
    buffer_append(&out, "\r\n", 2);
    if (!method || !streq(method, "HEAD"))
        buffer_append(&out, body, size);
    send_all(request, &out);
}

void respond_json(Request *request, int status, json_object *value) {
    AUTO_FREE char *text = text_format("%s\n", json_text(value));

    json_object_put(value);
    respond(request, status, "application/json", text, strlen(text));
}

void respond_events(Request *request) {
    AUTO_BUFFER Buffer out = {0};

    begin_response(request, 200, "text/event-stream", &out);
    request->streaming = !request->message.is_http_1_0;
    /* Asks a reverse proxy not to hold events back. */
    buffer_printf(&out, "X-Accel-Buffering: no\r\n%s\r\n",
                  request->streaming ? "Transfer-Encoding: chunked\r\n" : "");
    send_all(request, &out);
}

int respond_event(Request *request, const char *name, json_object *data) {
    AUTO_FREE char *event = name ? text_format("event: %s\ndata: %s\n\n", name, json_text(data))
                                 : must(strdup(":\n\n"));
    AUTO_BUFFER Buffer out = {0};
    size_t size = strlen(event);

    json_object_put(data);
    if (request->streaming)
        buffer_printf(&out, "%zx\r\n", size);
    buffer_append(&out, event, size);
    if (request->streaming)
        buffer_append(&out, "\r\n", 2);
    return send_all(request, &out);
}

static void refuse(Request *request, int status, const Error *error) {
    if (status >= 500)
        log_warning("%s %.80s: %s", request->message.method, request->message.target,
                    error->message);
    if (request->answered) {
        respond_event(request, "error", json_from_error(error));
        return;
    }
    request->closing |= error_is(error, "bad_request");
    respond_json(request, status, json_from_error(error));
}

static void serve_request(Request *request) {
    uint64_t deadline = loop_now() + REQUEST_DEADLINE;
    Error error;
    int r;

    while ((r = http_parse_head(&request->message, &request->in, &error)) == -EAGAIN)
        if ((r = receive(request, deadline)) < 0) {
            incomplete(r, &error);
            break;
        }
    if (r < 0 || transport_check_privacy(&request->transport, &error) < 0) {
        request->closing = true;
        refuse(request, error_is(&error, "too_large") ? 431 : status_for(&error), &error);
    } else if (dispatch(request, &error) < 0) {
        refuse(request, status_for(&error), &error);
    }
    if (request->streaming)
        send_text(request, "0\r\n\r\n");
}

static void forget_request(Request *request) {
    http_message_done(&request->message);
    for (size_t i = 0; i < COUNT(request->ids); i++)
        free(request->ids[i]);
    buffer_done(&request->headers);
    if (request->in.size == 0)
        buffer_done(&request->in);
    *request =
        (Request){.transport = request->transport, .in = request->in, .closing = request->closing};
}

/* Closing with input unread would reset the connection, and might cost the client its answer. */
static void linger(Request *request) {
    uint64_t deadline = loop_now() + LINGER_DEADLINE;

    transport_shutdown(&request->transport);
    while (loop_now() < deadline && receive(request, deadline) >= 0)
        buffer_consume(&request->in, request->in.size);
}

static void serve_connection(void *userdata) {
    AUTO_FREE Request *request = userdata;

    request->closing = transport_accept(&request->transport, loop_now() + REQUEST_DEADLINE) < 0;
    for (uint64_t patience = REQUEST_DEADLINE; !request->closing; patience = IDLE_DEADLINE) {
        if (request->in.size > 0)
            task_sleep(0); /* pipelined requests take turns with other connections */
        else if (receive(request, loop_now() + patience) < 0)
            break;
        http_message_reset(&request->message, HTTP_REQUEST);
        serve_request(request);
        forget_request(request);
    }
    if (request->closing)
        linger(request);
    buffer_done(&request->in);
    transport_close(&request->transport);
    connections--;
}

static void accept_connections(void *userdata) {
    const int *listener = userdata;

    for (;;) {
        task_wait_fd(*listener, POLLIN, NEVER);
        int fd = connections < CONNECTIONS_MAX
                     ? checked(accept4(*listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK))
                     : -EMFILE;
        if (fd < 0) {
            task_sleep(fd == -EAGAIN ? 0 : 50 * MSEC);
            continue;
        }

        Request *request = NEW(Request);
        request->transport.fd = fd;
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        connections++;
        task_start(serve_connection, request);
    }
}

void server_start(int listener, RequestHandler handler) {
    static int socket;

    socket = listener;
    dispatch = handler;
    task_start(accept_connections, &socket);
}
