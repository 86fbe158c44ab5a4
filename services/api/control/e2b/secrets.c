/* Keeps a project's or a user's secrets in credd for E2B's API. One that is made here has no
 * bindings until the key that stored it first uses it in a header rule. */
#include <ctype.h>

#include "services/api/control/common/labels.h"
#include "services/api/control/common/node.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/listing.h"

#define ID_PREFIX "sec_"

/* Takes a name in any case, or an id. */
static int read_name(const char *given, char ret[static NAME_LENGTH_MAX + 2], Error *error) {
    const char *bare = after_prefix(given, ID_PREFIX);

    text_copy(ret, NAME_LENGTH_MAX + 2, bare ? bare : given);
    for (char *at = ret; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name_check("secret", ret, error);
}

static json_object *describe(json_object *secret) {
    const char *name = json_string(secret, "name");
    const char *updated = json_string(secret, "updated_at");
    json_object *metadata = json_member(secret, "metadata");
    AUTO_FREE char *id = text_format(ID_PREFIX "%s", name);
    AUTO_FREE char *placeholder = text_format("${e2b.secrets.%s}", name);

    return JSON_PACK(
        {"secretID", json_str(id)}, {"name", json_str(name)},
        {"currentVersion",
         json_int(json_member(secret, "serial") ? json_integer(secret, "serial") : 1)},
        {"metadata", metadata ? json_object_get(metadata) : json_empty()},
        {"createdAt",
         json_str(json_member(secret, "created_at") ? json_string(secret, "created_at") : updated)},
        {"updatedAt", json_str(updated)}, {"randomizedPlaceholder", json_boolean(false)},
        {"placeholder", json_str(placeholder)});
}

/* Either may be NULL. */
static int list(const Caller *caller, const char *name, const char *after, Answer *ret,
                Error *error) {
    return daemon_call(CREDD, "secret.list",
                       JSON_PACK({"scope", user_scope(&caller->project, NULL, caller_user(caller))},
                                 {"with_project", json_boolean(true)}, {"name", json_str(name)},
                                 {"after", json_str(after)}),
                       NULL, ret, error);
}

int e2b_secret_find(const Caller *caller, const char *name, json_object **ret, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    int r = list(caller, name, NULL, &answer, error);
    if (r >= 0)
        *ret = json_object_get(json_object_array_get_idx(json_member(answer.result, "secrets"), 0));
    return r;
}

/* The start of a change to that secret. Without one, a user's is private. */
static json_object *change_of(const Caller *caller, const char *name, json_object *existing) {
    bool shared = streq(json_string(existing, "scope"), "project");

    return caller_sign(caller, JSON_PACK({"scope", user_scope(&caller->project, NULL,
                                                              shared ? NULL : caller_user(caller))},
                                         {"name", json_str(name)}));
}

static int not_found(const char *name, Error *error) {
    return ERROR_SET(error, ERR_SECRET_NOT_FOUND, "the project has no secret \"%s\"", name);
}

static int store(Request *request, bool creates, Error *error) {
    const Caller *caller = &request->caller;
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *existing = NULL;
    AUTO_ANSWER Answer answer = {0};
    AUTO_TURN Turn turn = {0};
    json_object *metadata = NULL;
    const char *given = request->ids[0];
    const char *value = "";
    char name[NAME_LENGTH_MAX + 2];
    bool randomized = false;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("value", &value, REQUIRED, 0, 16 * KIB),
                    FIELD_OBJECT("metadata", &metadata, OPTIONAL, 0, 32),
                    FIELD_STRING(creates ? "name" : NULL, &given, REQUIRED, 1, 256),
                    FIELD_BOOLEAN("randomizedPlaceholder", &randomized, OPTIONAL)) < 0 ||
        labels_check(metadata, error) < 0 || read_name(given, name, error) < 0)
        return -EINVAL;
    if (randomized || (creates && after_prefix(given, ID_PREFIX)))
        return randomized
                   ? UNSUPPORTED(error, "the option \"randomizedPlaceholder\"")
                   : ERROR_SET(error, ERR_INVALID_ARGUMENT, "only ids begin with " ID_PREFIX);
    if (metadata && strlen(json_text(metadata)) > 8 * KIB)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a secret's metadata may have 8 KiB");

    turn_take(&turn, text_format("secret %d %s", (int)caller->project.id, name));
    if (e2b_secret_find(caller, name, &existing, error) < 0)
        return -EIO;
    if (!existing != creates)
        return creates ? ERROR_SET(error, ERR_ALREADY_EXISTS,
                                   "the project has a secret \"%s\" already", name)
                       : not_found(name, error);
    if (vault_change("secret.set",
                     CHANGE(change_of(caller, name, existing),
                            {"plain", JSON_PACK({"value", json_str(value)})},
                            {"traits", JSON_PACK({"unbound", json_boolean(true)},
                                                 {"metadata", json_object_get(metadata)})}),
                     &answer, error) < 0)
        return -EIO;
    return respond_json(request, creates ? 201 : 200, describe(answer.result));
}

int e2b_secret_create(Request *request, Error *error) {
    return store(request, true, error);
}

int e2b_secret_update(Request *request, Error *error) {
    return store(request, false, error);
}

int e2b_secret_get(Request *request, Error *error) {
    AUTO_JSON json_object *secret = NULL;
    char name[NAME_LENGTH_MAX + 2];

    if (read_name(request->ids[0], name, error) >= 0 &&
        e2b_secret_find(&request->caller, name, &secret, error) < 0)
        return -EIO;
    if (!secret)
        return not_found(name, error);
    return respond_json(request, 200, describe(secret));
}

int e2b_secret_list(Request *request, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    const char *cursor = NULL;
    const char *size = NULL;
    int64_t limit = 0;

    if (QUERY_UNPACK(request, error,
                     FIELD_STRING("nextToken", &cursor, OPTIONAL, 1, NAME_LENGTH_MAX),
                     FIELD_STRING("limit", &size, OPTIONAL, 1, 20)) < 0 ||
        listing_parse_limit(size, &limit, error) < 0 ||
        list(&request->caller, NULL, cursor, &answer, error) < 0)
        return -EINVAL;

    json_object *secrets = json_member(answer.result, "secrets");
    size_t count = MIN_OF(json_length(secrets), (size_t)limit);
    json_object *page = json_array();
    for (size_t i = 0; i < count; i++)
        json_object_array_add(page, describe(json_object_array_get_idx(secrets, i)));
    if (count < json_length(secrets) || json_flag(answer.result, "more"))
        e2b_continue_at(request,
                        json_string(json_object_array_get_idx(secrets, count - 1), "name"));
    return respond_json(request, 200, page);
}

int e2b_secret_delete(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    AUTO_JSON json_object *existing = NULL;
    char name[NAME_LENGTH_MAX + 2];

    if (read_name(request->ids[0], name, error) < 0)
        return not_found(name, error);
    if (e2b_secret_find(caller, name, &existing, error) < 0 ||
        vault_change("secret.delete", change_of(caller, name, existing), NULL, error) < 0)
        return -EIO;
    return respond_done(request, egress_refresh(caller->project.organisation, name, error));
}
