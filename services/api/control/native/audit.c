/* Serves pages of a project's audit records, and verifies the chain. The gateway's records are in
 * the database, and the others are credd's. */
#include "services/api/store/audit.h"
#include "services/api/control/cluster/records.h"
#include "services/api/control/common/node.h"
#include "services/api/control/native/native.h"
#include "services/api/control/native/record_feeds.h"
#include "services/api/control/requests/privacy.h"
#include "services/common/clock.h"
#include "services/common/quantity.h"

#define PAGE_MAX 1000

/* Its texts are borrowed from the request. */
typedef struct Filter {
    const char *sandbox, *cursor, *since;
    uint64_t limit;
    char time[TIME_TEXT_SIZE];
} Filter;

static int read_filter(Request *request, Filter *filter, Error *error) {
    const char *limit = "1000";
    uint64_t since = 0;

    if (QUERY_UNPACK(request, error, FIELD_STRING("sandbox", &filter->sandbox, OPTIONAL, 1, 64),
                     FIELD_STRING("cursor", &filter->cursor, OPTIONAL, 1, RECORDS_CURSOR_MAX),
                     FIELD_STRING("since", &filter->since, OPTIONAL, 1, 64),
                     FIELD_STRING("limit", &limit, OPTIONAL, 1, 20)) < 0 ||
        (filter->sandbox && id_check(filter->sandbox, error) < 0) ||
        (filter->since && time_parse(filter->since, &since, error) < 0))
        return -EINVAL;
    if (parse_count(limit, &filter->limit, error) < 0 || filter->limit < 1 ||
        filter->limit > PAGE_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"limit\" must be from 1 to %d", PAGE_MAX);
    filter->since = since ? time_format(since, filter->time) : NULL;
    return 0;
}

int route_audit_egress(Request *request, Error *error) {
    Filter filter = {.cursor = "0"};
    json_object *rows = NULL;

    if (read_filter(request, &filter, error) < 0)
        return -EINVAL;
    if (strlen(filter.cursor) > 18 || filter.cursor[strspn(filter.cursor, "0123456789")])
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the cursor is not one that a page gave");
    if (db_egress_records_page(request->caller.project.id, filter.sandbox, filter.cursor,
                               filter.since, (int64_t)filter.limit, &rows, error) < 0)
        return -EIO;

    size_t count = json_length(rows);
    json_object *last =
        count ? json_member(json_object_array_get_idx(rows, count - 1), "number") : NULL;
    AUTO_JSON json_object *page =
        JSON_PACK({"records", rows}, {"cursor", json_str(last ? json_text(last) : filter.cursor)},
                  {"more", json_boolean(count == filter.limit)});
    return rows_keep_visible(&request->caller, rows, "sandbox", error) < 0
               ? -EIO
               : respond_json(request, 200, TAKE(page));
}

static int read_chain(Request *request, bool actions, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    Filter filter = {0};

    if (read_filter(request, &filter, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *params =
        JSON_PACK({"scope", project_scope(&request->caller.project, filter.sandbox)},
                  {"actions", json_boolean(actions)}, {"cursor", json_str(filter.cursor)},
                  {"since", json_str(filter.since)}, {"limit", json_int((int64_t)filter.limit)});
    if ((in_cluster() ? records_read(params, &answer.result, error)
                      : daemon_call(CREDD, "audit.read", TAKE(params), NULL, &answer, error)) < 0 ||
        chain_records_show(&request->caller, json_member(answer.result, "records"), error) < 0)
        return -EINVAL;
    return respond_json(request, 200, TAKE(answer.result));
}

int route_audit_secrets(Request *request, Error *error) {
    return read_chain(request, false, error);
}

int route_audit_actions(Request *request, Error *error) {
    return read_chain(request, true, error);
}

int route_audit_verify(Request *request, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    int r = daemon_call(CREDD_AT_LENGTH, "audit.verify", NULL, NULL, &answer, error);
    if (r >= 0)
        respond_json(request, 200, TAKE(answer.result));
    return r;
}
