/* Checks labels, and reads them from a query. */
#include "services/api/control/common/labels.h"

#define NAME_MAX_BYTES 128
#define VALUE_MAX_BYTES 4096

int labels_check(json_object *labels, Error *error) {
    if (!labels)
        return 0;

    json_object_object_foreach (labels, name, value) {
        if (!*name || strlen(name) > NAME_MAX_BYTES || !text_is_utf8(name, strlen(name)))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "the label name \"%.64s\" must be 1 to %d bytes of UTF-8", name,
                             NAME_MAX_BYTES);

        const char *text = json_string(labels, name);
        if (!json_object_is_type(value, json_type_string) || strlen(text) > VALUE_MAX_BYTES ||
            !text_is_utf8(text, strlen(text)))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "the label %.64s must be a UTF-8 string of up to %d bytes", name,
                             VALUE_MAX_BYTES);
    }
    return 0;
}

int labels_change(json_object *labels, json_object *changes, json_object **ret, Error *error) {
    AUTO_JSON json_object *changed = json_empty();

    json_merge(changed, labels);
    json_merge(changed, changes);
    json_object_object_foreach (changed, name, value) {
        if (!value)
            json_object_object_del(changed, name);
    }
    if (json_object_object_length(changed) > LABELS_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a sandbox may have %d labels", LABELS_MAX);
    if (labels_check(changed, error) < 0)
        return -EINVAL;
    *ret = TAKE(changed);
    return 0;
}

json_object *labels_from_query(json_object *query) {
    json_object *labels = json_empty();

    json_object_object_foreach (query, parameter, value) {
        const char *name = after_prefix(parameter, "label.");
        if (!name)
            continue;
        json_object_object_add(labels, name, json_object_get(value));
        json_object_object_del(query, parameter);
    }
    return labels;
}
