/* Passes one request's body and its response as both arrive. */
#include "services/api/front/relay.h"

#include "services/api/front/controller.h"
#include "services/api/front/failures.h"
#include "services/api/front/headers.h"
#include "services/api/front/loan.h"
#include "services/api/front/port_cookie.h"
#include "services/api/wire/arguments.h"

#define READ_SIZE (2 * PACKET_MAX)
#define STEPS_PER_TURN 32
/* How often a client that has something to take is checked, and unused room is given up. */
#define CHECK_INTERVAL SEC

typedef struct Relay {
    HttpRequest *request;
    int control; /* to the controller */
    int stream;  /* to whoever it has handed the request over to, until that has finished */
    Loan loan;

    Buffer body;  /* read from the client, and not yet passed on */
    bool as_json; /* the body is to be parsed first */
    bool blocked; /* the answerer takes no more of it for now */
    bool body_sent;
    bool input_ended; /* the client sends no more */
    bool told;        /* the answerer knows that the client has left */

    bool output_ended; /* one direction of a raw connection */
    bool judged;       /* the controller has had its last word, which is this: */
    Error verdict;
} Relay;

static void close_stream(Relay *relay) {
    closep(&relay->stream);
    closep(&relay->loan.fd);
}

static void relay_done(Relay *relay) {
    closep(&relay->control);
    close_stream(relay);
    buffer_done(&relay->body);
}

static int answerer_of(const Relay *relay) {
    return relay->request->answerer == BY_CONTROLLER ? relay->control : relay->stream;
}

/* Each step returns 1 if it has done something, 0 if it has to wait, or the request's failure. */

/* From the client */

static bool body_is_whole(const Relay *relay) {
    return relay->request->raw ? relay->input_ended : relay->request->message.complete;
}

static int end_upload(Relay *relay) {
    relay->request->uploading = false;
    relay->body_sent = true;
    return 1;
}

/* Whoever reads the body fails the request, and so has it recorded. */
static int refuse_body(Relay *relay, const Error *error) {
    AUTO_JSON json_object *failure = json_from_error(error);
    const char *text = json_text(failure);

    if (packet_put(answerer_of(relay), PACKET_FAILED, text, strlen(text), -EBADF) < 0)
        shutdown(answerer_of(relay), SHUT_WR);
    relay->request->client->closing |= !relay->request->message.complete;
    buffer_done(&relay->body);
    /* Many refusals may wait for the controller, and their room would get other requests reset. */
    buffer_release(&relay->request->client->in);
    return end_upload(relay);
}

/* The body itself is kept, in case the request is then forwarded to another host. */
static int send_json(Relay *relay) {
    const HttpRequest *request = relay->request;
    const ConnectionMemory *memory = &request->client->memory;
    AUTO_JSON json_object *parsed = NULL;
    Error error;

    if (body_check_size(request->message.chunked ? relay->body.size : request->message.length,
                        &error) < 0 ||
        budget_check(memory, &error) < 0 ||
        (request->message.complete && body_parse(&relay->body, &parsed, &error) < 0))
        return refuse_body(relay, &error);
    if (!parsed) {
        answer_go_on(relay->request);
        return 0;
    }
    packet_send_json(relay->control, PACKET_RESULT, TAKE(parsed), -EBADF);
    return end_upload(relay);
}

static int send_bytes(Relay *relay) {
    size_t size = MIN_OF(relay->body.size, PACKET_MAX);

    if (size == 0 && !body_is_whole(relay))
        return 0;
    int r = packet_put(answerer_of(relay), size ? PACKET_DATA : PACKET_END, relay->body.data, size,
                       -EBADF);
    relay->blocked = r == -EAGAIN;
    if (relay->blocked)
        return 0;
    /* It may have answered without wanting the rest. */
    buffer_consume(&relay->body, r < 0 ? relay->body.size : size);
    return r < 0 || size == 0 ? end_upload(relay) : 1;
}

static bool has_room(const Relay *relay) {
    return relay->request->uploading && (relay->as_json || relay->body.size == 0);
}

static int pass_body(Relay *relay) {
    HttpRequest *request = relay->request;
    Buffer *in = &request->client->in;
    Error error;

    if (!request->uploading)
        return 0;
    if (has_room(relay) && request->raw)
        buffer_move(&relay->body, in);
    else if (has_room(relay) && http_parse_body(&request->message, in, &relay->body, &error) < 0)
        return refuse_body(relay, &error);
    if (has_room(relay) && relay->input_ended && !body_is_whole(relay)) {
        stream_incomplete(-ECONNRESET, &error);
        return refuse_body(relay, &error);
    }
    return relay->as_json ? send_json(relay) : send_bytes(relay);
}

static void begin_upload(Relay *relay, bool as_json) {
    relay->request->uploading = true;
    relay->as_json = as_json;
    relay->body_sent = false;
}

/* From the answerer */

static int pass_answer(Relay *relay, int type, const Buffer *payload, Error *error) {
    HttpRequest *request = relay->request;

    if (type == PACKET_READ_BYTES ||
        (type == PACKET_READ_JSON && request->answerer == BY_CONTROLLER)) {
        if (request->answerer == BY_CONTROLLER)
            begin_upload(relay, type == PACKET_READ_JSON);
        if (type == PACKET_READ_BYTES)
            answer_go_on(request);
    } else if (type == PACKET_RESPONSE) {
        if (relay->as_json)
            buffer_done(&relay->body);
        if (headers_from_answerer(request, (Frame){0, payload->data, payload->size}, error) < 0)
            return -EPROTO;
        if (request->raw)
            begin_upload(relay, false);
    } else if (!request->answered || relay->output_ended ||
               (type != PACKET_DATA && type != PACKET_MORE && type != PACKET_END)) {
        return BROKEN_ANSWER(error);
    } else if (type != PACKET_END) {
        answer_piece(request, payload->data, payload->size);
        request->mid_piece = type == PACKET_MORE;
    } else if (request->raw) {
        relay->output_ended = true;
        transport_shutdown(&request->client->transport);
    } else {
        answer_end(request);
    }
    return 1;
}

/* From the controller */

/* Takes the socket. */
static void hand_over(Relay *relay, json_object *handover, int socket) {
    HttpRequest *request = relay->request;
    AUTO_BUFFER Fields head = {0};

    request->answerer = json_member(handover, "forwards") ? BY_OTHER_HOST
                        : request->port                   ? BY_GUEST
                                                          : BY_WORKER;
    relay->stream = socket;
    relay->told = false;
    TEXT_COPY(request->host_mask, json_string(handover, "host"));
    TEXT_COPY(request->frame, json_string(handover, "frame"));
    headers_for_answerer(request, handover, &head);
    packet_put(socket, PACKET_REQUEST, head.data, head.size, -EBADF);
    begin_upload(relay, false);
}

static int judge(Relay *relay, int type, json_object *failure, Error *error) {
    HttpRequest *request = relay->request;

    relay->judged = true;
    /* It would keep a deleted sandbox's network for as long as the client stalls. */
    closep(&relay->loan.fd);
    if (type != PACKET_FAILED)
        (void)BROKEN_ANSWER(&relay->verdict);
    else
        packet_failure(&(Packet){.type = type, .json = failure}, &relay->verdict);
    if (json_member(failure, "native"))
        request->dialect = DIALECT_NATIVE;
    if (!json_member(failure, "revoked"))
        return 1;
    /* Only a stream of events is told why. A reset drops what is queued in both directions. */
    close_stream(relay);
    request->client->closing = true;
    return request->events ? 1 : -ECONNRESET;
}

static int obey(Relay *relay, int type, Buffer *payload, int *socket, Error *error) {
    AUTO_JSON json_object *value = NULL;
    bool handed_over = relay->request->answerer != BY_CONTROLLER;

    if (type != PACKET_CLAIM && type != PACKET_HANDOVER && type != PACKET_RESULT &&
        type != PACKET_FAILED && !handed_over)
        return pass_answer(relay, type, payload, error);
    json_parse_object(buffer_text(payload), payload->size, &value, error);
    if (type == PACKET_CLAIM)
        answer_claimed(relay->request, value);
    else if (type == PACKET_HANDOVER)
        hand_over(relay, value, take_fd(socket));
    else if (type == PACKET_RESULT)
        port_cookie_set(relay->request, json_string(value, "frame"));
    else
        return judge(relay, type, value, error);
    return 1;
}

/* Reads no more than the client has taken. */
static bool may_read(const Relay *relay, int fd) {
    const HttpRequest *request = relay->request;

    return fd >= 0 && !request->ended && !(fd == relay->control && relay->judged) &&
           (fd != answerer_of(relay) || request->client->out.size == 0);
}

static int take_packet(Relay *relay, int fd, Error *error) {
    /* No task gives way while it uses this. */
    static Buffer payload;
    bool from_controller = fd == relay->control;
    AUTO_CLOSE int socket = -EBADF;

    if (!may_read(relay, fd))
        return 0;
    struct Meter *meter = task_set_meter(NULL);
    buffer_reserve(&payload, PACKET_MAX);
    task_set_meter(meter);
    int r = packet_take(fd, &payload, &socket);
    if (r >= 0 && !from_controller && (r == PACKET_LOAN || relay->loan.fd >= 0)) {
        r = relay->loan.fd >= 0 || loan_begin(&relay->loan, relay->request, &socket, &payload) < 0
                ? BROKEN_ANSWER(error)
                : 1;
    } else if (r >= 0) {
        r = from_controller ? obey(relay, r, &payload, &socket, error)
                            : pass_answer(relay, r, &payload, error);
    } else if (r != -EAGAIN && !from_controller) {
        close_stream(relay);
        relay->request->uploading = false;
        relay->request->ended = relay->output_ended;
        r = 1;
    } else {
        r = r == -EAGAIN ? 0 : -ECONNRESET;
    }
    if (from_controller)
        explicit_bzero(payload.data, payload.size); /* it may be a new key */
    buffer_consume(&payload, payload.size);
    return r;
}

static bool awaits_loan(const Relay *relay) {
    return relay->loan.fd >= 0 && relay->request->client->out.size == 0;
}

static int take_loan(Relay *relay, Error *error) {
    int r = awaits_loan(relay) ? loan_pass(&relay->loan, relay->request) : 0;

    if (r < 0 ||
        (r > 0 && relay->loan.fd < 0 &&
         packet_put(relay->stream, PACKET_LOAN, NULL, 0, -EBADF) < 0 && !relay->request->ended))
        return BROKEN_ANSWER(error);
    return r;
}

/* Waiting */

/* A request that changes something may yet be asked for its body by the controller. */
static bool may_tell(const Relay *relay) {
    const HttpRequest *request = relay->request;

    return !relay->told && !request->uploading && !request->raw &&
           (relay->body_sent || request->for_envd || streq(request->message.method, "GET") ||
            streq(request->message.method, "HEAD"));
}

static struct pollfd watch(const Relay *relay, int fd) {
    bool writes = relay->blocked && relay->request->uploading && fd == answerer_of(relay);
    short events = (short)((may_read(relay, fd) ? POLLIN : 0) | (writes ? POLLOUT : 0));

    /* The controller hangs up to cut the request off. */
    return (struct pollfd){events || fd == relay->control ? fd : -1, events};
}

static int wait_for_any(Relay *relay, short *ret_control) {
    Client *client = relay->request->client;
    bool reads = has_room(relay) && !body_is_whole(relay);
    bool idles = client->out.size == 0 && relay->loan.fd < 0 &&
                 (relay->body.size > 0 || !relay->body.allocation);
    /* Once both sides have shut it, it reports a hang-up while there is still input to read. */
    struct pollfd fds[] = {{!reads && relay->output_ended ? -1 : client->transport.fd,
                            (short)((reads             ? POLLIN
                                     : may_tell(relay) ? POLLRDHUP
                                                       : 0) |
                                    (client->out.size ? POLLOUT : 0))},
                           watch(relay, relay->control),
                           watch(relay, relay->stream),
                           {awaits_loan(relay) ? relay->loan.fd : -1, POLLIN}};

    if (reads && transport_pending(&client->transport))
        fds[0].revents = POLLIN;
    else if (task_wait(fds, COUNT(fds), NULL, idles ? NEVER : loop_now() + CHECK_INTERVAL) < 0)
        buffer_release(&relay->body);
    *ret_control = fds[1].revents;
    /* Its last word may be waiting to be read. */
    if ((fds[1].revents & POLLHUP) && !may_read(relay, relay->control))
        return -ECONNRESET;
    if (reads && (fds[0].revents & ~POLLOUT)) {
        int r = transport_receive(&client->transport, &client->in, READ_SIZE);
        relay->input_ended = r == 0;
        return r >= 0 || r == -EAGAIN ? 0 : -ECONNRESET;
    }
    if (fds[0].revents & POLLRDHUP) {
        shutdown(answerer_of(relay), SHUT_WR);
        relay->told = true;
    }
    return fds[0].revents & (POLLHUP | POLLERR) ? -ECONNRESET : 0;
}

/* -ECONNRESET once nothing more can be said to the client. */
static int step(Relay *relay, short *control_events, Error *error) {
    HttpRequest *request = relay->request;
    int sent = pass_body(relay);

    /* While a worker answers, the controller seldom speaks, and is read only when it has. */
    int r = relay->stream < 0 || *control_events ? take_packet(relay, relay->control, error) : 0;
    *control_events = 0;
    if (r == 0)
        r = take_packet(relay, relay->stream, error);
    if (r == 0)
        r = take_loan(relay, error);
    if (r >= 0 && relay->judged && relay->stream < 0 && !request->ended) {
        *error = relay->verdict;
        r = -EREMOTEIO;
    }
    if (r < 0)
        return r;
    size_t queued = request->client->out.size;
    if (client_push(request->client) < 0)
        return -ECONNRESET;
    return sent || r || request->client->out.size < queued;
}

int relay_request(HttpRequest *request, const char *method, json_object *params, Error *error) {
    CLEANUP(relay_done)
    Relay relay = {request,
                   channel_call(controller_channel, method, json_object_get(params), -EBADF),
                   -EBADF,
                   {-EBADF}};
    short control_events = 0;

    if (relay.control < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the host cannot take the request: %s",
                         strerror(-relay.control));
    /* The request stays open at the controller, and so its project's, until all has been sent. */
    for (unsigned steps = 1; !request->ended || request->client->out.size > 0; steps++) {
        int r = step(&relay, &control_events, error);
        if (r == 0) {
            r = wait_for_any(&relay, &control_events);
        } else if (steps % STEPS_PER_TURN == 0) {
            task_sleep(0);
            control_events = POLLIN;
        }
        if (r == -ECONNRESET) {
            client_reset(request->client);
            break;
        }
        if (r < 0) {
            close_stream(&relay);
            answer_failure(request, 0, error);
        }
    }
    return 0;
}
