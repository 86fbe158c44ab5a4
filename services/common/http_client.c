/* HTTP/1.1 as a client. */
#include "services/common/http_client.h"

#include "services/common/http.h"

static int read_head(BlockingSocket *socket, HttpMessage *message, Error *error) {
    int r;

    http_message_reset(message, HTTP_RESPONSE);
    while ((r = http_parse_head(message, &socket->in, error)) == -EAGAIN)
        if (socket_receive(socket, error) < 0)
            return -EIO;
    return r;
}

static int read_answer(BlockingSocket *socket, HttpMessage *message, size_t most, Buffer *body,
                       Error *error) {
    int r = read_head(socket, message, error);

    while (r >= 0 && (r = http_parse_body(message, &socket->in, body, error)) >= 0) {
        if (body->size > most)
            return ERROR_SET(error, ERR_UNAVAILABLE, "its answer is too long");
        if (message->complete)
            return message->status;
        r = socket_receive(socket, error);
    }
    return r;
}

/* A server that refuses a request may close the connection before it has had the body. */
int http_exchange(BlockingSocket *socket, Buffer *request, size_t most, Buffer *body,
                  Error *error) {
    CLEANUP(http_message_done) HttpMessage message = {0};

    bool sent = socket_send(socket, request);
    int r = read_answer(socket, &message, most, body, error);
    if (r < 0 || !sent || !message.keep_alive)
        socket_close(socket);
    return r;
}

int http_probe(BlockingSocket *socket, Buffer *request, Buffer *body, Error *error) {
    CLEANUP(http_message_done) HttpMessage message = {0};

    socket_send(socket, request);
    if (read_head(socket, &message, error) < 0)
        return -EIO;
    while (message.status >= 400 && http_parse_body(&message, &socket->in, body, error) >= 0 &&
           !message.complete && body->size < 4 * KIB && socket_receive(socket, error) >= 0)
        continue;
    return message.status;
}
