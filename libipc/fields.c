/* JSON as Bulkhead reads and writes it: parsed strictly, and taken apart by a table of fields. */
#include "libipc/fields.h"

#include <inttypes.h>
#include <json-c/json_visit.h>
#include <limits.h>

#define DEPTH_MAX 16
#define CONTAINERS_MAX 4096
#define VALUES_MAX 100000
#define DIGITS "0123456789"

typedef struct Scanner {
    const char *text;
    size_t size, at;
} Scanner;

/* Passes up to that many characters of the set, and returns how many there were. */
static size_t skip(Scanner *scanner, const char *set, size_t most) {
    size_t count = 0;

    for (; count < most && scanner->at < scanner->size && strchr(set, scanner->text[scanner->at]);
         count++)
        scanner->at++;
    return count;
}

static bool skip_word(Scanner *scanner, const char *word) {
    size_t length = strlen(word);
    bool found = scanner->size - scanner->at >= length &&
                 memcmp(scanner->text + scanner->at, word, length) == 0;

    scanner->at += found ? length : 0;
    return found;
}

static bool skip_scalar(Scanner *scanner) {
    if (skip_word(scanner, "true") || skip_word(scanner, "false") || skip_word(scanner, "null"))
        return true;
    skip(scanner, "-", 1);
    if (!skip(scanner, "0", 1) && !skip(scanner, DIGITS, SIZE_MAX))
        return false;
    if (skip(scanner, ".", 1) && !skip(scanner, DIGITS, SIZE_MAX))
        return false;
    if (!skip(scanner, "eE", 1))
        return !skip(scanner, DIGITS, 1);
    skip(scanner, "+-", 1);
    return skip(scanner, DIGITS, SIZE_MAX) > 0;
}

/* Passes \uDxxx if its second digit is in the set. */
static bool skip_surrogate(Scanner *scanner, const char *digits) {
    Scanner ahead = *scanner;

    if (!skip_word(&ahead, "\\u") || !skip(&ahead, "dD", 1) || !skip(&ahead, digits, 1))
        return false;
    skip(&ahead, DIGITS "abcdefABCDEF", 2);
    *scanner = ahead;
    return true;
}

static int scan_string(Scanner *scanner, Error *error) {
    while (scanner->at < scanner->size) {
        size_t at = scanner->at;
        if (scanner->text[at] == '"') {
            scanner->at++;
            break;
        }
        if ((unsigned char)scanner->text[at] < 0x20)
            return ERROR_SET(error, ERR_INVALID_JSON, "unescaped control character at byte %zu",
                             at);
        if (scanner->text[at] != '\\') {
            scanner->at++;
            continue;
        }
        if (skip_word(scanner, "\\u0000"))
            return ERROR_SET(error, ERR_INVALID_JSON, "a string contains NUL at byte %zu", at);

        bool high = skip_surrogate(scanner, "89abAB");
        if (high != skip_surrogate(scanner, "cdefCDEF"))
            return ERROR_SET(error, ERR_INVALID_JSON, "unpaired surrogate at byte %zu", at);
        scanner->at += high ? 0 : 2;
    }
    return 0;
}

/* Finds what even json-c's strict mode lets through, and counts the members as written. The text
 * has no NUL. */
static int scan(const char *text, size_t size, size_t *ret_members, Error *error) {
    Scanner scanner = {text, size, 0};
    size_t members = 0;

    while (scanner.at < size) {
        size_t at = scanner.at;
        if (skip(&scanner, ":", 1)) {
            members++;
        } else if (skip(&scanner, "\"", 1)) {
            if (scan_string(&scanner, error) < 0)
                return -EINVAL;
        } else if (text[at] == '\'') {
            return ERROR_SET(error, ERR_INVALID_JSON, "single quote at byte %zu; use \"", at);
        } else if (!skip(&scanner, "{}[], \t\r\n", SIZE_MAX) && !skip_scalar(&scanner)) {
            return ERROR_SET(error, ERR_INVALID_JSON, "malformed JSON at byte %zu: not a value",
                             at);
        }
    }
    *ret_members = members;
    return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): json-c fixes the signature
static int count_member(json_object *value, int flags, json_object *parent, const char *key,
                        size_t *index, void *userdata) {
    if (key && flags != JSON_C_VISIT_SECOND)
        ++*(size_t *)userdata;
    return JSON_C_VISIT_RETURN_CONTINUE;
}

int json_parse_object(const char *text, size_t size, json_object **ret, Error *error) {
    size_t written = 0;
    size_t kept = 0;

    if (size > INT_MAX || !text_is_utf8(text, size))
        return ERROR_SET(error, ERR_INVALID_JSON, "JSON must be UTF-8 text without NUL");
    int r = scan(text, size, &written, error);
    if (r < 0)
        return r;

    json_tokener *tokener = must(json_tokener_new_ex(DEPTH_MAX));
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    AUTO_JSON json_object *value = json_tokener_parse_ex(tokener, text, (int)size);
    enum json_tokener_error status = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);

    if (status == json_tokener_continue)
        return ERROR_SET(error, ERR_INVALID_JSON, "the JSON ends before an object is complete");
    if (status != json_tokener_success)
        return ERROR_SET(error, ERR_INVALID_JSON, "malformed JSON at byte %zu: %s", end,
                         json_tokener_error_desc(status));
    if (!json_object_is_type(value, json_type_object))
        return ERROR_SET(error, ERR_INVALID_JSON, "expected a JSON object");

    json_c_visit(value, 0, count_member, &kept);
    if (kept != written)
        return ERROR_SET(error, ERR_INVALID_JSON, "an object has the same key twice");
    *ret = TAKE(value);
    return 0;
}

int json_parse_bounded(const char *text, size_t size, json_object **ret, Error *error) {
    size_t containers = 0;
    size_t values = 0;
    bool quoted = false;

    for (size_t i = 0; i < size; i += quoted && text[i] == '\\' ? 2 : 1) {
        quoted ^= text[i] == '"';
        containers += !quoted && (text[i] == '{' || text[i] == '[');
        values += !quoted && text[i] == ',';
    }
    if (containers > CONTAINERS_MAX || values >= VALUES_MAX)
        return ERROR_SET(error, ERR_INVALID_JSON,
                         "the JSON has more than %d objects and arrays, or %d values",
                         CONTAINERS_MAX, VALUES_MAX);
    return json_parse_object(text, size, ret, error);
}

const char *json_text(json_object *value) {
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    return must((void *)json_object_to_json_string_ext(value, flags));
}

json_object *json_member(json_object *object, const char *name) {
    json_object *value = NULL;
    return json_object_object_get_ex(object, name, &value) ? value : NULL;
}

const char *json_string(json_object *object, const char *name) {
    json_object *value = json_member(object, name);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

int64_t json_integer(json_object *object, const char *name) {
    return json_object_get_int64(json_member(object, name));
}

static int unpack_field(json_object *value, const JsonField *field, Error *error) {
    static const struct {
        const char *noun, *verb, *unit;
    } words[] = {
        [json_type_boolean] = {"true or false"},
        [json_type_int] = {"an integer", "be", ""},
        [json_type_string] = {"a string", "have", " bytes"},
        [json_type_array] = {"an array", "have", " items"},
        [json_type_object] = {"an object", "have", " members"},
    };
    json_type type = field->type;

    if (!json_object_is_type(value, type))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" must be %s", field->name,
                         words[type].noun);
    if (type == json_type_boolean) {
        *(bool *)field->out = json_object_get_boolean(value);
        return 0;
    }

    int64_t measure = type == json_type_int      ? json_object_get_int64(value)
                      : type == json_type_string ? json_object_get_string_len(value)
                      : type == json_type_array  ? (int64_t)json_object_array_length(value)
                                                 : json_object_object_length(value);
    if (measure < field->min || measure > field->max)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"%s\" must %s from %" PRId64 " to %" PRId64 "%s", field->name,
                         words[type].verb, field->min, field->max, words[type].unit);

    if (type == json_type_int)
        *(int64_t *)field->out = measure;
    else if (type == json_type_string)
        *(const char **)field->out = json_object_get_string(value);
    else
        *(json_object **)field->out = value;
    return 0;
}

static int refuse_unknown(const char *name, const JsonField *fields, Error *error) {
    char known[640] = "";
    size_t used = 0;

    for (const JsonField *field = fields; field->name; field++)
        if (streq(field->name, name))
            return 0;
    for (const JsonField *field = fields; field->name && used < sizeof(known); field++)
        used += (size_t)snprintf(known + used, sizeof(known) - used, "%s%s", used ? ", " : "",
                                 field->name);
    return ERROR_SET(error, ERR_UNKNOWN_FIELD, "unknown field \"%.64s\"; the fields are %s", name,
                     known);
}

int json_unpack(json_object *object, const JsonField *fields, Error *error) {
    if (!json_object_is_type(object, json_type_object))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "expected a JSON object");

    json_object_object_foreach (object, name, unused) {
        (void)unused;
        int r = refuse_unknown(name, fields, error);
        if (r < 0)
            return r;
    }
    for (const JsonField *field = fields; field->name; field++) {
        json_object *value = json_member(object, field->name);
        if (!value && field->required)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" is required", field->name);
        int r = value ? unpack_field(value, field, error) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

json_object *json_pack(const JsonPair *pairs) {
    json_object *object = json_empty();

    for (; pairs->name; pairs++)
        if (pairs->value)
            json_object_object_add(object, pairs->name, pairs->value);
    return object;
}

json_object *json_from_error(const Error *error) {
    return JSON_PACK({"code", json_str(error_name(error->code))},
                     {"message", json_str(error->message)});
}

void json_copy(json_object *to, json_object *from, const char *const *names) {
    for (; *names; names++)
        if (json_member(from, *names))
            json_object_object_add(to, *names, json_object_get(json_member(from, *names)));
}

void json_merge(json_object *to, json_object *from) {
    if (!from)
        return;
    json_object_object_foreach (from, name, value)
        json_object_object_add(to, name, json_object_get(value));
}

json_object *json_without(json_object *object, const char *name) {
    json_object_object_add(object, name, NULL);
    return object;
}
