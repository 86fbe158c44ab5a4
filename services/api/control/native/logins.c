/* Logs people in and out, trades CI jobs' tokens for keys, and maps groups to roles. */
#include "services/api/store/logins.h"
#include "services/api/control/access/trust.h"
#include "services/api/control/audit/trail.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/native/native.h"
#include "services/api/control/people/sessions.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/revocation.h"
#include "services/common/bucket.h"
#include "services/common/daemon.h"

/* Each makes credd start workers and ask a server, and needs no credential. */
#define TRIES_PER_MINUTE 120
#define TRIES_UNDER_WAY_MAX 16
#define HANDLE_LENGTH_MAX (8 * KIB)
#define TOKEN_LENGTH_MAX (16 * KIB)
#define TRADED_SECONDS 3600
#define GROUP_LENGTH_MAX 256
#define GROUP_ROLES_MAX 1000

/* Addresses that share a bucket are few, and which they are changes with each start. */
static Bucket *bucket_of(const char *address) {
    static Bucket buckets[256];
    static char seed[ID_SIZE];
    uint8_t mac[MAC_SIZE];

    if (!*seed)
        id_generate(seed);
    seed_mac(seed, "address", address ? address : "", mac);
    return &buckets[mac[0]];
}

/* Takes the parameters. */
static int ask_credd(const Request *request, const char *method, json_object *params, Answer *ret,
                     Error *error) {
    static unsigned under_way;
    AUTO_JSON json_object *owned = params;

    if (under_way == TRIES_UNDER_WAY_MAX ||
        bucket_take(bucket_of(request->shown.address), TRIES_PER_MINUTE, 60 * SEC, loop_now()))
        return ERROR_SET(error, ERR_TOO_MANY_REQUESTS,
                         "too many logins are being tried; try again");
    under_way++;
    int r = daemon_call(CREDD_LOGINS, method, TAKE(owned), NULL, ret, error);
    under_way--;
    return r;
}

/* From here on the request is the new key's, and so is its record. */
static int respond_key(Request *request, json_object *made, Error *error) {
    AUTO_JSON json_object *owned = made;

    if (key_authenticate(json_string(made, "key"), NULL, &request->caller, error) < 0)
        return -EIO;
    return respond_json(request, 201, TAKE(owned));
}

/* People */

int route_login_begin(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ANSWER Answer answer = {0};
    const char *text = NULL;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(
            body, error, FIELD_STRING("redirect_uri", &text, OPTIONAL, 1, 512),
            FIELD_STRING("code_challenge", &text, json_member(body, "redirect_uri"), 43, 43),
            FIELD_STRING("state", &text, json_member(body, "redirect_uri"), 16, 256)) < 0 ||
        ask_credd(request, "oidc.begin", json_object_get(body), &answer, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, TAKE(answer.result));
}

int route_login_methods(Request *request, Error *error) {
    return respond_json(
        request, 200,
        JSON_PACK({"single_sign_on", json_boolean(*this_daemon.settings.oidc_issuer != '\0')}));
}

int login_finish(Request *request, json_object *body, json_object **ret, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    const char *project = NULL;
    const char *text = NULL;

    if (JSON_UNPACK(body, error, FIELD_STRING("handle", &text, REQUIRED, 1, HANDLE_LENGTH_MAX),
                    FIELD_STRING("code", &text, OPTIONAL, 1, 4 * KIB),
                    FIELD_STRING("code_verifier", &text, json_member(body, "code"), 43, 128),
                    FIELD_STRING("project", &project, OPTIONAL, 1, NAME_LENGTH_MAX)) < 0 ||
        trail_check(error) < 0)
        return -EINVAL;
    json_object *params = json_empty();
    JSON_COPY(params, body, "handle", "code", "code_verifier");
    if (ask_credd(request, "oidc.finish", params, &answer, error) < 0)
        return -EINVAL;
    if (json_member(answer.result, "pending")) {
        *ret = TAKE(answer.result);
        return 0;
    }
    if (session_open(answer.result, project, ret, error) >= 0)
        return 0;

    trail_count_failure(
        JSON_PACK({"action", json_str("login")}, {"result", json_str("refused")},
                  {"reason", json_str(error_name(error->code))},
                  {"address", json_str(request->shown.address)},
                  {"details", JSON_PACK({"name", json_str(json_string(answer.result, "name"))})}));
    return -EACCES;
}

int route_login_finish(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    json_object *made = NULL;

    if (request_json(request, &body, error) < 0 || login_finish(request, body, &made, error) < 0)
        return -EINVAL;
    return json_member(made, "pending") ? respond_json(request, 202, made)
                                        : respond_key(request, made, error);
}

int route_logout(Request *request, Error *error) {
    if (!request->caller.is_login && !*request->caller.session_of)
        return ERROR_SET(error, ERR_CONFLICT,
                         "this key is not from a login; `bulkhead key revoke` ends it");
    request->revokes = true;
    int r = session_close(request->caller.key_id, error);
    revocation_enforce();
    return respond_done(request, r);
}

/* CI jobs */

static int verify(const Request *request, json_object *trust, const char *token, Answer *ret,
                  Error *error) {
    json_object *params = JSON_PACK({"token", json_str(token)}, {"claims", json_array()});

    JSON_COPY(params, trust, "issuer", "audience");
    json_object_object_foreach (json_member(trust, "claims"), name, value) {
        (void)value;
        json_object_array_add(json_member(params, "claims"), json_str(name));
    }
    return ask_credd(request, "oidc.verify", params, ret, error) < 0
               ? -EACCES
               : trust_match(trust, json_member(ret->result, "claims"), error);
}

int route_login_trade(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *trust = NULL;
    AUTO_ANSWER Answer verified = {0};
    json_object *made = NULL;
    const char *token = "";
    const char *id = "";
    GeneratedKey key;
    Caller parent;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("key_id", &id, REQUIRED, 1, 64),
                    FIELD_STRING("token", &token, REQUIRED, 1, TOKEN_LENGTH_MAX)) < 0 ||
        key_find_trusting(id, &parent, &trust, error) < 0 ||
        verify(request, trust, token, &verified, error) < 0)
        return -EINVAL;
    request->caller = parent;
    key_generate(&key);
    if (action_admit(request, error) < 0 ||
        db_token_trade(&key, id, json_string(verified.result, "digest"),
                       json_integer(verified.result, "until"), TRADED_SECONDS, &made, error) < 0)
        return -EIO;
    if (!made)
        return ERROR_SET(error, ERR_UNAUTHENTICATED,
                         "the token has been traded before; ask its issuer for a new one");
    action_note(request, "claims", json_object_get(json_member(verified.result, "claims")));
    action_note_text(request, "parent", id);
    return respond_key(request,
                       CHANGE(made, {"key", json_str(key.text)}, {"id", json_str(key.id)},
                              {"organisation", json_str(parent.project.organisation)},
                              {"project", json_str(parent.project.name)}),
                       error);
}

/* Groups */

int route_group_list(Request *request, Error *error) {
    json_object *groups = NULL;

    int r = db_group_roles_list(request->caller.project.id, &groups, error);
    return r < 0 ? r : respond_json(request, 200, JSON_PACK({"groups", groups}));
}

/* Without a role, it takes the mapping away. */
int route_group_map(Request *request, Error *error) {
    const char *organisation = this_daemon.settings.oidc_organisation;
    const char *project_name = request->caller.project.name;
    AUTO_JSON json_object *body = NULL;
    const char *group = "";
    const char *role = NULL;
    bool done = false;
    Project project;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("group", &group, REQUIRED, 1, GROUP_LENGTH_MAX),
                    FIELD_STRING("project", &project_name, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_ROLE(&role, OPTIONAL)) < 0 ||
        (role && rights_parse(role, &(Rights){0}, error) < 0) ||
        request_project(request, project_name, &project, error) < 0)
        return -EINVAL;
    if (role && !streq(project.organisation, organisation))
        return ERROR_SET(error, ERR_CONFLICT,
                         "people log in to the organisation that oidc.organisation names, and not "
                         "to this one");
    action_note(request, "mapping", json_object_get(body));
    request->revokes = true;
    int r = role ? db_group_role_set(project.id, group, role, GROUP_ROLES_MAX, &done, error)
                 : db_group_role_delete(project.id, group, &done, error);
    keys_note_revocation();
    revocation_enforce();
    if (r < 0 || done)
        return r < 0 ? r : route_group_list(request, error);
    return role ? ERROR_SET(error, ERR_QUOTA_EXCEEDED, "an organisation may map %d groups",
                            GROUP_ROLES_MAX)
                : ERROR_SET(error, ERR_NOT_FOUND,
                            "the group \"%.80s\" has no role in the project %s", group,
                            project.name);
}
