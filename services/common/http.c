/* Reads HTTP/1.1 messages. */
#include "services/common/http.h"

#include <ctype.h>
#include <strings.h>

#define MALFORMED(error, ...) ERROR_SET(error, ERR_BAD_REQUEST, "malformed HTTP: " __VA_ARGS__)

static int on_headers_complete(llhttp_t *parser) {
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *data, size_t size) {
    HttpMessage *message = parser->data;

    buffer_append(message->body, data, size);
    message->overhead = 0;
    return 0;
}

static int on_message_complete(llhttp_t *parser) {
    HttpMessage *message = parser->data;

    message->complete = true;
    return HPE_PAUSED;
}

void http_message_done(HttpMessage *message) {
    free(message->head);
    free(message->headers);
    *message = (HttpMessage){0};
}

void http_message_reset(HttpMessage *message, llhttp_type_t type) {
    static const llhttp_settings_t callbacks = {
        .on_headers_complete = on_headers_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    http_message_done(message);
    llhttp_init(&message->parser, type, &callbacks);
    message->parser.data = message;
    message->head_max = HTTP_HEAD_MAX;
    message->headers_max = HTTP_HEADERS_MAX;
}

/* Terminates the next line and steps past it. NULL unless it ends in CRLF and has no other control
 * character than a tab. */
static char *take_line(char **cursor) {
    char *line = *cursor;
    char *end = line;

    while (*end == '\t' || ((unsigned char)*end >= ' ' && *end != 0x7f))
        end++;
    if (end[0] != '\r' || end[1] != '\n')
        return NULL;
    *end = '\0';
    *cursor = end + 2;
    return line;
}

static int split_request_line(HttpMessage *message, char *line, Error *error) {
    message->method = strsep(&line, " ");
    message->target = strsep(&line, " ");
    if (!line || !*message->target || !after_prefix(line, "HTTP/1.") ||
        strchr(message->target, '\t'))
        return MALFORMED(error, "the request line must be METHOD TARGET HTTP/1.1");
    return 0;
}

/* strspn() would make a table of the whole set for each header. */
static size_t token_length(const char *text) {
    const char *end = text;

    while (isalnum((unsigned char)*end) || *end == '-' || (*end && strchr("!#$%&'*+.^_`|~", *end)))
        end++;
    return (size_t)(end - text);
}

static int add_header(HttpMessage *message, char *line, Error *error) {
    size_t length = token_length(line);

    if (length == 0 || line[length] != ':')
        return MALFORMED(error, "a header line must be a name, a colon and a value");
    if (message->header_count == message->headers_max)
        return ERROR_SET(error, ERR_TOO_LARGE, "there are more than %zu headers",
                         message->headers_max);

    char *value = line + length + 1;
    while (isblank((unsigned char)*value))
        value++;
    for (char *end = value + strlen(value); end > value && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    line[length] = '\0';
    message->headers[message->header_count++] = (HttpHeader){line, value};
    return 0;
}

static size_t count_lines(const char *text) {
    size_t count = 1;

    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

static int split_head(HttpMessage *message, Error *error) {
    char *cursor = message->head + strspn(message->head, "\r\n");
    size_t lines = count_lines(cursor);
    char *line = take_line(&cursor);
    int r = 0;

    message->headers = must(calloc(MIN_OF(lines, message->headers_max), sizeof(HttpHeader)));
    if (line && message->parser.type == HTTP_REQUEST)
        r = split_request_line(message, line, error);
    else if (line)
        message->phrase = line + MIN_OF(strlen(line), strlen("HTTP/1.1 200 "));
    while (r >= 0 && line && (line = take_line(&cursor)) && *line)
        r = add_header(message, line, error);
    if (r >= 0 && (!line || *cursor))
        return MALFORMED(error, "each line must end in CRLF and have no control characters");
    return r;
}

static int check_framing(HttpMessage *message, Error *error) {
    size_t lengths = http_header_count(message, "Content-Length");
    size_t codings = http_header_count(message, "Transfer-Encoding");
    size_t hosts = http_header_count(message, "Host");
    const llhttp_t *parser = &message->parser;

    if (parser->http_major != 1 || parser->http_minor > 1)
        return MALFORMED(error, "only versions 1.0 and 1.1 are understood");
    message->is_http_1_0 = parser->http_minor == 0;
    message->chunked = codings > 0;
    if (lengths + codings > 1)
        return MALFORMED(error, "the body's length is given twice");
    if (codings && (message->is_http_1_0 ||
                    strcasecmp(http_header(message, "Transfer-Encoding"), "chunked") != 0))
        return MALFORMED(error, "the only Transfer-Encoding is HTTP/1.1's chunked");
    if (parser->type == HTTP_REQUEST && (hosts > 1 || (hosts == 0 && !message->is_http_1_0)))
        return MALFORMED(error, "a request must have one Host header");

    message->status = parser->status_code;
    message->length = lengths ? parser->content_length : 0;
    message->keep_alive = llhttp_should_keep_alive(parser);
    return 0;
}

int http_parse_head(HttpMessage *message, Buffer *in, Error *error) {
    size_t available = MIN_OF(in->size, message->head_max);

    if (available == message->scanned)
        return -EAGAIN;

    llhttp_errno_t status =
        llhttp_execute(&message->parser, in->data + message->scanned, available - message->scanned);
    message->scanned = available;
    if (status == HPE_OK && available < message->head_max)
        return -EAGAIN;
    if (status == HPE_OK)
        return ERROR_SET(error, ERR_TOO_LARGE, "the headers have more than %d KiB",
                         (int)(message->head_max / KIB));
    if (status != HPE_PAUSED)
        return MALFORMED(error, "%s", llhttp_get_error_reason(&message->parser));

    size_t size = (size_t)(llhttp_get_error_pos(&message->parser) - in->data);
    llhttp_resume(&message->parser);
    message->head = must(strndup(in->data, size));
    buffer_consume(in, size);

    int r = split_head(message, error);
    return r < 0 ? r : check_framing(message, error);
}

int http_parse_body(HttpMessage *message, Buffer *in, Buffer *out, Error *error) {
    if (message->complete)
        return 0;

    const char *data = buffer_text(in);
    message->body = out;
    message->overhead += in->size;
    llhttp_errno_t status = llhttp_execute(&message->parser, data, in->size);
    message->body = NULL;

    if (status != HPE_OK && !message->complete)
        return MALFORMED(error, "%s", llhttp_get_error_reason(&message->parser));
    buffer_consume(in, status == HPE_OK ? in->size
                                        : (size_t)(llhttp_get_error_pos(&message->parser) - data));
    /* Chunk extensions and trailers yield no body, and could otherwise go on for ever. */
    if (!message->complete && message->overhead > message->head_max)
        return ERROR_SET(error, ERR_TOO_LARGE, "a chunk's extensions or the trailers are too long");
    return 0;
}

const char *http_header(const HttpMessage *message, const char *name) {
    for (size_t i = 0; i < message->header_count; i++)
        if (strcasecmp(message->headers[i].name, name) == 0)
            return message->headers[i].value;
    return NULL;
}

size_t http_header_count(const HttpMessage *message, const char *name) {
    size_t count = 0;

    for (size_t i = 0; i < message->header_count; i++)
        count += strcasecmp(message->headers[i].name, name) == 0;
    return count;
}

const char *http_reason(int status) {
    static const struct {
        int status;
        const char *text;
    } reasons[] = {
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {301, "Moved Permanently"},
        {302, "Found"},
        {304, "Not Modified"},
        {303, "See Other"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {416, "Range Not Satisfiable"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {507, "Insufficient Storage"},
    };

    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].text;
    return "";
}

char *http_decode(const char *text, size_t size, bool plus_is_space) {
    AUTO_FREE char *decoded = must(calloc(size + 1, 1));

    for (size_t from = 0, to = 0; from < size; from++, to++) {
        decoded[to] = (char)(plus_is_space && text[from] == '+' ? ' ' : text[from]);
        if (text[from] != '%')
            continue;
        if (size - from < 3 || !isxdigit((uint8_t)text[from + 1]) ||
            !isxdigit((uint8_t)text[from + 2]))
            return NULL;
        decoded[to] = (char)strtoul((char[]){text[from + 1], text[from + 2], '\0'}, NULL, 16);
        if (decoded[to] == '\0')
            return NULL;
        from += 2;
    }
    return TAKE(decoded);
}
