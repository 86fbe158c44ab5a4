/* The cluster's hosts. */
#include "services/api/control/cluster/nodes.h"

#include <inttypes.h>

#include "services/api/control/cluster/placement.h"
#include "services/api/control/common/platform.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/pools.h"
#include "services/api/control/space/space.h"
#include "services/common/daemon.h"
#include "services/common/digest.h"
#include "services/common/mover.h"
#include "services/common/secret.h"

static bool shutting_down;

bool node_refuses_sandboxes(void) {
    return shutting_down || admission_is_closed() || node_find(node_name()).draining;
}

void node_set_closing(bool closing) {
    shutting_down = closing;
}

/* Reports */

static json_object *pack_load(Load load) {
    return JSON_PACK({"sandboxes", json_int(load.sandboxes)}, {"cpus", json_int(load.cpus)},
                     {"memory_mib", json_int(load.memory_mib)},
                     {"disk_mib", json_int(load.disk_mib)});
}

static Load unpack_load(json_object *packed) {
    return (Load){json_integer(packed, "sandboxes"), json_integer(packed, "cpus"),
                  json_integer(packed, "memory_mib"), json_integer(packed, "disk_mib")};
}

json_object *node_report(void) {
    AUTO_JSON json_object *platform = engine_describe();
    json_object *report = JSON_PACK(
        {"version", json_str(BULKHEAD_VERSION)}, {"manifest", json_int(MANIFEST_FORMAT)},
        {"secrets", json_int(SECRET_FEATURES)}, {"tripwires", json_int(TRIPWIRE_FEATURES)},
        {"cpus", json_int(admission_host()->cpus)},
        {"most", pack_load(capacity_of(&this_daemon.settings, admission_host()))},
        {"load", pack_load(*sandboxes_load())}, {"pools", pools_report()},
        {"storage", accounts_report()}, {"closing", json_boolean(node_is_closing())},
        {"waived", json_str(this_daemon.settings.confinement_waive)});

    json_merge(report, platform);
    return report;
}

const char *node_state(const NodeRow *node) {
    return node->lost                           ? "lost"
           : !node->present                     ? "silent"
           : node->draining                     ? "draining"
           : json_flag(node->report, "closing") ? "stopping"
                                                : "ready";
}

/* Choosing */

static bool takes_work(const NodeRow *node) {
    if (node_is_this(node->name))
        return !node_is_closing();
    return node->present && !node->draining && !json_flag(node->report, "closing");
}

static json_object *pool_for(json_object *report, const Requirements *needs) {
    json_object *pools = json_member(report, "pools");

    for (size_t i = 0; needs->pool && i < json_length(pools); i++) {
        json_object *pool = json_object_array_get_idx(pools, i);
        Load size = unpack_load(pool);
        size.sandboxes = 1;
        if (streq(json_string(pool, "name"), needs->pool) && json_integer(pool, "ready") > 0 &&
            memcmp(&size, &needs->size, sizeof(size)) == 0)
            return pool;
    }
    return NULL;
}

static Candidate candidate_for(const NodeRow *node, const Requirements *needs) {
    json_object *report = node->report;
    const char *name = node->name;
    Fit fit = needs->memory ? platform_fit(needs->memory, report) : FIT_EXACT;

    if (!takes_work(node) || json_lists(needs->excluded, name) || fit == FIT_NONE)
        return (Candidate){0};
    return (Candidate){
        unpack_load(json_member(report, "most")),
        unpack_load(json_member(report, "load")),
        json_integer(report, "cpus"),
        pool_for(report, needs) != NULL,
        json_lists(needs->copies, name),
        node_is_this(name),
        accounts_reported_headroom(json_member(report, "storage"), needs->project_id) <=
            needs->size.memory_mib * (int64_t)MIB,
        fit != FIT_EXACT};
}

/* One for each host, allocated. */
static Candidate *all_candidates(const Requirements *needs) {
    size_t count = nodes_all()->count;
    Candidate *candidates = must(calloc(count + 1, sizeof(Candidate)));
    AUTO_JSON json_object *report = node_report();

    for (size_t i = 0; i < count; i++)
        if (node_is_this(nodes_all()->items[i].name))
            ROW_SET(&nodes_all()->items[i], report, report);
    for (size_t i = 0; i < count; i++)
        candidates[i] = candidate_for(&nodes_all()->items[i], needs);
    return candidates;
}

bool nodes_could_take(const Requirements *needs) {
    AUTO_FREE Candidate *candidates = all_candidates(needs);

    return placement_choose(candidates, nodes_all()->count, needs->size) >= 0;
}

int nodes_choose(const Requirements *needs, char ret[static NODE_NAME_SIZE]) {
    AUTO_FREE Candidate *candidates = all_candidates(needs);

    int best = placement_choose(candidates, nodes_all()->count, needs->size);
    if (best < 0)
        return -ENOSPC;

    const NodeRow *node = &nodes_all()->items[best];
    json_object *pool = pool_for(node->report, needs);
    Load after = candidates[best].load;
    load_add(&after, needs->size, 1);
    json_object_object_add(node->report, "load", pack_load(after));
    if (pool)
        json_object_object_add(pool, "ready", json_int(json_integer(pool, "ready") - 1));
    text_copy(ret, NODE_NAME_SIZE, node->name);
    return placement_fits(&candidates[best], needs->size);
}

/* Rendezvous hashing, so a host that comes or goes changes it for few projects. */
int nodes_choose_for(int64_t project_id, char ret[static NODE_NAME_SIZE]) {
    char highest[DIGEST_TEXT_SIZE] = "";

    for (size_t i = 0; i < nodes_all()->count; i++) {
        const NodeRow *node = &nodes_all()->items[i];
        AUTO_FREE char *pair = text_format("%" PRId64 " %s", project_id, node->name);
        char digest[DIGEST_TEXT_SIZE];

        digest_text(pair, digest);
        if (takes_work(node) && strcmp(digest, highest) > 0) {
            TEXT_COPY(highest, digest);
            text_copy(ret, NODE_NAME_SIZE, node->name);
        }
    }
    return *highest ? 0 : -ENOSPC;
}
