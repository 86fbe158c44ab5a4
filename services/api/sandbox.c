/* The sandboxes of this host. */
#include "services/api/sandbox.h"

#include <search.h>
#include <stddef.h>

#include "services/api/database.h"
#include "services/common/log.h"

#define EMULATION_WARNING "this VM is emulated in software, which is no security boundary"

/* The tree's keys are ids, and a sandbox begins with its own. */
_Static_assert(offsetof(Sandbox, machine.id) == 0, "a sandbox must begin with its id");
static void *tree;
static size_t listed;
static Load load;

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

static void count(const Sandbox *sandbox, int64_t sign) {
    if (!state_occupies(sandbox->state))
        return;
    load.sandboxes += (uint64_t)sign;
    load.memory_mib += (uint64_t)(sign * sandbox->memory_mib);
}

const Load *sandboxes_load(void) {
    return &load;
}

Sandbox *sandbox_add(json_object *record, State state) {
    Sandbox *sandbox = NEW(Sandbox);

    *sandbox = (Sandbox){
        .record = json_object_get(record),
        .project_id = json_integer(record, "project_id"),
        .memory_mib = json_integer(record, "memory_mib"),
        .state = state,
        .references = 2,
    };
    machine_init(&sandbox->machine, json_string(record, "id"));
    must(tsearch(sandbox, &tree, compare));
    listed++;
    count(sandbox, 1);
    return sandbox;
}

void sandbox_remove(Sandbox *sandbox) {
    tdelete(sandbox, &tree, compare);
    listed--;
    count(sandbox, -1);
    sandbox->removed = true;
    event_raise(&sandbox->gone);
    sandbox_unrefp(&sandbox);
}

Sandbox *sandbox_ref(Sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void sandbox_unrefp(Sandbox **sandbox) {
    if (!*sandbox || --(*sandbox)->references > 0)
        return;
    json_object_put((*sandbox)->record);
    json_object_put((*sandbox)->credentials);
    free(*sandbox);
}

Sandbox *sandbox_peek(const char *id) {
    Sandbox *const *found = tfind(id, &tree, compare);

    return found ? *found : NULL;
}

int sandbox_find(int64_t project_id, const char *id, Sandbox **ret, Error *error) {
    Sandbox *found = sandbox_peek(id);

    if (!found || found->project_id != project_id)
        return ERROR_SET(error, "not_found", "there is no sandbox \"%.64s\" in this project", id);
    *ret = sandbox_ref(found);
    return 0;
}

void sandbox_assume(Sandbox *sandbox, State state, json_object *record) {
    count(sandbox, -1);
    sandbox->state = state;
    count(sandbox, 1);
    if (record) {
        json_object_put(sandbox->record);
        sandbox->record = record;
    }
    json_object_object_add(sandbox->record, "state", json_str(state_name(state)));
}

int sandbox_transition(Sandbox *sandbox, State state, const char *reason, const char *base,
                       Error *error) {
    static Statement update = {
        "WITH used AS (UPDATE bases SET used_at = now() WHERE id = $4) "
        "UPDATE sandboxes SET state = $2, reason = $3, base_id = coalesce($4, base_id) "
        "WHERE id = $1 RETURNING *"};
    const char *id = sandbox->machine.id;
    json_object *record = NULL;

    if (!state_may_become(sandbox->state, state))
        return ERROR_SET(error, "conflict", "the sandbox is %s, so it cannot become %s",
                         state_name(sandbox->state), state_name(state));

    int r = database_get(&update, PARAMS(id, state_name(state), reason, base), &record, error);
    if (r < 0)
        return r;
    sandbox_assume(sandbox, state, record);
    log_about(LOG_INFO, id, "%s%s%s", state_name(state), reason ? ": " : "", reason ? reason : "");
    return 0;
}

int sandbox_amend(Sandbox *sandbox, json_object *columns, Error *error) {
#define AMENDABLE "egress, secrets, owns_secrets, engine, port_token"
    static Statement update = {"UPDATE sandboxes s SET (" AMENDABLE ") = (SELECT " AMENDABLE
                               " FROM jsonb_populate_record(s, $2)) WHERE id = $1 RETURNING *"};
    AUTO_JSON json_object *owned = columns;
    json_object *record = NULL;

    int r = database_get(&update, PARAMS(sandbox->machine.id, json_text(columns)), &record, error);
    if (r >= 0)
        sandbox_assume(sandbox, sandbox->state, record);
    return r;
}

static void add_reference(const void *node, VISIT visit, void *userdata) {
    Sandboxes *all = userdata;

    if (visit == postorder || visit == leaf)
        all->items[all->count++] = sandbox_ref(*(Sandbox *const *)node);
}

Sandboxes sandboxes_snapshot(void) {
    Sandboxes all = {must(calloc(listed + 1, sizeof(Sandbox *)))};

    twalk_r(tree, add_reference, &all);
    return all;
}

void sandboxes_done(Sandboxes *sandboxes) {
    while (sandboxes->count > 0)
        sandbox_unrefp(&sandboxes->items[--sandboxes->count]);
    free(TAKE(sandboxes->items));
}

json_object *sandbox_describe(json_object *record) {
    static const char *const shown[] = {"id",         "state",
                                        "reason",     "template",
                                        "cpus",       "memory_mib",
                                        "env",        "engine",
                                        "created_at", "labels",
                                        "disk_mib",   "egress",
                                        "secrets",    "secret_rate_per_minute"};
    json_object *description = json_empty();

    for (size_t i = 0; i < COUNT(shown); i++)
        if (json_member(record, shown[i]))
            json_object_object_add(description, shown[i],
                                   json_object_get(json_member(record, shown[i])));
    if (streq(json_string(record, "engine"), "qemu-tcg"))
        json_object_object_add(description, "warning", json_str(EMULATION_WARNING));
    return description;
}
