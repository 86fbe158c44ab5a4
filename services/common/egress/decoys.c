/* Finds decoys in what a guest sends. */
#include "services/common/egress/decoys.h"

#include <ctype.h>

#include "services/common/base64.h"

#define ESCAPE_SIZE 3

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

static void add_hexadecimal(Decoys *decoys, const char *name, const char *value, bool capitals) {
    AUTO_BUFFER Buffer digits = {0};

    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        buffer_printf(&digits, capitals ? "%02X" : "%02x", *at);
    add_spelling(decoys, name, buffer_text(&digits), digits.size);
}

/* A form has + for each space. */
static void add_as_in_form(Decoys *decoys, const char *name, const char *value) {
    AUTO_FREE char *copy = must(strdup(value));

    for (char *at = copy; (at = strchr(at, ' '));)
        *at = '+';
    add_spelling(decoys, name, copy, strlen(copy));
}

void decoys_add(Decoys *decoys, json_object *list) {
    for (size_t i = 0; list && i < json_object_array_length(list); i++) {
        const char *name = json_string(json_object_array_get_idx(list, i), "name");
        const char *value = json_string(json_object_array_get_idx(list, i), "decoy");

        if (strlen(value) < 2)
            continue;
        add_spelling(decoys, name, value, strlen(value));
        add_as_in_form(decoys, name, value);
        add_hexadecimal(decoys, name, value, false);
        add_hexadecimal(decoys, name, value, true);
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

static const char *find_as_is(const Decoys *decoys, const char *data, size_t size) {
    for (size_t i = 0; i < decoys->count; i++)
        if (memmem(data, size, decoys->spellings[i].text, decoys->spellings[i].length))
            return decoys->spellings[i].name;
    return NULL;
}

static bool is_escape(const char *at, const char *end) {
    return *at == '%' && end - at >= ESCAPE_SIZE && isxdigit((unsigned char)at[1]) &&
           isxdigit((unsigned char)at[2]);
}

/* Clients differ in which bytes they escape, so the escapes are undone. That is done only within a
 * spelling's length of one, since binary data has few. */
static const char *find_escaped(const Decoys *decoys, const char *data, size_t size) {
    const char *end = data + size;
    AUTO_FREE char *plain = NULL;
    const char *found = NULL;

    for (const char *at = data; !found && (at = memchr(at, '%', (size_t)(end - at)));) {
        if (!is_escape(at, end)) {
            at++;
            continue;
        }
        size_t length = MIN_OF((size_t)(at - data), decoys->longest);
        plain = plain ? plain : must(malloc(size));
        memcpy(plain, at - length, length);
        for (size_t since = 0; at < end && since < decoys->longest; length++) {
            bool escaped = is_escape(at, end);
            plain[length] = (char)(escaped ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
            since = escaped ? 0 : since + 1;
            at += escaped ? ESCAPE_SIZE : 1;
        }
        found = find_as_is(decoys, plain, length);
    }
    return found;
}

const char *decoys_find(const Decoys *decoys, const char *data, size_t size) {
    if (size == 0 || decoys->count == 0)
        return NULL;
    const char *found = find_as_is(decoys, data, size);
    return found ? found : find_escaped(decoys, data, size);
}

const char *decoys_find_in_name(const Decoys *decoys, const char *name) {
    for (size_t i = 0; i < decoys->count; i++)
        if (strcasestr(name, decoys->spellings[i].text))
            return decoys->spellings[i].name;
    return NULL;
}

const char *decoys_find_in_stream(const Decoys *decoys, Buffer *tail, const char *data,
                                  size_t size) {
    size_t kept = ESCAPE_SIZE * decoys->longest;
    size_t edge = MIN_OF(size, kept);

    if (edge == 0)
        return NULL;
    buffer_append(tail, data, edge);
    const char *found = decoys_find(decoys, tail->data, tail->size);
    if (size > edge) {
        buffer_append(tail, data + size - edge, edge);
        found = found ? found : decoys_find(decoys, data, size);
    }
    buffer_consume(tail, tail->size - MIN_OF(tail->size, kept));
    return found;
}
