/* API keys, and the projects that they open. */
#include "services/api/keys.h"

#include "services/api/database.h"
#include "services/common/clock.h"
#include "services/common/digest.h"
#include "services/common/log.h"

/* Some E2B clients accept no key of another shape. */
#define KEY_PREFIX "e2b_"
#define KEY_BYTES 20
#define KEY_LENGTH (sizeof(KEY_PREFIX) - 1 + 2 * (size_t)KEY_BYTES)
#define SHOWN_LENGTH 10
#define PAGE_SIZE 100

#define KEYS_WITH_OWNERS                                                                           \
    "keys k JOIN projects p ON p.id = k.project_id "                                               \
    "JOIN organisations o ON o.id = p.organisation_id"

const char *role_name(Role role) {
    static const char *const names[] = {"auditor", "user", "admin"};

    return names[role];
}

static int role_parse(const char *name, Role *ret, Error *error) {
    for (*ret = ROLE_ADMIN; !streq(role_name(*ret), name); --*ret)
        if (*ret == ROLE_AUDITOR)
            return ERROR_SET(error, "invalid_argument", "\"role\" must be admin, user or auditor");
    return 0;
}

bool key_is_within(const char *text) {
    while ((text = strstr(text, KEY_PREFIX)))
        if (strspn(text += strlen(KEY_PREFIX), "0123456789abcdef") >= 2 * (size_t)KEY_BYTES)
            return true;
    return false;
}

int key_authenticate(const char *key, Caller *ret, Error *error) {
    static Statement find = {
        "SELECT k.id, k.role, k.project_id, p.name AS project, o.name AS organisation, "
        "       CASE WHEN k.expires_at <= now() THEN k.expires_at END AS expired_at "
        "FROM " KEYS_WITH_OWNERS " WHERE k.sha256 = $1"};
    AUTO_JSON json_object *row = NULL;
    char digest[DIGEST_TEXT_SIZE];

    digest_text(key, digest);
    if (strlen(key) == KEY_LENGTH && database_get(&find, PARAMS(digest), &row, error) < 0)
        return -EIO;
    if (!row)
        return ERROR_SET(
            error, "unauthenticated",
            "the API key is wrong or has been revoked; `bulkhead key create` makes one");
    if (json_member(row, "expired_at"))
        return ERROR_SET(error, "unauthenticated", "the API key expired at %s",
                         json_string(row, "expired_at"));

    *ret = (Caller){.project.id = json_integer(row, "project_id")};
    TEXT_COPY(ret->key_id, json_string(row, "id"));
    TEXT_COPY(ret->project.organisation, json_string(row, "organisation"));
    TEXT_COPY(ret->project.name, json_string(row, "project"));
    return role_parse(json_string(row, "role"), &ret->role, error);
}

typedef struct NewKey {
    const char *name, *role, *expires_at;
    Project project;
} NewKey;

static int parse_new_key(const Caller *caller, json_object *params, NewKey *key, Error *error) {
    const char *organisation = caller ? caller->project.organisation : "default";
    const char *project = caller ? caller->project.name : "default";
    uint64_t expiry = 0;
    Role role;

    if (JSON_UNPACK(params, error, FIELD_STRING("name", &key->name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("organisation", &organisation, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("project", &project, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("role", &key->role, OPTIONAL, 1, 16),
                    FIELD_STRING("expires_at", &key->expires_at, OPTIONAL, 1, 64)) < 0 ||
        name_check("key", key->name, error) < 0 || role_parse(key->role, &role, error) < 0 ||
        (key->expires_at && time_parse(key->expires_at, &expiry, error) < 0))
        return -EINVAL;
    if (expiry && expiry <= time_now())
        return ERROR_SET(error, "invalid_argument", "\"expires_at\" is in the past");
    if (!caller)
        return project_provide(organisation, project, &key->project, error);
    if (!streq(organisation, caller->project.organisation))
        return ERROR_SET(error, "permission_denied",
                         "only root on the host makes keys for another organisation");
    return project_find_by_name(organisation, project, &key->project, error);
}

int key_create(const Caller *caller, json_object *params, json_object **ret, Error *error) {
    /* A key that expires cannot make one that lives longer. */
    static Statement insert = {
        "INSERT INTO keys (id, project_id, name, prefix, sha256, role, expires_at) "
        "SELECT $1, $2, $3, $4, $5, $6, least($7::timestamptz, maker.expires_at) "
        "FROM (SELECT) one LEFT JOIN keys maker ON maker.id = $8 "
        "WHERE $8 IS NULL OR maker.id IS NOT NULL "
        "RETURNING id, name, $9::text AS organisation, $10::text AS project, role, prefix, "
        "          created_at, expires_at"};
    NewKey wanted = {.name = "", .role = "user"};
    char key[KEY_LENGTH + 1] = KEY_PREFIX;
    char shown[SHOWN_LENGTH + 1];
    char digest[DIGEST_TEXT_SIZE];
    uint8_t secret[KEY_BYTES];
    char id[ID_SIZE];

    if (parse_new_key(caller, params, &wanted, error) < 0)
        return -EINVAL;
    id_generate(id);
    random_bytes(secret, sizeof(secret));
    hex_encode(secret, sizeof(secret), key + strlen(KEY_PREFIX));
    TEXT_COPY(shown, key);
    digest_text(key, digest);

    int r = database_get(&insert,
                         PARAMS(id, NUMBER(wanted.project.id), wanted.name, shown, digest,
                                wanted.role, wanted.expires_at, caller ? caller->key_id : NULL,
                                wanted.project.organisation, wanted.project.name),
                         ret, error);
    if (r < 0 || !*ret)
        return r < 0 ? r : ERROR_SET(error, "unauthenticated", "the API key has been revoked");
    json_object_object_add(*ret, "key", json_str(key));
    log_info("%s created the %s key %s for %s/%s", caller ? caller->key_id : "root", wanted.role,
             id, wanted.project.organisation, wanted.project.name);
    return 0;
}

json_object *key_summary(json_object *created) {
    json_object *summary = json_empty();

    JSON_COPY(summary, created, "id", "name", "project", "role", "expires_at");
    return summary;
}

int key_list(const Caller *caller, json_object *params, json_object **ret, Error *error) {
    static Statement page = {
        "SELECT k.id, k.name, o.name AS organisation, p.name AS project, k.role, k.prefix, "
        "       k.created_at, k.expires_at FROM " KEYS_WITH_OWNERS
        " WHERE k.id > $1 AND o.name = coalesce($3, o.name) ORDER BY k.id LIMIT $2"};
    const char *after = "";
    json_object *keys = NULL;

    if (JSON_UNPACK(params, error, FIELD_STRING("cursor", &after, OPTIONAL, 0, ID_LENGTH)) < 0 ||
        database_run(&page,
                     PARAMS(after, NUMBER(PAGE_SIZE), caller ? caller->project.organisation : NULL),
                     &keys, error) < 0)
        return -EINVAL;

    json_object *last = json_object_array_get_idx(keys, PAGE_SIZE - 1);
    *ret = JSON_PACK({"keys", keys}, {"next_cursor", json_object_get(json_member(last, "id"))});
    return 0;
}

int key_revoke(const Caller *caller, const char *id, Error *error) {
    static Statement revoke = {"DELETE FROM keys WHERE id = (SELECT k.id FROM " KEYS_WITH_OWNERS
                               " WHERE k.id = $1 AND o.name = coalesce($2, o.name)) RETURNING id"};
    AUTO_JSON json_object *row = NULL;

    if (id_is_valid(id) &&
        database_get(&revoke, PARAMS(id, caller ? caller->project.organisation : NULL), &row,
                     error) < 0)
        return -EIO;
    if (!row)
        return ERROR_SET(error, "not_found", "there is no key %.64s; `bulkhead key ls` lists them",
                         id);
    log_info("%s revoked the key %s", caller ? caller->key_id : "root", id);
    return 0;
}
