/* Requests, or responses, in HTTP/1.1. */
#include "services/common/http.h"
#include "tests/fuzz/fuzz.h"

static bool parse_one(Feed *feed, HttpMessage *message, Buffer *out) {
    AUTO_BUFFER Buffer body = {0};
    Error error;
    int r;

    while ((r = http_parse_head(message, &feed->in, &error)) == -EAGAIN && feed_more(feed))
        continue;
    if (r < 0)
        return false;
    for (size_t i = 0; i < message->header_count; i++) {
        const HttpHeader *header = &message->headers[i];
        require(*header->name && !strpbrk(header->name, "\r\n: \t") &&
                !strpbrk(header->value, "\r\n"));
        buffer_printf(out, "%s:%s\n", header->name, header->value);
    }
    require(!message->chunked || !http_header(message, "Content-Length"));
    if (message->target)
        free(http_decode(message->target, strlen(message->target), true));
    while ((r = http_parse_body(message, &feed->in, &body, &error)) >= 0 && !message->complete &&
           feed_more(feed))
        continue;
    if (r < 0 || !message->complete)
        return false;
    buffer_move(out, &body);
    return message->keep_alive;
}

static void parse(Feed *feed, Buffer *out) {
    llhttp_type_t type =
        feed->size > 1 && memcmp(feed->data, "HT", 2) == 0 ? HTTP_RESPONSE : HTTP_REQUEST;
    HttpMessage message = {0};

    do
        http_message_reset(&message, type);
    while (parse_one(feed, &message, out));
    http_message_done(&message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    require_same_in_pieces(data, size, parse);
    return 0;
}
