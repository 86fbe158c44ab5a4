/* API keys, and the projects that they open. */
#include "services/api/keys.h"

#include <gnutls/crypto.h>

#include "services/api/database.h"
#include "services/common/log.h"

/* Some E2B clients accept no key of another shape. */
#define KEY_PREFIX "e2b_"
#define KEY_BYTES 20
#define KEY_LENGTH (sizeof(KEY_PREFIX) - 1 + 2 * (size_t)KEY_BYTES)
#define SHOWN_LENGTH 10
#define DIGEST_SIZE 32
#define PAGE_SIZE 100

#define KEYS_WITH_OWNERS                                                                           \
    "keys k JOIN projects p ON p.id = k.project_id "                                               \
    "JOIN organisations o ON o.id = p.organisation_id"

static void hash(const char *key, char out[static 2 * DIGEST_SIZE + 1]) {
    uint8_t digest[DIGEST_SIZE];

    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, key, strlen(key), digest) < 0)
        abort();
    hex_encode(digest, sizeof(digest), out);
}

int key_authenticate(const char *key, Caller *ret, Error *error) {
    static Statement find = {"SELECT k.id, k.project_id, p.name AS project, o.name AS organisation "
                             "FROM " KEYS_WITH_OWNERS " WHERE k.sha256 = $1"};
    AUTO_JSON json_object *row = NULL;
    char digest[2 * DIGEST_SIZE + 1];

    hash(key, digest);
    if (strlen(key) == KEY_LENGTH && database_get(&find, PARAMS(digest), &row, error) < 0)
        return -EIO;
    if (!row)
        return ERROR_SET(
            error, "unauthenticated",
            "the API key is wrong or has been revoked; `bulkhead key create` makes one");

    *ret = (Caller){.project_id = json_integer(row, "project_id")};
    TEXT_COPY(ret->key_id, json_string(row, "id"));
    TEXT_COPY(ret->organisation, json_string(row, "organisation"));
    TEXT_COPY(ret->project, json_string(row, "project"));
    return 0;
}

int key_create(json_object *params, json_object **ret, Error *error) {
    /* The updates change nothing, but make RETURNING yield a row that was there already. */
    static Statement insert = {
        "WITH o AS (INSERT INTO organisations (name) VALUES ($1) "
        "           ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id), "
        "     p AS (INSERT INTO projects (organisation_id, name) SELECT id, $2 FROM o "
        "           ON CONFLICT (organisation_id, name) DO UPDATE SET name = excluded.name "
        "           RETURNING id) "
        "INSERT INTO keys (id, project_id, name, prefix, sha256) SELECT $3, id, $4, $5, $6 FROM p "
        "RETURNING id, name, $1::text AS organisation, $2::text AS project, prefix, created_at"};
    const char *name = "";
    const char *organisation = "default";
    const char *project = "default";
    char key[KEY_LENGTH + 1] = KEY_PREFIX;
    char shown[SHOWN_LENGTH + 1];
    char digest[2 * DIGEST_SIZE + 1];
    uint8_t secret[KEY_BYTES];
    char id[ID_SIZE];

    if (JSON_UNPACK(params, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("organisation", &organisation, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("project", &project, OPTIONAL, 1, NAME_LENGTH_MAX)) < 0 ||
        name_check("key", name, error) < 0 || name_check("organisation", organisation, error) < 0 ||
        name_check("project", project, error) < 0)
        return -EINVAL;

    id_generate(id);
    random_bytes(secret, sizeof(secret));
    hex_encode(secret, sizeof(secret), key + strlen(KEY_PREFIX));
    TEXT_COPY(shown, key);
    hash(key, digest);

    int r =
        database_get(&insert, PARAMS(organisation, project, id, name, shown, digest), ret, error);
    if (r < 0)
        return r;
    json_object_object_add(*ret, "key", json_str(key));
    log_info("created the key %s for %s/%s", id, organisation, project);
    return 0;
}

int key_list(json_object *params, json_object **ret, Error *error) {
    static Statement page = {
        "SELECT k.id, k.name, o.name AS organisation, p.name AS project, k.prefix, k.created_at "
        "FROM " KEYS_WITH_OWNERS " WHERE k.id > $1 ORDER BY k.id LIMIT $2"};
    const char *after = "";
    json_object *keys = NULL;

    if (JSON_UNPACK(params, error, FIELD_STRING("after", &after, OPTIONAL, 0, ID_LENGTH)) < 0 ||
        database_run(&page, PARAMS(after, NUMBER(PAGE_SIZE)), &keys, error) < 0)
        return -EINVAL;

    json_object *last = json_object_array_get_idx(keys, PAGE_SIZE - 1);
    *ret = JSON_PACK({"keys", keys}, {"next", json_object_get(json_member(last, "id"))});
    return 0;
}

int key_revoke(json_object *params, json_object **ret, Error *error) {
    static Statement revoke = {"DELETE FROM keys WHERE id = $1 RETURNING id"};
    const char *id = "";

    if (JSON_UNPACK(params, error, FIELD_ID("id", &id)) < 0 ||
        database_get(&revoke, PARAMS(id), ret, error) < 0)
        return -EINVAL;
    if (!*ret)
        return ERROR_SET(error, "not_found", "there is no key %s; `bulkhead key ls` lists them",
                         id);
    log_info("revoked the key %s", id);
    return 0;
}
