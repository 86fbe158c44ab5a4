/* Makes, lists and revokes API keys. */
#include "services/api/control/access/keys.h"
#include "services/api/control/access/trust.h"
#include "services/api/control/access/users.h"
#include "services/api/store/logins.h"
#include "services/common/clock.h"
#include "services/common/log.h"

#define PAGE_SIZE 100

static int choose_project(const Caller *caller, const char *organisation, const char *name,
                          Project *ret, Error *error) {
    if (!caller)
        return project_provide(organisation, name, ret, error);
    if (!streq(organisation, caller->project.organisation))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only root on the host makes keys for another organisation");
    if (caller->rights.role != ROLE_ADMIN && !streq(name, caller->project.name))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "a project's admin makes keys only for that project");
    return project_find_by_name(organisation, name, ret, error);
}

/* Whoever holds a user's key can enter all that is private to that user. */
static int choose_user(const Caller *caller, NewKey *key, bool any_project, UserRow *ret,
                       Error *error) {
    const Project first = key->project;
    AUTO_FREE char *usual = NULL;

    if (caller && caller->rights.role != ROLE_ADMIN && !streq(key->user, caller->user))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only an admin of the organisation makes a key for another user");
    if (any_project &&
        (db_user_usual_project(first.id, key->user, &usual, error) < 0 ||
         (usual && choose_project(caller, first.organisation, usual, &key->project, error) < 0)))
        return -EINVAL;
    if (user_find_member(&key->project, key->user, ret, error) < 0)
        return -EINVAL;
    key->user_id = ret->id;
    key->role = key->role ? key->role : ret->role;
    return 0;
}

/* The key borrows from the parameters and from the user's row. */
static int parse_new_key(const Caller *caller, json_object *params, NewKey *key, UserRow *user,
                         Error *error) {
    const char *organisation = caller ? caller->project.organisation : ROOT_ORGANISATION;
    const char *project = caller ? caller->project.name : "default";
    uint64_t expiry = 0;
    Rights rights = {ROLE_USER};

    if (JSON_UNPACK(params, error, FIELD_STRING("name", &key->name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("organisation", &organisation, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("project", &project, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_ROLE(&key->role, OPTIONAL), FIELD_USER("user", &key->user, OPTIONAL),
                    FIELD_OBJECT("trust", &key->trust, OPTIONAL, 0, 8),
                    FIELD_BOOLEAN("reads_values", &key->reads_values, OPTIONAL),
                    FIELD_STRING("expires_at", &key->expires_at, OPTIONAL, 1, 64)) < 0 ||
        name_check("key", key->name, error) < 0 ||
        (key->trust && trust_check(key->trust, error) < 0) ||
        (key->role && rights_parse(key->role, &rights, error) < 0) ||
        (key->expires_at && time_parse(key->expires_at, &expiry, error) < 0))
        return -EINVAL;
    if (key->reads_values && rights.role != ROLE_AUDITOR)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"reads_values\" is for an auditor's key; the other roles read values");
    if (key->trust && (key->user || rights.role > ROLE_USER))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a key that takes tokens is a service account's, and no admin's");
    if (expiry && expiry <= time_now())
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"expires_at\" is in the past");
    if (choose_project(caller, organisation, project, &key->project, error) < 0 ||
        (key->user && choose_user(caller, key, !json_member(params, "project"), user, error) < 0))
        return -EINVAL;
    key->role = key->role ? key->role : "user";
    rights_parse(key->role, &rights, error);
    return !caller || rights_cover(caller->rights, rights)
               ? 0
               : ERROR_SET(error, ERR_PERMISSION_DENIED,
                           "only an admin of the organisation makes a key with the role %s",
                           key->role);
}

/* In a statement: the one project whose keys the caller manages, or 0 for all. */
static int64_t only_project(const Caller *caller) {
    return caller && caller->rights.role != ROLE_ADMIN ? caller->project.id : 0;
}

void key_generate(GeneratedKey *key) {
    uint8_t secret[KEY_BYTES];

    id_generate(key->id);
    random_bytes(secret, sizeof(secret));
    TEXT_COPY(key->text, KEY_PREFIX);
    hex_encode(secret, sizeof(secret), key->text + strlen(KEY_PREFIX));
    digest_text(key->text, key->digest);
    TEXT_COPY(key->prefix, key->text);
}

int key_create(const Caller *caller, json_object *params, json_object **ret, Error *error) {
    AUTO_ROW UserRow user = {0};
    NewKey wanted = {.name = ""};
    bool of_login = caller && caller->is_login;
    GeneratedKey key;

    if (parse_new_key(caller, params, &wanted, &user, error) < 0 ||
        (caller && *caller->session_of &&
         db_key_is_login(caller->session_of, &of_login, error) < 0))
        return -EINVAL;
    key_generate(&key);

    /* A login is too short to be the parent of anyone else's key. */
    bool outlives = of_login && wanted.user_id != caller->user_id;
    wanted.maker_id = outlives ? caller->user_id : 0;
    int r = db_key_insert(&wanted, key.id, key.prefix, key.digest,
                          caller && !outlives ? caller_key(caller) : NULL, ret, error);
    if (r < 0 || !*ret)
        return r < 0 ? r : ERROR_SET(error, ERR_UNAUTHENTICATED, "the API key has been revoked");
    if (!wanted.trust)
        json_object_object_add(*ret, "key", json_str(key.text));
    log_info("%s created the %s key %s for %s/%s", caller ? caller_key(caller) : "root",
             wanted.role, key.id, wanted.project.organisation, wanted.project.name);
    return 0;
}

json_object *key_summary(json_object *created) {
    json_object *summary = json_empty();

    JSON_COPY(summary, created, "id", "name", "project", "role", "user", "trust", "reads_values",
              "expires_at");
    return summary;
}

int key_list(const Caller *caller, json_object *params, json_object **ret, Error *error) {
    const char *after = "";
    json_object *keys = NULL;

    if (JSON_UNPACK(params, error, FIELD_STRING("cursor", &after, OPTIONAL, 0, ID_LENGTH)) < 0 ||
        db_keys_page(after, PAGE_SIZE, caller ? caller->project.organisation : NULL,
                     only_project(caller), &keys, error) < 0)
        return -EINVAL;

    json_object *last = json_object_array_get_idx(keys, PAGE_SIZE - 1);
    *ret = JSON_PACK({"keys", keys}, {"next_cursor", json_object_get(json_member(last, "id"))});
    return 0;
}

int key_revoke(const Caller *caller, const char *id, bool keeps_children, json_object **ret,
               Error *error) {
    json_object *row = NULL;

    int r = id_is_valid(id) ? db_key_delete(id, caller ? caller->project.organisation : NULL,
                                            keeps_children, only_project(caller), &row, error)
                            : 0;
    if (r < 0 || row)
        keys_note_revocation();
    if (r < 0)
        return r;
    if (!row)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "there is no key %.64s; `bulkhead key ls` lists them", id);
    log_info("%s revoked the key %s", caller ? caller_key(caller) : "root", id);
    *ret = row;
    return 0;
}

int key_lend(int64_t project_id, json_object **ret, Error *error) {
    GeneratedKey key;

    key_generate(&key);
    int r = db_root_key_insert(key.id, project_id, key.prefix, key.digest, error);
    if (r >= 0)
        *ret = JSON_PACK({"id", json_str(key.id)}, {"key", json_str(key.text)});
    return r;
}

int key_return(const char *id, Error *error) {
    int r = db_root_key_delete(id, error);
    keys_note_revocation();
    return r;
}

int keys_revoke_all(int64_t project_id, Error *error) {
    int r = db_keys_delete_all(project_id, error);
    keys_note_revocation();
    return r;
}
