/* Defines the DB_ entries of the tables' headers, and the functions that no entry can express. */
#include "services/api/store/query.h"
#include "services/common/egress/ruleset.h"
#include "services/common/id.h"
#include "services/common/storage.h"

#include "services/api/store/approvals.h"
#include "services/api/store/audit.h"
#include "services/api/store/builds.h"
#include "services/api/store/cluster.h"
#include "services/api/store/disks.h"
#include "services/api/store/facts.h"
#include "services/api/store/garbage.h"
#include "services/api/store/keys.h"
#include "services/api/store/logins.h"
#include "services/api/store/objects.h"
#include "services/api/store/owners.h"
#include "services/api/store/projects.h"
#include "services/api/store/repeats.h"
#include "services/api/store/sandboxes.h"
#include "services/api/store/sinks.h"
#include "services/api/store/snapshots.h"
#include "services/api/store/templates.h"
#include "services/api/store/usage.h"
#include "services/api/store/users.h"

/* Only the index on both columns gives this order, and none helps with the time. Given a plain
 * equality, PostgreSQL may walk all projects' records by their numbers or their times. */
#define EGRESS_PAGE(column, value, condition)                                                      \
    "SELECT number, " EGRESS_COLUMNS " FROM egress_records "                                       \
    "WHERE (" column ", number) > (" value ", $3) AND " column " <= " value " AND " condition      \
    " AND coalesce(time >= $4::timestamptz, true) ORDER BY " column ", number LIMIT $5"

int db_egress_records_page(int64_t project_id, const char *sandbox, const char *after,
                           const char *since, int64_t limit, json_object **ret, Error *error) {
    if (sandbox)
        return GET_LIST(ret, error, EGRESS_PAGE("sandbox", "$2", "project_id = $1"),
                        NUMBER(project_id), sandbox, after, since, NUMBER(limit));
    return GET_LIST(ret, error, EGRESS_PAGE("project_id", "$1", "$2::text IS NULL"),
                    NUMBER(project_id), NULL, after, since, NUMBER(limit));
}

#define BACK_FROM(table, column, value, condition)                                                 \
    " FROM " table " WHERE (" column ", number) <= (" value ", $3) AND " column " >= " value       \
    " AND " condition " AND coalesce(time >= $4::timestamptz, true) "                              \
    "ORDER BY " column " DESC, number DESC LIMIT $5"
#define BACK_PARAMS                                                                                \
    NUMBER(span.project_id), span.sandbox, NUMBER(last), span.since, NUMBER(span.limit)
#define GET_BACK(select, table)                                                                    \
    (span.sandbox                                                                                  \
         ? GET_LIST(ret, error, select BACK_FROM(table, "sandbox", "$2", "project_id = $1"),       \
                    BACK_PARAMS)                                                                   \
         : GET_LIST(ret, error, select BACK_FROM(table, "project_id", "$1", "$2::text IS NULL"),   \
                    BACK_PARAMS))

int db_egress_records_back(RecordSpan span, int64_t last, json_object **ret, Error *error) {
    return GET_BACK("SELECT number, " EGRESS_COLUMNS, "egress_records");
}

int db_events_back(RecordSpan span, int64_t last, json_object **ret, Error *error) {
    return GET_BACK("SELECT number, time, type, sandbox, snapshot, reason", "events");
}

int db_build_find(int64_t project_id, const char *id, BuildRow *ret, Error *error) {
    if (id_is_valid(id))
        return GET_ROW(BuildRow, ret, error,
                       "SELECT * FROM builds WHERE project_id = $1 AND id = $2", NUMBER(project_id),
                       id);
    return GET_ROW(BuildRow, ret, error,
                   "SELECT * FROM builds WHERE project_id = $1 AND uuid::text = $2",
                   NUMBER(project_id), id);
}

int db_lease_renew(const char *identity, int64_t lease_ms, json_object *report, uint64_t patience,
                   NodeRows *ret, Error *error) {
    const Query query =
        SQL("WITH own AS (UPDATE nodes SET seen_at = now(), lost = false, report = $3, "
            "    lease_until = now() + $2::bigint * interval '1 ms' "
            "    WHERE name = this_node() AND identity = $1 RETURNING *) "
            "SELECT name, address, generation, lost, draining, report, seen_at, "
            "    is_overdue(n) AS overdue, "
            "    NOT lost AND seen_at > now() - interval '5 seconds' AS present "
            "FROM (SELECT * FROM own UNION ALL SELECT * FROM nodes WHERE name <> this_node()) n "
            "ORDER BY name",
            identity, NUMBER(lease_ms), json_text(report));

    return NodeRows_fill(ret, database_run_urgently(query, patience, &ret->json, error));
}

#define HAS_VM "state IN ('running', 'paused', 'rebooting', 'creating')"
/* What the projects of that condition use, with the reservations in $2. What this host is creating
 * has one of those in place of its row. */
#define USED(projects)                                                                             \
    "(SELECT json_build_object('sandboxes', coalesce(sum(sandboxes), 0), "                         \
    "     'cpus', coalesce(sum(cpus), 0), 'memory_mib', coalesce(sum(memory_mib), 0)) FROM ("      \
    "   SELECT project_id, owner, 1 AS sandboxes, CASE WHEN " HAS_VM " THEN cpus END AS cpus, "    \
    "       CASE WHEN " HAS_VM " THEN memory_mib END AS memory_mib FROM sandboxes "                \
    "   WHERE state <> 'deleting' AND (state <> 'creating' OR node <> this_node()) "               \
    "   UNION ALL SELECT * FROM json_to_recordset($2) "                                            \
    "       AS (project_id bigint, owner text, sandboxes bigint, cpus bigint, memory_mib bigint)"  \
    " ) counted WHERE project_id " projects ") AS used"
#define SIZES(prefix)                                                                              \
    prefix "sandboxes, " prefix "cpus, " prefix "memory_mib, " prefix "storage_mib"
#define NAMED_SIZES(prefix)                                                                        \
    prefix "sandboxes AS sandboxes, " prefix "cpus AS cpus, " prefix                               \
           "memory_mib AS memory_mib, " prefix "storage_mib AS storage_mib"
#define GIVEN_SIZES                                                                                \
    "(SELECT * FROM json_to_record($2) "                                                           \
    " AS (sandboxes bigint, cpus bigint, memory_mib bigint, storage_mib bigint))"

int db_quota_get(bool of_organisation, int64_t project_id, const char *pending, QuotaRow *ret,
                 Error *error) {
#define SIBLINGS "IN (SELECT id FROM projects WHERE organisation_id = o.id)"
#define PARENT " WHERE id = (SELECT organisation_id FROM projects WHERE id = $1)"
    if (of_organisation)
        return GET_ROW(
            QuotaRow, ret, error,
            "SELECT " NAMED_SIZES("limit_") ", " USED(SIBLINGS) " FROM organisations o" PARENT,
            NUMBER(project_id), pending);
    return GET_ROW(QuotaRow, ret, error,
                   "SELECT " NAMED_SIZES("quota_") ", " USED("= $1") " FROM projects WHERE id = $1",
                   NUMBER(project_id), pending);
}

int db_quota_set(bool of_organisation, int64_t project_id, json_object *limits, Error *error) {
    if (of_organisation)
        return RUN(error, "UPDATE organisations SET (" SIZES("limit_") ") = " GIVEN_SIZES PARENT,
                   NUMBER(project_id), json_text(limits));
    return RUN(error, "UPDATE projects SET (" SIZES("quota_") ") = " GIVEN_SIZES " WHERE id = $1",
               NUMBER(project_id), json_text(limits));
}

#define NAMED_USER " WHERE name = $3 AND organisation_id = " ORGANISATION_OF("$1")

int db_user_quota_get(int64_t project_id, const char *pending, const char *user, QuotaRow *ret,
                      Error *error) {
#define USERS_OWN                                                                                  \
    "IN (SELECT id FROM projects WHERE organisation_id = u.organisation_id) AND owner = $3"
    return GET_ROW(QuotaRow, ret, error,
                   "SELECT quota_sandboxes AS sandboxes, quota_cpus AS cpus, "
                   "quota_memory_mib AS memory_mib, " USED(USERS_OWN) " FROM users u" NAMED_USER,
                   NUMBER(project_id), pending, user);
}

int db_user_quota_set(int64_t project_id, json_object *limits, const char *user, Error *error) {
    return RUN(error,
               "UPDATE users SET (quota_sandboxes, quota_cpus, quota_memory_mib) = "
               "(SELECT sandboxes, cpus, memory_mib FROM " GIVEN_SIZES " given)" NAMED_USER,
               NUMBER(project_id), json_text(limits), user);
}

#define KEPT_PER_PROJECT 100000

int db_repeats_prune(Error *error) {
    if (RUN(error, "DELETE FROM repeats WHERE created_at < now() - interval '24 hours'") < 0)
        return -EIO;
    return RUN(
        error,
        "DELETE FROM repeats WHERE mark IN (SELECT mark FROM ("
        "    SELECT project_id FROM repeats GROUP BY project_id HAVING count(*) > $1) crowded, "
        "    LATERAL (SELECT mark FROM repeats WHERE project_id = crowded.project_id "
        "             ORDER BY created_at DESC OFFSET $1) oldest)",
        NUMBER(KEPT_PER_PROJECT));
}

#define NEW_COLUMNS                                                                                \
    "id, template, cpus, memory_mib, disk_mib, forked_from, mounts, helper, "                      \
    "made_by, " SANDBOX_COLUMNS
/* Sandboxes with large environments or labels make a page shorter. */
#define PAGE_BYTES (4 * MIB)
// clang-format off
/* A name may hold a long id, whose token a search must not let anyone guess letter by letter. */
#define SEARCHED "concat_ws(' ', id, regexp_replace(name, '0[a-z2-7]{26}', '', 'g'), template, owner)"
#define SANDBOX_PAGE(beyond, direction) \
    "SELECT * FROM (" \
    "  SELECT *, " LISTING_CURSOR " AS cursor, " \
    "    lead(true, 1, false) OVER sorted AS more, " \
    "    sum(length(env::text) + length(labels::text)) OVER (" \
    "      sorted ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before " \
    "  FROM sandboxes WHERE project_id = $1 AND (created_at, id) " beyond LISTING_PLACE \
    "    AND helper IS NULL AND labels @> $6 AND ($7::text[] IS NULL OR state = ANY ($7)) " \
    "    AND ($8::text IS NULL OR $8 IN (template, e2b ->> 'template')) " \
    "    AND ($9::timestamptz IS NULL OR created_at >= $9) " \
    "    AND ($10::text IS NULL OR name = $10 AND " OPEN_TO("$11") " OR starts_with(id, $10)) " \
    "    AND ($12 OR " OPEN_TO("$11") ") AND coalesce(coalesce(owner, '') = $13, true) " \
    "    AND ($14::text IS NULL OR strpos(lower(" SEARCHED "), lower($14)) > 0) " \
    "    AND ($15::text IS NULL OR forked_from = $15) " \
    "  WINDOW sorted AS (ORDER BY created_at " direction ", id " direction ") " \
    "  ORDER BY created_at " direction ", id " direction " LIMIT $4) page " \
    "WHERE coalesce(bytes_before, 0) < $5 ORDER BY created_at " direction ", id " direction
// clang-format on

int db_secret_list_replace(const SecretListRow *row, const char *before, Error *error) {
    if (*row->sandbox)
        return RUN(error, "UPDATE sandboxes SET secrets = $3 WHERE id = $1 AND secrets = $2",
                   row->sandbox, before, json_text(row->secrets));
    return RUN(error,
               "UPDATE projects SET e2b = jsonb_set(e2b, '{secrets}', $3) "
               "WHERE id = $1 AND e2b -> 'secrets' = $2",
               NUMBER(row->project_id), before, json_text(row->secrets));
}

int db_sandbox_insert(const SandboxRow *row, SandboxRow *ret, Error *error) {
    /* Another task may change the row while this one waits for a connection. */
    AUTO_FREE char *columns = must(strdup(json_text(row->json)));

    return GET_ROW(
        SandboxRow, ret, error,
        "INSERT INTO sandboxes (template_id, " NEW_COLUMNS ") SELECT found, " NEW_COLUMNS
        " FROM json_populate_record(NULL::sandboxes, $1) LEFT JOIN LATERAL ("
        "    SELECT t.id AS found FROM templates t "
        "    WHERE t.id = coalesce(template_id, newest_base()) AND snapshot_id IS NULL) t ON true "
        "WHERE found IS NOT NULL OR snapshot_id IS NOT NULL RETURNING *",
        columns);
}

int db_sandboxes_page(const Listing *listing, int64_t time, const char *id, int64_t limit,
                      SandboxRows *ret, Error *error) {
#define PAGE_PARAMS                                                                                \
    NUMBER(listing->project_id), NUMBER(time), id, NUMBER(limit), NUMBER(PAGE_BYTES),              \
        listing->labels ? json_text(listing->labels) : "{}", listing->states, listing->template,   \
        listing->created_after, listing->match, listing->viewer, BOOLEAN(listing->oversees),       \
        listing->owner, listing->search, listing->forked_from
    return listing->newest_first
               ? GET_ROWS(SandboxRows, ret, error, SANDBOX_PAGE("<", "DESC"), PAGE_PARAMS)
               : GET_ROWS(SandboxRows, ret, error, SANDBOX_PAGE(">", "ASC"), PAGE_PARAMS);
}

int db_sandboxes_arriving(const char *id, SandboxRows *ret, Error *error) {
    if (id)
        return GET_ROWS(
            SandboxRows, ret, error,
            "SELECT * FROM sandboxes WHERE id = $1 AND node = this_node() AND arriving IS NOT NULL",
            id);
    return GET_ROWS(
        SandboxRows, ret, error,
        "SELECT * FROM sandboxes WHERE node = this_node() AND arriving IS NOT NULL LIMIT 1000");
}
