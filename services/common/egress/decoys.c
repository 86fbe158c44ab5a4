/* Finds decoys in what a guest sends. */
#include "services/common/egress/decoys.h"

#include <ctype.h>

#include "services/common/base64.h"

typedef struct DecoySpelling {
    char *name, *text;
    size_t length;
} DecoySpelling;

static void add_spelling(Decoys *decoys, const char *name, const char *text, size_t length) {
    for (size_t i = 0; i < decoys->count; i++)
        if (decoys->spellings[i].length == length &&
            !memcmp(decoys->spellings[i].text, text, length))
            return;
    decoys->spellings =
        must(reallocarray(decoys->spellings, decoys->count + 1, sizeof(DecoySpelling)));
    decoys->spellings[decoys->count++] =
        (DecoySpelling){must(strdup(name)), must(strndup(text, length)), length};
    decoys->longest = length > decoys->longest ? length : decoys->longest;
}

/* After so many other bytes. Only the digits that depend on the value alone are certain. */
static void add_base64(Decoys *decoys, const char *name, const char *value, size_t before) {
    AUTO_FREE char *shifted = text_format("%.*s%s", (int)before, "  ", value);
    AUTO_FREE char *usual = base64_encode(shifted, strlen(shifted));
    AUTO_FREE char *for_url = base64_encode_for_url(shifted, strlen(shifted));
    size_t first = (8 * before + 5) / 6;
    size_t end = 8 * strlen(shifted) / 6;

    add_spelling(decoys, name, usual + first, end - first);
    add_spelling(decoys, name, for_url + first, end - first);
}

static void add_escaped(Decoys *decoys, const char *name, const char *value, bool capitals) {
    AUTO_BUFFER Buffer digits = {0};
    AUTO_BUFFER Buffer escaped = {0};

    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        buffer_printf(&digits, capitals ? "%02X" : "%02x", *at);
        if (isalnum(*at) || strchr("-._~", *at))
            buffer_append(&escaped, at, 1);
        else
            buffer_printf(&escaped, capitals ? "%%%02X" : "%%%02x", *at);
    }
    add_spelling(decoys, name, buffer_text(&digits), digits.size);
    add_spelling(decoys, name, buffer_text(&escaped), escaped.size);
}

void decoys_add(Decoys *decoys, json_object *list) {
    for (size_t i = 0; list && i < json_object_array_length(list); i++) {
        const char *name = json_string(json_object_array_get_idx(list, i), "name");
        const char *value = json_string(json_object_array_get_idx(list, i), "decoy");

        if (strlen(value) < 2)
            continue;
        add_spelling(decoys, name, value, strlen(value));
        add_escaped(decoys, name, value, false);
        add_escaped(decoys, name, value, true);
        for (size_t before = 0; before < 3; before++)
            add_base64(decoys, name, value, before);
    }
}

void decoys_done(Decoys *decoys) {
    for (size_t i = 0; i < decoys->count; i++) {
        free(decoys->spellings[i].name);
        free(decoys->spellings[i].text);
    }
    free(decoys->spellings);
    *decoys = (Decoys){0};
}

const char *decoys_find(const Decoys *decoys, const char *data, size_t size) {
    for (size_t i = 0; size > 0 && i < decoys->count; i++)
        if (memmem(data, size, decoys->spellings[i].text, decoys->spellings[i].length))
            return decoys->spellings[i].name;
    return NULL;
}

const char *decoys_find_in_name(const Decoys *decoys, const char *name) {
    for (size_t i = 0; i < decoys->count; i++)
        if (strcasestr(name, decoys->spellings[i].text))
            return decoys->spellings[i].name;
    return NULL;
}

const char *decoys_find_in_stream(const Decoys *decoys, Buffer *tail, const char *data,
                                  size_t size) {
    size_t edge = MIN_OF(size, decoys->longest);

    if (edge == 0)
        return NULL;
    buffer_append(tail, data, edge);
    const char *found = decoys_find(decoys, tail->data, tail->size);
    if (size > edge) {
        buffer_append(tail, data + size - edge, edge);
        found = found ? found : decoys_find(decoys, data, size);
    }
    buffer_consume(tail, tail->size - MIN_OF(tail->size, decoys->longest));
    return found;
}
