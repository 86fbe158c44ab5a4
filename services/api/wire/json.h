/* Flags and arrays in JSON. As with json_member(), what is missing reads as false or as empty. */
#pragma once

#include "libipc/fields.h"

static inline bool json_flag(json_object *object, const char *name) {
    return json_object_get_boolean(json_member(object, name));
}

/* Declares `item`, and sets it to each of the array's in turn. Always give its body braces. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared
#define JSON_FOREACH(item, array)                                                                  \
    json_object *item = NULL;                                                                      \
    for (size_t item##_index = 0; item##_index < json_length(array) &&                             \
                                  (item = json_object_array_get_idx(array, item##_index), true);   \
         item##_index++)
// NOLINTEND(bugprone-macro-parentheses)

/* Appends each item of the second, and shares them. */
static inline void json_extend(json_object *array, json_object *more) {
    for (size_t i = 0; i < json_length(more); i++)
        json_object_array_add(array, json_object_get(json_object_array_get_idx(more, i)));
}

/* The first of an array's objects whose member of that name is the text, borrowed, or NULL. */
static inline json_object *json_find(json_object *array, const char *name, const char *text) {
    JSON_FOREACH(item, array) {
        if (streq(json_string(item, name), text))
            return item;
    }
    return NULL;
}

/* A new array of the text's parts. NULL for NULL. */
static inline json_object *json_split(const char *text, const char *separators) {
    AUTO_FREE char *copy = text ? must(strdup(text)) : NULL;
    json_object *parts = text ? json_array() : NULL;

    for (char *rest = copy, *part; (part = strsep(&rest, separators));)
        json_object_array_add(parts, json_str(part));
    return parts;
}
