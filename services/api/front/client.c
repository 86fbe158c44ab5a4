/* A client's connection, and the writing of a response. */
#include "services/api/front/client.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "services/common/reset.h"

#define HEAD_READ_SIZE (16 * KIB)
/* For a client that is still there to take any of a response. */
#define STALL_DEADLINE (3600 * SEC)
#define CHECK_INTERVAL (5 * SEC)

static uint64_t responses[6];

int client_receive(Client *client, uint64_t deadline) {
    Transport *transport = &client->transport;
    int r = -EAGAIN;

    while (r == -EAGAIN) {
        r = transport_pending(transport) ? 0 : task_wait_fd(transport->fd, POLLIN, deadline);
        if (r >= 0)
            r = transport_receive(transport, &client->in, HEAD_READ_SIZE);
    }
    return r == 0 ? -ECONNRESET : r;
}

/* One that merely does not read still answers TCP's probes. */
static bool has_vanished(int fd) {
    struct tcp_info info = {0};

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return info.tcpi_retransmits >= 7 || info.tcpi_probes >= 3;
}

int client_push(Client *client) {
    size_t before = client->out.size;
    uint64_t waited = loop_now() - client->progress;

    if (before == 0)
        return 0;
    int r = waited > CHECK_INTERVAL && has_vanished(client->transport.fd)
                ? -ETIMEDOUT
                : transport_send(&client->transport, &client->out);
    if (client->out.size < before)
        client->progress = loop_now();
    else if (waited > STALL_DEADLINE)
        r = -ETIMEDOUT;
    if (r < 0)
        client_reset(client);
    budget_enforce();
    return r;
}

int client_flush(Client *client) {
    int r;

    while ((r = client_push(client)) >= 0 && client->out.size > 0)
        task_wait_fd(client->transport.fd, POLLOUT, loop_now() + CHECK_INTERVAL);
    return r;
}

void client_reset(Client *client) {
    socket_reset(client->transport.fd);
    buffer_done(&client->out);
    client->closing = true;
}

/* The response */

void answer_go_on(HttpRequest *request) {
    const char *expectation = http_header(&request->message, "Expect");

    if (expectation && !request->continued && !request->answered &&
        strcasecmp(expectation, "100-continue") == 0)
        buffer_add(&request->client->out, "HTTP/1.1 100 Continue\r\n\r\n");
    request->continued = true;
}

void answer_claimed(HttpRequest *request, json_object *claim) {
    const Owner owner = {json_integer(claim, "project"), json_integer(claim, "organisation"),
                         json_object_get_boolean(json_member(claim, "has_key"))};
    Client *client = request->client;

    client->owner = json_integer(claim, "owner");
    seat_set_claimed(&client->seat, true);
    budget_assign(&client->memory, owner);
    if (client->awaits_claim && !request->answered)
        buffer_printf(&client->out,
                      "HTTP/1.1 %d Claimed\r\n" CLAIM_PROJECT ": %" PRId64 "\r\n%s\r\n",
                      STATUS_CLAIMED, owner.project_id, owner.has_key ? CLAIM_KEY ": yes\r\n" : "");
}

void answer_begin(HttpRequest *request, int status, uint64_t length) {
    HttpMessage *message = &request->message;
    Client *client = request->client;
    AUTO_BUFFER Buffer unread = {0};

    /* The connection is of further use only if the whole request has arrived. */
    if (!client->closing && !request->uploading)
        http_parse_body(message, &client->in, &unread, &(Error){0});
    request->raw = status == 101;
    client->closing |=
        !message->complete || !message->keep_alive || message->is_http_1_0 || request->raw;
    client->progress = loop_now();
    request->answered = true;
    responses[MIN_OF(status / 100, 5)]++;

    buffer_printf(&client->out, "HTTP/1.1 %d %s\r\n", status, http_reason(status));
    if (request->answerer < BY_GUEST)
        buffer_printf(&client->out, "Cache-Control: %s\r\nX-Content-Type-Options: nosniff\r\n",
                      request->immutable ? "max-age=31536000, immutable" : "no-store");
    buffer_printf(&client->out, "%s%s",
                  request->raw      ? "Connection: Upgrade\r\n"
                  : client->closing ? "Connection: close\r\n"
                                    : "",
                  buffer_text(&request->headers));
    if (length != UNKNOWN_LENGTH && status != 204 && !request->raw)
        buffer_printf(&client->out, "Content-Length: %" PRIu64 "\r\n", length);
    bool bodiless =
        status == 204 || status == 304 || (message->method && streq(message->method, "HEAD"));
    request->owed = bodiless ? 0 : request->raw ? UNKNOWN_LENGTH : length;
    request->ended = request->owed == 0;
    request->chunked = request->owed == UNKNOWN_LENGTH && !request->raw && !message->is_http_1_0;
    buffer_add(&client->out, request->chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

void answer_piece(HttpRequest *request, const char *data, size_t size) {
    Buffer *out = &request->client->out;

    if (size == 0 || request->ended)
        return;
    if (size > request->owed) {
        request->client->closing = request->ended = true;
        return;
    }
    request->owed -= request->owed == UNKNOWN_LENGTH ? 0 : size;
    request->ended = request->owed == 0;
    if (request->chunked)
        buffer_printf(out, "%zx\r\n", size);
    buffer_append(out, data, size);
    buffer_add(out, request->chunked ? "\r\n" : "");
}

void answer_end(HttpRequest *request) {
    if (request->chunked && !request->ended)
        buffer_add(&request->client->out, "0\r\n\r\n");
    request->client->closing |= !request->chunked && request->owed > 0;
    request->ended = true;
}

void answer_whole(HttpRequest *request, int status, const char *type, const char *body) {
    request->answerer = BY_CONTROLLER;
    request->uploading = false;
    if (type)
        buffer_printf(&request->headers, "Content-Type: %s\r\n", type);
    answer_begin(request, status, strlen(body));
    answer_piece(request, body, strlen(body));
}

json_object *answers_describe(void) {
    json_object *counts = json_array();

    for (size_t i = 0; i < COUNT(responses); i++)
        json_object_array_add(counts, json_int((int64_t)responses[i]));
    return counts;
}
