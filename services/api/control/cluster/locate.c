/* Has each request served by the host that it is for. */
#include "services/api/control/cluster/locate.h"

#include "services/api/control/cluster/moves.h"
#include "services/api/control/cluster/nodes.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/settle.h"
#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/store/approvals.h"
#include "services/api/store/builds.h"
#include "services/api/store/disks.h"
#include "services/api/store/snapshots.h"

/* A sandbox may move on while a request is on its way to it. */
#define HOPS_MAX 4
#define MOVE_PATIENCE (600 * SEC)

static size_t creates;

size_t cluster_creates_under_way(void) {
    return creates;
}

static int forward(Request *request, const char *node, Error *error) {
    return request->shown.hops < HOPS_MAX
               ? peer_forward(request, node, error)
               : ERROR_SET(error, ERR_UNAVAILABLE,
                           "the sandbox keeps moving between hosts; try again");
}

/* Sandboxes */

/* Returns whether it is still here then. */
static int await_stay(Request *request, Sandbox *sandbox, bool wakes, Error *error) {
    uint64_t deadline = loop_now() + MOVE_PATIENCE;

    if (lease_check(error) < 0)
        return -EIO;
    if (sandbox->machine.barred && sandbox_lock_for_change(sandbox, &(Error){0}) >= 0)
        sandbox_unlock(sandbox);
    /* A stranger must not be able to cause a move. */
    if (wakes && sandbox->state == STATE_SUSPENDED && access_would_admit(request))
        move_to_room(sandbox);
    while ((sandbox->leaving || sandbox->departed) && !sandbox->removed)
        if (task_wait(NULL, 0, &sandbox->gone, deadline) < 0)
            return ERROR_SET(error, ERR_UNAVAILABLE,
                             "the sandbox is moving to another host; try again");
    return !sandbox->removed;
}

static int serve_pinned(Request *request, RequestHandler serve_here, Sandbox *sandbox,
                        Error *error) {
    sandbox->pins++;
    int r = serve_here(request, error);
    sandbox->pins--;
    return r;
}

static int go_to_sandbox(Request *request, RequestHandler serve_here, const char *id,
                         Error *error) {
    for (int round = 0; round < HOPS_MAX; round++) {
        Sandbox *known = sandbox_peek(id);
        AUTO_SANDBOX Sandbox *sandbox = known ? sandbox_ref(known) : NULL;
        AUTO_ROW SandboxRow row = {0};

        int r = sandbox ? await_stay(request, sandbox,
                                     request->method->subject == ABOUT_GUEST && round < 2, error)
                        : false;
        if (r != 0)
            return r < 0 ? r : serve_pinned(request, serve_here, sandbox, error);
        if (db_sandbox_locate(id, &row, error) < 0)
            return -EIO;
        if (!row.project_id)
            break;
        if (!node_is_this(row.node))
            return forward(request, row.node, error);
        if (move_receive(id, error) < 0)
            return -EIO;
    }
    return serve_here(request, error);
}

/* Creates */

static const char *either(json_object *body, const char *native, const char *e2b) {
    return json_member(body, native) ? native : e2b;
}

static int64_t first_size(json_object *body, const char *name, json_object *origin,
                          const char *column, int64_t usual) {
    int64_t given = json_integer(body, name);

    return given > 0 && given <= DISK_MIB_MAX ? given
           : json_member(origin, column)      ? json_integer(origin, column)
                                              : usual;
}

/* The snapshot or the template that the body names, with the hosts that have it. Whatever is wrong
 * with the body is for the handler to say. */
static int find_origin(const Request *request, json_object *body, json_object **ret, Error *error) {
    const char *template = json_string(body, either(body, "template", "templateID"));
    const char *title = json_string(body, either(body, "snapshot", "templateID"));
    int64_t project_id = request->caller.project.id;
    AUTO_JSON json_object *copies = NULL;
    AUTO_ROW VersionRow version = {0};
    Reference reference;

    if (*title && !streq(title, "base") &&
        db_snapshot_requirements(project_id, title, request->caller.user, ret, error) < 0)
        return -EIO;
    if (*ret)
        return 0;
    if (!*template || streq(template, "base") || reference_parse(template, &reference, error) < 0 ||
        version_find(project_id, template, &version, error) < 0) {
        *ret = JSON_PACK({"pool", json_str("base")});
        return 0;
    }
    AUTO_FREE char *pool = template_pool(project_id, reference.name, reference.tag);
    *ret = json_object_get(version.json);
    json_object_object_add(*ret, "pool", json_str(pool));
    int r = db_base_nodes(version.id, &copies, error);
    json_object_object_add(*ret, "copies", TAKE(copies));
    return r;
}

static Requirements requirements_of(json_object *body, json_object *origin) {
    const Load usual = default_size();
    bool restores = json_member(origin, "engine") && !json_flag(body, "boot");

    return (Requirements){
        {1, first_size(body, either(body, "cpus", "cpuCount"), origin, "cpus", usual.cpus),
         first_size(body, either(body, "memory_mib", "memoryMB"), origin, "memory_mib",
                    usual.memory_mib),
         first_size(body, "disk_mib", origin, "disk_mib", usual.disk_mib)},
        json_string(origin, "pool"),
        restores ? origin : NULL,
        json_member(origin, "copies")};
}

static int create_here(Request *request, RequestHandler serve_here, Error *error) {
    if (node_is_closing())
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "this host is being drained, and no other would take the sandbox");
    creates++;
    int r = serve_here(request, error);
    creates--;
    return r;
}

static int place_new(Request *request, RequestHandler serve_here, Error *error) {
    json_object *body = request->body;
    AUTO_JSON json_object *excluded = json_array();
    AUTO_JSON json_object *origin = NULL;
    char node[NODE_NAME_SIZE];

    /* Root borrows a key to create only for `bulkhead selftest`, which is about its own host. */
    if (request->caller.is_root || (request->shown.hops > 0 && !node_is_closing()))
        return create_here(request, serve_here, error);
    if (find_origin(request, body, &origin, error) < 0)
        return -EIO;

    Requirements needs = requirements_of(body, origin);
    needs.excluded = excluded;
    needs.project_id = request->caller.project.id;
    while (nodes_choose(&needs, node) >= 0 && !node_is_this(node)) {
        int r = forward(request, node, error);
        if (r != -ENOTCONN)
            return r;
        json_object_array_add(excluded, json_str(node));
    }
    return create_here(request, serve_here, error);
}

/* The rest */

/* Yields NULL or "" where any host will do. */
static int find_node(const Request *request, char **ret, Error *error) {
    int64_t project_id = request->caller.project.id;
    json_object *volumes =
        json_member(request->body, either(request->body, "volumes", "volumeMounts"));
    const char *named = json_string(request->shown.query, "node");
    Subject subject = request->method->subject;
    char node[NODE_NAME_SIZE] = "";

    if (subject == ABOUT_BUILD)
        return db_build_node(request->ids[0], ret, error);
    if (subject == ABOUT_VOLUME)
        return db_volume_node(project_id, request->ids[0], ret, error);
    if (subject == ABOUT_NEW_SANDBOX)
        return db_volume_node(
            project_id, json_string(json_object_array_get_idx(volumes, 0), "name"), ret, error);
    /* All of a project's volumes go on one host, so that a sandbox can have any of them together.
     */
    if (subject == ABOUT_VOLUMES && db_first_volume_node(project_id, ret, error) < 0)
        return -EIO;
    /* Its uploads and its cache of layers are on one host too. */
    if (subject == ABOUT_VOLUMES || subject == ABOUT_CACHE || subject == ABOUT_NEW_BUILD)
        nodes_choose_for(project_id, node);
    *ret =
        *ret ? *ret : must(strdup(subject == ABOUT_TICKET && node_find(named).json ? named : node));
    return 0;
}

static bool has_volumes(json_object *body) {
    return json_length(json_member(body, either(body, "volumes", "volumeMounts"))) > 0;
}

int cluster_locate(Request *request, RequestHandler serve_here, Error *error) {
    AUTO_FREE char *key = request_idempotency_key(request);
    Subject subject = request->method->subject;
    bool creates_one = subject == ABOUT_NEW_SANDBOX;
    AUTO_ROW SandboxRow earlier = {0};
    AUTO_ROW ApprovalRow approval = {0};
    AUTO_FREE char *node = NULL;

    if ((subject == ABOUT_APPROVAL && id_is_valid(request->ids[0]) &&
         db_approval_find(request->caller.project.id, request->ids[0], &approval, error) < 0) ||
        ((creates_one || subject == ABOUT_BODY_SANDBOX || subject == ABOUT_NEW_BUILD) &&
         request_peek_json(request, error) < 0) ||
        (creates_one && key &&
         db_sandbox_find_by_idempotency_key(request->caller.project.id, key, &earlier, error) < 0))
        return -EINVAL;
    /* The handler may take the body apart. */
    AUTO_FREE char *id =
        must(strdup(method_names_sandbox(request->method) ? request->ids[0]
                    : subject == ABOUT_QUERY_SANDBOX ? json_string(request->shown.query, "sandbox")
                    : approval.json                  ? approval.sandbox
                    : creates_one                    ? (earlier.json ? earlier.id : "")
                                                     : json_string(request->body, "sandbox")));
    if (id_is_valid(id))
        return go_to_sandbox(request, serve_here, id, error);
    if (creates_one && !has_volumes(request->body))
        return place_new(request, serve_here, error);
    if (find_node(request, &node, error) < 0)
        return -EIO;
    return node && *node && request->shown.hops == 0 && !node_is_this(node)
               ? forward(request, node, error)
               : serve_here(request, error);
}
