/* The table `approvals`, and the projects' columns about them, ceilings and tripwires. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define APPROVAL_ROW(X) \
    X(TEXT, id) X(TEXT, sandbox) X(TEXT, rule) X(TEXT, secret) X(TEXT, command) X(TEXT, state) \
    X(FLAG, once) X(FLAG, owners_approve)
ROW_TYPE(ApprovalRow, APPROVAL_ROW);
// clang-format on

#define SHOWN_APPROVAL                                                                             \
    "a.id, sandbox, (SELECT name FROM sandboxes WHERE id = sandbox) AS sandbox_name, rule, "       \
    "nullif(secret, '') AS secret, nullif(command, '') AS command, a.state, "                      \
    "nullif(once, false) AS once, count, a.created_at, decided_at, decided_by, a.expires_at "

/* Takes its "id", "project_id", "sandbox", "rule", "secret" and "command". Yields no row if the
 * sandbox has `most` pending. */
DB_ROW(db_approval_ask, (json_object * wanted, bool again, int64_t most), ApprovalRow,
       "SELECT * FROM ask_approval(json_populate_record(NULL::approvals, $1), $2, $3)",
       json_text(wanted), BOOLEAN(again), NUMBER(most));

DB_ROW(db_approval_find, (int64_t project_id, const char *id), ApprovalRow,
       "SELECT a.*, owners_approve FROM live_approvals a JOIN projects p ON p.id = project_id "
       "WHERE project_id = $1 AND a.id = $2",
       NUMBER(project_id), id);

/* The seconds are 0 for as long as its sandbox lasts. It ends on a whole second, which is all that
 * the gateway is told. Yields it as the API shows it, or NULL if it has been used meanwhile. */
DB_OBJECT(db_approval_decide,
          (const char *id, const char *state, bool once, int64_t seconds, const char *by),
          "UPDATE approvals a SET state = $2, once = $3, decided_at = now(), decided_by = $5, "
          "    expires_at = to_timestamp(ceil(extract(epoch FROM now())) + nullif($4::bigint, 0)) "
          "WHERE id = $1 AND state <> 'used' RETURNING " SHOWN_APPROVAL,
          id, state, BOOLEAN(once), NUMBER(seconds), by);

/* Yields what the gateway is told, as regime_parse() takes it, oldest first. */
DB_LIST(db_approvals_granted, (const char *sandbox),
        "SELECT id, rule, nullif(once, false) AS once, "
        "    ceil(extract(epoch FROM expires_at))::bigint AS until FROM live_approvals "
        "WHERE sandbox = $1 AND secret = '' AND state IN ('granted', 'used') ORDER BY decided_at",
        sandbox);

/* The sandbox and the state may be NULL. */
DB_LIST(db_approvals_page,
        (int64_t project_id, PageSpan page, const char *sandbox, const char *state),
        "SELECT " SHOWN_APPROVAL ", " LISTING_CURSOR " AS cursor FROM live_approvals a "
        "WHERE project_id = $1 AND (created_at, id) > " LISTING_PLACE
        " AND coalesce(sandbox = $4, true) AND coalesce(state = $5, true) "
        "ORDER BY created_at, id LIMIT $6",
        NUMBER(project_id), NUMBER(page.time), page.id, sandbox, state, NUMBER(page.limit));

DB_RUN(db_approvals_prune, (), "DELETE FROM approvals WHERE expires_at < now()");

/* Projects */

DB_OBJECT(db_project_approvals, (int64_t project_id),
          "SELECT owners_approve FROM projects WHERE id = $1", NUMBER(project_id));

DB_RUN(db_project_set_approvals, (int64_t project_id, bool owners_approve),
       "UPDATE projects SET owners_approve = $2 WHERE id = $1", NUMBER(project_id),
       BOOLEAN(owners_approve));

/* Yields {"ceiling", "tripwires"} under the id of each project that has either. */
DB_VALUE(db_ceilings_all, (),
         "SELECT coalesce(json_object_agg(id, json_build_object('ceiling', ceiling, 'tripwires', "
         "tripwires)), '{}') AS ceilings FROM projects "
         "WHERE coalesce(ceiling, tripwires) IS NOT NULL AND removed_at IS NULL");

DB_VALUE(db_ceiling_get, (int64_t project_id), "SELECT ceiling FROM projects WHERE id = $1",
         NUMBER(project_id));

/* The ceiling may be NULL. */
DB_RUN(db_ceiling_set, (int64_t project_id, json_object *ceiling),
       "UPDATE projects SET ceiling = $2 WHERE id = $1", NUMBER(project_id),
       ceiling ? json_text(ceiling) : NULL);

DB_VALUE(db_tripwires_get, (int64_t project_id),
         "SELECT coalesce(tripwires, '{}') AS tripwires FROM projects WHERE id = $1",
         NUMBER(project_id));

DB_RUN(db_tripwires_set, (int64_t project_id, json_object *tripwires),
       "UPDATE projects SET tripwires = nullif($2::jsonb, '{}') WHERE id = $1", NUMBER(project_id),
       json_text(tripwires));
