/* The tables `users` and `grants`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
/* `role` is the one in effect in the project that was asked about. */
#define USER_ROW(X) \
    X(INTEGER, id) X(TEXT, name) X(TEXT, organisation) X(TEXT, offboarded_at) X(TEXT, role) \
    X(TEXT, own_role) X(TEXT, group_role) X(FLAG, from_groups)
ROW_TYPE(UserRow, USER_ROW);
// clang-format on

#define ORGANISATION_OF(project) "(SELECT organisation_id FROM projects WHERE id = " project ")"
#define OWNED_BY(table, user)                                                                      \
    table " t JOIN projects p ON p.id = t.project_id JOIN users u ON u.id = " user                 \
          " AND u.organisation_id = p.organisation_id AND u.name = t.owner "

DB_ROW(db_user_find, (int64_t project_id, const char *name), UserRow,
       "SELECT id, name, offboarded_at, role_in(id, $1) AS role, g.role AS own_role, from_groups, "
       "    (SELECT role FROM roles_of_groups(organisation_id, groups) r WHERE r.project_id = $1) "
       "    AS group_role FROM users LEFT JOIN grants g ON user_id = id AND project_id = $1 "
       "WHERE name = $2 AND organisation_id = " ORGANISATION_OF("$1"),
       NUMBER(project_id), name);

/* That project's name if the user has a role there, and otherwise that of the user's highest. */
DB_TEXT(db_user_usual_project, (int64_t project_id, const char *name),
        "SELECT p.name FROM users u JOIN projects p USING (organisation_id) WHERE u.name = $2 "
        "AND organisation_id = " ORGANISATION_OF(
            "$1") " AND removed_at IS NULL "
                  "AND role_in(u.id, p.id) IS NOT NULL "
                  "ORDER BY p.id <> $1, role_rank(role_in(u.id, p.id)) DESC, p.name LIMIT 1",
        NUMBER(project_id), name);

/* Yields its id, or 0 if the name is taken. With `restores`, an offboarded user's is not. */
DB_INTEGER(db_user_insert, (int64_t project_id, const char *name, const char *role, bool restores),
           "WITH made AS (INSERT INTO users AS u (organisation_id, name) "
           "    VALUES (" ORGANISATION_OF(
               "$1") ", $2) ON CONFLICT (organisation_id, name) "
                     "    DO UPDATE SET offboarded_at = NULL, cleared = false "
                     "    WHERE $4 AND u.offboarded_at IS NOT NULL RETURNING id) "
                     "INSERT INTO grants SELECT id, $1, $3 FROM made RETURNING user_id",
           NUMBER(project_id), name, role, BOOLEAN(restores));

/* The lock keeps an offboarding from missing the grant. */
DB_RUN(db_grant_set, (int64_t user_id, int64_t project_id, const char *role),
       "INSERT INTO grants SELECT id, $2, $3 FROM users WHERE id = $1 AND offboarded_at IS NULL "
       "FOR NO KEY UPDATE ON CONFLICT (user_id, project_id) "
       "DO UPDATE SET role = excluded.role, from_groups = false",
       NUMBER(user_id), NUMBER(project_id), role);

/* The update's trigger gives the user the role of its groups in its place. */
DB_RUN(db_grant_delete, (int64_t user_id, int64_t project_id),
       "WITH gone AS (DELETE FROM grants WHERE user_id = $1 AND project_id = $2) "
       "UPDATE users SET groups = groups WHERE id = $1",
       NUMBER(user_id), NUMBER(project_id));

/* Unless `all`, only those with a role in the project, and only that role. `only` may be NULL. */
DB_LIST(
    db_users_page,
    (int64_t project_id, bool all, const char *after, const char *only, int64_t limit),
    "SELECT name, created_at, offboarded_at, (SELECT coalesce(json_agg(json_strip_nulls("
    "        json_build_object('project', p.name, 'role', role, "
    "                          'from_groups', nullif(from_groups, false))) ORDER BY p.name), '[]') "
    "    FROM grants_in_effect g JOIN projects p ON p.id = project_id "
    "    WHERE user_id = u.id AND ($2 OR p.id = $1)) AS grants "
    "FROM users u WHERE organisation_id = " ORGANISATION_OF(
        "$1") " AND name COLLATE \"C\" > $3 AND coalesce(name = $4, true) AND ($2 OR EXISTS ("
              "    SELECT FROM grants WHERE user_id = u.id AND project_id = $1)) "
              "ORDER BY name COLLATE \"C\" LIMIT $5",
    NUMBER(project_id), BOOLEAN(all), after, only, NUMBER(limit));

/* Offboarding */

/* Yields the "keys" that would end, and the user's "sandboxes" and "snapshots". */
DB_OBJECT(db_user_holdings, (int64_t user_id),
          "WITH RECURSIVE held AS (SELECT id FROM keys WHERE $1 IN (user_id, maker_id) "
          "    UNION SELECT k.id FROM keys k JOIN held h ON k.parent_id = h.id) "
          "SELECT (SELECT coalesce(json_agg(json_strip_nulls(json_build_object('id', k.id, "
          "        'name', k.name, 'project', p.name, 'user', u.name)) ORDER BY k.id), '[]') "
          "    FROM held JOIN keys k USING (id) JOIN projects p ON p.id = k.project_id "
          "    LEFT JOIN users u ON u.id = k.user_id) AS keys, "
          "(SELECT coalesce(json_agg(json_strip_nulls(json_build_object('id', t.id, "
          "        'name', t.name, 'project', p.name, 'state', state)) ORDER BY t.id), '[]') "
          "    FROM " OWNED_BY(
              "sandboxes",
              "$1") "WHERE state <> 'deleting') AS sandboxes, "
                    "(SELECT coalesce(json_agg(json_strip_nulls(json_build_object('id', t.id, "
                    "        'name', t.name, 'project', p.name)) ORDER BY t.id), '[]') "
                    "    FROM " OWNED_BY("snapshots", "$1") "WHERE listed) AS snapshots",
          NUMBER(user_id));

/* Once this is committed, no key or grant can be added. */
DB_RUN(db_user_mark_offboarded, (int64_t user_id),
       "WITH ended AS (DELETE FROM keys WHERE $1 IN (user_id, maker_id)) "
       "UPDATE users SET offboarded_at = now() WHERE id = $1 AND offboarded_at IS NULL",
       NUMBER(user_id));

DB_ROWS(db_users_to_clear, (), UserRows,
        "SELECT u.id, u.name, o.name AS organisation "
        "FROM users u JOIN organisations o ON o.id = organisation_id "
        "WHERE offboarded_at IS NOT NULL AND NOT cleared");

DB_RUN(db_user_drop_access, (int64_t user_id),
       "WITH gone AS (SELECT id FROM users WHERE id = $1 AND offboarded_at IS NOT NULL), "
       "ended AS (DELETE FROM keys WHERE $1 IN (user_id, maker_id) AND EXISTS (TABLE gone)) "
       "DELETE FROM grants WHERE user_id IN (TABLE gone)",
       NUMBER(user_id));

DB_RUN(
    db_user_mark_cleared, (int64_t user_id),
    "UPDATE users SET cleared = true WHERE id = $1 AND offboarded_at < now() - interval '1 hour'",
    NUMBER(user_id));

/* This host's sandboxes whose owners have been offboarded, and that have yet to be put away. */
DB_ROWS(
    db_sandboxes_to_orphan, (), IdRows,
    "SELECT t.id FROM " OWNED_BY(
        "sandboxes",
        "u.id") "WHERE offboarded_at IS NOT NULL AND node = this_node() AND state <> 'deleting' "
                "AND orphaned IS DISTINCT FROM 'suspended'");

/* The same for one user, on any host. Yields one of them. */
DB_TEXT(db_sandbox_not_orphaned, (int64_t user_id),
        "SELECT t.id FROM " OWNED_BY(
            "sandboxes",
            "$1") "WHERE state <> 'deleting' AND orphaned IS DISTINCT FROM 'suspended' LIMIT 1",
        NUMBER(user_id));
