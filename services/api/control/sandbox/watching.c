/* What the gateway watches a sandbox for. */
#include "services/api/control/sandbox/watching.h"

#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/ceilings.h"
#include "services/common/egress/ruleset.h"
#include "services/common/secret.h"

/* Those that are attached, the project's, and the last that were either. */
#define DECOYS_MAX ((size_t)3 * SECRETS_ATTACHED_MAX)

/* One that is there already moves to the end. */
static void add_decoys(json_object *decoys, json_object *attachments) {
    JSON_FOREACH(each, attachments) {
        if (!json_member(each, "decoy"))
            continue;
        for (size_t i = json_length(decoys); i-- > 0;)
            if (streq(json_string(json_object_array_get_idx(decoys, i), "decoy"),
                      json_string(each, "decoy")))
                json_object_array_del_idx(decoys, i, 1);
        json_object *decoy = json_empty();
        JSON_COPY(decoy, each, "name", "decoy");
        json_object_array_add(decoys, decoy);
    }
}

static json_object *decoys_of(int64_t project_id, const SandboxRow *row) {
    json_object *decoys = json_array();

    add_decoys(decoys, row->decoys);
    add_decoys(decoys, row->secrets);
    add_decoys(decoys, json_member(tripwires_of(project_id), "decoys"));
    if (json_length(decoys) > DECOYS_MAX)
        json_object_array_del_idx(decoys, 0, json_length(decoys) - DECOYS_MAX);
    return decoys;
}

void watching_add(int64_t project_id, const SandboxRow *row, json_object *policy) {
    AUTO_JSON json_object *decoys = decoys_of(project_id, row);
    AUTO_JSON json_object *rules = json_empty();

    JSON_COPY(rules, tripwires_of(project_id), "tripwires", "budget_bytes");
    CHANGE(policy, FROM(row, narrowed));
    if (json_length(decoys) > 0)
        json_object_object_add(policy, "decoys", TAKE(decoys));
    if (json_object_object_length(rules) > 0)
        json_object_object_add(policy, "project_tripwires", TAKE(rules));
}

int watching_store(Sandbox *sandbox, json_object *policy, Error *error) {
    if (!policy_has_tripwires(policy))
        return 0;
    AUTO_JSON json_object *decoys = decoys_of(sandbox->project_id, &sandbox->row);
    if (sandbox->row.watched && json_object_equal(decoys, sandbox->row.decoys))
        return 0;
    return sandbox_amend(sandbox, CHANGES(SET(watched, true), SET(decoys, decoys)), error);
}

int watching_check_hosts(Error *error) {
    const NodeRows *nodes = nodes_all();

    for (size_t i = 0; in_cluster() && i < nodes->count; i++)
        if (json_integer(nodes->items[i].report, "tripwires") < TRIPWIRE_FEATURES)
            return ERROR_SET(
                error, ERR_CONFLICT,
                "the host %s has an earlier release, which would ignore this; upgrade it first",
                nodes->items[i].name);
    return 0;
}
