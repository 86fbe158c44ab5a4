/* What root asks of api on the administration socket. */
#include "services/api/control/admin/methods.h"

#include <netdb.h>
#include <sys/socket.h>

#include "services/api/control/admin/project_removal.h"
#include "services/api/control/admin/root_access.h"
#include "services/api/control/audit/trail.h"
#include "services/api/control/cluster/cluster.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/lifecycle/pools.h"
#include "services/api/control/lifecycle/quarantine.h"
#include "services/api/control/native/native.h"
#include "services/api/control/people/offboarding.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/space/quota.h"
#include "services/api/control/templates/system.h"
#include "services/api/store/keys.h"
#include "services/common/daemon.h"

/* For `bulkhead down` to stop api, once it has had everything suspended. */
#define SHUTDOWN_PATIENCE (60 * SEC)

static int http_listener = -EBADF;

/* Takes the start of a record, and passes the result on. */
static int record(const char *action, json_object *facts, int result, const Error *error) {
    json_object_object_add(facts, "action", json_str(action));
    json_object_object_add(facts, "key", json_str("root"));
    json_object_object_add(facts, "result", json_str(result < 0 ? "failed" : "ok"));
    if (result < 0)
        json_object_object_add(facts, "reason", json_str(error_name(error->code)));
    trail_write(facts);
    return result;
}

/* Only parameters that have been accepted are known to be short. */
static int record_call(const char *action, const IpcCall *call, int result, const Error *error) {
    return record(action, JSON_PACK({"details", result < 0 ? NULL : json_object_get(call->params)}),
                  result, error);
}

static int run_key_create(IpcCall *call, Answer *answer, Error *error) {
    int r = key_create(NULL, call->params, &answer->result, error);
    json_object *facts =
        JSON_PACK({"details", r < 0 ? NULL : JSON_PACK({"key", key_summary(answer->result)})});

    JSON_COPY(facts, answer->result, "organisation", "project");
    return record("key.create", facts, r, error);
}

static int run_key_list(IpcCall *call, Answer *answer, Error *error) {
    return key_list(NULL, call->params, &answer->result, error);
}

static int run_key_revoke(IpcCall *call, Answer *answer, Error *error) {
    json_object *details = NULL;

    int r = key_revoke(NULL, json_string(call->params, "id"),
                       json_flag(call->params, "keep_children"), &details, error);
    revocation_enforce();
    return record("key.revoke", JSON_PACK({"details", details}), r, error);
}

/* A page of the API keys that a restore has brought back, and that root has not confirmed. */
static int run_held_list(IpcCall *call, Answer *answer, Error *error) {
    json_object *rows = NULL;
    int64_t skip = 0;

    if (JSON_UNPACK(call->params, error, FIELD_INTEGER("skip", &skip, REQUIRED, 0, INT32_MAX)) <
            0 ||
        db_held_keys_page(skip, &rows, error) < 0)
        return -EINVAL;
    answer->result = JSON_PACK({"held", rows});
    return 0;
}

static int run_held_confirm(IpcCall *call, Answer *answer, Error *error) {
    int r = db_held_keys_confirm(&answer->result, error);

    return record("held.confirm", JSON_PACK({"details", json_object_get(answer->result)}), r,
                  error);
}

static int run_template_import(IpcCall *call, Answer *answer, Error *error) {
    return record_call("template.import", call,
                       template_import(call->params, &call->fds, &answer->result, error), error);
}

static int run_pool_set(IpcCall *call, Answer *answer, Error *error) {
    return record_call("pool.set", call, pool_set(call->params, error), error);
}

static int run_host_suspend(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *drained = cluster_leave();

    int r = sandboxes_suspend_all(&answer->result, error);
    if (r >= 0 && json_integer(drained, "moved") > 0)
        JSON_COPY(answer->result, drained, "moved", "not_resumed");
    if (record("host.suspend", json_empty(), r, error) < 0)
        return r;
    /* The sandboxes that have stayed have only now ceased to write their volumes. */
    if (cluster_ship_all(error) < 0)
        json_object_object_add(answer->result, "unshipped", json_str(error->message));
    admission_close(loop_now() + SHUTDOWN_PATIENCE);
    return 0;
}

static int admin_change(const char *action, const char *id, json_object **ret, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    const Sandbox *found = sandbox_peek(id);

    if (!found || !found->project_id || sandbox_find(found->project_id, id, &sandbox, error) < 0)
        return ERROR_SET(error, ERR_NOT_FOUND, "there is no sandbox \"%.64s\" on this host", id);
    int r = (streq(action, "sandbox.release") ? sandbox_release
                                              : sandbox_quarantine_by_root)(sandbox, error);
    *ret = json_empty();
    CHANGE(*ret, FROM(&sandbox->row, quarantine_snapshot));
    return record(
        action, JSON_PACK({"project_id", json_int(sandbox->project_id)}, {"sandbox", json_str(id)}),
        r, error);
}

static int quarantine(json_object *params, json_object **ret, Error *error) {
    return admin_change("sandbox.quarantine", json_string(params, "id"), ret, error);
}

static int release(json_object *params, json_object **ret, Error *error) {
    return admin_change("sandbox.release", json_string(params, "id"), ret, error);
}

static int clear_projects(json_object *params, json_object **ret, Error *error) {
    return projects_clear(error);
}

static int clear_users(json_object *params, json_object **ret, Error *error) {
    return users_clear(error);
}

static int reload_ceilings(json_object *params, json_object **ret, Error *error) {
    return ceilings_reload(error);
}

const PeerMethod admin_peer_methods[] = {{"sandbox.quarantine", quarantine, .ordered = true},
                                         {"sandbox.release", release, .ordered = true},
                                         {"projects.clear", clear_projects},
                                         {"users.clear", clear_users},
                                         {"ceilings.reload", reload_ceilings},
                                         {0}};

static int change(const char *action, const IpcCall *call, Answer *answer, Error *error) {
    const char *id = json_string(call->params, "id");

    return (in_cluster() && !sandbox_peek(id) ? cluster_pass_on
                                              : admin_change)(action, id, &answer->result, error);
}

static int run_quarantine(IpcCall *call, Answer *answer, Error *error) {
    return change("sandbox.quarantine", call, answer, error);
}

static int run_release(IpcCall *call, Answer *answer, Error *error) {
    return change("sandbox.release", call, answer, error);
}

static int run_organisation_limit(IpcCall *call, Answer *answer, Error *error) {
    int r = quota_limit_organisation(call->params, &answer->result, error);

    return json_member(call->params, "limits") ? record_call("organisation.limit", call, r, error)
                                               : r;
}

static int run_project_remove(IpcCall *call, Answer *answer, Error *error) {
    const char *organisation = ROOT_ORGANISATION;
    const char *name = "";
    bool forced = false;
    Project project;

    if (JSON_UNPACK(call->params, error,
                    FIELD_STRING("organisation", &organisation, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("project", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_BOOLEAN("force", &forced, OPTIONAL)) < 0)
        return -EINVAL;
    int r = project_find_for_root(organisation, name, &project, error);
    if (r == 0)
        r = record("project.remove",
                   JSON_PACK({"project_id", json_int(project.id)},
                             {"details", JSON_PACK({"force", json_boolean(forced)})}),
                   project_remove(&project, forced, error), error);
    return r < 0 ? r : project_await_removal(&project, error);
}

static int run_engine_usage(IpcCall *call, Answer *answer, Error *error) {
    return db_snapshots_count_by_version(&answer->result, error);
}

/* For what root's commands do on the host without api. */
static int run_host_record(IpcCall *call, Answer *answer, Error *error) {
    static const char *const actions[] = {"database.upgrade", "engine.install", "engine.remove"};
    const char *action = "";
    const char *version = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("action", &action, REQUIRED, 1, 32),
                    FIELD_STRING("version", &version, REQUIRED, 1, 32)) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(actions); i++)
        if (streq(action, actions[i]))
            return record(action, JSON_PACK({"details", JSON_PACK({"version", json_str(version)})}),
                          0, error);
    return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" is no action of root's", action);
}

static int run_node_list(IpcCall *call, Answer *answer, Error *error) {
    return cluster_list(&answer->result, error);
}

static int run_node_drain(IpcCall *call, Answer *answer, Error *error) {
    return record_call("node.drain", call, cluster_drain(call->params, &answer->result, error),
                       error);
}

static int run_node_admit(IpcCall *call, Answer *answer, Error *error) {
    return record_call("node.admit", call, cluster_admit(call->params, error), error);
}

static int run_node_recover(IpcCall *call, Answer *answer, Error *error) {
    return record_call("node.recover", call, cluster_recover(call->params, &answer->result, error),
                       error);
}

static int run_node_audit(IpcCall *call, Answer *answer, Error *error) {
    return record_call("node.audit", call,
                       cluster_fetch_audit(call->params, &answer->result, error), error);
}

TASK_METHOD(create_key, run_key_create)
TASK_METHOD(list_keys, run_key_list)
TASK_METHOD(revoke_key, run_key_revoke)
TASK_METHOD(list_held, run_held_list)
TASK_METHOD(confirm_held, run_held_confirm)
TASK_METHOD(import_template, run_template_import)
TASK_METHOD(set_pool, run_pool_set)
TASK_METHOD(quarantine_sandbox, run_quarantine)
TASK_METHOD(release_sandbox, run_release)
TASK_METHOD(suspend_host, run_host_suspend)
TASK_METHOD(report_storage, report_for_root)
TASK_METHOD(limit_organisation, run_organisation_limit)
TASK_METHOD(list_sandboxes, root_list_sandboxes)
TASK_METHOD(list_projects, root_list_projects)
TASK_METHOD(enter_project, root_enter)
TASK_METHOD(leave_project, root_leave)
TASK_METHOD(remove_project, run_project_remove)
TASK_METHOD(count_engine_usage, run_engine_usage)
TASK_METHOD(take_report, host_take_report)
TASK_METHOD(record_for_host, run_host_record)
TASK_METHOD(list_nodes, run_node_list)
TASK_METHOD(drain_node, run_node_drain)
TASK_METHOD(admit_node, run_node_admit)
TASK_METHOD(recover_node, run_node_recover)
TASK_METHOD(fetch_audit, run_node_audit)

static json_object *listening_address(void) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];

    if (getsockname(http_listener, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return json_str("");

    AUTO_FREE char *text =
        text_format(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return json_str(text);
}

static int status(IpcCall *call, Error *error) {
    json_object *result = daemon_describe();

    json_object_object_add(result, "listen", listening_address());
    json_object_object_add(result, "sandboxes", json_int(sandboxes_load()->sandboxes));
    ipc_reply(call, result, NULL);
    return 0;
}

static const IpcMethod methods[] = {
    {"status", status},
    {"key.create", create_key},
    {"key.list", list_keys},
    {"key.revoke", revoke_key},
    {"held.list", list_held},
    {"held.confirm", confirm_held},
    {"template.import", import_template},
    {"pool.set", set_pool},
    {"sandbox.quarantine", quarantine_sandbox},
    {"sandbox.release", release_sandbox},
    {"sandbox.list", list_sandboxes},
    {"project.list", list_projects},
    {"project.enter", enter_project},
    {"project.leave", leave_project},
    {"project.remove", remove_project},
    {"host.suspend", suspend_host},
    {"host.report", take_report},
    {"host.record", record_for_host},
    {"engine.usage", count_engine_usage},
    {"storage.report", report_storage},
    {"organisation.limit", limit_organisation},
    {"node.list", list_nodes},
    {"node.drain", drain_node},
    {"node.admit", admit_node},
    {"node.recover", recover_node},
    {"node.audit", fetch_audit},
    {0},
};

const IpcMethod *admin_methods(int listener) {
    http_listener = listener;
    return methods;
}
