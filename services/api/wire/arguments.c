/* A request's query and its JSON body. */
#include "services/api/wire/arguments.h"

#include "services/api/wire/packet.h"
#include "services/common/clock.h"
#include "services/common/http.h"
#include "services/common/id.h"
#include "services/common/quantity.h"

#include <inttypes.h>

/* Wherever a sandbox's id is taken, so is its long id. */
static void shorten_member(json_object *object, const char *name) {
    char id[ID_SIZE + 1];

    id_copy(id, json_string(object, name));
    if (id_is_valid(id) && long_id_token(json_string(object, name)))
        json_object_object_add(object, name, json_str(id));
}

int body_check_size(uint64_t size, Error *error) {
    return size > JSON_BODY_MAX ? ERROR_SET(error, ERR_TOO_LARGE, "the body has more than %d MiB",
                                            (int)(JSON_BODY_MAX / MIB))
                                : 0;
}

int body_parse(Buffer *body, json_object **ret, Error *error) {
    size_t mark = text_bom_size(buffer_text(body));

    int r = body->size == mark
                ? json_parse_bounded("{}", 2, ret, error)
                : json_parse_bounded(body->data + mark, body->size - mark, ret, error);
    if (r >= 0)
        shorten_member(*ret, "sandbox");
    return r;
}

int query_parse(const char *target, bool any_bytes, json_object **ret, Error *error) {
    AUTO_JSON json_object *query = json_empty();

    for (const char *at = strchrnul(target, '?'); *at;) {
        const char *pair = at + 1;
        at = strchrnul(pair, '&');
        if (at == pair)
            continue;

        size_t length = strcspn(pair, "=&");
        const char *rest = pair + length + (pair[length] == '=');
        AUTO_FREE char *name = http_decode(pair, length, true);
        AUTO_FREE char *value = http_decode(rest, (size_t)(at - rest), true);
        if (!name || !value ||
            (!any_bytes &&
             !(text_is_utf8(name, strlen(name)) && text_is_utf8(value, strlen(value)))))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "the query parameter \"%.*s\" is not percent-encoded UTF-8",
                             (int)MIN_OF(length, 64), pair);
        /* The one parameter that may be repeated: label=NAME=VALUE is label.NAME=VALUE. */
        char *text = value;
        if (streq(name, "label") && strchr(value, '=')) {
            free(name);
            name = text_format("label.%s", strsep(&text, "="));
        }
        if (json_member(query, name))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the query has \"%.64s\" twice", name);
        json_object_object_add(query, name, json_str(text));
    }
    shorten_member(query, "sandbox");
    shorten_member(query, "sandboxID");
    *ret = TAKE(query);
    return 0;
}

int query_number(const char *name, const char *text, uint64_t most, uint64_t *ret, Error *error) {
    if (text && (parse_count(text, ret, error) < 0 || *ret > most))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" must be a number from 0 to %" PRIu64,
                         name, most);
    return 0;
}

int query_flag(const char *name, const char *text, bool *ret, Error *error) {
    *ret = text && (!*text || streq(text, "true"));
    return !text || *ret || streq(text, "false")
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" must be true or false", name);
}

json_object *json_from_time(uint64_t time) {
    char text[TIME_TEXT_SIZE];

    return json_str(time_format(MIN_OF(time, UINT64_C(253402300799) * SEC), text));
}

json_object *json_from_count(uint64_t count) {
    return json_int((int64_t)MIN_OF(count, INT64_MAX));
}
