/* The peer front's connections between the hosts' apis. */
#include "services/api/front/peers.h"

#include "services/api/front/controller.h"
#include "services/api/front/forward.h"
#include "services/api/front/server.h"
#include "services/api/front/tickets.h"
#include "services/common/cluster.h"

#define VERSION 1
#define LINE_BYTES_MAX MIB
#define HANDSHAKE_PATIENCE (20 * SEC)

static void put_line(Buffer *out, json_object *value) {
    buffer_printf(out, "%s\n", json_text(value));
}

/* It also gives up when the control socket, which may be negative, is closed. */
static int read_line(Client *peer, int control, uint64_t deadline, json_object **ret,
                     Error *error) {
    Buffer *in = &peer->in;
    const char *end = NULL;

    while (in->size == 0 || !(end = memchr(in->data, '\n', in->size))) {
        struct pollfd fds[] = {{peer->transport.fd, POLLIN}, {control, POLLRDHUP}};
        int r =
            transport_pending(&peer->transport) ? 0 : task_wait(fds, COUNT(fds), NULL, deadline);
        if (r < 0 || fds[1].revents || in->size > LINE_BYTES_MAX)
            return ERROR_SET(error, ERR_UNAVAILABLE, "its line is late, or too long");
        r = transport_receive(&peer->transport, in, 64 * KIB);
        if (r <= 0 && r != -EAGAIN)
            return ERROR_SET(error, ERR_UNAVAILABLE, "it has closed the connection");
    }
    size_t size = (size_t)(end - in->data);
    int r = json_parse_object(in->data, size, ret, error);
    buffer_consume(in, size + 1);
    return r;
}

/* Serving */

static void answer_call(Client *peer, json_object *greeting) {
    AUTO_PACKET Packet answer = {.most = JSON_PACKET_MAX};
    Error error;

    /* So that it is not closed to make room. */
    seat_set_claimed(&peer->seat, true);
    int r = json_integer(greeting, "version") == VERSION
                ? controller_call("peer.call", json_object_get(greeting), -EBADF, &answer, &error)
                : ERROR_SET(&error, ERR_UNKNOWN_METHOD,
                            "its release, %s, has no method %.64s of that version",
                            BULKHEAD_VERSION, json_string(greeting, "method"));
    AUTO_JSON json_object *line = r < 0 ? JSON_PACK({"error", json_from_error(&error)})
                                        : JSON_PACK({"result", TAKE(answer.json)});
    put_line(&peer->out, line);
    peer->progress = loop_now();
    client_flush(peer);
}

static bool begin_peer(Client *peer) {
    uint64_t deadline = loop_now() + REQUEST_DEADLINE;
    AUTO_JSON json_object *greeting = NULL;
    SocketAddress client = {0};
    Address address;

    if (transport_accept(&peer->transport, true, deadline) < 0 ||
        read_line(peer, -EBADF, deadline, &greeting, &(Error){0}) < 0)
        return false;
    if (json_member(greeting, "method"))
        answer_call(peer, greeting);
    peer->hops = json_integer(greeting, "hops");
    peer->secure = json_object_get_boolean(json_member(greeting, "secure"));
    peer->awaits_claim = json_object_get_boolean(json_member(greeting, "awaits_claim"));
    if (address_parse(json_string(greeting, "client"), &address))
        memcpy(&peer->transport.peer, &client, address_to_socket(&address, 0, &client));
    return !json_member(greeting, "method") && json_integer(greeting, "version") == VERSION;
}

/* Calling */

static int greet(Client *peer, const char *host, json_object *greeting, Error *error) {
    int r = transport_connect(&peer->transport, host, loop_now() + HANDSHAKE_PATIENCE);
    if (r == -EKEYREJECTED)
        return ERROR_SET(error, ERR_UNAVAILABLE, "its certificate is not trusted, or is not for %s",
                         host);
    if (r < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the TLS handshake failed: %s", strerror(-r));
    json_object_object_add(greeting, "version", json_int(VERSION));
    put_line(&peer->out, greeting);
    peer->progress = loop_now();
    return 0;
}

static void call_out(int control, Packet *call) {
    Client peer = {{packet_socket(call)}};
    bool forwards = streq(json_string(call->json, "method"), "forward");
    json_object *params = json_member(call->json, "params");
    AUTO_FREE char *host = text_format("%s" NODE_DOMAIN, json_string(params, "node"));
    json_object *answer = NULL;
    Error error;

    int r = greet(&peer, host, json_member(params, "greeting"), &error);
    if (r >= 0 && !forwards)
        r = client_flush(&peer) < 0
                ? ERROR_SET(&error, ERR_UNAVAILABLE, "it has closed the connection")
                : read_line(&peer, control, NEVER, &answer, &error);
    if (packet_answer(control, r, answer, -EBADF, &error) >= 0 && r >= 0 && forwards) {
        budget_open(&peer.memory, peer.transport.fd, &peer.in, &peer.out);
        r = forward_to_peer(&peer, control, &error);
        budget_close(&peer.memory, NULL);
        packet_answer(control, r, NULL, -EBADF, &error);
    }
    if (r >= 0)
        ticket_keep(peer.transport.session, host);
    buffer_done(&peer.in);
    buffer_done(&peer.out);
    transport_close(&peer.transport);
}

void peers_serve_call(int control) {
    AUTO_PACKET Packet call = {.takes_socket = true};

    if (packet_receive(control, &call, NEVER) < 0 || !call.has_socket)
        return;
    if (!streq(json_string(call.json, "method"), "accept"))
        call_out(control, &call);
    else if (seats_have_room())
        server_adopt(packet_socket(&call), begin_peer);
}
