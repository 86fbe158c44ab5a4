/* The messages with which a connection to PostgreSQL begins. */
#include "services/credd/worker/logins/pg_wire.h"

#include <arpa/inet.h>

#define NUMBER_SIZE sizeof(uint32_t)
/* The server's own limit for a first message. */
#define MESSAGE_MAX 10000

uint32_t pg_number(const char *data) {
    uint32_t number = 0;

    memcpy(&number, data, sizeof(number));
    return ntohl(number);
}

void pg_add_number(Buffer *out, uint32_t number) {
    buffer_append(out, &(uint32_t){htonl(number)}, NUMBER_SIZE);
}

static void add_text(Buffer *out, const char *text) {
    buffer_append(out, text, strlen(text) + 1);
}

void pg_add_message(Buffer *out, char type, const void *data, size_t size) {
    buffer_append(out, &type, type ? 1 : 0);
    pg_add_number(out, (uint32_t)(NUMBER_SIZE + size));
    buffer_append(out, data, size);
}

void pg_add_error(Buffer *out, const char *state, const char *message) {
    AUTO_BUFFER Buffer fields = {0};

    buffer_printf(&fields, "SFATAL%cVFATAL%cC%s%cM", 0, 0, state, 0);
    add_text(&fields, message);
    add_text(&fields, "");
    pg_add_message(out, 'E', fields.data, fields.size);
}

int pg_take_message(Buffer *in, char *ret_type, Buffer *out) {
    size_t start = ret_type ? 1 : 0;

    if (in->size < start + NUMBER_SIZE)
        return -EAGAIN;
    size_t length = pg_number(in->data + start);
    if (length < (ret_type ? 1 : 2) * NUMBER_SIZE || length > MESSAGE_MAX)
        return -EPROTO;
    if (in->size < start + length)
        return -EAGAIN;

    if (ret_type)
        *ret_type = in->data[0];
    buffer_done(out);
    buffer_append(out, in->data + start + NUMBER_SIZE, length - NUMBER_SIZE);
    buffer_consume(in, start + length);
    return 0;
}

/* Of a name that is repeated the server takes the last, and so does this. */
int pg_parse_startup(const char *data, size_t size, json_object **ret) {
    AUTO_JSON json_object *parameters = json_empty();
    const char *last = data + size - 1;
    const char *name = data + NUMBER_SIZE;

    if (size <= NUMBER_SIZE || pg_number(data) >> 16 != PG_VERSION_3 >> 16 || *last)
        return -EPROTO;
    while (*name) {
        const char *value = name + strlen(name) + 1;
        if (value >= last || value + strlen(value) >= last)
            return -EPROTO;
        json_object_object_add(parameters, name, json_str(value));
        name = value + strlen(value) + 1;
    }
    if (name != last)
        return -EPROTO;
    *ret = TAKE(parameters);
    return 0;
}

void pg_add_startup(Buffer *out, uint32_t version, json_object *parameters) {
    AUTO_BUFFER Buffer contents = {0};

    pg_add_number(&contents, version);
    json_object_object_foreach (parameters, name, value) {
        add_text(&contents, name);
        add_text(&contents, json_object_get_string(value));
    }
    add_text(&contents, "");
    pg_add_message(out, 0, contents.data, contents.size);
}

const char *pg_error_field(Buffer *contents, char name) {
    const char *text = buffer_text(contents);

    for (size_t at = 0; at < contents->size; at += strlen(text + at) + 1)
        if (text[at] == name)
            return text + at + 1;
    return "";
}
