/* The table `sinks`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define SINK_ROW(X) \
    X(TEXT, id) X(INTEGER, project_id) X(TEXT, name) X(TEXT, kinds) X(FLAG, is_chat) \
    X(TEXT, cursor) X(FLAG, authorised) X(TEXT, failure) X(FLAG, abandoned) X(FLAG, is_here) \
    X(TEXT, version)
ROW_TYPE(SinkRow, SINK_ROW);
// clang-format on

/* Yields the id of the sink with that name, which is the given one if it is new. */
DB_TEXT(db_sink_reserve, (int64_t project_id, const char *name, const char *id),
        "INSERT INTO sinks (project_id, name, id) VALUES ($1, $2, $3) "
        "ON CONFLICT (project_id, name) DO UPDATE SET changed_at = now() RETURNING id",
        NUMBER(project_id), name, id);

/* Takes "id", "version", "kinds", "is_chat", "key_id", "user_id" and "cursor". One that was ready
 * keeps its own cursor, unless it `rewinds`. Returns whether the row was still there. */
DB_FLAG(
    db_sink_activate, (json_object * wanted, bool rewinds),
    "UPDATE sinks s SET ready = true, version = w.version, kinds = w.kinds, is_chat = w.is_chat, "
    "    user_id = nullif(w.user_id, 0), "
    "    key_id = (SELECT id FROM keys WHERE id = w.key_id "
    "        AND (good_until IS NULL OR user_id IS NULL)), "
    "    cursor = CASE WHEN s.ready AND NOT $2 THEN s.cursor ELSE w.cursor END "
    "FROM json_populate_record(NULL::sinks, $1) w WHERE s.id = w.id RETURNING s.id",
    json_text(wanted), BOOLEAN(rewinds));

/* Returns whether there is such a sink. */
DB_FLAG(db_sink_deactivate, (int64_t project_id, const char *name),
        "UPDATE sinks SET ready = false, changed_at = now() WHERE project_id = $1 AND name = $2 "
        "RETURNING id",
        NUMBER(project_id), name);

DB_RUN(db_sink_delete, (int64_t project_id, const char *name),
       "DELETE FROM sinks WHERE project_id = $1 AND name = $2", NUMBER(project_id), name);

/* Yields them as the API shows them. The name may be NULL for all. */
DB_LIST(db_sinks_describe, (int64_t project_id, const char *name),
        "SELECT name, created_at, key_id AS key, "
        "    (SELECT name FROM users WHERE id = user_id) AS user, delivered, "
        "    nullif(rejected, 0) AS rejected, delivered_at, failing_since, failure "
        "FROM sinks WHERE project_id = $1 AND ready AND coalesce(name = $2, true) ORDER BY name",
        NUMBER(project_id), name);

/* Sending */

#define OF_NO_LIVE_HOST                                                                            \
    "NOT EXISTS (SELECT FROM nodes n WHERE n.name = s.node AND NOT n.lost AND NOT is_overdue(n))"

/* Yields this host's, and those that it may claim. One is abandoned if a change to it has been cut
 * short, or its project has been removed. */
DB_ROWS(db_sinks_to_tend, (), SinkRows,
        "SELECT s.id, project_id, s.name, node = this_node() AS is_here, "
        "    NOT ready OR p.removed_at IS NOT NULL AS abandoned "
        "FROM sinks s JOIN projects p ON p.id = project_id "
        "WHERE (node = this_node() OR " OF_NO_LIVE_HOST ") "
        "AND (ready OR changed_at < now() - interval '10 minutes')");

/* Of hosts that try at once, only one gets it. */
DB_RUN(db_sink_claim, (const char *id),
       "UPDATE sinks s SET node = this_node() WHERE id = $1 AND " OF_NO_LIVE_HOST, id);

/* Yields no row unless this host is to send. */
DB_ROW(db_sink_due, (const char *id), SinkRow,
       "SELECT id, project_id, name, version, kinds, is_chat, cursor, failure, is_authorised(s) AS "
       "authorised "
       "FROM sinks s WHERE id = $1 AND ready AND node = this_node()",
       id);

/* It does nothing if the cursor has been moved since the row was read. */
DB_RUN(db_sink_advance, (const SinkRow *row, const char *cursor, int64_t count, int64_t rejected),
       "UPDATE sinks SET cursor = $3, delivered = delivered + $4 - $5, rejected = rejected + $5, "
       "    delivered_at = CASE WHEN $4::bigint > 0 THEN now() ELSE delivered_at END, "
       "    failure = NULL, failing_since = NULL WHERE id = $1 AND cursor = $2",
       row->id, row->cursor, cursor, NUMBER(count), NUMBER(rejected));

DB_RUN(db_sink_fail, (const char *id, const char *failure),
       "UPDATE sinks SET failure = $2, failing_since = coalesce(failing_since, now()) "
       "WHERE id = $1 AND ready",
       id, failure);
