/* Serves pages of all kinds of a project's records, newest first, and searches them. */
#include "services/api/control/native/native.h"
#include "services/api/control/native/record_merge.h"
#include "services/api/control/sandbox/listing.h"
#include "services/common/egress/ruleset.h"

/* After so many, a search answers with what it has, and the client asks for more. */
#define EXAMINED_MAX 5000
#define PAGE_BYTES (2 * MIB)

typedef struct Wanted {
    const char *text; /* or NULL */
    bool denied;
    uint64_t until; /* or 0 */
} Wanted;

/* Only values count, or "host" would be found in every request. */
// NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth
static bool contains(json_object *value, const char *text) {
    if (json_object_is_type(value, json_type_object)) {
        json_object_object_foreach (value, name, member)
            if (!streq(name, "time") && !streq(name, "number") && contains(member, text))
                return true;
        return false;
    }
    if (json_object_is_type(value, json_type_array)) {
        AUTO_BUFFER Buffer words = {0};
        JSON_FOREACH(item, value) {
            if (!json_object_is_type(item, json_type_string) && contains(item, text))
                return true;
            if (json_object_is_type(item, json_type_string))
                buffer_printf(&words, "%s ", json_object_get_string(item));
        }
        AUTO_JSON json_object *line = json_str(buffer_text(&words));
        return contains(line, text);
    }
    /* What the answer leaves out must not be guessed at either. */
    AUTO_FREE char *shown = must(strdup(value ? json_object_get_string(value) : ""));
    ids_shorten(shown);
    return strcasestr(shown, text);
}

static bool is_denial(RecordKind kind, json_object *record) {
    return kind == RECORD_EGRESS
               ? !json_flag(record, "allowed") && !streq(json_string(record, "reason"), REASON_ASK)
               : streq(json_string(record, "result"), "refused");
}

static bool is_wanted(const Wanted *wanted, RecordKind kind, json_object *record) {
    uint64_t time = 0;

    if (wanted->until)
        time_parse_exactly(json_string(record, "time"), &time, &(Error){0});
    return (!wanted->until || time < wanted->until) &&
           (!wanted->denied || is_denial(kind, record)) &&
           (!wanted->text || contains(record, wanted->text));
}

/* Returns whether there may be more. */
static int collect(Merge *merge, const Wanted *wanted, size_t limit, json_object *found,
                   Error *error) {
    RecordKind kind = RECORD_ACTION;
    json_object *record = NULL;
    size_t bytes = 0;

    for (size_t i = 0; i < EXAMINED_MAX && json_length(found) < limit && bytes < PAGE_BYTES; i++) {
        int r = merge_next(merge, &kind, &record, error);
        if (r <= 0)
            return r == -EAGAIN ? true : r;
        if (!is_wanted(wanted, kind, record))
            continue;
        bytes += strlen(json_text(record));
        json_object_array_add(found, JSON_PACK({"kind", json_str(record_kinds[kind])},
                                               {"record", json_object_get(record)}));
    }
    return true;
}

int route_record_search(Request *request, Error *error) {
    AUTO_JSON json_object *found = json_array();
    MergeOptions options = {.backward = true};
    AUTO_MERGE Merge merge = {0};
    const char *denied = NULL;
    const char *until = NULL;
    const char *size = NULL;
    Wanted wanted = {0};
    int64_t limit = 0;

    if (QUERY_UNPACK(request, error, FIELDS_MERGE(options),
                     FIELD_STRING("text", &wanted.text, OPTIONAL, 1, 256),
                     FIELD_STRING("denied", &denied, OPTIONAL, 0, 8),
                     FIELD_STRING("until", &until, OPTIONAL, 1, 64),
                     FIELD_STRING("limit", &size, OPTIONAL, 1, 20)) < 0 ||
        query_flag("denied", denied, &wanted.denied, error) < 0 ||
        (until && time_parse(until, &wanted.until, error) < 0) ||
        listing_parse_limit(size, &limit, error) < 0 ||
        merge_open(&merge, request, &options, error) < 0 || merge_begin_round(&merge, error) < 0)
        return -EINVAL;
    AUTO_FREE char *ends = options.cursor ? NULL : merge_cursor(&merge);

    int more = collect(&merge, &wanted, (size_t)limit, found, error);
    if (more < 0)
        return more == -ECANCELED ? 0 : more;
    AUTO_FREE char *next = more ? merge_cursor(&merge) : NULL;
    return respond_json(request, 200,
                        JSON_PACK({"records", TAKE(found)}, {"next_cursor", json_str(next)},
                                  {"follow_cursor", json_str(ends)},
                                  {"missing", merge_missing(&merge)}));
}
