/* Turns a value into what a worker adds to a request, and what it masks in responses. */
#include "services/credd/rendering.h"

#include <ctype.h>

#include "services/common/base64.h"
#include "services/common/secret.h"

#define BASIC "Basic "
#define WORD_SEPARATORS " ;,:=&\""

static void add_mask(json_object *masks, const char *text, const char *secret) {
    if (!streq(text, secret))
        json_object_array_add(masks, json_str(text));
}

/* As a URL has it, and as JSON does with and without its optional \/. */
static void add_escaped(json_object *masks, const char *secret) {
    AUTO_BUFFER Buffer url = {0};
    AUTO_BUFFER Buffer json = {0};
    AUTO_BUFFER Buffer slashed = {0};

    for (const char *at = secret; *at; at++) {
        buffer_printf(&url, isalnum((unsigned char)*at) || strchr("-._~", *at) ? "%c" : "%%%02X",
                      *at);
        buffer_printf(&json, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
        buffer_printf(&slashed, strchr("\"\\/", *at) ? "\\%c" : "%c", *at);
    }
    add_mask(masks, buffer_text(&url), secret);
    add_mask(masks, buffer_text(&json), secret);
    if (slashed.size != json.size)
        add_mask(masks, buffer_text(&slashed), secret);
}

static void add_spellings(json_object *masks, const char *text) {
    json_object_array_add(masks, json_str(text));
    add_escaped(masks, text);
}

/* Takes the text on one side of the value. A server may echo it, or one word of it, by itself.
 * Short text such as "session=" is common in responses, and is masked only next to the value. */
static void add_literal(json_object *masks, const char *text, size_t length) {
    size_t start = MIN_OF(strspn(text, WORD_SEPARATORS), length);

    while (length > start && strchr(WORD_SEPARATORS, text[length - 1]))
        length--;
    AUTO_FREE char *whole = must(strndup(text + start, length - start));
    if (strlen(whole) > SECRET_UNMASKED_MAX && strpbrk(whole, WORD_SEPARATORS))
        add_spellings(masks, whole);
    for (char *rest = whole, *word; (word = strsep(&rest, WORD_SEPARATORS));)
        if (strlen(word) > SECRET_UNMASKED_MAX)
            add_spellings(masks, word);
}

json_object *mask_render(const char *text) {
    AUTO_FREE char *copy = must(strdup(text));
    json_object *masks = json_array();

    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));)
        if (strlen(line) >= SECRET_VALUE_MIN)
            add_spellings(masks, line);
    return JSON_PACK({"masks", masks});
}

json_object *binding_render(const Binding *binding, const char *secret) {
    AUTO_FREE char *template = binding_template(binding);
    const char *place = strstr(template, "{}");
    AUTO_FREE char *value =
        text_format("%.*s%s%s", (int)(place - template), template, secret, place + 2);
    json_object *masks = json_array();

    add_spellings(masks, secret);
    if (binding->literal) {
        size_t scheme = secret_scheme_length(template);
        add_spellings(masks, value + scheme);
        add_literal(masks, template + scheme, (size_t)(place - template) - scheme);
        add_literal(masks, place + 2, strlen(place + 2));
    }
    /* With a colon, the template is USER:PASSWORD, which the scheme wants in base64. */
    if (strncasecmp(template, BASIC, strlen(BASIC)) == 0 && strchr(template, ':')) {
        AUTO_FREE char *encoded =
            base64_encode(value + strlen(BASIC), strlen(value) - strlen(BASIC));
        free(value);
        value = text_format(BASIC "%s", encoded);
        encoded[strcspn(encoded, "=")] = '\0';
        add_mask(masks, encoded, secret);
    }
    json_object *rendered = JSON_PACK({"header", json_str(binding->header)},
                                      {"value", json_str(value)}, {"masks", masks});
    json_merge(rendered, binding->manner);
    return rendered;
}
