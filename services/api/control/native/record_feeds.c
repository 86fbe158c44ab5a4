/* Reads a page of one kind of record, from the database or from a credd. */
#include "services/api/control/native/record_feeds.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/audit/command_texts.h"
#include "services/api/control/cluster/records.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/store/audit.h"
#include "services/api/wire/arguments.h"
#include "services/common/quantity.h"

#define PAGE_RECORDS 200

const char *const record_kinds[RECORD_KINDS] = {"action", "lifecycle", "egress", "secret"};

/* What another user has done outside any sandbox may name that user's snapshots and secrets. */
int chain_records_show(const Caller *caller, json_object *records, Error *error) {
    for (size_t i = json_length(records); !caller->rights.oversees && i-- > 0;) {
        json_object *record = json_object_array_get_idx(records, i);
        if (json_member(record, "user") && !json_member(record, "sandbox") &&
            !streq(json_string(record, "user"), caller->user))
            json_object_array_del_idx(records, i, 1);
    }
    return rows_keep_visible(caller, records, "sandbox", error) < 0
               ? -EIO
               : command_texts_apply(caller, records, error);
}

int lifecycle_events_show(const Caller *caller, json_object *events, Error *error) {
    if (rows_keep_visible(caller, events, "sandbox", error) < 0 ||
        rows_keep_visible(caller, events, "snapshot", error) < 0)
        return -EIO;
    JSON_FOREACH(event, events) {
        redact_quotes(caller, event, "reason");
    }
    return 0;
}

static int read_chain(const RecordQuery *query, bool actions, const char *host, const char *cursor,
                      json_object **ret, Error *error) {
    AUTO_JSON json_object *page = NULL;

    if (records_read_host(
            host,
            JSON_PACK({"scope", project_scope(&query->caller->project, query->sandbox)},
                      {"actions", json_boolean(actions)}, {"marks", json_boolean(true)},
                      {"cursor", json_str(cursor)}, {"since", json_str(query->since)},
                      {"backward", query->backward ? json_boolean(true) : NULL},
                      {"limit", json_int(PAGE_RECORDS)}),
            &page, error) < 0 ||
        chain_records_show(query->caller, json_member(page, "records"), error) < 0)
        return -EIO;
    JSON_FOREACH(record, json_member(page, "records")) {
        if (host)
            json_object_object_add(record, "node", json_str(host));
    }
    *ret = TAKE(page);
    return 0;
}

/* Takes the rows, whose numbers are their cursors. `newest` was the project's last number before
 * they were read. A last page ends there, so that what a filter has passed over is not read again.
 */
static json_object *page_of(json_object *rows, int64_t after, int64_t newest) {
    bool more = json_length(rows) == PAGE_RECORDS;

    JSON_FOREACH(row, rows) {
        after = json_integer(row, "number");
        json_object_object_add(row, "cursor", json_int(after));
    }
    return JSON_PACK({"records", rows},
                     {"cursor", json_int(more || after > newest ? after : newest)},
                     {"more", json_boolean(more)});
}

static int read_events(const RecordQuery *query, int64_t after, json_object **ret, Error *error) {
    int64_t project_id = query->caller->project.id;
    json_object *rows = NULL;
    int64_t newest = 0;

    if ((query->sandbox && db_events_last_number(project_id, NULL, &newest, error) < 0) ||
        (after == 0 && query->since &&
         db_events_last_number(project_id, query->since, &after, error) < 0) ||
        db_events_page(project_id, after, query->sandbox, PAGE_RECORDS, &rows, error) < 0)
        return -EIO;
    AUTO_JSON json_object *page = page_of(rows, after, newest);
    JSON_FOREACH(row, rows) {
        json_object_object_del(row, "number");
    }
    if (lifecycle_events_show(query->caller, rows, error) < 0)
        return -EIO;
    *ret = TAKE(page);
    return 0;
}

static int read_egress(const RecordQuery *query, int64_t after, json_object **ret, Error *error) {
    int64_t project_id = query->caller->project.id;
    json_object *rows = NULL;
    int64_t newest = 0;

    if ((query->since && db_egress_last_number(project_id, &newest, error) < 0) ||
        db_egress_records_page(project_id, query->sandbox, NUMBER(after), query->since,
                               PAGE_RECORDS, &rows, error) < 0)
        return -EIO;
    AUTO_JSON json_object *page = page_of(rows, after, newest);
    if (rows_keep_visible(query->caller, rows, "sandbox", error) < 0)
        return -EIO;
    *ret = TAKE(page);
    return 0;
}

/* Going backward, a position is the highest number that is still to be read. */
static int read_backward(const RecordQuery *query, RecordKind kind, int64_t last, json_object **ret,
                         Error *error) {
    const RecordSpan span = {query->caller->project.id, query->sandbox, query->since, PAGE_RECORDS};
    bool of_egress = kind == RECORD_EGRESS;
    json_object *rows = NULL;
    int64_t end = 0;

    if ((of_egress ? db_egress_last_number(span.project_id, &end, error)
                   : db_events_last_number(span.project_id, NULL, &end, error)) < 0 ||
        (of_egress ? db_egress_records_back : db_events_back)(span, MIN_OF(last, end), &rows,
                                                              error) < 0)
        return -EIO;
    bool more = json_length(rows) == PAGE_RECORDS;
    JSON_FOREACH(row, rows) {
        last = json_integer(row, "number") - 1;
        json_object_object_add(row, "cursor", json_int(last));
        if (!of_egress)
            json_object_object_del(row, "number");
    }
    AUTO_JSON json_object *page =
        JSON_PACK({"records", rows}, {"cursor", json_int(more ? last : 0)},
                  {"more", json_boolean(more)}, {"end", json_int(end)});
    if ((of_egress ? rows_keep_visible(query->caller, rows, "sandbox", error)
                   : lifecycle_events_show(query->caller, rows, error)) < 0)
        return -EIO;
    *ret = TAKE(page);
    return 0;
}

int record_feed_read(const RecordQuery *query, RecordKind kind, const char *host,
                     const char *cursor, json_object **ret, Error *error) {
    uint64_t after = 0;

    if (kind == RECORD_ACTION || kind == RECORD_SECRET)
        return read_chain(query, kind == RECORD_ACTION, host, cursor, ret, error);
    if (query_number("cursor", cursor, INT64_MAX, &after, error) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the cursor is not one that a record had");
    if (query->backward)
        return read_backward(query, kind, cursor ? (int64_t)after : INT64_MAX, ret, error);
    return (kind == RECORD_LIFECYCLE ? read_events : read_egress)(query, (int64_t)after, ret,
                                                                  error);
}
