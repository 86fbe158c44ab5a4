/* The header or trailer fields of an HTTP message. */
#include "services/common/relay/fields.h"

/* Growing to this by small steps takes longer than the rest of the parsing. */
#define USUAL_SIZE 256

bool fields_next(const Fields *fields, Field *field) {
    char *at = field->value ? field->value + strlen(field->value) + 1 : fields->data;

    if (fields->size == 0 || at >= fields->data + fields->size)
        return false;
    *field = (Field){at, at + strlen(at) + 1};
    return true;
}

void fields_add(Fields *fields, const char *name, const char *value) {
    if (!fields->allocation)
        buffer_reserve(fields, USUAL_SIZE);
    buffer_append(fields, name, strlen(name) + 1);
    buffer_append(fields, value, strlen(value) + 1);
}

const char *fields_get(const Fields *fields, const char *name) {
    FIELDS_EACH (field, fields)
        if (strcasecmp(field.name, name) == 0)
            return field.value;
    return NULL;
}

static int fold(char letter) {
    return letter == '_' ? '-' : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* The names end with NULL. One that ends in * stands for all that start so. */
static bool is_among(const char *name, const void *names) {
    for (const char *const *each = names; *each; each++) {
        size_t i = 0;
        while (name[i] && fold(name[i]) == fold((*each)[i]))
            i++;
        if ((*each)[i] == '*' || (!name[i] && !(*each)[i]))
            return true;
    }
    return false;
}

static void remove_if(Fields *fields, bool (*test)(const char *name, const void *userdata),
                      const void *userdata) {
    size_t kept = 0;

    for (size_t at = 0, size; at < fields->size; at += size) {
        const char *name = fields->data + at;
        size = strlen(name) + 1;
        size += strlen(name + size) + 1;
        if (test(name, userdata))
            continue;
        if (kept != at)
            memmove(fields->data + kept, name, size);
        kept += size;
    }
    fields->size = kept;
}

void fields_remove(Fields *fields, const char *name) {
    remove_if(fields, is_among, (const char *const[]){name, NULL});
}

bool field_lists(const char *value, const char *word) {
    size_t length = strlen(word);

    while (value && *(value += strspn(value, ", \t"))) {
        size_t size = strcspn(value, ", \t;");
        if (size == length && strncasecmp(value, word, length) == 0)
            return true;
        value += strcspn(value, ",");
    }
    return false;
}

static bool is_listed(const char *name, const void *list) {
    return field_lists(list, name);
}

void fields_strip_hop(Fields *fields) {
    static const char *const names[] = {
        "connection", "content-length", "expect",           "host",
        "keep-alive", "http2-settings", "proxy-connection", "proxy-authorization",
        "te",         "upgrade",        "alt-svc",          "transfer-encoding",
        NULL};
    const char *connection = fields_get(fields, "connection");
    AUTO_FREE char *listed = connection ? must(strdup(connection)) : NULL;
    /* gRPC servers insist on this, and it is true of the relay. */
    bool trailers = field_lists(fields_get(fields, "te"), "trailers");

    if (listed)
        remove_if(fields, is_listed, listed);
    remove_if(fields, is_among, names);
    if (trailers)
        fields_add(fields, "te", "trailers");
}

void fields_strip_rerouting(Fields *fields) {
    static const char *const names[] = {"forwarded",
                                        "x-forwarded-*",
                                        "x-host",
                                        "x-original-*",
                                        "x-rewrite-url",
                                        "x-http-host-override",
                                        "x-http-method",
                                        "x-method-override",
                                        "x-http-method-override",
                                        "fastly-orig-host",
                                        "x-envoy-*",
                                        "x-backend-host",
                                        NULL};

    remove_if(fields, is_among, names);
}
