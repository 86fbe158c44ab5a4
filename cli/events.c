/* Reads a stream of server-sent events whose data are JSON objects. */
#include "cli/events.h"

#define EVENT_MAX (16 * MIB)

static int dispatch(EventReader *reader, Error *error) {
    AUTO_JSON json_object *data = NULL;
    int r = 0;

    if (reader->data.size > 0)
        r = json_parse_object(buffer_text(&reader->data), reader->data.size, &data, error) < 0
                ? ERROR_SET(error, "internal", "the server sent a bad event: %s", error->message)
                : reader->handle(reader->name, data, reader->userdata, error);
    buffer_consume(&reader->data, reader->data.size);
    reader->name[0] = '\0';
    return r;
}

/* Comments and other fields are ignored. */
static int read_line(EventReader *reader, const char *line, Error *error) {
    const char *value;

    if (!*line)
        return dispatch(reader, error);
    if ((value = after_prefix(line, "event:")))
        TEXT_COPY(reader->name, value + (*value == ' '));
    else if ((value = after_prefix(line, "data:")))
        buffer_append(&reader->data, value, strlen(value));
    return 0;
}

int events_feed(EventReader *reader, const char *bytes, size_t size, Error *error) {
    Buffer *pending = &reader->pending;

    if (pending->size + reader->data.size > EVENT_MAX)
        return ERROR_SET(error, "internal", "the server sent an event that is too large");
    buffer_append(pending, bytes, size);

    for (char *end; pending->size > 0 && (end = memchr(pending->data, '\n', pending->size));) {
        size_t length = (size_t)(end - pending->data);
        pending->data[length - (length > 0 && end[-1] == '\r')] = '\0';

        int r = read_line(reader, pending->data, error);
        buffer_consume(pending, length + 1);
        if (r < 0)
            return r;
    }
    return 0;
}

void events_done(EventReader *reader) {
    buffer_done(&reader->pending);
    buffer_done(&reader->data);
}

static int base64_value(char digit) {
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    return digit == '+' ? 62 : digit == '/' ? 63 : -1;
}

int event_bytes(json_object *data, Buffer *out, Error *error) {
    const char *text = json_string(data, "text");
    unsigned bits = 0;
    unsigned count = 0;

    buffer_append(out, text, strlen(text));
    for (const char *at = json_string(data, "base64"); *at && *at != '='; at++) {
        int value = base64_value(*at);
        if (value < 0)
            return ERROR_SET(error, "internal", "the server sent output that is not base64");

        bits = bits << 6 | (unsigned)value;
        count += 6;
        if (count >= 8) {
            count -= 8;
            buffer_append(out, &(uint8_t){(uint8_t)(bits >> count)}, 1);
        }
    }
    return 0;
}
