/* Describes the installation to its users, and its hosts to their operators. */
#include "services/api/control/cluster/nodes.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/native/native.h"
#include "services/common/daemon.h"

static bool is_emulated(const char *engine) {
    return streq(engine, "qemu-tcg");
}

/* It answers while a daemon is down, since the console does not open without it. */
int route_installation(Request *request, Error *error) {
    AUTO_ANSWER Answer keys = {0};

    daemon_call(CREDD, "public.keys", NULL, NULL, &keys, &(Error){0});
    engine_identify(&(Engine){0}, &(Error){0});
    bool emulated =
        is_emulated(engine_known()->name) || is_emulated(this_daemon.settings.vm_engine);
    for (size_t i = 0; in_cluster() && i < nodes_all()->count; i++)
        emulated |= is_emulated(json_string(nodes_all()->items[i].report, "engine"));

    json_object *description =
        JSON_PACK({"version", json_str(BULKHEAD_VERSION)}, {"emulated", json_boolean(emulated)});
    JSON_COPY(description, keys.result, "seal_key");
    return respond_json(request, 200, description);
}

int host_take_report(IpcCall *call, Answer *answer, Error *error) {
    json_object *kinds = NULL;
    bool intact = false;
    int64_t drifting = 0;

    if (JSON_UNPACK(call->params, error,
                    FIELD_INTEGER("drifting", &drifting, REQUIRED, 0, INT32_MAX),
                    FIELD_BOOLEAN("audit_intact", &intact, REQUIRED),
                    FIELD_ARRAY("kinds", &kinds, REQUIRED, 0, 100)) < 0)
        return -EINVAL;
    metrics_note_check(drifting, intact);
    return db_host_check_store(call->params, error);
}

static int add_host(json_object *hosts, const NodeRow *node, Error *error) {
    AUTO_JSON json_object *stored = NULL;

    if (db_host_check_get(node->name, &stored, error) < 0)
        return -EIO;
    json_object *check = json_object_get(json_member(stored, "report"));
    if (check)
        JSON_COPY(check, stored, "checked_at");
    json_object *host = JSON_PACK({"name", json_str(*node->name ? node->name : NULL)},
                                  {"state", json_str(node_state(node))}, {"check", check},
                                  {"capacity", json_object_get(json_member(node->report, "most"))});
    JSON_COPY(host, node->report, "version", "engine", "cpu", "host_kernel", "load", "waived");
    json_object_array_add(hosts, host);
    return 0;
}

int route_host_list(Request *request, Error *error) {
    AUTO_JSON json_object *hosts = json_array();
    AUTO_ROW NodeRows nodes = ROW_REF(*nodes_all());

    if (engine_identify(&(Engine){0}, error) < 0)
        return -EIO;
    AUTO_JSON json_object *own = in_cluster() ? NULL : node_report();
    if (own && add_host(hosts, &(NodeRow){.name = "", .present = true, .report = own}, error) < 0)
        return -EIO;
    for (size_t i = 0; i < nodes.count; i++)
        if (add_host(hosts, &nodes.items[i], error) < 0)
            return -EIO;
    return respond_json(request, 200, JSON_PACK({"hosts", TAKE(hosts)}));
}
