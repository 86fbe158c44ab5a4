/* The tables `owners` and `entries`. */
#pragma once

#include "services/api/store/row.h"

/* Takes an object whose names are ids. Yields {"owner", "shared_with", "former"} under the id of
 * each that has an owner. */
DB_VALUE(db_owners_find, (json_object * ids),
         "SELECT json_object_agg(id, json_build_object('owner', owner, 'shared_with', shared_with, "
         "    'former', former)) AS owners FROM owners WHERE id IN (SELECT json_object_keys($1))",
         json_text(ids));

/* Records stay for up to two days longer than audit.days, and samples of usage for a week. */
DB_RUN(db_owners_prune, (int64_t days),
       "DELETE FROM owners "
       "WHERE deleted_at < now() - greatest($1::integer + 3, 8) * interval '1 day'",
       NUMBER(days));

/* Adds it with an event, and yields true, unless it repeats one of the last half hour. */
DB_FLAG(db_entry_add,
        (int64_t project_id, const char *id, const char *key_id, const char *admin,
         const char *reason),
        "WITH made AS (INSERT INTO entries SELECT $2, $3, $4, $5 WHERE NOT EXISTS ("
        "    SELECT FROM entries WHERE (id, key_id, reason) = ($2, $3, $5) "
        "    AND time > now() - interval '30 minutes') "
        "    RETURNING id, EXISTS (SELECT FROM snapshots WHERE id = $2) AS saved) "
        "SELECT id FROM made, add_event($1, "
        "    CASE WHEN saved THEN 'snapshot.entered' ELSE 'sandbox.entered' END, "
        "    CASE WHEN NOT saved THEN id END, CASE WHEN saved THEN id END, $4 || ': ' || $5)",
        NUMBER(project_id), id, key_id, admin, reason);

/* Yields the reason that the key has given within the last hour, and its time in seconds. */
DB_OBJECT(db_entry_recent, (const char *id, const char *key_id),
          "SELECT reason, extract(epoch FROM time)::bigint AS time FROM entries "
          "WHERE id = $1 AND key_id = $2 AND time > now() - interval '1 hour' "
          "ORDER BY time DESC LIMIT 1",
          id, key_id);

DB_LIST(db_entries_list, (const char *id),
        "SELECT time, admin, reason FROM entries WHERE id = $1 ORDER BY time DESC LIMIT 20", id);
