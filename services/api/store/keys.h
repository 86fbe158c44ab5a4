/* The tables `keys` and `sandbox_tokens`. */
#pragma once

#include "services/api/store/projects.h"
#include "services/common/digest.h"

#define KEY_LENGTH (sizeof(KEY_PREFIX) - 1 + 2 * (size_t)KEY_BYTES)
#define KEY_SHOWN_LENGTH 10

typedef struct GeneratedKey {
    char id[ID_SIZE];
    char text[KEY_LENGTH + 1];
    char prefix[KEY_SHOWN_LENGTH + 1];
    char digest[DIGEST_TEXT_SIZE];
} GeneratedKey;

typedef struct NewKey {
    const char *name, *role, *expires_at, *user;
    bool reads_values;
    Project project;
    int64_t user_id, maker_id; /* or 0 */
    json_object *trust;        /* or NULL */
} NewKey;

// clang-format off
#define KEY_ROW(X) \
    X(TEXT, id) X(TEXT, role) X(TEXT, seed) X(FLAG, reads_values) X(FLAG, is_root) X(FLAG, held) \
    X(FLAG, expired) X(TEXT, expires_at) X(INTEGER, project_id) X(TEXT, project) \
    X(TEXT, organisation) X(TEXT, digest_key) X(TEXT, name) X(FLAG, at_home) X(TEXT, user) \
    X(INTEGER, revision) X(TEXT, granted) X(FLAG, granted_widely) X(FLAG, offboarded) \
    X(INTEGER, user_id) X(FLAG, is_login) X(JSON, trust) X(TEXT, session_of)
ROW_TYPE(KeyRow, KEY_ROW);
#define TOKEN_PAGE_ROW(X) X(TEXT, token) X(INTEGER, last) X(INTEGER, count)
ROW_TYPE(TokenPageRow, TOKEN_PAGE_ROW);
// clang-format on

#define KEYS_WITH_OWNERS                                                                           \
    "keys k JOIN projects p ON p.id = k.project_id "                                               \
    "JOIN organisations o ON o.id = p.organisation_id"
#define ONLY_READS_FOR_ROOT "(k.is_root AND k.role = 'auditor')"
/* Each key as it is in the project `p`, which need not be the key's `home`. */
#define FIND_KEYS(condition)                                                                       \
    "SELECT k.id, k.name, k.role, k.seed, k.reads_values, p.id AS project_id, p.name AS project, " \
    "    p.digest_key, o.name AS organisation, k.held, k.expires_at, k.is_root, "                  \
    "    CASE WHEN k.is_session THEN k.parent_id END AS session_of, "                              \
    "    k.user_id, k.good_until IS NOT NULL AS is_login, k.trust, "                               \
    "    least(k.expires_at, k.good_until) <= now() AS expired, p.id = home.id AS at_home, "       \
    "u.name AS user, "                                                                             \
    "    u.revision, u.offboarded_at IS NOT NULL AS offboarded, role_in(u.id, p.id) AS granted, "  \
    "    u.id IS NOT NULL AND EXISTS (SELECT FROM grants_in_effect "                               \
    "        WHERE user_id = u.id AND role_is_wide(role)) AS granted_widely "                      \
    "FROM keys k JOIN projects home ON home.id = k.project_id "                                    \
    "JOIN organisations o ON o.id = home.organisation_id "                                         \
    "JOIN projects p ON p.organisation_id = o.id LEFT JOIN users u ON u.id = k.user_id "           \
    "WHERE (home.removed_at IS NULL AND p.removed_at IS NULL OR " ONLY_READS_FOR_ROOT ") "         \
    "AND " condition
/* What an admin of that organisation manages. The admin of one project manages only that project's
 * keys that reach no further. For root they are null and 0. */
#define MANAGED(organisation, project)                                                             \
    "(" organisation "::text IS NULL OR o.name = " organisation " AND NOT k.is_root) AND "         \
    "(" project "::bigint = 0 OR k.project_id = " project " AND NOT role_is_wide(k.role))"
#define SIGNS                                                                                      \
    "$3 = 'v1_' || rtrim(encode(sha256(convert_to($1 || token || $2, 'UTF8')), 'base64'), '=')"

/* These find none that has been revoked. */
DB_ROWS(db_keys_find_by_hash, (const char *sha256), KeyRows,
        FIND_KEYS("k.sha256 = $1 AND p.id = home.id"), sha256);

/* In the project of that name, or without one in each. */
DB_ROWS(db_keys_find_in_projects, (const char *id, const char *project), KeyRows,
        FIND_KEYS("k.id = $1 AND coalesce(p.name = $2, true) ORDER BY p.name"), id, project);

DB_ROWS(db_keys_find_trusting, (const char *id), KeyRows,
        FIND_KEYS("k.id = $1 AND p.id = home.id AND k.trust IS NOT NULL"), id);

/* A tag is the first six letters of an id. */
DB_ROWS(db_keys_find_by_tag, (int64_t project_id, const char *tag), KeyRows,
        FIND_KEYS("p.id = $1 AND left(k.id, 6) = $2"), NUMBER(project_id), tag);

/* Both have keys' ids as their members' names. Yields the revision of each key's user, which is 0
 * for a service account, and -1 if the key has been revoked. */
DB_VALUE(db_keys_find_revisions, (json_object * ids),
         "SELECT json_object_agg(wanted, CASE WHEN k.id IS NULL THEN -1 "
         "    ELSE coalesce(u.revision, 0) END) AS revisions FROM json_object_keys($1) wanted "
         "LEFT JOIN keys k ON k.id = wanted LEFT JOIN users u ON u.id = k.user_id",
         json_text(ids));

/* Yields it as the API shows it, or NULL if its parent has been revoked. A key that expires cannot
 * make one that lives longer. */
DB_OBJECT(db_key_insert,
          (const NewKey *key, const char *id, const char *prefix, const char *sha256,
           const char *parent),
          "WITH maker AS (SELECT id, expires_at FROM keys WHERE id = $8 FOR KEY SHARE) "
          "INSERT INTO keys (id, project_id, name, prefix, sha256, role, expires_at, parent_id, "
          "                  reads_values, user_id, maker_id, trust) "
          "SELECT $1, $2, $3, $4, $5, $6, least($7::timestamptz, maker.expires_at), maker.id, $11, "
          "    nullif($12::bigint, 0), nullif($14::bigint, 0), $15 "
          "FROM (SELECT) one LEFT JOIN maker ON true WHERE $8 IS NULL OR maker.id IS NOT NULL "
          "RETURNING id, name, $9::text AS organisation, $10::text AS project, role, prefix, "
          "          parent_id AS parent, nullif(reads_values, false) AS reads_values, "
          "          created_at, expires_at, $13::text AS user, trust",
          id, NUMBER(key->project.id), key->name, prefix, sha256, key->role, key->expires_at,
          parent, key->project.organisation, key->project.name, BOOLEAN(key->reads_values),
          NUMBER(key->user_id), key->user, NUMBER(key->maker_id),
          key->trust ? json_text(key->trust) : NULL);

DB_LIST(db_keys_page,
        (const char *after, int64_t limit, const char *organisation, int64_t only_project),
        "SELECT k.id, k.name, o.name AS organisation, p.name AS project, k.role, k.prefix, "
        "       k.parent_id AS parent, nullif(k.reads_values, false) AS reads_values, "
        "       k.created_at, k.expires_at, (SELECT name FROM users WHERE id = user_id) AS user, "
        "       trust, nullif(good_until IS NOT NULL, false) AS login, "
        "       nullif(is_session, false) AS session FROM " KEYS_WITH_OWNERS
        " WHERE k.id > $1 AND " MANAGED("$3", "$4") " ORDER BY k.id LIMIT $2",
        after, NUMBER(limit), organisation, NUMBER(only_project));

#define MANAGED_BY_2_4 MANAGED("$2", "$4")

/* Yields the details for the audit record, or NULL if there is no such key. Children that are kept,
 * which no session is, pass to the key's own parent, and still end with that, or with its user. The
 * others go by the foreign key's cascade, which also finds one that is being made just now. */
DB_OBJECT(
    db_key_delete,
    (const char *id, const char *organisation, bool keeps_children, int64_t only_project),
    "WITH RECURSIVE target AS (SELECT k.id, k.parent_id, coalesce(k.user_id, k.maker_id) AS person "
    "    FROM " KEYS_WITH_OWNERS " WHERE k.id = $1 AND " MANAGED_BY_2_4 "), "
    "kept AS (UPDATE keys k SET parent_id = t.parent_id, maker_id = coalesce(k.maker_id, person) "
    "    FROM target t WHERE $3 AND k.parent_id = t.id AND NOT k.is_session), "
    "below AS (SELECT k.id FROM keys k JOIN target t ON k.parent_id = t.id WHERE NOT $3 "
    "    UNION SELECT k.id FROM keys k JOIN below b ON k.parent_id = b.id) "
    "DELETE FROM keys WHERE id = (SELECT id FROM target) "
    "RETURNING id AS name, nullif($3, false) AS keep_children, "
    "    nullif((SELECT count(*) FROM below), 0) AS descendant_count, "
    "    (SELECT json_agg(id) FROM (TABLE below LIMIT 100) few) AS descendants",
    id, organisation, BOOLEAN(keeps_children), NUMBER(only_project));

/* A command that was killed has not returned its key. */
DB_RUN(db_root_key_insert,
       (const char *id, int64_t project_id, const char *prefix, const char *sha256),
       "WITH lapsed AS (DELETE FROM keys WHERE is_root AND expires_at <= now()) "
       "INSERT INTO keys (id, project_id, name, prefix, sha256, role, reads_values, expires_at, "
       "                  is_root) "
       "SELECT $1, id, 'root', $3, $4, "
       "    CASE WHEN removed_at IS NULL THEN 'user' ELSE 'auditor' END, removed_at IS NOT NULL, "
       "    now() + interval '1 day', true FROM projects WHERE id = $2",
       id, NUMBER(project_id), prefix, sha256);

DB_RUN(db_root_key_delete, (const char *id), "DELETE FROM keys WHERE id = $1 AND is_root", id);

DB_RUN(db_keys_delete_all, (int64_t project_id),
       "DELETE FROM keys k WHERE project_id = $1 AND NOT " ONLY_READS_FOR_ROOT, NUMBER(project_id));

DB_LIST(db_held_keys_page, (int64_t skip),
        "SELECT 'key' AS kind, k.id, k.name, o.name AS organisation, p.name AS project, "
        "k.created_at AS set_at FROM " KEYS_WITH_OWNERS
        " WHERE k.held ORDER BY o.name, p.name, k.id OFFSET $1 LIMIT 100",
        NUMBER(skip));

/* Yields their "count". */
DB_OBJECT(db_held_keys_confirm, (),
          "WITH confirmed AS (UPDATE keys SET held = false WHERE held "
          "RETURNING id) SELECT count(*) FROM confirmed");

DB_RUN(db_token_insert, (const char *sandbox, const char *key, const char *token),
       "INSERT INTO sandbox_tokens SELECT s.id, k.id, $3 FROM sandboxes s, keys k "
       "WHERE s.id = $1 AND k.id = $2 AND NOT EXISTS ("
       "    SELECT FROM sandbox_tokens WHERE sandbox_id = $1 AND key_id = $2) "
       "FOR KEY SHARE ON CONFLICT DO NOTHING",
       sandbox, key, token);

/* A signature is the hash of `before`, a token and `after`. */
DB_TEXT(db_token_find_signer,
        (const char *before, const char *after, const char *signature, const char *sandbox),
        "SELECT token FROM sandbox_tokens WHERE sandbox_id = $4 AND " SIGNS, before, after,
        signature, sandbox);

DB_ROW(db_tokens_search_page,
       (const char *before, const char *after, const char *signature, int64_t below, int64_t limit),
       TokenPageRow,
       "SELECT min(token) FILTER (WHERE " SIGNS ") AS token, min(number) AS last, count(*) FROM ("
       "    SELECT * FROM sandbox_tokens WHERE number < $4 ORDER BY number DESC LIMIT $5) page",
       before, after, signature, NUMBER(below), NUMBER(limit));

DB_RUN(db_token_move_to_front, (const char *sandbox, const char *token),
       "UPDATE sandbox_tokens SET number = DEFAULT WHERE sandbox_id = $1 AND token = $2", sandbox,
       token);
