/* This host's place in a cluster. */
#include "services/api/control/common/node.h"

#include "services/api/control/common/daemons.h"
#include "services/common/cluster.h"

static char own_name[NODE_NAME_SIZE];
static const ClusterCalls *cluster;
static NodeRows nodes;

void node_join(const char *name, const ClusterCalls *calls) {
    TEXT_COPY(own_name, name);
    cluster = calls;
}

const char *node_name(void) {
    return own_name;
}

const NodeRows *nodes_all(void) {
    return &nodes;
}

NodeRow node_find(const char *name) {
    NodeRow none = {0};

    for (size_t i = 0; i < nodes.count; i++)
        if (streq(nodes.items[i].name, name))
            return nodes.items[i];
    NodeRow_fill(&none, 0);
    return none;
}

void nodes_assume(NodeRows rows) {
    row_done(&nodes);
    nodes = rows;
}

int lease_check(Error *error) {
    return cluster ? cluster->check_lease(error) : 0;
}

bool node_is_closing(void) {
    return cluster && cluster->is_closing();
}

int vault_change(const char *method, json_object *params, Answer *ret, Error *error) {
    return cluster ? cluster->change_secret(method, params, ret, error)
                   : daemon_call(CREDD, method, params, NULL, ret, error);
}

int minting_turn(const char *name, bool takes, Error *error) {
    return cluster ? cluster->minting_turn(name, takes, error) : 0;
}

int object_ship(const char *kind, const char *id, int64_t project_id, Error *error) {
    return cluster ? cluster->ship(kind, id, project_id, error) : 0;
}

int object_fetch(const char *kind, const char *id, Error *error) {
    return cluster ? cluster->fetch(kind, id, error) : 0;
}

bool move_would_help(const struct Sandbox *sandbox) {
    return cluster && cluster->move_would_help(sandbox);
}
