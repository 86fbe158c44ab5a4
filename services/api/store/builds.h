/* The tables `builds` and `build_lines`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define BUILD_ROW(X) \
    X(TEXT, id) X(TEXT, uuid) X(INTEGER, project_id) X(TEXT, template) X(JSON, tags) \
    X(INTEGER, cpus) X(INTEGER, memory_mib) X(TEXT, state) X(TEXT, reason) X(TEXT, step) \
    X(TEXT, created_at) X(TEXT, ended_at)
ROW_TYPE(BuildRow, BUILD_ROW);
#define BUILD_LINE_ROW(X) X(INTEGER, number) X(TEXT, time) X(TEXT, text)
ROW_TYPE(BuildLineRow, BUILD_LINE_ROW);
// clang-format on

DB_RUN(db_build_lines_add, (const char *id, int64_t lines_before, json_object *lines),
       "INSERT INTO build_lines (build_id, number, text) SELECT $1, $2::integer + number, text "
       "FROM json_array_elements_text($3) WITH ORDINALITY AS given (text, number)",
       id, NUMBER(lines_before), json_text(lines));

/* Yields a page of those after that number. */
DB_ROWS(db_build_lines, (const char *id, int64_t after), BuildLineRows,
        "SELECT number, time, text FROM build_lines WHERE build_id = $1 AND "
        "number > $2::bigint ORDER BY number LIMIT 500",
        id, NUMBER(after));

/* From that time on, or back from it. */
DB_ROWS(db_build_lines_from, (const char *id, const char *time, bool backward, int64_t limit),
        BuildLineRows,
        "SELECT number, time, text FROM build_lines WHERE build_id = $1 "
        "AND CASE WHEN $3::boolean THEN time <= $2 ELSE time >= $2 END "
        "ORDER BY CASE WHEN $3::boolean THEN -number ELSE number END LIMIT $4",
        id, time, BOOLEAN(backward), NUMBER(limit));

DB_RUN(db_build_end, (const char *id, const char *state, const char *reason, const char *step),
       "UPDATE builds SET state = $2, reason = $3, step = nullif($4, ''), ended_at = now() "
       "WHERE id = $1 AND state IN ('waiting', 'building')",
       id, state, reason, step);

DB_FLAG(db_build_begin, (const char *id),
        "UPDATE builds SET state = 'building', node = this_node() WHERE id = "
        "$1 AND state = 'waiting' RETURNING id",
        id);

DB_ROW(db_build_insert,
       (const char *id, int64_t project_id, const char *template, json_object *tags,
        json_object *sizes),
       BuildRow,
       "INSERT INTO builds (id, project_id, template, tags, cpus, memory_mib, state) "
       "SELECT $1, $2, $3, $4, cpus, memory_mib, 'waiting' "
       "FROM json_populate_record(NULL::builds, $5) RETURNING *",
       id, NUMBER(project_id), template, json_text(tags), json_text(sizes));

/* By its id, or by E2B's. */
int db_build_find(int64_t project_id, const char *id, BuildRow *ret, Error *error);

/* The newest. The template may be NULL. */
DB_ROWS(db_builds_list, (int64_t project_id, const char *template), BuildRows,
        "SELECT * FROM builds WHERE project_id = $1 AND ($2::text IS NULL OR template = $2) "
        "ORDER BY created_at DESC LIMIT 100",
        NUMBER(project_id), template);

/* Fails those that an earlier api left unfinished. */
DB_RUN(db_builds_fail_unfinished, (),
       "UPDATE builds SET state = 'failed', ended_at = now(), "
       "reason = 'api was restarted; the steps that had ended are cached' "
       "WHERE state = 'building' AND node = this_node()");

DB_RUN(db_builds_prune, (int64_t days),
       "DELETE FROM builds WHERE state <> 'building' AND created_at < now() "
       "- $1::integer * interval '1 day'",
       NUMBER(days));

DB_ROWS(db_builds_unfinished, (int64_t project_id), IdRows,
        "SELECT id FROM builds WHERE project_id = $1 AND (state = 'waiting' "
        "OR state = 'building' AND node = this_node())",
        NUMBER(project_id));

/* Yields its host, unless it has ended. */
DB_TEXT(db_build_node, (const char *id),
        "SELECT node FROM builds WHERE id = $1 AND ended_at IS NULL", id);
