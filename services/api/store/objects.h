/* What the object store holds: objects, their chunks, audit pieces, and the trash. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define OBJECT_ROW(X) X(TEXT, place) X(TEXT, key)
ROW_TYPE(ObjectRow, OBJECT_ROW);
#define CHUNK_ROW(X) X(TEXT, place) X(FLAG, is_shared) X(FLAG, stored)
ROW_TYPE(ChunkRow, CHUNK_ROW);
#define AUDIT_PIECE_ROW(X) \
    X(TEXT, identity) X(TEXT, node) X(INTEGER, segment) X(INTEGER, start) X(TEXT, place) \
    X(INTEGER, reached) X(INTEGER, pieces)
ROW_TYPE(AuditPieceRow, AUDIT_PIECE_ROW);
// clang-format on

DB_ROW(db_object_get, (const char *id), ObjectRow,
       "SELECT place, key FROM objects WHERE id = $1 AND whole", id);

/* Yields the "template" and the "disk" that a copy of it can start from, if any. */
DB_OBJECT(db_object_seeds, (const char *id),
          "SELECT (SELECT id FROM objects "
          "    WHERE id = newest_base() AND id <> $1 AND whole) AS template, "
          "(SELECT disk_id FROM snapshots s JOIN sandboxes b ON b.id = s.sandbox_id "
          "    JOIN templates t ON t.id = b.template_id "
          "    WHERE s.id = $1 AND is_stored(disk_id)) AS disk",
          id);

/* What a snapshot may share most of its blocks with, the likeliest first. None while a host could
 * not read the manifest that would result. */
DB_ROWS(
    db_object_parents, (const char *id, int64_t format), IdRows,
    "SELECT p.* FROM snapshots s JOIN sandboxes b ON b.id = s.sandbox_id, LATERAL ("
    "  SELECT id, '" STORAGE_SNAPSHOTS "' AS kind, created_at FROM snapshots "
    "    WHERE id = b.snapshot_id OR listed AND project_id = b.project_id "
    "    AND sandbox_id = b.id AND created_at < s.created_at "
    "  UNION ALL SELECT coalesce(disk_id, id), CASE WHEN disk_id IS NULL THEN '" STORAGE_TEMPLATES
    "'  ELSE '" STORAGE_DISKS "' END, '-infinity' FROM templates WHERE id = b.template_id) p "
    "WHERE s.id = $1 AND is_stored(p.id) AND NOT EXISTS (SELECT FROM nodes "
    "    WHERE coalesce((report ->> 'manifest')::int, 1) < $2) "
    "ORDER BY p.created_at DESC LIMIT 3",
    id, NUMBER(format));

/* Yields whether the parent is still there. The lock keeps the sweep from its chunks meanwhile. */
DB_FLAG(db_object_inherit, (const char *id, const char *parent, json_object *places),
        "INSERT INTO object_chunks SELECT $1, ARRAY(SELECT json_array_elements_text($3)::uuid) "
        "FROM objects WHERE id = $2 FOR KEY SHARE RETURNING object_id",
        id, parent, json_text(places));

DB_ROWS(db_chunks_claim, (const char *object, const char *shared_names, const char *own_names),
        ChunkRows, "SELECT * FROM claim_chunks($1, $2, $3)", object, shared_names, own_names);

DB_RUN(db_chunks_mark_stored, (json_object * places),
       "UPDATE chunks SET stored = true WHERE name IN (SELECT name FROM chunks "
       "    WHERE place IN (SELECT json_array_elements_text($1)::uuid) ORDER BY name FOR UPDATE)",
       json_text(places));

/* Yields the row that is there already, if any. */
DB_ROW(db_object_insert, (const char *id, const char *key), ObjectRow,
       "INSERT INTO objects (id, key) VALUES ($1, $2) "
       "ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING *",
       id, key);

DB_FLAG(db_object_mark_whole, (const char *id, const char *place),
        "UPDATE objects SET whole = true WHERE id = $1 AND place = $2 RETURNING id", id, place);

DB_FLAG(db_object_is_stored, (const char *id), "SELECT is_stored($1)", id);

DB_ROWS(db_objects_missing, (), IdRows,
        "SELECT * FROM ("
        "  SELECT 1 AS rank, '" STORAGE_TEMPLATES "' AS kind, newest_base() AS id, 0 AS project_id "
        "  UNION ALL SELECT 2, '" STORAGE_DISKS "', d.id, d.project_id FROM disks d "
        "    WHERE node = this_node() AND (EXISTS (SELECT FROM templates WHERE disk_id = d.id) "
        "      OR id IN (SELECT id FROM mounted_disks WHERE holder_kind = 'snapshot')) "
        "  UNION ALL SELECT 3, '" STORAGE_SNAPSHOTS "', s.id, s.project_id FROM snapshots s "
        "    WHERE node = this_node() AND (listed OR EXISTS ("
        "      SELECT FROM sandboxes WHERE snapshot_id = s.id AND state = 'suspended'))"
        ") needed WHERE id IS NOT NULL AND NOT EXISTS (SELECT FROM objects WHERE id = needed.id "
        "AND whole) ORDER BY rank");

/* One host at a time does it. A template or a volume's copy is shipped while only `garbage` has its
 * id. */
DB_RUN(db_objects_sweep, (),
       "WITH turn AS (SELECT pg_try_advisory_xact_lock(hashtext('bulkhead sweep')) AS ours), "
       "gone AS (DELETE FROM objects o WHERE (TABLE turn) "
       "    AND NOT EXISTS (SELECT FROM snapshots WHERE id = o.id) "
       "    AND NOT EXISTS (SELECT FROM disks WHERE id = o.id) "
       "    AND NOT EXISTS (SELECT FROM templates WHERE id = o.id) "
       "    AND NOT EXISTS (SELECT FROM disks WHERE copy_id = o.id) "
       "    AND NOT EXISTS (SELECT FROM garbage WHERE id = o.id AND kind IN ('template', 'disk')) "
       "    RETURNING place), "
       "unused AS (DELETE FROM chunks WHERE name IN ("
       "    SELECT name FROM chunks c WHERE (TABLE turn) AND used_at < now() - interval '1 hour' "
       "    AND NOT EXISTS (SELECT FROM (SELECT unnest(places) FROM object_chunks) used (place) "
       "                    WHERE used.place = c.place) FOR UPDATE SKIP LOCKED) RETURNING place) "
       "INSERT INTO trash TABLE gone UNION ALL TABLE unused");

DB_VALUE(db_trash_list, (int64_t seconds_old),
         "SELECT json_agg(place) AS places FROM (SELECT place FROM trash "
         "WHERE trashed_at < now() - $1::bigint * interval '1 second' "
         "ORDER BY random() LIMIT 1000) some_places",
         NUMBER(seconds_old));

DB_RUN(db_trash_delete, (json_object * places),
       "DELETE FROM trash WHERE place IN (SELECT json_array_elements_text($1)::uuid)",
       json_text(places));

DB_TEXT(db_trash_reserve_place, (),
        "INSERT INTO trash VALUES (gen_random_uuid(), "
        "now() + interval '1 hour') RETURNING place");

DB_RUN(db_audit_piece_insert,
       (const char *place, const char *identity, int64_t segment, int64_t start, int64_t size),
       "WITH kept AS (DELETE FROM trash WHERE place = $1 RETURNING place) "
       "INSERT INTO audit_pieces SELECT $2, $3, $4, $5, this_node(), place FROM kept",
       place, identity, NUMBER(segment), NUMBER(start), NUMBER(size));

/* Yields only `segment` and `reached`. */
DB_ROW(db_audit_piece_last, (const char *identity), AuditPieceRow,
       "SELECT segment, start + size AS reached FROM audit_pieces "
       "WHERE identity = $1 ORDER BY segment DESC, start DESC LIMIT 1",
       identity);

/* A segment goes whole, and a day after its host has dropped it, lest it be sent again. */
DB_RUN(db_audit_pieces_prune, (int64_t days),
       "WITH gone AS (DELETE FROM audit_pieces WHERE (identity, segment) IN ("
       "    SELECT identity, segment FROM audit_pieces GROUP BY node, identity, segment "
       "    HAVING may_collect(node) "
       "    AND max(created_at) < now() - ($1::integer + 1) * interval '1 day') RETURNING place) "
       "INSERT INTO trash TABLE gone",
       NUMBER(days));

DB_ROW(db_audit_piece_next, (const char *identity, int64_t segment, int64_t start), AuditPieceRow,
       "SELECT * FROM audit_pieces WHERE identity = $1 AND (segment, start) > ($2, $3) "
       "ORDER BY segment, start LIMIT 1",
       identity, NUMBER(segment), NUMBER(start));

/* Yields `identity` and `pieces` for each host that has had the name. */
DB_ROWS(db_audit_pieces_count, (const char *node), AuditPieceRows,
        "SELECT identity, count(*) AS pieces FROM audit_pieces WHERE node = $1 "
        "GROUP BY identity ORDER BY min(created_at)",
        node);
