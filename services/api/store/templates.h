/* The tables `templates`, `tags`, `bases` and `pools`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
/* Only db_version_for_base() yields `fingerprint`, and the template whose `kernel` it boots. */
#define VERSION_ROW(X) \
    X(TEXT, id) X(TEXT, uuid) X(INTEGER, project_id) X(TEXT, name) X(TEXT, disk_id) X(JSON, image) \
    X(INTEGER, cpus) X(INTEGER, memory_mib) X(INTEGER, disk_mib) X(FLAG, published) \
    X(TEXT, fingerprint) X(TEXT, kernel)
ROW_TYPE(VersionRow, VERSION_ROW);
#define POOL_ROW(X) \
    X(TEXT, template) X(INTEGER, cpus) X(INTEGER, memory_mib) X(INTEGER, disk_mib) \
    X(INTEGER, size)
ROW_TYPE(PoolRow, POOL_ROW);
// clang-format on

/* Yields the names of the hosts that have a base of it, or NULL. */
DB_VALUE(db_base_nodes, (const char *version),
         "SELECT json_agg(DISTINCT node) AS copies FROM bases WHERE template_id = $1", version);

#define DEFAULT_TAG "default"

/* The tag may also be a version's id. */
DB_ROW(db_version_find, (int64_t project_id, const char *name, const char *tag), VersionRow,
       "SELECT * FROM templates WHERE name = $2 AND ("
       "    id = newest_base() AND $3 = '" DEFAULT_TAG
       "' OR project_id = $1 AND published AND id = coalesce("
       "        (SELECT template_id FROM tags WHERE project_id = $1 AND "
       "template = $2 AND tag = $3), "
       "        (SELECT same_as FROM builds WHERE project_id = $1 AND uuid::text = $3), $3) "
       "    OR project_id = $1 AND published AND uuid::text = $3)",
       NUMBER(project_id), name, tag);

/* Yields them as the API shows them, newest first. The name may be NULL. */
DB_LIST(db_versions_list, (int64_t project_id, const char *name),
        "SELECT name, id AS version, created_at, cpus, memory_mib, disk_mib, "
        "    image::jsonb - 'has_e2b_user' AS image, ("
        "    SELECT coalesce(json_agg(tag ORDER BY tag), '[]') FROM tags WHERE template_id = t.id) "
        "AS tags "
        "FROM templates t WHERE (project_id = $1 AND published OR id = newest_base()) "
        "AND ($2::text IS NULL OR name = $2) ORDER BY name, t.version DESC LIMIT 1000",
        NUMBER(project_id), name);

/* With a build's id, that also publishes the version and ends the build. */
DB_RUN(db_version_tag, (const char *id, json_object *tags, const char *build),
       "WITH built AS (UPDATE builds SET state = 'ready', step = NULL, ended_at = now() "
       "               WHERE id = $3 AND state = 'building' RETURNING id), "
       "version AS (UPDATE templates SET published = true "
       "            WHERE id = $1 AND (published OR EXISTS (SELECT FROM built)) RETURNING *) "
       "INSERT INTO tags SELECT DISTINCT project_id, name, json_array_elements_text($2), id "
       "FROM version ON CONFLICT (project_id, template, tag) "
       "DO UPDATE SET template_id = excluded.template_id, created_at = now()",
       id, json_text(tags), build);

DB_FLAG(db_template_untag, (int64_t project_id, const char *name, json_object *tags),
        "DELETE FROM tags WHERE project_id = $1 AND template = $2 "
        "AND tag IN (SELECT json_array_elements_text($3)) RETURNING tag",
        NUMBER(project_id), name, json_text(tags));

DB_FLAG(db_template_unpublish, (int64_t project_id, const char *name),
        "WITH untagged AS (DELETE FROM tags WHERE project_id = $1 AND template = $2) "
        "UPDATE templates SET published = false WHERE project_id = $1 AND name = $2 AND published "
        "RETURNING id",
        NUMBER(project_id), name);

/* Yields a published version with the same contents, or else makes one that is not published. */
DB_ROW(
    db_version_provide, (json_object * columns), VersionRow,
    "WITH wanted AS (SELECT * FROM json_populate_record(NULL::templates, $1)), "
    "same AS (SELECT t.* FROM templates t, wanted w "
    "    WHERE t.published AND t.image::text = w.image::text "
    "    AND (t.project_id, t.name, t.disk_id, t.cpus, t.memory_mib, t.disk_mib) "
    "      = (w.project_id, w.name, w.disk_id, w.cpus, w.memory_mib, w.disk_mib) LIMIT 1), "
    "noted AS (UPDATE builds SET same_as = same.id FROM same, wanted WHERE builds.id = wanted.id), "
    "made AS (INSERT INTO templates "
    "    (id, name, digest, project_id, disk_id, image, cpus, memory_mib, disk_mib, uuid, "
    "    published) SELECT id, name, '', project_id, disk_id, image, cpus, memory_mib, "
    "    disk_mib, uuid, false FROM wanted WHERE NOT EXISTS (SELECT FROM same) RETURNING *) "
    "SELECT * FROM same UNION ALL SELECT * FROM made",
    json_text(columns));

DB_TEXT(db_system_version_insert, (const char *id, const char *name, const char *digest),
        "WITH done AS (DELETE FROM garbage WHERE id = $1 RETURNING id) "
        "INSERT INTO templates (id, name, digest) "
        "SELECT id, $2, $3 FROM done RETURNING id",
        id, name, digest);

DB_TEXT(db_system_version_find, (const char *name, const char *digest),
        "SELECT id FROM (SELECT * FROM templates WHERE name = $1 AND project_id IS NULL "
        "ORDER BY version DESC LIMIT 1) newest "
        "WHERE digest = $2 "
        "OR (SELECT coalesce(base_digest, $2) = $2 FROM nodes WHERE name = this_node())",
        name, digest);

/* Yields the id of the newest version of the template `base`. */
DB_TEXT(db_newest_base, (), "SELECT newest_base() AS id");

/* The sizes are for versions that have none of their own. */
DB_ROWS(db_versions_without_base,
        (int64_t cpus, int64_t memory_mib, int64_t disk_mib, const char *lineage), VersionRows,
        "SELECT id, name, coalesce(cpus, $1) AS cpus, coalesce(memory_mib, $2) AS memory_mib, "
        "    coalesce(disk_mib, $3) AS disk_mib FROM templates t "
        "WHERE (id = newest_base() OR EXISTS (SELECT FROM tags WHERE template_id = t.id) "
        "    AND (this_node() = '' OR this_node() = (SELECT node FROM disks WHERE id = disk_id))) "
        "AND NOT EXISTS (SELECT FROM bases WHERE template_id = t.id AND node = this_node() "
        "    AND fingerprint = base_fingerprint(t.id, $4)) "
        "ORDER BY project_id IS NOT NULL, version DESC",
        NUMBER(cpus), NUMBER(memory_mib), NUMBER(disk_mib), lineage);

/* Yields how many "versions", "steps" and "uploads" it has given up. A version that gets a tag
 * meanwhile has its row written, and so another xmin. A step that a remaining version is made of
 * takes no room of its own. A build's uploads arrive just before it begins, or through the E2B API
 * while it waits. */
DB_OBJECT(db_templates_prune, (int64_t project_id),
          "WITH unused AS MATERIALIZED (SELECT id, xmin AS seen FROM templates t "
          "    WHERE project_id = $1 AND published "
          "    AND NOT EXISTS (SELECT FROM tags WHERE template_id = t.id) "
          "    AND NOT EXISTS (SELECT FROM sandboxes WHERE template_id = t.id)), "
          "versions AS (UPDATE templates t SET published = false FROM unused u "
          "    WHERE t.id = u.id AND t.xmin = u.seen RETURNING t.id), "
          "cached AS (UPDATE disks d SET name = NULL "
          "    WHERE project_id = $1 AND kind <> 'volume' AND name IS NOT NULL "
          "    AND NOT EXISTS (SELECT FROM templates WHERE disk_id = d.id AND published "
          "                    AND id NOT IN (TABLE versions)) "
          "    AND NOT EXISTS (SELECT FROM builds b WHERE b.project_id = $1 AND d.kind = 'upload' "
          "        AND (state = 'building' "
          "             OR state = 'waiting' AND b.created_at > now() - interval '1 hour') "
          "        AND d.used_at > b.created_at - interval '1 minute') RETURNING kind) "
          "SELECT (SELECT count(*) FROM versions) AS versions, "
          "    count(*) FILTER (WHERE kind = 'layer') AS steps, "
          "    count(*) FILTER (WHERE kind = 'upload') AS uploads FROM cached",
          NUMBER(project_id));

/* Yields the one of that name or, without one, those whose names follow `after`. */
DB_LIST(
    db_templates_list_for_e2b,
    (int64_t project_id, const char *name, const char *after, int64_t limit),
    "SELECT DISTINCT ON (name) name AS \"templateID\", uuid AS \"buildID\", "
    "    cpus AS \"cpuCount\", memory_mib AS \"memoryMB\", disk_mib AS \"diskSizeMB\", "
    "    min(created_at) OVER (PARTITION BY name) AS \"createdAt\", created_at AS \"updatedAt\", "
    "    count(*) OVER (PARTITION BY name) AS \"buildCount\" "
    "FROM templates WHERE project_id = $1 AND published AND coalesce(name = $2, name > $3) "
    "ORDER BY name, version DESC LIMIT $4",
    NUMBER(project_id), name, after, NUMBER(limit));

typedef struct BuildPage {
    int64_t time; /* it has those from before this and the id */
    const char *id;
    json_object *filter; /* NULL, or it may have arrays of "statuses" and of "tags" */
    int64_t limit;
} BuildPage;

/* Newest first, each with its "cursor". A version outlives its build's row. */
DB_LIST(
    db_builds_page_for_e2b, (int64_t project_id, const char *name, BuildPage page),
    "SELECT uuid AS \"buildID\", status, created_at AS \"createdAt\", ended_at AS \"finishedAt\", "
    "    coalesce(ended_at, created_at) AS \"updatedAt\", cpus AS \"cpuCount\", "
    "    memory_mib AS \"memoryMB\", disk_mib AS \"diskSizeMB\", to_json(tags) AS tags, "
    "    " LISTING_CURSOR " AS cursor FROM ("
    "    SELECT id, coalesce(b.uuid, v.uuid) AS uuid, "
    "        coalesce(b.created_at, v.created_at) AS created_at, "
    "        coalesce(b.ended_at, v.created_at) AS ended_at, "
    "        CASE WHEN b.state IN ('failed', 'cancelled') THEN 'error' "
    "             ELSE coalesce(b.state, 'ready') END AS status, "
    "        coalesce(t.cpus, b.cpus) AS cpus, coalesce(t.memory_mib, b.memory_mib) AS memory_mib, "
    "        t.disk_mib, ARRAY(SELECT tag FROM tags WHERE template_id = v.id ORDER BY tag) AS tags "
    "    FROM (SELECT * FROM builds WHERE project_id = $1 AND template = $4) b FULL JOIN "
    "        (SELECT * FROM templates WHERE project_id = $1 AND name = $4 AND published) v "
    "        USING (id) "
    "        LEFT JOIN LATERAL (SELECT cpus, memory_mib, disk_mib FROM templates made "
    "            WHERE made.id = coalesce(b.same_as, v.id) AND published) t ON true "
    "    WHERE b.state IS DISTINCT FROM 'ready' OR t.cpus IS NOT NULL) known "
    "WHERE (created_at, id) < " LISTING_PLACE
    "AND coalesce($5::jsonb -> 'statuses' ? status, true) "
    "AND coalesce($5::jsonb -> 'tags' ?| tags, true) "
    "ORDER BY created_at DESC, id DESC LIMIT $6",
    NUMBER(project_id), NUMBER(page.time), page.id, name,
    page.filter ? json_text(page.filter) : "{}", NUMBER(page.limit));

DB_LIST(db_tags_list_for_e2b, (int64_t project_id, const char *name),
        "SELECT tag, uuid AS \"buildID\", tags.created_at AS \"createdAt\" "
        "FROM tags JOIN templates t ON t.id = template_id "
        "WHERE tags.project_id = $1 AND template = $2 ORDER BY tag",
        NUMBER(project_id), name);

DB_ROW(db_version_for_base, (const char *id, const char *lineage), VersionRow,
       "SELECT project_id, name, disk_id, image, published, "
       "base_fingerprint(id, $2) AS fingerprint, CASE WHEN project_id IS NULL THEN id ELSE "
       "newest_base() END AS "
       "kernel FROM templates WHERE id = $1",
       id, lineage);

DB_ROW(db_base_insert, (const char *id, const VersionRow *of, bool chosen_size), IdRow,
       "WITH done AS (DELETE FROM garbage WHERE id = $1 RETURNING id) "
       "INSERT INTO bases (id, template_id, cpus, memory_mib, fingerprint, disk_mib, chosen_size) "
       "SELECT id, $2, $3, $4, $5, $6, $7 FROM done RETURNING id",
       id, of->id, NUMBER(of->cpus), NUMBER(of->memory_mib), of->fingerprint, NUMBER(of->disk_mib),
       BOOLEAN(chosen_size));

DB_ROW(db_base_find,
       (const char *version, int64_t cpus, int64_t memory_mib, const char *lineage,
        int64_t disk_mib),
       IdRow,
       "SELECT id FROM bases WHERE template_id = $1 AND cpus = $2 AND memory_mib = $3 "
       "AND fingerprint = base_fingerprint($1, $4) AND disk_mib = $5 AND node = this_node()",
       version, NUMBER(cpus), NUMBER(memory_mib), lineage, NUMBER(disk_mib));

DB_ROWS(db_pools_list, (), PoolRows, "SELECT * FROM pools");

DB_RUN(db_pool_set, (const PoolRow *pool),
       "INSERT INTO pools VALUES ($1, $2, $3, $4, $5) "
       "ON CONFLICT (template, cpus, memory_mib, disk_mib) DO UPDATE SET size = excluded.size",
       pool->template, NUMBER(pool->cpus), NUMBER(pool->memory_mib), NUMBER(pool->disk_mib),
       NUMBER(pool->size));

DB_RUN(db_pools_delete, (int64_t project_id),
       "DELETE FROM pools WHERE starts_with(template, $1 || '/')", NUMBER(project_id));
