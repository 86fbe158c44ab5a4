/* What is recorded in the database: egress, lifecycle events, and commands. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define ATTEMPTS_ROW(X) \
    X(TEXT, kind) X(TEXT, host) X(INTEGER, port) X(TEXT, scheme) X(TEXT, method) X(FLAG, denied) \
    X(FLAG, unread) X(TEXT, first) X(TEXT, last) X(JSON, paths)
ROW_TYPE(AttemptsRow, ATTEMPTS_ROW);
#define RUNNING_COMMAND_ROW(X) X(TEXT, id) X(INTEGER, began) X(JSON, record)
ROW_TYPE(RunningCommandRow, RUNNING_COMMAND_ROW);
// clang-format on

#define EGRESS_COLUMNS                                                                             \
    "time, sandbox, kind, allowed, host, port, scheme, method, path, address, rule, reason, count"

/* A trigger admits one writer at a time, so numbers become visible in order, and a cursor skips
 * nothing. The new ones also become facts, each of so few that it fits in a record of the chain. */
DB_RUN(db_egress_records_add, (json_object * records),
       "WITH added AS (INSERT INTO egress_records (origin, project_id, " EGRESS_COLUMNS ") "
       "    SELECT origin, project_id, " EGRESS_COLUMNS
       "    FROM json_populate_recordset(NULL::egress_records, $1) "
       "    ON CONFLICT DO NOTHING RETURNING *) "
       "INSERT INTO facts (project_id, sandbox, fact, details) "
       "SELECT project_id, sandbox, 'egress', "
       "    json_build_object('decisions', json_agg(decision ORDER BY number)) "
       "FROM (SELECT project_id, sandbox, number, jsonb_strip_nulls(to_jsonb(added) - "
       "          '{number,origin,project_id,sandbox}'::text[]) || "
       "          jsonb_build_object('time', time_text(time)) AS decision, "
       "          (row_number() OVER (PARTITION BY sandbox ORDER BY number) - 1) / 12 AS batch "
       "      FROM added) decisions GROUP BY project_id, sandbox, batch ORDER BY min(number)",
       json_text(records));

/* Yields how many it has deleted, which is at most 10000. */
DB_INTEGER(db_egress_records_prune, (int64_t days),
           "WITH gone AS (DELETE FROM egress_records WHERE number IN ("
           "        SELECT number FROM egress_records ORDER BY number LIMIT 10000) "
           "    AND time < now() - $1::integer * interval '1 day' RETURNING 1) "
           "SELECT count(*) FROM gone",
           NUMBER(days));

/* The sandbox and the time may be NULL. */
int db_egress_records_page(int64_t project_id, const char *sandbox, const char *after,
                           const char *since, int64_t limit, json_object **ret, Error *error);

typedef struct RecordSpan {
    int64_t project_id;
    const char *sandbox, *since; /* may be NULL */
    int64_t limit;
} RecordSpan;

/* Each yields the record with that number and those before it, newest first. */
int db_egress_records_back(RecordSpan span, int64_t last, json_object **ret, Error *error);
int db_events_back(RecordSpan span, int64_t last, json_object **ret, Error *error);

/* Yields the "allowed" and "denied" attempts in each "step" of so many seconds from that time on.
 * An upstream record that has passed repeats another, and what waits is not denied. The viewer is
 * NULL for one who oversees. */
DB_LIST(db_egress_tally,
        (int64_t project_id, const char *viewer, const char *since, int64_t seconds),
        "SELECT floor(extract(epoch FROM time - $3::timestamptz) / $4::bigint)::bigint AS step, "
        "    sum(count) FILTER (WHERE allowed AND kind <> 'upstream') AS allowed, "
        "    sum(count) FILTER (WHERE NOT allowed AND reason <> '" REASON_ASK "') AS denied "
        "FROM egress_records LEFT JOIN owners ON id = sandbox WHERE project_id = $1 "
        "AND time >= $3 AND ($2::text IS NULL OR " OPEN_TO("$2") ") GROUP BY 1",
        NUMBER(project_id), viewer, since, NUMBER(seconds));

DB_INTEGER(db_egress_last_number, (int64_t project_id),
           "SELECT max(number) AS number FROM egress_records WHERE project_id = $1",
           NUMBER(project_id));

/* Yields its host. */
DB_TEXT(db_egress_last_denied, (int64_t project_id, const char *sandbox),
        "SELECT host FROM egress_records WHERE project_id = $1 AND sandbox = $2 AND NOT allowed "
        "AND kind <> 'upstream' AND host IS NOT NULL ORDER BY number DESC LIMIT 1",
        NUMBER(project_id), sandbox);

/* Yields what it has tried, grouped by the rule that would allow it. A request says more than its
 * connection does, and that more than its lookup. A record without its whole path stands for any
 * that starts so. */
DB_ROWS(db_egress_attempts, (int64_t project_id, const char *sandbox), AttemptsRows,
        "WITH tried AS ("
        "    SELECT kind, host, port, scheme, method, NOT bool_and(allowed) AS denied, "
        "        bool_or(starts_with(reason, '" REASON_UNREAD "')) AS unread, "
        "        min(coalesce(path, '/') COLLATE \"C\") AS first, "
        "        max(coalesce(path, '/') COLLATE \"C\") AS last, "
        "        CASE WHEN bool_and(coalesce(octet_length(path), 300) < 300) "
        "             THEN to_json((array_agg(DISTINCT path))[1:5]) END AS paths "
        "    FROM egress_records WHERE project_id = $1 AND sandbox = $2 AND kind <> 'upstream' "
        "      AND (allowed OR reason = '" REASON_NO_RULE "' "
        "           OR starts_with(reason, '" REASON_UNREAD "')) "
        "      AND reason <> '" REASON_SECRET "' "
        "    GROUP BY 1, 2, 3, 4, 5, split_part(path, '/', 2)) "
        "SELECT * FROM tried t WHERE NOT EXISTS (SELECT FROM tried finer WHERE finer.host = t.host "
        "    AND (t.kind = 'lookup' AND finer.kind <> 'lookup' "
        "         OR t.kind = 'connection' AND finer.kind = 'request' AND finer.port = t.port "
        "            AND NOT t.unread)) "
        "ORDER BY host, port, method, first LIMIT 1000",
        NUMBER(project_id), sandbox);

DB_RUN(db_events_prune, (int64_t days),
       "DELETE FROM events WHERE time < now() - $1::integer * interval '1 day'", NUMBER(days));

/* The time may be NULL. */
DB_INTEGER(db_events_last_number, (int64_t project_id, const char *before),
           "SELECT max(number) AS number FROM events WHERE project_id = $1 "
           "AND time < coalesce($2::timestamptz, 'infinity')",
           NUMBER(project_id), before);

DB_LIST(db_events_page, (int64_t project_id, int64_t after, const char *sandbox, int64_t limit),
        "SELECT number, time, type, sandbox, snapshot, reason FROM events WHERE project_id = $1 "
        "AND number > $2 AND ($3::text IS NULL OR sandbox = $3) ORDER BY number LIMIT $4",
        NUMBER(project_id), NUMBER(after), sandbox, NUMBER(limit));

/* From that time on, or back from it. */
DB_LIST(db_events_as_log,
        (int64_t project_id, const char *sandbox, const char *time, bool backward, int64_t limit),
        "SELECT time, replace(type, '.', ' ') || coalesce(' ' || snapshot, '') || "
        "       coalesce(': ' || reason, '') AS message, type = 'sandbox.failed' AS failed "
        "FROM events WHERE project_id = $1 AND sandbox = $2 "
        "AND CASE WHEN $4::boolean THEN time <= $3 ELSE time >= $3 END "
        "ORDER BY CASE WHEN $4::boolean THEN -number ELSE number END LIMIT $5",
        NUMBER(project_id), sandbox, time, BOOLEAN(backward), NUMBER(limit));

/* A command that has been run within the hour writes nothing, and so waits for no disk. */
DB_RUN(db_command_texts_add, (json_object * rows),
       "INSERT INTO command_texts (project_id, digest, text) "
       "SELECT DISTINCT project_id, digest, text "
       "FROM json_populate_recordset(NULL::command_texts, $1) new WHERE NOT EXISTS ("
       "    SELECT FROM command_texts WHERE (project_id, digest) = (new.project_id, new.digest) "
       "    AND used_at > now() - interval '1 hour') ORDER BY project_id, digest "
       "ON CONFLICT (project_id, digest) DO UPDATE SET number = DEFAULT, used_at = DEFAULT",
       json_text(rows));

DB_INTEGER(db_command_texts_prune, (int64_t days, int64_t limit),
           "WITH gone AS (DELETE FROM command_texts WHERE number IN ("
           "        SELECT number FROM command_texts ORDER BY number LIMIT $2) "
           "    AND used_at < now() - ($1::integer + 2) * interval '1 day' RETURNING 1) "
           "SELECT count(*) FROM gone",
           NUMBER(days), NUMBER(limit));

/* Takes an object whose names are digests, and yields the texts under those names. */
DB_VALUE(db_command_texts_find, (int64_t project_id, json_object *digests),
         "SELECT json_object_agg(digest, text) AS texts FROM command_texts "
         "WHERE project_id = $1 AND digest IN (SELECT json_object_keys($2))",
         NUMBER(project_id), json_text(digests));

DB_RUN(db_running_commands_update, (json_object * begun, json_object *ended),
       "WITH gone AS (DELETE FROM running_commands "
       "    WHERE id IN (SELECT json_array_elements_text($2))) "
       "INSERT INTO running_commands (id, began, record) SELECT id, began, record::json "
       "FROM json_to_recordset($1) new (id text, began bigint, record text) "
       "ON CONFLICT DO NOTHING",
       json_text(begun), json_text(ended));

DB_ROWS(db_running_commands_take_lost, (), RunningCommandRows,
        "DELETE FROM running_commands WHERE node NOT IN ("
        "    SELECT name FROM nodes WHERE NOT lost) RETURNING record");

DB_ROWS(db_running_commands_list, (), RunningCommandRows,
        "SELECT * FROM running_commands WHERE node = this_node()");

DB_RUN(db_allowances_save, (const char *spent),
       "INSERT INTO record_allowances VALUES (this_node(), $1) "
       "ON CONFLICT (node) DO UPDATE SET spent = excluded.spent",
       spent);

DB_VALUE(db_allowances_load, (), "SELECT spent FROM record_allowances WHERE node = this_node()");
