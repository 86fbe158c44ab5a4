/* The tables `projects` and `organisations`, with their quotas and limits. */
#pragma once

#include "services/api/store/row.h"
#include "services/common/id.h"

typedef struct Project {
    int64_t id;
    char organisation[NAME_LENGTH_MAX + 1];
    char name[NAME_LENGTH_MAX + 1];
} Project;

// clang-format off
#define PROJECT_ROW(X) \
    X(INTEGER, id) X(TEXT, name) X(TEXT, organisation) X(INTEGER, organisation_id) \
    X(TEXT, removed_at) X(NULLABLE, quota_storage_mib) X(NULLABLE, limit_storage_mib)
ROW_TYPE(ProjectRow, PROJECT_ROW);
#define QUOTA_ROW(X) X(NULLABLE, sandboxes) X(NULLABLE, cpus) X(NULLABLE, memory_mib) X(JSON, used)
ROW_TYPE(QuotaRow, QUOTA_ROW);
#define LIMIT_COUNT_ROW(X) X(INTEGER, quotas) X(INTEGER, limits)
ROW_TYPE(LimitCountRow, LIMIT_COUNT_ROW);
// clang-format on

#define SELECT_PROJECTS                                                                            \
    "SELECT p.id, p.name, p.removed_at, o.name AS organisation FROM " WITH_OWNERS " "
#define PROJECT_HAS(table) "EXISTS (SELECT FROM " table " WHERE project_id = p.id)"
#define PROJECT_HAS_ANYTHING                                                                       \
    "(" PROJECT_HAS("sandboxes") " OR " PROJECT_HAS("snapshots") " OR " PROJECT_HAS(               \
        "disks") " OR " PROJECT_HAS("templates") ")"

DB_LIST(db_projects_page_for_root, (int64_t limit, const char *cursor),
        "SELECT * FROM (SELECT o.name AS organisation, p.name AS project, removed_at, "
        "    (o.name || ' ' || p.name) COLLATE \"C\" AS cursor FROM " WITH_OWNERS ") named "
        "WHERE cursor > $2 ORDER BY cursor LIMIT $1",
        NUMBER(limit), cursor);

DB_ROW(db_project_get, (int64_t id), ProjectRow, SELECT_PROJECTS "WHERE p.id = $1", NUMBER(id));

DB_ROW(db_project_find, (const char *organisation, const char *name), ProjectRow,
       SELECT_PROJECTS "WHERE o.name = $1 AND p.name = $2", organisation, name);

/* The updates change nothing, but make RETURNING yield a row that was there already. */
DB_ROW(db_project_provide, (const char *organisation, const char *name), ProjectRow,
       "WITH o AS (INSERT INTO organisations (name) VALUES ($1) "
       "           ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id) "
       "INSERT INTO projects (organisation_id, name) SELECT id, $2 FROM o "
       "ON CONFLICT (organisation_id, name) DO UPDATE SET name = excluded.name "
       "RETURNING id, name, removed_at, $1::text AS organisation",
       organisation, name);

DB_LIST(db_projects_list, (const char *organisation),
        "SELECT organisation, name AS project FROM (" SELECT_PROJECTS
        "WHERE o.name = $1 AND removed_at IS NULL) p ORDER BY name",
        organisation);

DB_VALUE(db_project_e2b_defaults, (int64_t project_id), "SELECT e2b FROM projects WHERE id = $1",
         NUMBER(project_id));

DB_RUN(db_project_set_e2b_defaults, (int64_t project_id, json_object *defaults),
       "UPDATE projects SET e2b = jsonb_strip_nulls($2) WHERE id = $1", NUMBER(project_id),
       json_text(defaults));

/* Yields a count for each kind of thing, under a name that a message can use. */
DB_OBJECT(db_project_count_contents, (int64_t project_id),
          "SELECT (SELECT count(*) FROM sandboxes WHERE project_id = $1 AND helper IS NULL) "
          "    AS sandboxes, "
          "(SELECT count(*) FROM snapshots WHERE project_id = $1 AND listed) AS snapshots, "
          "(SELECT count(*) FROM disks WHERE project_id = $1 AND kind = 'volume') AS volumes, "
          "(SELECT count(DISTINCT name) FROM templates WHERE project_id = $1 AND published) "
          "    AS templates, "
          "(SELECT count(*) FROM builds WHERE project_id = $1 AND state = 'building') AS builds, "
          "(SELECT count(name) FROM disks WHERE project_id = $1 AND kind = 'upload') AS uploads, "
          "(SELECT count(*) FROM sinks WHERE project_id = $1 AND ready) AS sinks, "
          "(SELECT count(*) FROM keys k JOIN keys maker ON maker.id = k.parent_id "
          "    WHERE maker.project_id = $1 AND k.project_id <> $1) "
          "    AS \"keys that it made for other projects\"",
          NUMBER(project_id));

/* Does nothing if it has a sandbox in quarantine, and yields that one's id. */
DB_TEXT(db_project_mark_removed, (int64_t project_id),
        "WITH kept AS (SELECT s.id FROM sandboxes s JOIN projects p ON p.id = project_id "
        "    WHERE p.id = $1 AND removed_at IS NULL AND quarantined_at IS NOT NULL LIMIT 1), "
        "marked AS (UPDATE projects SET removed_at = now(), e2b = '{}' "
        "    WHERE id = $1 AND removed_at IS NULL AND NOT EXISTS (TABLE kept)) TABLE kept",
        NUMBER(project_id));

/* Leaves all that it stores to be collected. Its volumes stay while it has a sandbox. */
DB_RUN(db_project_discard_storage, (int64_t project_id),
       "WITH untagged AS (DELETE FROM tags WHERE project_id = $1), "
       "withdrawn AS (UPDATE templates SET published = false "
       "    WHERE project_id = $1 AND published), "
       "unlisted AS (UPDATE snapshots SET listed = false, name = NULL "
       "    WHERE project_id = $1 AND listed), "
       "unnamed AS (UPDATE disks SET name = NULL "
       "    WHERE project_id = $1 AND kind <> 'volume' AND name IS NOT NULL), "
       "gone AS (DELETE FROM disks WHERE project_id = $1 AND kind = 'volume' "
       "    AND NOT EXISTS (SELECT FROM sandboxes WHERE project_id = $1) RETURNING id, node) "
       "INSERT INTO garbage SELECT id, 'disk', node FROM gone ON CONFLICT DO NOTHING",
       NUMBER(project_id));

DB_ROWS(db_projects_to_clear, (), ProjectRows,
        "SELECT id FROM projects WHERE removed_at IS NOT NULL AND NOT cleared");

DB_RUN(db_project_mark_cleared, (int64_t project_id),
       "UPDATE projects p SET cleared = true WHERE id = $1 "
       "AND removed_at < now() - interval '1 hour' AND NOT " PROJECT_HAS_ANYTHING,
       NUMBER(project_id));

DB_FLAG(db_project_has_contents, (int64_t project_id),
        "SELECT id FROM projects p WHERE id = $1 AND " PROJECT_HAS_ANYTHING, NUMBER(project_id));

/* Both are about the project or its organisation. `pending` is a JSON array of reservations. */
int db_quota_get(bool of_organisation, int64_t project_id, const char *pending, QuotaRow *ret,
                 Error *error);
int db_quota_set(bool of_organisation, int64_t project_id, json_object *limits, Error *error);
/* The same for a user of the project's organisation. */
int db_user_quota_get(int64_t project_id, const char *pending, const char *user, QuotaRow *ret,
                      Error *error);
int db_user_quota_set(int64_t project_id, json_object *limits, const char *user, Error *error);

DB_INTEGER(db_organisation_any_project, (const char *name),
           "SELECT p.id FROM " WITH_OWNERS " WHERE o.name = $1 LIMIT 1", name);

DB_ROW(db_quota_count_limits, (int64_t project_id), LimitCountRow,
       "SELECT num_nonnulls(quota_sandboxes, quota_cpus, quota_memory_mib) AS quotas, "
       "    num_nonnulls(limit_sandboxes, limit_cpus, limit_memory_mib) AS limits "
       "FROM " WITH_OWNERS " WHERE p.id = $1",
       NUMBER(project_id));

DB_ROWS(db_storage_limits, (), ProjectRows,
        "SELECT p.id, organisation_id, quota_storage_mib, limit_storage_mib FROM " WITH_OWNERS);

DB_ROWS(db_projects_all, (), ProjectRows, SELECT_PROJECTS "ORDER BY o.name, p.name");
