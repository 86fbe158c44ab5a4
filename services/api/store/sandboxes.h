/* The table `sandboxes`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
/* A page's rows also have `cursor` and `more`. `pool` is not stored: a create may use that pool. */
#define SANDBOX_ROW(X) \
    X(TEXT, id) X(INTEGER, project_id) X(TEXT, state) X(TEXT, reason) X(TEXT, template) \
    X(TEXT, template_id) X(TEXT, base_id) X(TEXT, snapshot_id) X(TEXT, forked_from) \
    X(INTEGER, cpus) X(INTEGER, memory_mib) X(INTEGER, disk_mib) X(TEXT, engine) X(JSON, env) \
    X(JSON, labels) X(JSON, image) X(JSON, mounts) X(JSON, e2b) X(JSON, egress) \
    X(TEXT, egress_origin) X(JSON, secrets) X(JSON, secret_history) \
    X(INTEGER, secret_rate_per_minute) X(FLAG, owns_secrets) X(TEXT, port_token) \
    X(TEXT, envd_token) X(TEXT, idempotency_key) X(TEXT, request_sha256) X(TEXT, made_by) \
    X(TEXT, created_at) X(TEXT, expires_at) X(TEXT, lifetime_action) X(INTEGER, wake_lifetime_ms) \
    X(INTEGER, idle_timeout_ms) X(TEXT, idle_action) X(FLAG, auto_wake) \
    X(INTEGER, unattended_timeout_ms) X(TEXT, quarantined_at) X(TEXT, quarantine_snapshot) \
    X(FLAG, helper) X(FLAG, unfrozen) X(FLAG, owes_seed) X(FLAG, owes_volumes) \
    X(FLAG, awaits_storage) X(TEXT, node) X(INTEGER, generation) X(TEXT, arriving) X(TEXT, home) \
    X(TEXT, retained_until) X(TEXT, name) X(TEXT, owner) X(JSON, shared_with) X(TEXT, orphaned) \
    X(FLAG, watched) X(JSON, decoys) X(INTEGER, sent_bytes) X(TEXT, trip) X(TEXT, tripped) \
    X(JSON, narrowed) X(TEXT, origin_version) X(TEXT, cursor) X(FLAG, more) X(TEXT, pool) \
    X(FLAG, examines)
ROW_TYPE(SandboxRow, SANDBOX_ROW);
#define SECRET_LIST_ROW(X) X(INTEGER, project_id) X(TEXT, sandbox) X(JSON, secrets)
ROW_TYPE(SecretListRow, SECRET_LIST_ROW);
// clang-format on

/* Those that may change. */
#define SANDBOX_COLUMNS                                                                            \
    "project_id, state, reason, base_id, snapshot_id, engine, env, labels, egress, secrets, "      \
    "secret_rate_per_minute, idempotency_key, request_sha256, idle_timeout_ms, idle_action, "      \
    "auto_wake, expires_at, lifetime_action, wake_lifetime_ms, owns_secrets, e2b, image, "         \
    "egress_origin, secret_history, unattended_timeout_ms, created_at, name, owner, "              \
    "decoys, sent_bytes, narrowed"
#define SANDBOX_AMENDABLE                                                                          \
    SANDBOX_COLUMNS                                                                                \
    ", port_token, quarantined_at, quarantine_snapshot, home, owes_seed, unfrozen, "               \
    "awaits_storage, owes_volumes, retained_until, cpus, memory_mib, disk_mib, shared_with, "      \
    "orphaned, watched, trip, tripped, template, origin_version"

/* For CHANGE() and CHANGES(). CLEAR() makes the column null, which is how the flags `helper`,
 * `unfrozen`, `owes_seed`, `owes_volumes` and `awaits_storage` are turned off. */
#define SET(column, value) SET_IN(SandboxRow, column, value)
#define CLEAR(column)                                                                              \
    { COLUMN_OF(&(SandboxRow){0}, column), NULL, true }

DB_ROWS(db_secret_lists_unpinned, (), SecretListRows,
        "SELECT * FROM (SELECT project_id, id AS sandbox, secrets FROM sandboxes "
        "    UNION ALL SELECT id, NULL, e2b -> 'secrets' FROM projects) lists "
        "WHERE project_id IS NOT NULL AND secrets @? '$[*] ? (!exists(@.id))'");

/* Changes a sandbox's list, or without one the project's for E2B, unless that has changed. */
int db_secret_list_replace(const SecretListRow *row, const char *before, Error *error);
/* Yields no row if the template has gone. */
int db_sandbox_insert(const SandboxRow *row, SandboxRow *ret, Error *error);

/* Takes CHANGES(). Yields no row if the sandbox has moved since that generation. */
DB_ROW(db_sandbox_update, (const char *id, json_object *columns, int64_t generation), SandboxRow,
       "WITH used AS (UPDATE bases SET used_at = now() WHERE id = $2::json ->> 'base_id') "
       "UPDATE sandboxes s SET (" SANDBOX_AMENDABLE ") = (SELECT " SANDBOX_AMENDABLE
       " FROM json_populate_record(s, $2::json)) "
       "WHERE id = $1 AND node = this_node() AND generation = $3 RETURNING *",
       id, json_text(columns), NUMBER(generation));

/* The lock waits for the write in question, if that is still going on. */
DB_ROW(db_sandbox_get_locked, (const char *id), SandboxRow,
       "SELECT * FROM sandboxes WHERE id = $1 FOR SHARE", id);

DB_RUN(db_sandbox_delete, (const char *id),
       "DELETE FROM sandboxes WHERE id = $1 AND node = this_node()", id);

/* The lock waits for any statement of the last api's that is still being committed. */
DB_ROWS(db_sandboxes_of_this_node, (), SandboxRows,
        "SELECT * FROM sandboxes WHERE node = this_node() FOR SHARE");

/* All but the project and the viewer are optional. */
typedef struct Listing {
    int64_t project_id;
    const char *limit, *cursor; /* as the client wrote them */
    json_object *labels;
    const char *states; /* an array of SQL's */
    const char *template;
    const char *match;  /* a name, or the start of an id */
    const char *search; /* a part of an id, a name, a template or an owner */
    const char *forked_from;
    const char *created_after;
    bool newest_first;
    const char *viewer; /* a user's name, or "" */
    bool oversees;      /* it also yields what is not open to the viewer */
    const char *owner;  /* only that user's, or with "" only those that have no owner */
} Listing;

/* Yields the rows that follow that time of creation and id. */
int db_sandboxes_page(const Listing *listing, int64_t time, const char *id, int64_t limit,
                      SandboxRows *ret, Error *error);

/* The viewer is NULL for one who oversees. */
DB_LIST(db_sandboxes_count, (int64_t project_id, const char *viewer),
        "SELECT state, count(*) FROM sandboxes WHERE project_id = $1 AND helper IS NULL "
        "AND ($2::text IS NULL OR " OPEN_TO("$2") ") GROUP BY 1 ORDER BY 1",
        NUMBER(project_id), viewer);

/* Also of one that has been deleted, as long as it has events. */
DB_INTEGER(db_sandbox_owner, (const char *id),
           "SELECT coalesce((SELECT project_id FROM sandboxes WHERE id = $1), "
           "    (SELECT project_id FROM events WHERE sandbox = $1 LIMIT 1)) AS project_id",
           id);

DB_LIST(
    db_sandboxes_page_for_root,
    (PageSpan page, json_object *labels, const char *states, const char *owner),
    "SELECT s.id, s.name, owner, o.name AS organisation, p.name AS project, state, template, cpus, "
    "    memory_mib, disk_mib, engine, nullif(node, '') AS node, s.created_at, cursor "
    "FROM (SELECT *, " LISTING_CURSOR " AS cursor FROM sandboxes "
    "      WHERE (created_at, id) > " LISTING_PLACE ") s, " WITH_OWNERS
    " WHERE p.id = s.project_id AND helper IS NULL AND labels @> $4 "
    "AND ($5::text[] IS NULL OR state = ANY ($5)) AND ($6::text IS NULL OR owner = $6) "
    "ORDER BY s.created_at, s.id LIMIT $1",
    NUMBER(page.limit), NUMBER(page.time), page.id, labels ? json_text(labels) : "{}", states,
    owner);

DB_TEXT(db_sandbox_named, (int64_t project_id, const char *owner, const char *name),
        "SELECT id FROM sandboxes WHERE project_id = $1 AND name = $3 AND state <> 'deleting' "
        "AND coalesce(owner, '') = $2",
        NUMBER(project_id), owner, name);

/* Yields only `id`, `node` and `request_sha256`. */
DB_ROW(db_sandbox_find_by_idempotency_key, (int64_t project_id, const char *key), SandboxRow,
       "SELECT id, node, request_sha256 FROM sandboxes "
       "WHERE project_id = $1 AND idempotency_key = $2",
       NUMBER(project_id), key);

/* Yields its host, unless that is this one. */
DB_TEXT(db_sandbox_other_node, (const char *id),
        "SELECT node FROM sandboxes WHERE id = $1 AND node <> this_node()", id);

/* Yields only `node` and `project_id`. */
DB_ROW(db_sandbox_locate, (const char *id), SandboxRow,
       "SELECT node, project_id FROM sandboxes WHERE id = $1", id);

DB_RUN(db_sandbox_move,
       (const char *id, int64_t generation, const char *node, const char *arriving),
       "UPDATE sandboxes SET node = $3, generation = generation + 1, arriving = $4, "
       "    home = nullif(home, $3) "
       "WHERE id = $1 AND node = this_node() AND generation = $2 "
       "AND state IN ('suspended', 'failed')",
       id, NUMBER(generation), node, arriving);

DB_RUN(db_sandbox_mark_arrived, (const char *id, int64_t generation),
       "UPDATE sandboxes SET arriving = NULL WHERE id = $1 AND generation = $2", id,
       NUMBER(generation));

/* Without an id, yields any of them. */
int db_sandboxes_arriving(const char *id, SandboxRows *ret, Error *error);

DB_ROWS(db_sandboxes_to_give_back, (), IdRows,
        "SELECT id FROM sandboxes WHERE node = this_node() AND home IS NOT NULL "
        "AND home IN (SELECT name FROM nodes n WHERE NOT lost AND NOT is_overdue(n))");

DB_RUN(db_sandboxes_mark_running, (json_object * ids),
       "UPDATE sandboxes SET state = 'running' "
       "WHERE id IN (SELECT json_array_elements_text($1)) "
       "AND node = this_node() AND state = 'creating'",
       json_text(ids));

/* Yields the id of a sandbox on another host that has one of those volumes. */
DB_TEXT(db_sandbox_elsewhere_with_volume, (json_object * mounts),
        "SELECT s.id FROM sandboxes s, json_array_elements(s.mounts) theirs, "
        "json_array_elements($1) ours "
        "WHERE s.mounts IS NOT NULL AND (s.node <> this_node() OR s.arriving IS NOT NULL) "
        "AND s.state <> 'deleting' "
        "AND theirs ->> 'id' = ours ->> 'id' LIMIT 1",
        json_text(mounts));

DB_ROWS(db_sandboxes_made_by, (const char *mark), SandboxRows,
        "SELECT * FROM sandboxes WHERE made_by = $1 "
        "AND state NOT IN ('creating', 'deleting') ORDER BY id",
        mark);
