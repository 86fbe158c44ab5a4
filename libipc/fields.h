/* JSON as Bulkhead reads and writes it: parsed strictly, and taken apart by a table of fields. */
#pragma once

#include <json-c/json.h>

#include "libipc/text.h"

static inline void json_putp(json_object **object) {
    json_object_put(*object);
}
#define AUTO_JSON CLEANUP(json_putp)

/* Accepts exactly one object. Refuses what json-c would silently alter: repeated keys and NUL. */
int json_parse_object(const char *text, size_t size, json_object **ret, Error *error);
/* The same for what a user or a guest sends: an empty object of two bytes takes 700 to hold. */
int json_parse_bounded(const char *text, size_t size, json_object **ret, Error *error);

/* The compact text of a value, owned by that value. */
const char *json_text(json_object *value);

/* A member of a trusted or already validated object. Missing ones read as NULL, "" and 0. */
json_object *json_member(json_object *object, const char *name);
const char *json_string(json_object *object, const char *name);
int64_t json_integer(json_object *object, const char *name);

/* 0 for anything but an array. */
static inline size_t json_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

/* Whether an array has that string. Anything but an array has none. */
static inline bool json_lists(json_object *array, const char *text) {
    for (size_t i = 0; i < json_length(array); i++) {
        const char *each = json_object_get_string(json_object_array_get_idx(array, i));
        if (each && streq(each, text))
            return true;
    }
    return false;
}

typedef struct JsonField {
    const char *name;
    json_type type;
    bool required;
    int64_t min, max; /* of an integer's value, or of the length of anything else */
    void *out;        /* left alone if the member is absent or null */
} JsonField;

#define REQUIRED true
#define OPTIONAL false
#define FIELD_OF(ctype, type, name, out, required, min, max)                                       \
    {                                                                                              \
        name, type, required, min, max, (ctype *) {                                                \
            out                                                                                    \
        }                                                                                          \
    }
#define FIELD_STRING(...) FIELD_OF(const char *, json_type_string, __VA_ARGS__)
#define FIELD_INTEGER(...) FIELD_OF(int64_t, json_type_int, __VA_ARGS__)
#define FIELD_BOOLEAN(name, out, required)                                                         \
    FIELD_OF(bool, json_type_boolean, name, out, required, 0, 0)
#define FIELD_ARRAY(...) FIELD_OF(json_object *, json_type_array, __VA_ARGS__)
#define FIELD_OBJECT(...) FIELD_OF(json_object *, json_type_object, __VA_ARGS__)
/* One that has been taken out of the object already, and that the list of fields must name. */
#define FIELD_TAKEN(name)                                                                          \
    { name }

/* Checks an object against the fields, refusing any other member. Outputs are borrowed from it. */
int json_unpack(json_object *object, const JsonField *fields, Error *error);
#define JSON_UNPACK(object, error, ...)                                                            \
    json_unpack(object, (const JsonField[]){__VA_ARGS__, {0}}, error)

typedef struct JsonPair {
    const char *name;
    json_object *value;
} JsonPair;

/* Builds an object that owns the values. Pairs whose value is NULL are left out. */
json_object *json_pack(const JsonPair *pairs);
#define JSON_PACK(...) json_pack((const JsonPair[]){__VA_ARGS__, {0}})

/* These share the values. The first takes the named members, where there are any, and the second
 * all, nulls too. Either source may be NULL. */
void json_copy(json_object *to, json_object *from, const char *const *names);
#define JSON_COPY(to, from, ...) json_copy(to, from, (const char *const[]){__VA_ARGS__, NULL})
void json_merge(json_object *to, json_object *from);
/* Sets the member to null, and returns the object. */
json_object *json_without(json_object *object, const char *name);

static inline json_object *json_str(const char *text) {
    return text ? must(json_object_new_string(text)) : NULL;
}

static inline json_object *json_int(int64_t value) {
    return must(json_object_new_int64(value));
}

static inline json_object *json_boolean(bool value) {
    return must(json_object_new_boolean(value));
}

static inline json_object *json_array(void) {
    return must(json_object_new_array());
}

/* A new array of that one item, which it takes. It is empty if that is NULL. */
static inline json_object *json_array_of(json_object *item) {
    json_object *array = json_array();

    if (item)
        json_object_array_add(array, item);
    return array;
}

static inline json_object *json_empty(void) {
    return must(json_object_new_object());
}

/* {"code": ..., "message": ...} */
json_object *json_from_error(const Error *error);
