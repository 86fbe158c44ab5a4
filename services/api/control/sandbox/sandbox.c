/* The sandboxes of this host. */
#include "services/api/control/sandbox/sandbox.h"

#include <search.h>
#include <stddef.h>

#include "services/api/control/audit/trail.h"
#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/events.h"
#include "services/api/control/sandbox/kept.h"
#include "services/api/control/sandbox/launches.h"
#include "services/common/clock.h"
#include "services/common/log.h"
#include "services/common/quotes.h"

#define EMULATION_WARNING "this VM is emulated in software, which is no security boundary"

/* The tree's keys are ids, and a sandbox begins with its own. */
_Static_assert(offsetof(Sandbox, machine.id) == 0, "a sandbox must begin with its id");
static void *tree;
static size_t listed;
static Load load;
static Event room;

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

bool sandbox_occupies(const Sandbox *sandbox) {
    return !sandbox->removed &&
           (sandbox->admitted || (sandbox->project_id && state_occupies(sandbox->state)));
}

/* Brings its part of the load up to date. */
static void count(Sandbox *sandbox) {
    sandboxes_add_load(sandbox->size, sandbox_occupies(sandbox) - sandbox->counted);
    sandbox->counted = sandbox_occupies(sandbox);
}

void sandboxes_add_load(Load more, int64_t times) {
    load_add(&load, more, times);
    if (times < 0)
        event_raise(&room);
}

Event *sandboxes_room(void) {
    return &room;
}

Load sandbox_size(const SandboxRow *row) {
    return (Load){1, row->cpus, row->memory_mib, row->disk_mib};
}

const Load *sandboxes_load(void) {
    return &load;
}

Sandbox *sandbox_add(const SandboxRow *row, State state) {
    Sandbox *sandbox = NEW(Sandbox);

    *sandbox = (Sandbox){.size = sandbox_size(row), .activity.last = loop_now(), .references = 2};
    machine_init(&sandbox->machine, row->id);
    must(tsearch(sandbox, &tree, compare));
    listed++;
    SandboxRow taken = ROW_REF(*row);
    sandbox_assume(sandbox, state, &taken);
    return sandbox;
}

void sandbox_remove(Sandbox *sandbox) {
    tdelete(sandbox, &tree, compare);
    listed--;
    sandbox->removed = true;
    count(sandbox);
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
    row_done(&(*sandbox)->row);
    json_object_put((*sandbox)->registration);
    json_object_put((*sandbox)->notes);
    free((*sandbox)->arrival_failure);
    machine_done(&(*sandbox)->machine);
    free(*sandbox);
}

json_object *sandbox_notes(Sandbox *sandbox, const char *name, json_object *(*blank)(void)) {
    sandbox->notes = sandbox->notes ? sandbox->notes : json_empty();
    if (!json_member(sandbox->notes, name))
        json_object_object_add(sandbox->notes, name, blank());
    return json_member(sandbox->notes, name);
}

Sandbox *sandbox_peek(const char *id) {
    Sandbox *const *found = tfind(id, &tree, compare);

    return found ? *found : NULL;
}

int sandbox_find(int64_t project_id, const char *id, Sandbox **ret, Error *error) {
    Sandbox *found = sandbox_peek(id);

    if (!found || found->project_id != project_id || found->row.helper)
        return ERROR_SET(error, ERR_NOT_FOUND, "there is no sandbox \"%.64s\" in this project", id);
    *ret = sandbox_ref(found);
    return 0;
}

int sandbox_check_name(int64_t project_id, const char *owner, const char *name, const char *own,
                       Error *error) {
    AUTO_FREE char *holder = NULL;

    if (name_check("sandbox", name, error) < 0 ||
        db_sandbox_named(project_id, owner, name, &holder, error) < 0)
        return -EINVAL;
    if (id_is_valid(name) || long_id_token(name))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the name \"%s\" would be taken for an id; put a dash in it", name);
    return holder && (!own || !streq(holder, own))
               ? ERROR_SET(error, ERR_ALREADY_EXISTS, "the sandbox %s is called %s already", holder,
                           name)
               : 0;
}

/* Takes the row. Whichever task has read it, the copy counts for its project. */
static SandboxRow copy_to_keep(SandboxRow *row) {
    Meter *before = task_set_meter(kept_meter(row->project_id));
    SandboxRow copy = {0};

    json_object_deep_copy(row->json, &copy.json, NULL);
    task_set_meter(before);
    row_done(row);
    must(copy.json);
    SandboxRow_fill(&copy, 0);
    return copy;
}

void sandbox_assume(Sandbox *sandbox, State state, SandboxRow *taken) {
    const SandboxRow *row = &sandbox->row;

    if (taken && taken->json) {
        row_done(&sandbox->row);
        sandbox->row = copy_to_keep(taken);
        sandbox->project_id = row->project_id;
        load_add(&load, sandbox->size, -sandbox->counted);
        sandbox->size = sandbox_size(row);
        load_add(&load, sandbox->size, sandbox->counted);
        sandbox->activity.timeout = (uint64_t)row->idle_timeout_ms * MSEC;
        sandbox->activity.expiry = 0;
        if (*row->expires_at)
            time_parse_exactly(row->expires_at, &sandbox->activity.expiry, &(Error){0});
        sandbox->activity.retry_at = 0;
        sandbox->activity.unattended_timeout = (uint64_t)row->unattended_timeout_ms * MSEC;
        sandbox->activity.attended = loop_now();
    }
    if (state == STATE_RUNNING && sandbox->state != state)
        sandbox->activity.last = loop_now();
    sandbox->state = state;
    count(sandbox);
    ROW_SET(&sandbox->row, state, state_name(state));
    /* A ROW_REF() outlives the JSON's string, which the next change of state frees. */
    sandbox->row.state = state_name(state);
}

void sandbox_set_admitted(Sandbox *sandbox, bool admitted) {
    sandbox->admitted = admitted;
    count(sandbox);
}

bool sandbox_is_quarantined(const Sandbox *sandbox) {
    return *sandbox->row.quarantined_at;
}

bool sandbox_is_cut_off(const Sandbox *sandbox) {
    return sandbox_is_quarantined(sandbox) || *sandbox->row.orphaned || *sandbox->row.tripped;
}

int sandbox_check_free(const Sandbox *sandbox, Error *error) {
    if (!sandbox_is_quarantined(sandbox))
        return 0;
    return ERROR_SET(error, ERR_CONFLICT, IN_QUARANTINE, sandbox->machine.id);
}

int sandbox_check_here(const Sandbox *sandbox, Error *error) {
    if (!*sandbox->row.home)
        return 0;
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the files of the sandbox %s are on the host %s, which is lost",
                     sandbox->machine.id, sandbox->row.home);
}

int sandbox_has_moved(const Sandbox *sandbox, Error *error) {
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the sandbox %s has just moved to another host; try again",
                     sandbox->machine.id);
}

Shape sandbox_shape(const Sandbox *sandbox) {
    json_object *mounts = sandbox->row.mounts;
    Shape shape = {.cpus = sandbox->size.cpus,
                   .memory_mib = sandbox->size.memory_mib,
                   .disk_mib = sandbox->size.disk_mib};

    for (size_t i = 0; mounts && i < json_object_array_length(mounts); i++) {
        json_object *mount = json_object_array_get_idx(mounts, i);
        TEXT_COPY(shape.drives[(size_t)json_integer(mount, "drive") % COUNT(shape.drives)],
                  json_string(mount, "id"));
    }
    return shape;
}

/* The row */

/* Takes the row, which is empty if it has gone. */
static void adopt_row(Sandbox *sandbox, SandboxRow *row) {
    State state = STATE_DELETING;

    sandbox->departed = row->json && !node_is_this(row->node);
    if (!sandbox->departed)
        state_parse(row->state, &state);
    sandbox_assume(sandbox, state, row);
    events_announce(sandbox->project_id);
}

int sandbox_insert(Sandbox *sandbox, Error *error) {
    SandboxRow row = {0};

    if (db_sandbox_insert(&sandbox->row, &row, error) < 0)
        return -EIO;
    if (!row.json)
        return ERROR_SET(error, ERR_TEMPLATE_NOT_FOUND, "there is no template \"%s\"",
                         sandbox->row.template);
    adopt_row(sandbox, &row);
    return 0;
}

int sandbox_amend(Sandbox *sandbox, json_object *columns, Error *error) {
    AUTO_JSON json_object *owned = columns;
    SandboxRow row = {0};

    int r = db_sandbox_update(sandbox->machine.id, columns, sandbox->row.generation, &row, error);
    if (r >= 0 && !row.json)
        r = sandbox_has_moved(sandbox, error);
    if (r >= 0)
        adopt_row(sandbox, &row);
    else if (error_is(error, ERR_UNAVAILABLE))
        sandbox->doubtful = sandbox->unsettled = true;
    return r;
}

void sandbox_announce(const Sandbox *sandbox) {
    const char *reason = sandbox->row.reason;
    const char *state = state_name(sandbox->state);
    char brief[1024];

    log_about(LOG_INFO, sandbox->machine.id, "%s%s%s", state, *reason ? ": " : "", reason);
    if (!sandbox->project_id || sandbox->row.helper)
        return;
    launch_record(sandbox->machine.id);
    TEXT_COPY(brief, reason);
    quotes_cut(brief);
    text_sanitize(brief);
    trail_add(JSON_PACK(
        {"action", json_str("sandbox.state")}, {"result", json_str("ok")},
        {"project_id", json_int(sandbox->project_id)}, {"sandbox", json_str(sandbox->machine.id)},
        {"details", JSON_PACK({"state", json_str(state)}, FROM(&sandbox->row, forked_from),
                              {"reason", json_str(*brief ? brief : NULL)})}));
}

int sandbox_transition(Sandbox *sandbox, State state, json_object *columns, Error *error) {
    AUTO_JSON json_object *given = columns;

    if (!state_may_become(sandbox->state, state))
        return ERROR_SET(error, ERR_CONFLICT, "the sandbox is %s, so it cannot become %s",
                         state_name(sandbox->state), state_name(state));

    json_object *changes = CHANGES(SET(state, state_name(state)), CLEAR(reason),
                                   CLEAR(awaits_storage), CLEAR(owes_volumes));
    /* Its VM is done with the memory that it had mapped. */
    if (state == STATE_SUSPENDED || state == STATE_REBOOTING || state == STATE_FAILED)
        CHANGE(changes, CLEAR(base_id), CLEAR(snapshot_id), CLEAR(owes_seed));
    uint64_t lifetime = (uint64_t)sandbox->row.wake_lifetime_ms * MSEC;
    char end[TIME_TEXT_SIZE];
    if (state_is_stopped(sandbox->state) && (state == STATE_RUNNING || state == STATE_REBOOTING) &&
        lifetime && !sandbox->activity.expiry)
        CHANGE(changes, SET(expires_at, time_format(time_now() + lifetime, end)));
    json_merge(changes, given);

    int r = sandbox_amend(sandbox, changes, error);
    if (r >= 0)
        sandbox_announce(sandbox);
    return r;
}

int sandbox_refresh(Sandbox *sandbox, Error *error) {
    SandboxRow row = {0};

    /* A doubt may arise anew while it is being read. */
    while (sandbox->doubtful && sandbox->state != STATE_DELETING) {
        sandbox->doubtful = false;
        if (lease_check(error) < 0 || db_sandbox_get_locked(sandbox->machine.id, &row, error) < 0) {
            sandbox->doubtful = true;
            return -EIO;
        }
        adopt_row(sandbox, &row);
        sandbox->machine.barred &= sandbox->doubtful;
    }
    return 0;
}

/* All of them */

static void add_reference(const void *node, VISIT visit, void *userdata) {
    Sandboxes *all = userdata;

    if (visit == postorder || visit == leaf)
        all->items[all->count++] = sandbox_ref(*(Sandbox *const *)node);
}

Sandboxes sandboxes_all(void) {
    Sandboxes all = {must(calloc(listed + 1, sizeof(Sandbox *)))};

    twalk_r(tree, add_reference, &all);
    return all;
}

void sandboxes_done(Sandboxes *sandboxes) {
    while (sandboxes->count > 0)
        sandbox_unrefp(&sandboxes->items[--sandboxes->count]);
    free(TAKE(sandboxes->items));
}

json_object *mounts_describe(json_object *mounts) {
    json_object *volumes = json_array();

    for (size_t i = 0; mounts && i < json_object_array_length(mounts); i++) {
        json_object *mount = json_object_array_get_idx(mounts, i);
        json_object *volume = json_empty();
        JSON_COPY(volume, mount, "name", "path", "read_only");
        if (json_member(mount, "volume"))
            json_object_object_add(volume, "copy", json_boolean(true));
        json_object_array_add(volumes, volume);
    }
    return volumes;
}

/* Not once it has been rolled back to a snapshot of another. */
static bool has_own_version(const SandboxRow *row) {
    return *row->template_id &&
           (!*row->origin_version || streq(row->origin_version, row->template_id));
}

json_object *sandbox_describe(const SandboxRow *row) {
    return JSON_PACK(
        FROM(row, id), FROM(row, name), FROM(row, state), FROM(row, reason), FROM(row, template),
        FROM(row, cpus), FROM(row, memory_mib), FROM(row, env), FROM(row, engine),
        FROM(row, created_at), FROM(row, labels), FROM(row, disk_mib), FROM(row, egress),
        FROM(row, secrets), FROM(row, secret_rate_per_minute), FROM(row, forked_from),
        FROM(row, idle_timeout_ms), FROM(row, idle_action), FROM(row, auto_wake),
        FROM(row, expires_at), FROM(row, lifetime_action), FROM(row, quarantined_at),
        FROM(row, quarantine_snapshot), FROM(row, unattended_timeout_ms), FROM(row, owner),
        FROM(row, shared_with), FROM(row, tripped), FROM(row, narrowed),
        {"orphaned", *row->orphaned ? json_boolean(true) : NULL},
        {"node", json_str(*row->node ? row->node : NULL)},
        {"template_version",
         json_str(row->image && has_own_version(row) ? row->template_id : NULL)},
        {"user", json_object_get(json_member(row->image, "user"))},
        {"volumes", row->mounts ? mounts_describe(row->mounts) : NULL},
        {"warning", json_str(streq(row->engine, "qemu-tcg") ? EMULATION_WARNING : NULL)});
}
