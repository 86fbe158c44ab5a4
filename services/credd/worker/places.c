/* Puts a value into a query, a form or a JSON object, and leaves every other byte as it is. */
#include "services/credd/worker/places.h"

#include <ctype.h>

#include "libipc/fields.h"
#include "services/common/http.h"
#include "services/common/secret.h"

/* Of a member's name as it is written, when it might be that of a secret's. */
#define WRITTEN_NAME_MAX 2048
/* Spaces on either side of a secret in JSON. Some parsers quote the text around a mistake, and a
 * part of a secret is not masked. */
#define MARGIN 256

static bool has_placeholder(const char *text, size_t size) {
    return memmem(text, size, SECRET_PLACEHOLDER, strlen(SECRET_PLACEHOLDER));
}

void percent_encode(const char *text, size_t size, const char *kept, Buffer *out) {
    for (const char *at = text; at < text + size; at++)
        if (isalnum((unsigned char)*at) || (*at && (strchr("-._~", *at) || strchr(kept, *at))))
            buffer_append(out, at, 1);
        else
            buffer_printf(out, "%%%02X", (unsigned char)*at);
}

/* Forms */

static bool is_named(const char *pair, size_t size, const char *name) {
    const char *equals = memchr(pair, '=', size);
    size_t length = equals ? (size_t)(equals - pair) : size;
    AUTO_FREE char *decoded = length > WRITTEN_NAME_MAX ? NULL : http_decode(pair, length, true);

    return decoded && streq(decoded, name);
}

bool form_set(const char *text, size_t size, const char *name, const char *value, Buffer *out) {
    bool found = false;
    bool first = !value;

    if (value) {
        percent_encode(name, strlen(name), "", out);
        buffer_add(out, "=");
        percent_encode(value, strlen(value), "", out);
    }
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *end = memchr(text + at, '&', size - at);
        length = end ? (size_t)(end - text) - at : size - at;
        if (is_named(text + at, length, name)) {
            found |= has_placeholder(text + at, length);
            continue;
        }
        buffer_add(out, first ? "" : "&");
        buffer_append(out, text + at, length);
        first = false;
    }
    return found;
}

/* JSON */

static size_t skip_space(const char *text, size_t size, size_t at) {
    while (at < size && isspace((unsigned char)text[at]))
        at++;
    return at;
}

bool json_begins_as_object(const char *text, size_t size) {
    size_t at = skip_space(text, size, 0);

    return at < size && text[at] == '{';
}

/* Takes the place of a string's first quote, and returns the place after its last. */
static size_t skip_string(const char *text, size_t size, size_t at) {
    for (at++; at < size && text[at] != '"'; at++)
        at += text[at] == '\\';
    return MIN_OF(at + 1, size);
}

/* Returns the place of the comma or the bracket that ends the member, or the text's size. */
static size_t skip_member(const char *text, size_t size, size_t at) {
    for (size_t depth = 0; at < size;) {
        char letter = text[at];
        if (depth == 0 && (letter == ',' || letter == '}' || letter == ']'))
            break;
        depth += letter == '{' || letter == '[';
        depth -= letter == '}' || letter == ']';
        at = letter == '"' ? skip_string(text, size, at) : at + 1;
    }
    return at;
}

static bool member_is_named(const char *member, size_t size, const char *name) {
    size_t at = skip_space(member, size, 0);
    size_t length = at < size && member[at] == '"' ? skip_string(member, size, at) - at : 0;

    if (length == 0 || length > WRITTEN_NAME_MAX)
        return false;
    AUTO_FREE char *written = must(strndup(member + at, length));
    AUTO_JSON json_object *parsed = json_tokener_parse(written);
    return parsed && streq(json_object_get_string(parsed), name);
}

bool json_set(const char *text, size_t size, const char *name, const char *value, Buffer *out) {
    AUTO_JSON json_object *own = JSON_PACK({name, json_str(value)});
    const char *written = json_text(own);
    size_t end = skip_space(text, size, 0);
    bool found = false;
    bool first = !value;

    buffer_printf(out, "{%*s%.*s%*s", MARGIN, "", (int)strlen(written) - 2, written + 1, MARGIN,
                  "");
    do {
        size_t at = end + 1;
        end = skip_member(text, size, at);
        if (member_is_named(text + at, end - at, name)) {
            found |= has_placeholder(text + at, end - at);
        } else if (skip_space(text, end, at) < end) {
            buffer_add(out, first ? "" : ",");
            buffer_append(out, text + at, end - at);
            first = false;
        }
    } while (end < size && text[end] == ',');
    buffer_append(out, text + end, size - end);
    return found;
}
