/* A host's part in a cluster. */
#include "services/api/control/cluster/cluster.h"

#include "services/api/control/cluster/audit_copies.h"
#include "services/api/control/cluster/drain.h"
#include "services/api/control/cluster/lease.h"
#include "services/api/control/cluster/moves.h"
#include "services/api/control/cluster/objects/objects.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/cluster/records.h"
#include "services/api/control/cluster/vault.h"
#include "services/api/control/cluster/volume_shipping.h"
#include "services/api/control/common/chore.h"
#include "services/api/control/requests/command_exits.h"
#include "services/api/store/objects.h"
#include "services/common/daemon.h"

#define INTERVAL SEC
#define COPY_INTERVAL (10 * SEC)
#define TIDY_INTERVAL (3600 * SEC)
#define DRAIN_PATIENCE (86400 * SEC)

/* Upkeep */

/* A host that has long been lost is forgotten, unless it has something that nothing replaces. */
static int tidy(Error *error) {
    return db_audit_pieces_prune((int64_t)this_daemon.settings.audit_days, error) < 0 ||
                   exit_watches_end_lost(error) < 0
               ? -EIO
               : db_nodes_forget_lost(error);
}

static int keep_up(Error *error) {
    static uint64_t tidied;

    int r = lease_check(error) < 0 || vault_exchange(error) < 0 ? -EIO : moves_review(error);
    if (r >= 0 && (!tidied || loop_now() > tidied + TIDY_INTERVAL) && (r = tidy(error)) >= 0)
        tidied = loop_now();
    return r;
}

int cluster_ship_all(Error *error) {
    int (*const steps[])(Error * error) = {objects_ship_missed, volumes_ship, audit_ship};
    int result = 0;

    /* A failure does not keep the rest from the store, and the first is the one to report. */
    for (size_t i = 0; in_cluster() && i < COUNT(steps); i++)
        if (steps[i](result < 0 ? &(Error){0} : error) < 0)
            result = -EIO;
    return result;
}

/* What the other hosts ask */

static int exchange_secrets(json_object *params, json_object **ret, Error *error) {
    return vault_exchange(error);
}

static int await_sandbox(json_object *params, json_object **ret, Error *error) {
    return move_await(json_string(params, "id"), error);
}

static int drain_here(json_object *params, json_object **ret, Error *error) {
    if (lease_renew(error) < 0)
        return -EIO;
    *ret = drain_this_host();
    /* Success says that the host may be retired. */
    return json_integer(*ret, "stayed") > 0 ? 0 : cluster_ship_all(error);
}

static int read_audit(json_object *params, json_object **ret, Error *error) {
    return records_read_host(NULL, json_object_get(params), ret, error);
}

const ClusterCalls cluster_calls = {
    lease_check_deadline, node_refuses_sandboxes, vault_change_everywhere, vault_minting_turn,
    object_send,          object_receive,         move_would_restore};

void cluster_start(const PeerMethod *roots) {
    static Chore upkeep = {keep_up, INTERVAL, "cannot keep up with the cluster"};
    static Chore volumes = {volumes_ship, COPY_INTERVAL,
                            "cannot copy the volumes to the object store yet"};
    static Chore audit = {audit_ship, COPY_INTERVAL,
                          "cannot copy the audit record to the object store yet"};
    static const PeerMethod methods[] = {{"vault.exchange", exchange_secrets},
                                         {"sandbox.await", await_sandbox},
                                         {"node.drain", drain_here, .ordered = true},
                                         {"audit.read", read_audit, .ordered = true},
                                         {"evidence.read", evidence_read_here, .ordered = true},
                                         {0}};

    if (!in_cluster())
        return;
    peers_offer(methods, roots);
    chore_start(&upkeep);
    chore_start(&volumes);
    chore_start(&audit);
    objects_start();
}

/* What root asks */

static int require_cluster(Error *error) {
    return in_cluster() ? 0
                        : ERROR_SET(error, ERR_CONFLICT,
                                    "this host is in no cluster; see `bulkhead node join --help`");
}

static json_object *describe(const NodeRow *node) {
    json_object *report = node->report;
    json_object *description = json_empty();

    CHANGE(description, FROM(node, name), FROM(node, address), FROM(node, seen_at));
    JSON_COPY(description, report, "version", "engine", "cpu", "secrets");
    JSON_COPY(description, json_member(report, "load"), "sandboxes", "memory_mib");
    json_object_object_add(description, "capacity_mib",
                           json_int(json_integer(json_member(report, "most"), "memory_mib")));
    json_object_object_add(description, "state", json_str(node_state(node)));
    return description;
}

int cluster_list(json_object **ret, Error *error) {
    if (require_cluster(error) < 0 || lease_renew(error) < 0)
        return -EIO;

    json_object *list = json_array();
    for (size_t i = 0; i < nodes_all()->count; i++)
        json_object_array_add(list, describe(&nodes_all()->items[i]));
    *ret = JSON_PACK({"nodes", list});
    return 0;
}

static int set_draining(json_object *params, bool draining, const char **ret_name, Error *error) {
    bool found = false;

    *ret_name = node_name();
    if (require_cluster(error) < 0 ||
        JSON_UNPACK(params, error, FIELD_STRING("name", ret_name, OPTIONAL, 1, NAME_LENGTH_MAX)) <
            0 ||
        db_node_set_draining(*ret_name, draining, &found, error) < 0)
        return -EINVAL;
    return found ? lease_renew(error)
                 : ERROR_SET(error, ERR_NOT_FOUND,
                             "there is no host \"%s\"; `bulkhead node ls` lists them", *ret_name);
}

int cluster_drain(json_object *params, json_object **ret, Error *error) {
    const char *name = "";

    if (set_draining(params, true, &name, error) < 0)
        return -EINVAL;
    return node_is_this(name) ? drain_here(NULL, ret, error)
                              : peer_order(name, "node.drain", NULL, DRAIN_PATIENCE, ret, error);
}

int cluster_admit(json_object *params, Error *error) {
    return set_draining(params, false, &(const char *){""}, error);
}

int cluster_recover(json_object *params, json_object **ret, Error *error) {
    const char *name = "";
    bool forced = false;

    if (require_cluster(error) < 0 ||
        JSON_UNPACK(params, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_BOOLEAN("force", &forced, OPTIONAL)) < 0)
        return -EINVAL;
    return volumes_recover(name, forced, ret, error);
}

int cluster_fetch_audit(json_object *params, json_object **ret, Error *error) {
    const char *name = "";

    if (require_cluster(error) < 0 ||
        JSON_UNPACK(params, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX)) < 0)
        return -EINVAL;
    return audit_fetch(name, ret, error);
}

json_object *cluster_leave(void) {
    json_object *result = NULL;

    node_set_closing(true);
    if (in_cluster())
        drain_here(NULL, &result, &(Error){0});
    node_set_closing(false);
    return result;
}

int cluster_pass_on(const char *method, const char *id, json_object **ret, Error *error) {
    AUTO_FREE char *node = NULL;

    if (db_sandbox_other_node(id, &node, error) < 0)
        return -EIO;
    return node ? peer_order(node, method, JSON_PACK({"id", json_str(id)}), 900 * SEC, ret, error)
                : ERROR_SET(error, ERR_NOT_FOUND, "there is no sandbox \"%.64s\" in the cluster",
                            id);
}
