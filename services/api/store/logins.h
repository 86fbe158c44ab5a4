/* Logins, traded tokens, and the table `group_roles`. */
#pragma once

#include "services/api/store/keys.h"
#include "services/api/store/users.h"

// clang-format off
#define PERSON_ROW(X) \
    X(INTEGER, id) X(TEXT, name) X(TEXT, subject) X(TEXT, offboarded_at) X(FLAG, has_role) \
    X(FLAG, held)
ROW_TYPE(PersonRow, PERSON_ROW);
#define SESSION_ROW(X) \
    X(TEXT, id) X(INTEGER, project_id) X(INTEGER, user_id) X(TEXT, user) X(TEXT, renewal) \
    X(TEXT, key)
ROW_TYPE(SessionRow, SESSION_ROW);
// clang-format on

#define NAMED_ORGANISATION "(SELECT id FROM organisations WHERE name = $1)"

/* People */

/* Yields the user with that subject, or else the one with that name, or a row with only
 * `has_role`: whether the groups or an admin's grant give one. */
DB_ROW(db_person_find,
       (const char *organisation, const char *subject, const char *name, json_object *groups),
       PersonRow,
       "SELECT u.id, name, subject, offboarded_at, EXISTS (SELECT FROM keys WHERE held) AS held, "
       "    EXISTS (SELECT FROM roles_of_groups(" NAMED_ORGANISATION ", $4)) OR EXISTS ("
       "    SELECT FROM grants_in_effect WHERE user_id = u.id AND NOT from_groups) AS has_role "
       "FROM (SELECT) one LEFT JOIN users u ON organisation_id = " NAMED_ORGANISATION
       " AND (subject = $2 OR name = $3) ORDER BY subject = $2 DESC NULLS LAST LIMIT 1",
       organisation, subject, name, json_text(groups));

/* Adds the user if need be, and gives it the roles of its groups. Yields its id, or 0 if the name
 * is another subject's. */
DB_INTEGER(
    db_person_store,
    (const char *organisation, const char *subject, const char *name, json_object *groups),
    "INSERT INTO users AS u (organisation_id, subject, name, groups) "
    "VALUES (" NAMED_ORGANISATION ", $2, $3, $4) ON CONFLICT (organisation_id, name) "
    "DO UPDATE SET subject = $2, groups = $4 WHERE coalesce(u.subject = $2, true) RETURNING id",
    organisation, subject, name, json_text(groups));

/* Sessions */

/* In seconds. */
typedef struct SessionLife {
    int64_t unrenewed, most;
} SessionLife;

/* In the project of that name, or without one in that of the user's highest grant. The renewal
 * may be NULL. Yields the "project", "role" and "expires_at", or NULL if there is no such project.
 * A user's oldest logins make room for it. */
DB_OBJECT(
    db_session_insert,
    (const GeneratedKey *key, int64_t user_id, const char *project, const char *renewal,
     SessionLife life),
    "WITH home AS (SELECT p.id, p.name, role_in(u.id, p.id) AS role FROM users u "
    "    JOIN projects p USING (organisation_id) WHERE u.id = $4 AND offboarded_at IS NULL "
    "    AND removed_at IS NULL AND role_in(u.id, p.id) IS NOT NULL "
    "    AND coalesce(p.name = $5, true) ORDER BY NOT EXISTS (SELECT FROM grants "
    "        WHERE user_id = u.id AND project_id = p.id), "
    "        role_rank(role_in(u.id, p.id)) DESC, p.name LIMIT 1), "
    "old AS (DELETE FROM keys WHERE id IN (SELECT id FROM keys WHERE user_id = $4 "
    "    AND good_until IS NOT NULL ORDER BY created_at DESC OFFSET 31)), "
    "made AS (INSERT INTO keys (id, project_id, name, prefix, sha256, role, user_id, renewal, "
    "        renew_at, good_until, expires_at) "
    "    SELECT $1, id, 'login', $2, $3, 'admin', $4, $6, "
    "        now() + $7::bigint * interval '1 second' / 3, "
    "        now() + $7::bigint * interval '1 second', "
    "        now() + $8::bigint * interval '1 second' FROM home RETURNING expires_at) "
    "SELECT name AS project, role, expires_at FROM home, made",
    key->id, key->prefix, key->digest, NUMBER(user_id), project, renewal, NUMBER(life.unrenewed),
    NUMBER(life.most));

/* Takes some that are due, which no other host then takes for so many seconds. */
DB_ROWS(db_sessions_take_due, (int64_t seconds), SessionRows,
        "UPDATE keys k SET renew_at = now() + $1::bigint * interval '1 second' WHERE id IN ("
        "    SELECT id FROM keys WHERE good_until > now() AND renewal IS NOT NULL AND NOT held "
        "    AND renew_at <= now() ORDER BY renew_at LIMIT 4 FOR NO KEY UPDATE SKIP LOCKED) "
        "RETURNING id, project_id, user_id, renewal, "
        "    (SELECT name FROM users WHERE id = k.user_id) AS user",
        NUMBER(seconds));

/* Unless it is `renewed`, it only keeps the new renewal, and is tried again soon. Without groups,
 * those stay as they are. */
DB_RUN(db_session_renew,
       (const char *id, const char *renewal, bool renewed, json_object *groups,
        int64_t good_seconds),
       "WITH renewed AS (UPDATE keys SET renewal = coalesce($2, renewal), "
       "        renew_at = now() + $4::bigint * interval '1 second' / CASE WHEN $5 THEN 3 ELSE 15 "
       "END, "
       "        good_until = CASE WHEN $5 THEN now() + $4::bigint * interval '1 second' "
       "            ELSE good_until END WHERE id = $1 RETURNING user_id) "
       "UPDATE users SET groups = $3 WHERE id = (TABLE renewed) AND groups <> $3",
       id, renewal, groups ? json_text(groups) : NULL, NUMBER(good_seconds), BOOLEAN(renewed));

/* Ends that login or browser's session, if one is named, and all that have lapsed. */
DB_ROWS(db_sessions_end, (const char *id), SessionRows,
        "WITH spent AS (DELETE FROM traded_tokens WHERE expires_at < now()), "
        "lapsed AS (DELETE FROM keys WHERE traded AND expires_at < now()) "
        "DELETE FROM keys k WHERE (good_until IS NOT NULL OR is_session) "
        "AND (id = $1 OR least(good_until, expires_at) <= now()) "
        "RETURNING id, CASE WHEN is_session THEN parent_id ELSE id END AS key, project_id, "
        "    (SELECT name FROM users WHERE id = k.user_id) AS user",
        id);

/* Browsers' sessions */

/* Yields when the link "expires_at", or NULL if the key has been revoked. The key's oldest
 * sessions make room for it. */
DB_OBJECT(db_session_link,
          (const char *id, const char *key_id, const char *ticket, int64_t seconds),
          "WITH old AS (DELETE FROM keys WHERE id IN (SELECT id FROM keys WHERE parent_id = $2 "
          "    AND is_session ORDER BY created_at DESC OFFSET 31)) "
          "INSERT INTO keys (id, project_id, name, prefix, sha256, role, reads_values, user_id, "
          "                  parent_id, is_session, expires_at) "
          "SELECT $1, project_id, name, 'session', $3, role, reads_values, user_id, id, true, "
          "    least(expires_at, now() + $4::bigint * interval '1 second') "
          "FROM keys WHERE id = $2 FOR KEY SHARE RETURNING expires_at",
          id, key_id, ticket, NUMBER(seconds));

/* Puts the key in the ticket's place. Yields "expires_at", or NULL if there is no such link. */
DB_OBJECT(db_session_redeem, (const char *ticket, const GeneratedKey *key, int64_t seconds),
          "UPDATE keys k SET sha256 = $2, expires_at = least("
          "    (SELECT expires_at FROM keys WHERE id = k.parent_id), "
          "    now() + $3::bigint * interval '1 second') "
          "WHERE sha256 = $1 AND is_session AND expires_at > now() RETURNING expires_at",
          ticket, key->digest, NUMBER(seconds));

DB_FLAG(db_key_is_login, (const char *id),
        "SELECT id FROM keys WHERE id = $1 AND good_until IS NOT NULL", id);

/* Trading */

/* Yields the child's "role" and "expires_at", or NULL if the token has been traded before. */
DB_OBJECT(db_token_trade,
          (const GeneratedKey *key, const char *parent, const char *digest, int64_t token_end,
           int64_t seconds),
          "WITH fresh AS (INSERT INTO traded_tokens VALUES ($5, to_timestamp($6)) "
          "    ON CONFLICT DO NOTHING RETURNING digest) "
          "INSERT INTO keys (id, project_id, name, prefix, sha256, role, reads_values, parent_id, "
          "                  traded, expires_at) "
          "SELECT $1, project_id, name, $2, $3, role, reads_values, id, true, "
          "    least(expires_at, now() + $7::bigint * interval '1 second') FROM keys, fresh "
          "WHERE id = $4 RETURNING role, expires_at",
          key->id, key->prefix, key->digest, parent, digest, NUMBER(token_end), NUMBER(seconds));

/* Groups */

DB_LIST(db_group_roles_list, (int64_t project_id),
        "SELECT r.name AS group, p.name AS project, role FROM group_roles r "
        "JOIN projects p ON p.id = project_id WHERE removed_at IS NULL AND organisation_id "
        "= " ORGANISATION_OF("$1") " ORDER BY 1, 2",
        NUMBER(project_id));

/* Yields false if the organisation has `most` others. */
DB_FLAG(db_group_role_set, (int64_t project_id, const char *name, const char *role, int64_t most),
        "INSERT INTO group_roles SELECT $1, $2, $3 WHERE (SELECT count(*) FROM group_roles r "
        "    JOIN projects p ON p.id = project_id WHERE (project_id, r.name) <> ($1, $2) "
        "    AND organisation_id = " ORGANISATION_OF(
            "$1") ") < $4 "
                  "ON CONFLICT (project_id, name) DO UPDATE SET role = $3 RETURNING name AS id",
        NUMBER(project_id), name, role, NUMBER(most));

DB_FLAG(db_group_role_delete, (int64_t project_id, const char *name),
        "DELETE FROM group_roles WHERE project_id = $1 AND name = $2 RETURNING name AS id",
        NUMBER(project_id), name);
