/* The logs of sandboxes and of builds. */
#include "services/api/control/access/redaction.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/templates/builds.h"
#include "services/api/store/audit.h"

#define LOGS_MAX 1000
#define BUILD_LOGS_MAX 100
/* How many events a filter looks through. */
#define FILTERED_MAX 10000
#define UNIX_MS_MAX UINT64_C(253402300799000)

typedef struct LogQuery {
    const char *cursor, *size, *direction, *level, *search; /* as the client wrote them */
    char time[TIME_TEXT_SIZE];
    uint64_t limit;
    bool backward;
    bool above_info; /* entries are "info" or "error" */
} LogQuery;

#define FIELDS_LOG(query)                                                                          \
    FIELD_STRING("cursor", &(query)->cursor, OPTIONAL, 1, 20),                                     \
        FIELD_STRING("limit", &(query)->size, OPTIONAL, 1, 20),                                    \
        FIELD_STRING("direction", &(query)->direction, OPTIONAL, 1, 20),                           \
        FIELD_STRING("level", &(query)->level, OPTIONAL, 1, 20)

static int parse_query(LogQuery *query, const char *cursor_name, uint64_t most, Error *error) {
    const char *level = query->level ? query->level : "info";

    query->backward = streq(query->direction, "backward");
    query->above_info = streq(level, "warn") || streq(level, "error");
    if (!query->backward && !streq(query->direction, "forward"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"direction\" must be forward or backward");
    if (!query->above_info && !streq(level, "info") && !streq(level, "debug"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"level\" must be debug, info, warn or error");

    uint64_t ms = query->backward ? UNIX_MS_MAX : 0;
    query->limit = most;
    if (query_number(cursor_name, query->cursor, UNIX_MS_MAX, &ms, error) < 0 ||
        query_number("limit", query->size, most, &query->limit, error) < 0)
        return -EINVAL;
    time_format(ms * MSEC, query->time);
    return 0;
}

/* They are the sandbox's lifecycle events, and outlive it. A search sees only what its caller may.
 */
static int add_events(const Request *request, const LogQuery *query, json_object *entries,
                      Error *error) {
    AUTO_JSON json_object *rows = NULL;
    int64_t project_id = 0;

    if (request_project_of(request, request->ids[0], &project_id, error) < 0 ||
        db_events_as_log(project_id, request->ids[0], query->time, query->backward,
                         query->search || query->above_info ? FILTERED_MAX : (int64_t)query->limit,
                         &rows, error) < 0)
        return -EIO;
    for (size_t i = 0; i < json_length(rows) && json_length(entries) < query->limit; i++) {
        json_object *row =
            redact_quotes(&request->caller, json_object_array_get_idx(rows, i), "message");
        const char *message = json_string(row, "message");
        bool failed = json_flag(row, "failed");

        if ((failed || !query->above_info) && (!query->search || strstr(message, query->search)))
            json_object_array_add(
                entries, JSON_PACK({"timestamp", json_str(json_string(row, "time"))},
                                   {"level", json_str(failed ? "error" : "info")},
                                   {"message", json_str(message)}, {"fields", json_empty()}));
    }
    return 0;
}

int e2b_logs(Request *request, Error *error) {
    AUTO_JSON json_object *entries = json_array();
    LogQuery query = {.direction = "backward"};

    if (QUERY_UNPACK(request, error, FIELDS_LOG(&query),
                     FIELD_STRING("search", &query.search, OPTIONAL, 0, 256)) < 0 ||
        parse_query(&query, "cursor", LOGS_MAX, error) < 0 ||
        add_events(request, &query, entries, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, JSON_PACK({"logs", TAKE(entries)}));
}

int e2b_logs_v1(Request *request, Error *error) {
    AUTO_JSON json_object *entries = json_array();
    LogQuery query = {.direction = "forward"};

    if (QUERY_UNPACK(request, error, FIELD_STRING("start", &query.cursor, OPTIONAL, 1, 20),
                     FIELD_STRING("limit", &query.size, OPTIONAL, 1, 20)) < 0 ||
        parse_query(&query, "start", LOGS_MAX, error) < 0 ||
        add_events(request, &query, entries, error) < 0)
        return -EINVAL;

    json_object *lines = json_array();
    JSON_FOREACH(entry, entries) {
        json_object_array_add(lines,
                              JSON_PACK({"timestamp", json_str(json_string(entry, "timestamp"))},
                                        {"line", json_str(json_text(entry))}));
    }
    return respond_json(request, 200, JSON_PACK({"logs", lines}, {"logEntries", TAKE(entries)}));
}

json_object *e2b_describe_line(const BuildLineRow *line) {
    return JSON_PACK({"timestamp", json_str(line->time)}, {"level", json_str("info")},
                     {"message", json_str(line->text)});
}

/* There is one source, whichever is asked for. */
int e2b_build_logs(Request *request, Error *error) {
    AUTO_ROW BuildRow build = {0};
    AUTO_ROW BuildLineRows lines = {0};
    LogQuery query = {.direction = "forward"};

    if (QUERY_UNPACK(request, error, FIELDS_LOG(&query),
                     FIELD_STRING("source", &(const char *){NULL}, OPTIONAL, 1, 20)) < 0 ||
        parse_query(&query, "cursor", BUILD_LOGS_MAX, error) < 0 ||
        build_find(request->caller.project.id, request->ids[1], &build, error) < 0 ||
        db_build_lines_from(build.id, query.time, query.backward,
                            query.above_info ? 0 : (int64_t)query.limit, &lines, error) < 0)
        return -EINVAL;

    json_object *entries = json_array();
    for (size_t i = 0; i < lines.count; i++)
        json_object_array_add(entries, e2b_describe_line(&lines.items[i]));
    return respond_json(request, 200, JSON_PACK({"logs", entries}));
}
