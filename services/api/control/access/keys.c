/* Finds out who holds an API key, and what it may do. */
#include "services/api/control/access/keys.h"

#include <gnutls/crypto.h>

#include "services/api/store/keys.h"
#include "services/common/clock.h"
#include "services/common/digest.h"
#include "services/common/restore.h"

char *caller_title(const Caller *caller) {
    return *caller->user || caller->is_root ? must(strdup(caller->is_root ? "root" : caller->user))
                                            : text_format("the key %s", caller_key(caller));
}

json_object *caller_sign(const Caller *caller, json_object *params) {
    return CHANGE(params, {"key", json_str(caller_key(caller))},
                  {"user", json_str(caller_user(caller))},
                  {"restricted", caller_is_admin(caller) ? NULL : json_boolean(true)});
}

void seed_mac(const char *seed, const char *context, const char *text,
              uint8_t out[static MAC_SIZE]) {
    uint8_t key[KEY_SIZE];

    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, seed, strlen(seed), key) < 0)
        abort();
    mac_compute(key, context, text, strlen(text), out);
}

static uint64_t revocations;

void keys_note_revocation(void) {
    revocations++;
}

/* A lookup goes by the hash, or by the id and a project's name, or by a project's id and a tag. */
typedef struct Lookup {
    const char *sha256, *id, *project, *tag;
    int64_t project_id;
} Lookup;

/* A request that is let in while its key is being revoked would be missed when that key's open
 * requests are ended. So a lookup that overlaps a revocation is repeated. */
static int find_keys(Lookup by, KeyRows *ret, Error *error) {
    for (;; row_done(ret)) {
        uint64_t before = revocations;

        int r = by.sha256 ? db_keys_find_by_hash(by.sha256, ret, error)
                : by.id   ? db_keys_find_in_projects(by.id, by.project, ret, error)
                          : db_keys_find_by_tag(by.project_id, by.tag, ret, error);
        if (r < 0 || revocations == before)
            return r;
    }
}

static int check_alive(const KeyRow *row, Error *error) {
    if (row->expired && row->is_login)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "the login has ended; run `bulkhead login`");
    if (row->expired && *row->session_of)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "the session has ended; log in again");
    if (row->expired)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "the API key expired at %s", row->expires_at);
    if (row->offboarded)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "the user %s has been offboarded", row->user);
    return row->held ? ERROR_SET(error, ERR_UNAUTHENTICATED, "the API key " IS_HELD) : 0;
}

static int refuse_project(const char *project, Error *error) {
    return ERROR_SET(error, ERR_PERMISSION_DENIED,
                     "this key has no role in a project \"%.64s\"; `bulkhead whoami` lists those "
                     "that it opens",
                     project);
}

static int rights_from_row(const KeyRow *row, Rights *ret, Error *error) {
    Rights granted;

    if (rights_parse(row->role, ret, error) < 0)
        return -EINVAL;
    if (!row->at_home && !ret->wide)
        return refuse_project(row->project, error);
    if (!*row->user)
        return 0;
    if (rights_parse(row->granted, &granted, error) < 0)
        return refuse_project(row->project, error);
    granted.wide = row->granted_widely;
    granted.oversees |= row->granted_widely;
    *ret = rights_limit(*ret, granted);
    return 0;
}

static int caller_from_row(const KeyRow *row, Caller *ret, Error *error) {
    Caller caller = {.project.id = row->project_id,
                     .user_id = row->user_id,
                     .is_login = row->is_login,
                     .revision = row->revision};

    if (check_alive(row, error) < 0 || rights_from_row(row, &caller.rights, error) < 0 ||
        (*row->expires_at && time_parse_exactly(row->expires_at, &caller.expiry, error) < 0))
        return -EINVAL;
    caller.reads_values = caller.rights.role >= ROLE_USER || row->reads_values;
    caller.is_root = row->is_root;
    caller.rights.oversees |= row->is_root;
    TEXT_COPY(caller.key_id, row->id);
    TEXT_COPY(caller.session_of, row->session_of);
    TEXT_COPY(caller.user, row->user);
    TEXT_COPY(caller.seed, row->seed);
    TEXT_COPY(caller.digest_key, row->digest_key);
    TEXT_COPY(caller.project.organisation, row->organisation);
    TEXT_COPY(caller.project.name, row->project);
    *ret = caller;
    return 0;
}

int key_authenticate(const char *key, const char *project, Caller *ret, Error *error) {
    AUTO_ROW KeyRows rows = {0};
    AUTO_ROW KeyRows elsewhere = {0};
    char digest[DIGEST_TEXT_SIZE];

    digest_text(key, digest);
    if (strlen(key) == KEY_LENGTH && find_keys((Lookup){digest}, &rows, error) < 0)
        return -EIO;
    if (rows.count == 0)
        return ERROR_SET(error, ERR_UNAUTHENTICATED,
                         "the API key is wrong or has been revoked; `bulkhead login` or `bulkhead "
                         "key create` makes one");
    const KeyRow *home = &rows.items[0];
    if (!project || streq(project, home->project))
        return caller_from_row(home, ret, error);

    /* A refusal goes into the records of the key's own project. */
    caller_from_row(home, ret, error);
    if (check_alive(home, error) < 0 || name_check("project", project, error) < 0 ||
        find_keys((Lookup){.id = home->id, .project = project}, &elsewhere, error) < 0)
        return -EINVAL;
    return elsewhere.count ? caller_from_row(&elsewhere.items[0], ret, error)
                           : refuse_project(project, error);
}

int key_authenticate_anywhere(const char *key, Caller *ret, Error *error) {
    AUTO_ROW KeyRows home = {0};
    AUTO_ROW KeyRows rows = {0};
    char digest[DIGEST_TEXT_SIZE];

    int r = key_authenticate(key, NULL, ret, error);
    if (r >= 0 || !error_is(error, ERR_PERMISSION_DENIED))
        return r;
    digest_text(key, digest);
    if (find_keys((Lookup){digest}, &home, error) < 0 ||
        (home.count && find_keys((Lookup){.id = home.items->id}, &rows, error) < 0))
        return -EIO;
    for (size_t i = 0; r < 0 && i < rows.count; i++)
        r = caller_from_row(&rows.items[i], ret, error);
    return r < 0 ? ERROR_SET(error, ERR_PERMISSION_DENIED,
                             "this key's user has no role in any project that it could open")
                 : 0;
}

int key_find_trusting(const char *id, Caller *ret, json_object **ret_trust, Error *error) {
    AUTO_ROW KeyRows rows = {0};

    if (id_is_valid(id) && db_keys_find_trusting(id, &rows, error) < 0)
        return -EIO;
    if (rows.count == 0)
        return ERROR_SET(
            error, ERR_UNAUTHENTICATED,
            "no key with that id takes tokens; `bulkhead key create --issuer` makes one");
    int r = caller_from_row(rows.items, ret, error);
    if (r >= 0)
        *ret_trust = json_object_get(rows.items->trust);
    return r;
}

int key_describe(const Caller *caller, json_object **ret, Error *error) {
    AUTO_ROW KeyRows rows = {0};
    Rights rights;

    if (find_keys((Lookup){.id = caller->key_id}, &rows, error) < 0)
        return -EIO;
    if (rows.count == 0)
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "the API key has been revoked");

    json_object *projects = json_array();
    for (const KeyRow *row = rows.items; row < rows.items + rows.count; row++)
        if (rights_from_row(row, &rights, error) >= 0)
            json_object_array_add(
                projects, JSON_PACK(FROM(row, project), {"role", json_str(rights_name(rights))}));
    *ret =
        JSON_PACK(FROM(rows.items, user), FROM(rows.items, organisation),
                  {"project", json_str(caller->project.name)},
                  {"role", json_str(rights_name(caller->rights))},
                  {"key", json_str(caller_key(caller))}, {"key_name", json_str(rows.items->name)},
                  FROM(rows.items, expires_at), {"projects", projects});
    return 0;
}

int key_find_by_token(int64_t project_id, const char *token,
                      bool (*matches)(const Caller *key, const void *userdata),
                      const void *userdata, Caller *ret, Error *error) {
    AUTO_ROW KeyRows rows = {0};
    char tag[KEY_TAG_LENGTH + 1];
    Caller key;

    _Static_assert(KEY_TAG_LENGTH == 6, "the statement and its index have that number");
    TEXT_COPY(tag, token);
    text_sanitize(tag);
    if (find_keys((Lookup){.project_id = project_id, .tag = tag}, &rows, error) < 0)
        return -EIO;
    for (size_t i = 0; i < rows.count; i++)
        if (caller_from_row(&rows.items[i], &key, &(Error){0}) >= 0 && matches(&key, userdata)) {
            *ret = key;
            return true;
        }
    return false;
}
