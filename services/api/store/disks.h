/* The table `disks`: volumes, the layers of templates, and uploads. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
/* `now` is the database's time, from db_volumes_to_copy(). */
#define DISK_ROW(X) \
    X(TEXT, id) X(INTEGER, project_id) X(TEXT, kind) X(TEXT, name) X(INTEGER, bytes) \
    X(JSON, facts) X(FLAG, dirty) X(TEXT, token) X(TEXT, node) X(INTEGER, changes) \
    X(TEXT, created_at) X(TEXT, now) X(JSON, narrowed)
ROW_TYPE(DiskRow, DISK_ROW);
#define LOST_VOLUMES_ROW(X) X(INTEGER, project_id) X(TEXT, owner) X(JSON, volumes)
ROW_TYPE(LostVolumesRow, LOST_VOLUMES_ROW);
// clang-format on

#define ON_A_LIVE_HOST "kind = 'volume' AND node IN (SELECT name FROM nodes WHERE NOT lost)"

/* These three yield a volume's host, unless that is lost. */
DB_TEXT(db_first_volume_node, (int64_t project_id),
        "SELECT node FROM disks WHERE project_id = $1 AND " ON_A_LIVE_HOST
        " ORDER BY created_at LIMIT 1",
        NUMBER(project_id));

DB_TEXT(db_volume_node, (int64_t project_id, const char *id_or_name),
        "SELECT node FROM disks WHERE " ON_A_LIVE_HOST
        " AND (id = $2 OR project_id = $1 AND name = $2)",
        NUMBER(project_id), id_or_name);

DB_RUN(db_disk_unname, (int64_t project_id, const char *kind, const char *name),
       "UPDATE disks SET name = NULL WHERE project_id = $1 AND kind = $2 AND name = $3",
       NUMBER(project_id), kind, name);

/* Takes its id out of `garbage`. Yields no row if its name is taken. The name may be NULL. */
DB_ROW(db_disk_insert, (const char *id, const DiskRow *disk), DiskRow,
       "WITH made AS (INSERT INTO disks (id, project_id, kind, name, bytes, facts, narrowed) "
       "    VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING *), "
       "done AS (DELETE FROM garbage WHERE id IN (SELECT id FROM made)) SELECT * FROM made",
       id, NUMBER(disk->project_id), disk->kind, disk->name, NUMBER(disk->bytes),
       disk->facts ? json_text(disk->facts) : NULL,
       json_length(disk->narrowed) ? json_text(disk->narrowed) : NULL);

/* Finds it by its name, or a volume by its id too, and notes the time. */
DB_ROW(db_disk_use, (int64_t project_id, const char *kind, const char *name), DiskRow,
       "UPDATE disks SET used_at = now() WHERE id = (SELECT id FROM disks "
       "    WHERE project_id = $1 AND kind = $2 AND (name = $3 OR kind = 'volume' AND id = $3) "
       "    AND (kind = 'volume' OR node = this_node()) "
       "    ORDER BY id = $3 DESC LIMIT 1) RETURNING *",
       NUMBER(project_id), kind, name);

DB_ROW(db_disk_get, (const char *id), DiskRow, "SELECT * FROM disks WHERE id = $1", id);

DB_RUN(db_disk_set_facts, (const char *id, json_object *facts),
       "UPDATE disks SET facts = $2 WHERE id = $1", id, json_text(facts));

DB_LIST(db_uploads_page, (int64_t project_id, const char *after, int64_t limit),
        "SELECT name AS digest, bytes, created_at, used_at FROM disks "
        "WHERE project_id = $1 AND kind = 'upload' AND name > $2 ORDER BY name LIMIT $3",
        NUMBER(project_id), after, NUMBER(limit));

DB_FLAG(db_upload_unname, (int64_t project_id, const char *name),
        "UPDATE disks SET name = NULL "
        "WHERE project_id = $1 AND kind = 'upload' AND name = $2 RETURNING id",
        NUMBER(project_id), name);

/* Unnames all but those used last. One without a name is collected once no build holds it. */
DB_RUN(db_uploads_trim, (int64_t project_id, int64_t kept),
       "UPDATE disks SET name = NULL WHERE id IN (SELECT id FROM disks WHERE project_id = $1 "
       "AND kind = 'upload' AND name IS NOT NULL ORDER BY used_at DESC OFFSET $2)",
       NUMBER(project_id), NUMBER(kept));

/* For one who has a claim, and has seen the volume unmounted. */
DB_RUN(db_volume_mark_clean, (const char *id), "UPDATE disks SET dirty = false WHERE id = $1", id);

/* Adds the marks, or with NULL lifts all. */
DB_ROW(
    db_volume_set_marks, (const char *id, json_object *marks), DiskRow,
    "UPDATE disks SET narrowed = CASE WHEN $2::jsonb IS NOT NULL THEN join_marks(narrowed, $2) END "
    "WHERE id = $1 RETURNING *",
    id, marks ? json_text(marks) : NULL);

/* Yields only `dirty`. */
DB_ROW(db_volume_mark_dirty, (const char *id, bool writes), DiskRow,
       "UPDATE disks SET dirty = dirty OR $2 WHERE id = $1 RETURNING dirty", id, BOOLEAN(writes));

DB_ROWS(db_volumes_list, (int64_t project_id), DiskRows,
        "SELECT * FROM disks WHERE project_id = $1 AND kind = 'volume' ORDER BY name",
        NUMBER(project_id));

DB_RUN(db_disk_discard, (const char *id),
       "WITH gone AS (DELETE FROM disks WHERE id = $1 RETURNING id) "
       "INSERT INTO garbage SELECT id, 'disk' FROM gone ON CONFLICT DO NOTHING",
       id);

/* Yields only `project_id` and `token`. */
DB_ROW(db_volume_get_token, (const char *id), DiskRow,
       "SELECT project_id, token FROM disks WHERE id = $1 AND kind = 'volume'", id);

DB_RUN(db_volume_set_copy, (const char *id, const char *copy_id, int64_t changes, const char *time),
       "UPDATE disks SET copy_id = $2, copy_changes = $3, copied_at = $4 "
       "WHERE id = $1 AND node = this_node()",
       id, copy_id, NUMBER(changes), time);

DB_ROWS(db_volumes_to_copy, (), DiskRows,
        "SELECT id, project_id, changes, now()::text FROM disks d "
        "WHERE node = this_node() AND stays_on_host(kind) AND needs_copy(d) "
        "ORDER BY copied_at NULLS FIRST");

DB_ROWS(db_lost_volumes, (const char *node), LostVolumesRows,
        "SELECT project_id, concat_ws('/', o.name, p.name, sandbox) AS owner, "
        "    json_agg(json_build_object('id', v.id, 'kind', kind, 'copy_id', copy_id)) AS volumes "
        "FROM lost_volumes($1) v, projects p, organisations o "
        "WHERE p.id = project_id AND o.id = p.organisation_id GROUP BY 1, 2",
        node);

/* Both yield why they cannot be recovered, or NULL. The ids are arrays of SQL's. */
DB_TEXT(db_volumes_check_recovery, (const char *ids, bool forced),
        "SELECT recovery_obstacle($1, $2) AS obstacle", ids, BOOLEAN(forced));

DB_TEXT(db_volumes_recover, (const char *node, const char *ids, const char *copies, bool forced),
        "SELECT recover_volumes($1, $2, $3, $4) AS obstacle", node, ids, copies, BOOLEAN(forced));
