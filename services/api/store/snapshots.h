/* The table `snapshots`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
/* `seal` is volumed's fingerprint of the files. Only a page's rows have `cursor`. */
#define SNAPSHOT_ROW(X) \
    X(TEXT, id) X(INTEGER, project_id) X(TEXT, sandbox_id) X(FLAG, listed) X(TEXT, name) \
    X(TEXT, template) X(INTEGER, cpus) X(INTEGER, memory_mib) X(INTEGER, disk_mib) X(JSON, image) \
    X(JSON, mounts) X(TEXT, without_memory) X(FLAG, unfrozen) X(TEXT, engine) \
    X(TEXT, engine_version) X(TEXT, cpu) X(TEXT, host_kernel) X(TEXT, seal) X(TEXT, made_by) \
    X(TEXT, node) X(TEXT, created_at) X(TEXT, expires_at) X(TEXT, cursor) \
    X(TEXT, owner) X(JSON, shared_with) X(JSON, narrowed) X(JSON, decoys) \
    X(TEXT, origin_version)
ROW_TYPE(SnapshotRow, SNAPSHOT_ROW);
#define SNAPSHOT_COUNT_ROW(X) X(INTEGER, count) X(FLAG, taken)
ROW_TYPE(SnapshotCountRow, SNAPSHOT_COUNT_ROW);
// clang-format on

#define UNLIST "UPDATE snapshots SET listed = false, name = NULL WHERE listed AND "
#define SNAPSHOT_COLUMNS                                                                           \
    "id, project_id, sandbox_id, listed, name, template, cpus, memory_mib, disk_mib, "             \
    "without_memory, unfrozen, engine, engine_version, cpu, seal, expires_at, image, made_by, "    \
    "mounts, host_kernel, owner, narrowed, decoys"
/* The project $1's with the id $2. A name stands for the user $3's own, or else for the project's,
 * or else for one that is shared. */
#define TITLED_SNAPSHOT                                                                            \
    "FROM snapshots WHERE project_id = $1 AND listed AND (id = $2 OR name = $2 AND " OPEN_TO(      \
        "$3") ") ORDER BY id <> $2, coalesce(owner, '') <> $3, owner IS NOT NULL, created_at "     \
              "LIMIT 1"

DB_TEXT(db_snapshot_made_by, (const char *mark),
        "SELECT id FROM snapshots WHERE made_by = $1 AND listed "
        "AND coalesce(expires_at > now(), true)",
        mark);

DB_ROW(db_snapshot_find, (int64_t project_id, const char *title, const char *user), SnapshotRow,
       "SELECT * " TITLED_SNAPSHOT, NUMBER(project_id), title, user);

DB_ROW(db_snapshot_get, (const char *id), SnapshotRow, "SELECT * FROM snapshots WHERE id = $1", id);

/* Without a viewer, it yields everyone's. */
DB_ROWS(db_snapshots_page,
        (int64_t project_id, PageSpan page, const char *sandbox, const char *viewer), SnapshotRows,
        "SELECT *, " LISTING_CURSOR " AS cursor FROM snapshots WHERE listed AND project_id = $1 "
        "AND (created_at, id) > " LISTING_PLACE " AND ($4::text IS NULL OR sandbox_id = $4) "
        "AND ($6::text IS NULL OR " OPEN_TO("$6") ") ORDER BY created_at, id LIMIT $5",
        NUMBER(project_id), NUMBER(page.time), page.id, sandbox, NUMBER(page.limit), viewer);

/* Adds a name to those that it is shared with, or takes it away. */
DB_ROW(db_snapshot_share, (const char *id, const char *name, bool adds), SnapshotRow,
       "UPDATE snapshots SET shared_with = nullif((coalesce(shared_with, '[]') - $2::text) || "
       "    CASE WHEN $3 THEN jsonb_build_array($2::text) ELSE '[]' END, '[]') "
       "WHERE id = $1 RETURNING *",
       id, name, BOOLEAN(adds));

/* If its name is taken, the start of its id goes on the end. */
DB_ROW(db_snapshot_hand_over, (const char *id, const char *owner), SnapshotRow,
       "UPDATE snapshots s SET owner = $2, name = CASE WHEN EXISTS (SELECT FROM snapshots "
       "    WHERE (project_id, name, owner) = (s.project_id, s.name, $2) AND id <> $1) "
       "    THEN left(name, 56) || '-' || left(id, 6) ELSE name END WHERE id = $1 RETURNING *",
       id, owner);

/* Yields the sandbox's id if that is the snapshot of its quarantine. */
DB_TEXT(db_snapshot_quarantine_holder, (const char *sandbox, const char *id),
        "SELECT id FROM sandboxes WHERE id = $1 AND quarantine_snapshot = $2", sandbox, id);

/* These three yield the project of each snapshot that they have unlisted. */
DB_ROWS(db_snapshot_unlist, (const char *id), IdRows, UNLIST "id = $1 RETURNING project_id", id);

DB_ROWS(db_snapshots_unlist_expired, (), IdRows, UNLIST "expires_at <= now() RETURNING project_id");

DB_ROWS(db_snapshot_unlist_named, (int64_t project_id, const char *name, const char *owner), IdRows,
        UNLIST "project_id = $1 AND name = $2 AND coalesce(owner, '') = $3 RETURNING project_id",
        NUMBER(project_id), name, owner);

DB_RUN(db_snapshot_rename, (const char *id, const char *name),
       "UPDATE snapshots SET name = $2 WHERE id = $1", id, name);

/* Also yields whether the name is `taken`. */
DB_ROW(db_snapshots_count, (int64_t project_id, const char *name, const char *owner),
       SnapshotCountRow,
       "SELECT count(*), bool_or(name = $2 AND owner IS NOT DISTINCT FROM $3) AS taken "
       "FROM snapshots WHERE project_id = $1 AND listed",
       NUMBER(project_id), name, owner);

/* Takes its id out of `garbage`. Yields no row if its name is taken. */
DB_ROW(db_snapshot_insert, (json_object * columns), SnapshotRow,
       "WITH made AS (INSERT INTO snapshots (" SNAPSHOT_COLUMNS ") SELECT " SNAPSHOT_COLUMNS
       "    FROM json_populate_record(NULL::snapshots, $1) ON CONFLICT DO NOTHING RETURNING *), "
       "done AS (DELETE FROM garbage WHERE id IN (SELECT id FROM made)) SELECT * FROM made",
       json_text(columns));

/* Yields how many snapshots have memory that each version of Firecracker has saved. */
DB_VALUE(db_snapshots_count_by_version, (),
         "SELECT coalesce(json_object_agg(engine_version, count), '{}') AS counts FROM ("
         "    SELECT engine_version, count(*) FROM snapshots s WHERE engine = 'firecracker' "
         "    AND engine_version IS NOT NULL AND without_memory IS NULL "
         "    AND (listed OR EXISTS (SELECT FROM sandboxes WHERE snapshot_id = s.id)) "
         "    GROUP BY 1 ORDER BY 2 DESC LIMIT 100) each_version");

/* Yields its sizes, its host as "copies", and what platform_fit() compares. */
DB_OBJECT(db_snapshot_requirements, (int64_t project_id, const char *title, const char *user),
          "SELECT cpus, memory_mib, disk_mib, json_build_array(node) AS copies, "
          "    CASE WHEN without_memory IS NULL THEN engine END AS engine, cpu, "
          "    engine_version, host_kernel " TITLED_SNAPSHOT,
          NUMBER(project_id), title, user);
