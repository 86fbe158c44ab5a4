/* The routes of pause, suspend, forks, snapshots and pools. */
#include "services/api/control/native/native.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/common/labels.h"
#include "services/api/control/lifecycle/creation.h"
#include "services/api/control/lifecycle/pools.h"
#include "services/api/control/lifecycle/quarantine.h"
#include "services/api/control/lifecycle/timers.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/repeats.h"
#include "services/api/wire/environment.h"
#include "services/common/clock.h"

#define NO_FIELDS ((const JsonField[]){{0}})

/* Sandboxes */

int respond_sandbox(Request *request, int result) {
    if (result >= 0)
        respond_json(request, 200, sandbox_describe_to(request, &request->sandbox->row));
    return result;
}

/* Adds the sandbox's labels with those changes, if there are any, to the columns. */
static int add_labels(const Sandbox *sandbox, json_object *changes, json_object *columns,
                      Error *error) {
    AUTO_JSON json_object *labels = NULL;

    int r = changes ? labels_change(sandbox->row.labels, changes, &labels, error) : 0;
    CHANGE(columns, SET(labels, labels));
    return r;
}

int route_sandbox_update(Request *request, Error *error) {
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *columns = NULL;
    json_object *labels = NULL;
    const char *name = NULL;
    AUTO_FREE char *owner = must(strdup(sandbox->row.owner));

    if (request_json(request, &body, error) < 0 || timers_take_columns(body, &columns, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_NAME(&name), FIELD_LABELS("labels", &labels),
                    FIELDS_TIMERS) < 0 ||
        (name &&
         sandbox_check_name(sandbox->project_id, owner, name, sandbox->machine.id, error) < 0) ||
        sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    action_note_text(request, "name", name);
    int r = add_labels(sandbox, labels, CHANGE(columns, SET(name, name)), error);
    if (r >= 0)
        r = sandbox_amend(sandbox, TAKE(columns), error);
    sandbox_unlock(sandbox);
    return respond_sandbox(request, r);
}

int route_sandbox_resize(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    Load size = {0};

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_SIZES(&size.cpus, &size.memory_mib, &size.disk_mib)) < 0)
        return -EINVAL;
    action_note(request, "size", json_object_get(body));
    return respond_sandbox(request, sandbox_resize(request->sandbox, size, error));
}

static int move(Request *request, State wanted, Error *error) {
    AUTO_JSON json_object *body = NULL;

    if (request_json(request, &body, error) < 0 || json_unpack(body, NO_FIELDS, error) < 0)
        return -EINVAL;
    return respond_sandbox(request, sandbox_move(request->sandbox, wanted, NULL, error));
}

int route_sandbox_pause(Request *request, Error *error) {
    return move(request, STATE_PAUSED, error);
}

int route_sandbox_suspend(Request *request, Error *error) {
    return move(request, STATE_SUSPENDED, error);
}

int route_sandbox_resume(Request *request, Error *error) {
    return move(request, STATE_RUNNING, error);
}

int route_sandbox_rollback(Request *request, Error *error) {
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *body = NULL;
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    const char *title = "";
    Rollback how = {0};

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("snapshot", &title, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_BOOLEAN("boot", &how.boots, OPTIONAL),
                    FIELD_BOOLEAN("with_volumes", &how.volumes, OPTIONAL)) < 0 ||
        request_snapshot(request, title, NEED_USE, &snapshot, error) < 0)
        return -EINVAL;
    action_note_text(request, "snapshot", snapshot.hold.id);
    if (how.volumes)
        action_note(request, "with_volumes", json_boolean(true));
    return respond_sandbox(request, sandbox_roll_back(sandbox, &snapshot, how, error));
}

static int add_variables(const Sandbox *parent, json_object *own, json_object *columns,
                         Error *error) {
    AUTO_JSON json_object *all = JSON_PACK({"env", json_empty()});
    json_object *env = json_member(all, "env");

    if (!own)
        return 0;
    json_merge(env, parent->row.env);
    json_merge(env, own);
    CHANGE(columns, SET(env, env));
    return JSON_UNPACK(all, error, FIELD_ENV(&env)) < 0 ? -EINVAL : environment_check(env, error);
}

static int fork_anew(Repeat *repeat, json_object *body, SandboxRows *ret, Error *error) {
    Request *request = repeat->request;
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_JSON json_object *columns = NULL;
    json_object *labels = NULL;
    json_object *env = NULL;
    const char *name = NULL;
    int64_t count = 1;

    if (request_sandbox(request, request->ids[0], NEED_USE, &sandbox, error) < 0 ||
        timers_take_columns(body, &columns, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_INTEGER("count", &count, OPTIONAL, 1, FORKS_MAX),
                    FIELD_NAME(&name), FIELD_LABELS("labels", &labels), FIELD_ENV(&env),
                    FIELDS_TIMERS) < 0 ||
        add_labels(sandbox, labels, columns, error) < 0 ||
        add_variables(sandbox, env, columns, error) < 0)
        return -EINVAL;
    CHANGE(columns, SET(name, name));
    return repeat_fork(repeat, sandbox, (size_t)count, columns, ret, error);
}

int route_sandbox_fork(Request *request, Error *error) {
    AUTO_REPEAT Repeat repeat = {request};
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW SandboxRows forks = {0};

    if (request_json(request, &body, error) < 0 ||
        repeat_begin(&repeat, json_text(body), error) < 0 ||
        repeat_find_forks(&repeat, &forks, error) < 0 ||
        (!forks.json && fork_anew(&repeat, body, &forks, error) < 0))
        return -EINVAL;

    json_object *list = json_array();
    for (size_t i = 0; i < forks.count; i++)
        json_object_array_add(list, sandbox_describe_to(request, &forks.items[i]));
    return respond_json(request, 201, JSON_PACK({"sandboxes", list}));
}

int route_sandbox_reboot(Request *request, Error *error) {
    return respond_sandbox(request, sandbox_reboot(request->sandbox, error));
}

int route_quarantine(Request *request, Error *error) {
    return respond_sandbox(request, sandbox_quarantine(request->sandbox, error));
}

int route_release(Request *request, Error *error) {
    return respond_sandbox(request, sandbox_release(request->sandbox, error));
}

/* Snapshots */

int listed_parse(json_object *given, ListedOptions *ret, Error *error) {
    const char *expiry = NULL;
    ListedOptions listed = {0};

    if (JSON_UNPACK(given, error, FIELD_STRING("name", &listed.name, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("expires_at", &expiry, OPTIONAL, 1, 64)) < 0 ||
        (expiry && time_parse(expiry, &listed.expiry, error) < 0))
        return -EINVAL;
    if (expiry && listed.expiry <= time_now())
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"expires_at\" is in the past");
    *ret = listed;
    return 0;
}

static int snapshot_anew(const Repeat *repeat, json_object *body, Snapshot *ret, Error *error) {
    Request *request = repeat->request;
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    ListedOptions listed;

    if (request_sandbox(request, request->ids[0], NEED_USE, &sandbox, error) < 0 ||
        listed_parse(body, &listed, error) < 0)
        return -EINVAL;
    listed.made_by = repeat_mark(repeat);
    listed.owner = request_new_owner(request);
    return sandbox_take_snapshot(sandbox, &listed, ret, error);
}

int route_snapshot_create(Request *request, Error *error) {
    AUTO_REPEAT Repeat repeat = {request};
    AUTO_JSON json_object *body = NULL;
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (request_json(request, &body, error) < 0 ||
        repeat_begin(&repeat, json_text(body), error) < 0 ||
        repeat_find_snapshot(&repeat, &snapshot, error) < 0 ||
        (!snapshot.row.json && snapshot_anew(&repeat, body, &snapshot, error) < 0))
        return -EINVAL;
    return respond_json(request, 201, snapshot_describe(&snapshot.row));
}

int route_snapshot_list(Request *request, Error *error) {
    json_object *page = NULL;
    const char *sandbox = NULL;
    const char *cursor = NULL;
    const char *limit = NULL;

    if (QUERY_UNPACK(request, error, FIELD_STRING("sandbox", &sandbox, OPTIONAL, 1, 64),
                     FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 64),
                     FIELD_STRING("limit", &limit, OPTIONAL, 1, 20)) < 0 ||
        snapshots_list(request->caller.project.id,
                       request->caller.rights.oversees ? NULL : request->caller.user, sandbox,
                       cursor, limit, &page, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, page);
}

int route_snapshot_get(Request *request, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (request_snapshot(request, request->ids[0], NEED_SEE, &snapshot, error) < 0)
        return -ENOENT;
    AUTO_JSON json_object *description = snapshot_describe(&snapshot.row);
    return entries_describe(description, error) < 0 ? -EIO
                                                    : respond_json(request, 200, TAKE(description));
}

int route_snapshot_delete(Request *request, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (request_snapshot(request, request->ids[0], NEED_DELETE, &snapshot, error) < 0)
        return -EINVAL;
    return respond_done(request, snapshot_unlist(&snapshot, error));
}

int route_pool_list(Request *request, Error *error) {
    json_object *pools = pools_describe(request->caller.project.id);

    for (size_t i = 0; i < json_length(pools); i++)
        redact_quotes(&request->caller, json_object_array_get_idx(pools, i), "problem");
    return respond_json(request, 200, JSON_PACK({"pools", pools}));
}
