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
    X(TEXT, node) X(TEXT, created_at) X(TEXT, expires_at) X(TEXT, cursor)
ROW_TYPE(SnapshotRow, SNAPSHOT_ROW);
#define SNAPSHOT_COUNT_ROW(X) X(INTEGER, count) X(FLAG, taken)
ROW_TYPE(SnapshotCountRow, SNAPSHOT_COUNT_ROW);
// clang-format on

#define UNLIST "UPDATE snapshots SET listed = false, name = NULL WHERE listed AND "
#define SNAPSHOT_COLUMNS                                                                           \
    "id, project_id, sandbox_id, listed, name, template, cpus, memory_mib, disk_mib, "             \
    "without_memory, unfrozen, engine, engine_version, cpu, seal, expires_at, image, made_by, "    \
    "mounts, host_kernel"

DB_TEXT(db_snapshot_made_by, (const char *mark),
        "SELECT id FROM snapshots WHERE made_by = $1 AND listed "
        "AND coalesce(expires_at > now(), true)",
        mark);

DB_ROW(db_snapshot_find, (int64_t project_id, const char *id_or_name), SnapshotRow,
       "SELECT * FROM snapshots WHERE project_id = $2 AND listed "
       "AND $1 IN (id, name) ORDER BY id = $1 DESC LIMIT 1",
       id_or_name, NUMBER(project_id));

DB_ROW(db_snapshot_get, (const char *id), SnapshotRow, "SELECT * FROM snapshots WHERE id = $1", id);

DB_ROWS(db_snapshots_page,
        (int64_t project_id, int64_t time, const char *id, const char *sandbox, int64_t limit),
        SnapshotRows,
        "SELECT *, " LISTING_CURSOR " AS cursor FROM snapshots WHERE listed AND project_id = $1 "
        "AND (created_at, id) > " LISTING_PLACE " AND ($4::text IS NULL OR sandbox_id = $4) "
        "ORDER BY created_at, id LIMIT $5",
        NUMBER(project_id), NUMBER(time), id, sandbox, NUMBER(limit));

/* Yields the sandbox's id if that is the snapshot of its quarantine. */
DB_TEXT(db_snapshot_quarantine_holder, (const char *sandbox, const char *id),
        "SELECT id FROM sandboxes WHERE id = $1 AND quarantine_snapshot = $2", sandbox, id);

/* These three yield the project of each snapshot that they have unlisted. */
DB_ROWS(db_snapshot_unlist, (const char *id), IdRows, UNLIST "id = $1 RETURNING project_id", id);

DB_ROWS(db_snapshots_unlist_expired, (), IdRows, UNLIST "expires_at <= now() RETURNING project_id");

DB_ROWS(db_snapshot_unlist_named, (int64_t project_id, const char *name), IdRows,
        UNLIST "project_id = $1 AND name = $2 RETURNING project_id", NUMBER(project_id), name);

DB_RUN(db_snapshot_rename, (const char *id, const char *name),
       "UPDATE snapshots SET name = $2 WHERE id = $1", id, name);

/* Also yields whether the name is `taken`. */
DB_ROW(db_snapshots_count, (int64_t project_id, const char *name), SnapshotCountRow,
       "SELECT count(*), bool_or(name = $2) AS taken FROM snapshots "
       "WHERE project_id = $1 AND listed",
       NUMBER(project_id), name);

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
DB_OBJECT(db_snapshot_requirements, (int64_t project_id, const char *id_or_name),
          "SELECT cpus, memory_mib, disk_mib, json_build_array(node) AS copies, "
          "    CASE WHEN without_memory IS NULL THEN engine END AS engine, cpu, "
          "    engine_version, host_kernel "
          "FROM snapshots WHERE project_id = $1 AND listed AND $2 IN (id, name) LIMIT 1",
          NUMBER(project_id), id_or_name);
