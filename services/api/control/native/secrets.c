/* Sets, lists, tests and deletes secrets, and attaches them to sandboxes. api only passes a secret
 * on, and keeps nothing of it: its heap is wiped as it is freed. */
#include "services/api/control/common/attachments.h"
#include "services/api/control/common/node.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/egress.h"

#define DEFINITION_BYTES_MAX (32 * KIB)

typedef struct Target {
    json_object *scope;
    Sandbox *sandbox;
    const char *cursor, *named; /* borrowed from the request; the second is its "scope" */
} Target;

static void target_done(Target *target) {
    json_object_put(target->scope);
    sandbox_unrefp(&target->sandbox);
}
#define AUTO_TARGET CLEANUP(target_done)

static int read_target(Request *request, bool changes, Target *target, Error *error) {
    const Caller *caller = &request->caller;
    const char *scope = NULL;
    const char *id = NULL;

    if (QUERY_UNPACK(request, error, FIELD_STRING("scope", &scope, OPTIONAL, 1, 16),
                     FIELD_STRING("sandbox", &id, OPTIONAL, 1, 64),
                     FIELD_STRING("cursor", &target->cursor, OPTIONAL, 1, NAME_LENGTH_MAX)) < 0 ||
        (id && request_sandbox(request, id, request->shown.reads ? NEED_SEE : NEED_USE,
                               &target->sandbox, error) < 0) ||
        (changes && name_check("secret", request->ids[0], error) < 0))
        return -EINVAL;

    target->named = scope;
    if (!scope)
        scope = id ? "sandbox" : *caller->user ? "user" : "project";
    if (id ? !streq(scope, "sandbox")
           : !streq(scope, "user") && !streq(scope, "project") && !streq(scope, "organisation"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"scope\" must be organisation, project or user, or else sandbox, with "
                         "its id");
    if (streq(scope, "user") && !*caller->user)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the scope \"user\" needs a user's key, and this is a service account's");
    target->scope = user_scope(&caller->project, id, streq(scope, "user") ? caller->user : NULL);
    if (!streq(scope, "organisation"))
        return 0;
    json_object_object_del(target->scope, "project");
    return changes && caller->rights.role != ROLE_ADMIN
               ? ERROR_SET(error, ERR_PERMISSION_DENIED,
                           "only an admin changes the organisation's secrets")
               : 0;
}

int route_secret_list(Request *request, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    AUTO_TARGET Target target = {0};

    if (read_target(request, false, &target, error) < 0 ||
        daemon_call(CREDD, "secret.list",
                    JSON_PACK({"scope", TAKE(target.scope)}, {"after", json_str(target.cursor)}),
                    NULL, &answer, error) < 0)
        return -EINVAL;

    json_object *secrets = json_member(answer.result, "secrets");
    json_object *last = json_flag(answer.result, "more")
                            ? json_object_array_get_idx(secrets, json_length(secrets) - 1)
                            : NULL;
    return respond_json(request, 200,
                        JSON_PACK({"secrets", json_object_get(secrets)},
                                  {"next_cursor", json_object_get(json_member(last, "name"))}));
}

/* To set a secret for one sandbox is to choose it for that sandbox, so an attachment of that name
 * moves to it. */
static int pin_own(Sandbox *sandbox, json_object *secret, Error *error) {
    const char *name = json_string(secret, "name");
    json_object *before = sandbox->row.secrets;
    json_object *old = json_find(before, "name", name);

    if (!old || streq(json_string(old, "id"), json_string(secret, "id")))
        return 0;
    AUTO_JSON json_object *moved = json_empty();
    json_merge(moved, old);
    JSON_COPY(moved, secret, "scope", "id");
    json_object_object_del(moved, "user");
    AUTO_JSON json_object *after = attachments_with(before, name, moved);
    if (egress_pin(&(Access){sandbox->project_id, sandbox->machine.id, NULL, after}, error) < 0 ||
        sandbox_amend(sandbox, CHANGES(SET(secrets, after)), error) < 0)
        return -EIO;
    return egress_enforce(sandbox, error);
}

/* A sandbox's row says first that it may own a secret, and its lock keeps it from going meanwhile.
 */
static int change(Request *request, const Target *target, const char *method, json_object *params,
                  Answer *ret, Error *error) {
    AUTO_JSON json_object *owned = params;
    Sandbox *sandbox = target->sandbox;

    json_object_object_add(params, "scope", json_object_get(target->scope));
    json_object_object_add(params, "name", json_str(request->ids[0]));
    caller_sign(&request->caller, params);
    if (sandbox)
        json_object_object_add(params, "forks_since", json_str(sandbox->row.created_at));
    if (sandbox && sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    int r = sandbox ? sandbox_amend(sandbox, CHANGES(SET(owns_secrets, true)), error) : 0;
    if (r >= 0)
        r = vault_change(method, TAKE(owned), ret, error);
    if (r >= 0 && sandbox && streq(method, "secret.set"))
        r = pin_own(sandbox, ret->result, error);
    if (sandbox)
        sandbox_unlock(sandbox);
    /* A change that another host lacks is in effect on this one all the same. */
    int refreshed = r >= 0 || in_cluster()
                        ? egress_refresh(request->caller.project.organisation, request->ids[0],
                                         r < 0 ? &(Error){0} : error)
                        : 0;
    return MIN_OF(r, refreshed);
}

int route_secret_set(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ANSWER Answer answer = {0};
    AUTO_TARGET Target target = {0};
    const char *sealed = NULL;

    if (request_json(request, &body, error) < 0 || read_target(request, true, &target, error) < 0 ||
        (json_member(body, "sealed") &&
         JSON_UNPACK(body, error, FIELD_STRING("sealed", &sealed, REQUIRED, 1, INT32_MAX)) < 0))
        return -EINVAL;
    if (strlen(json_text(body)) > DEFINITION_BYTES_MAX)
        return ERROR_SET(error, ERR_TOO_LARGE, "a secret with its bindings may have %d KiB",
                         (int)(DEFINITION_BYTES_MAX / KIB));

    int r = change(request, &target, "secret.set",
                   JSON_PACK({"sealed", json_str(sealed)}, {"plain", sealed ? NULL : TAKE(body)}),
                   &answer, error);
    if (r >= 0)
        respond_json(request, 200, TAKE(answer.result));
    return r;
}

int route_secret_delete(Request *request, Error *error) {
    AUTO_TARGET Target target = {0};

    if (read_target(request, true, &target, error) < 0)
        return -EINVAL;
    return respond_done(request,
                        change(request, &target, "secret.delete", json_empty(), NULL, error));
}

/* Without a scope, the name means what it would to a sandbox. */
int route_secret_test(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ANSWER Answer answer = {0};
    AUTO_TARGET Target target = {0};
    const char *path = NULL;

    if (request_json(request, &body, error) < 0 ||
        read_target(request, false, &target, error) < 0 ||
        name_check("secret", request->ids[0], error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("path", &path, OPTIONAL, 1, 2 * KIB)) < 0)
        return -EINVAL;

    AUTO_JSON json_object *attachment =
        JSON_PACK({"name", json_str(request->ids[0])}, {"scope", json_str(target.named)});
    CHANGE(target.scope, {"project", json_str(request->caller.project.name)},
           {"user", json_str(caller_user(&request->caller))});
    return egress_try_secret(request->caller.project.id, target.scope, attachment, path, &answer,
                             error) < 0
               ? -EIO
               : respond_json(request, 200, TAKE(answer.result));
}

/* Attachments. Each takes an array of the one to attach, or NULL to detach. */

static int reattach_locked(Request *request, json_object *wanted, Error *error) {
    Sandbox *sandbox = request->sandbox;
    const char *name = request->ids[1];
    json_object *before = sandbox->row.secrets;
    AUTO_JSON json_object *after =
        attachments_with(before, name, wanted ? json_object_array_get_idx(wanted, 0) : NULL);

    if (!wanted && json_length(after) == json_length(before))
        return ERROR_SET(error, ERR_NOT_FOUND, "no secret \"%.64s\" is attached to the sandbox",
                         name);
    if (json_length(after) > SECRETS_ATTACHED_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a sandbox may have %d secrets",
                         SECRETS_ATTACHED_MAX);
    if ((wanted && egress_pin(&(Access){sandbox->project_id, sandbox->machine.id, NULL, after,
                                        wanted, caller_user(&request->caller)},
                              error) < 0) ||
        sandbox_amend(sandbox, CHANGES(SET(secrets, after)), error) < 0)
        return -EINVAL;
    return egress_enforce(sandbox, error);
}

static int reattach(Request *request, json_object *wanted, Error *error) {
    Sandbox *sandbox = request->sandbox;

    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    int r = reattach_locked(request, wanted, error);
    sandbox_unlock(sandbox);
    return respond_sandbox(request, r);
}

int route_secret_attach(Request *request, Error *error) {
    AUTO_JSON json_object *wanted = NULL;
    json_object *body = NULL;

    if (request_json(request, &body, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *given = json_array_of(body);
    json_object_object_add(body, "name", json_str(request->ids[1]));
    return attachments_parse(given, &wanted, error) < 0 ? -EINVAL
                                                        : reattach(request, wanted, error);
}

int route_secret_detach(Request *request, Error *error) {
    return reattach(request, NULL, error);
}
