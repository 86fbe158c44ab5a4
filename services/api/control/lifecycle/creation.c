/* Makes sandboxes. One that is unlocked while it is still "creating" is deleted. */
#include "services/api/control/lifecycle/creation.h"

#include "services/api/control/common/attachments.h"
#include "services/api/control/common/counters.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/bases.h"
#include "services/api/control/lifecycle/pools.h"
#include "services/api/control/lifecycle/tripwires.h"
#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/lifecycle/volume_copies.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/events.h"
#include "services/api/control/sandbox/guest.h"
#include "services/api/control/space/space.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/gate.h"

/* An emulator translates code when it first runs it, and any VMM maps a page when it is first used.
 */
#define WARM_UP "bash -lc 'echo x'; python3 -c pass; /bin/echo x"

#define STARTS_PER_CPU 2
/* After this a create goes ahead without its turn, since those before it may be stuck. */
#define START_PATIENCE (10 * SEC)

/* A new row, without its id. */
static SandboxRow new_row(const SandboxOptions *options) {
    const Load usual = default_size();
    AUTO_JSON json_object *no_members = json_empty();
    AUTO_JSON json_object *no_items = json_array();
    char now[TIME_TEXT_SIZE];

    SandboxRow row = {CHANGES(
        SET(template, options->template ? options->template : "base"),
        SET(cpus, options->cpus ? options->cpus : usual.cpus),
        SET(memory_mib, options->memory_mib ? options->memory_mib : usual.memory_mib),
        SET(disk_mib, options->disk_mib ? options->disk_mib : usual.disk_mib),
        SET(env, options->env ? options->env : no_members),
        SET(labels, options->labels ? options->labels : no_members),
        SET(egress, options->egress ? options->egress : no_members),
        SET(secrets, options->secrets ? options->secrets : no_items), SET(name, options->name),
        SET(owner, options->owner), SET(idempotency_key, options->idempotency_key),
        SET(request_sha256, options->request_sha256),
        SET(idle_timeout_ms, (int64_t)(this_daemon.settings.sandbox_idle_timeout / MSEC)),
        SET(idle_action, "suspend"), SET(auto_wake, true), SET(lifetime_action, "delete"),
        SET(owns_secrets, false), SET(created_at, time_format(time_now(), now)))};
    if (options->project_id)
        ROW_SET(&row, project_id, options->project_id);
    if (options->secret_rate)
        ROW_SET(&row, secret_rate_per_minute, options->secret_rate);
    json_merge(row.json, options->columns);
    SandboxRow_fill(&row, 0);
    return row;
}

static SpaceNeeded need_of(const SandboxRow *row) {
    return (SpaceNeeded){row->memory_mib, .starts_vm = true, .beyond_share = row->examines};
}

static int await_room(const SandboxRow *row, size_t count, Error *error) {
    int64_t project_id = row->project_id;
    Load wanted = {0};

    load_add(&wanted, sandbox_size(row), (int64_t)count);
    /* What is too large for the host is told so first. */
    if ((admission_check(wanted, error) < 0 && !error_is(error, ERR_HOST_BUSY)) ||
        space_check(project_id, need_of(row), error) < 0)
        return -ENOSPC;
    return admission_await(project_id, wanted, error);
}

/* Others may have taken the storage during the wait. Nothing is set aside for a pool's member. */
static int check_storage(const SandboxRow *row, Error *error) {
    return row->project_id ? space_check_now(row->project_id, need_of(row), error) : 0;
}

/* Returns the sandbox locked. It is counted at once. */
static int track_new(const SandboxRow *row, Sandbox **ret, Error *error) {
    char id[ID_SIZE];

    if (admission_check(sandbox_size(row), error) < 0 || check_storage(row, error) < 0 ||
        kept_check(row->project_id, error) < 0)
        return -EINVAL;
    id_generate(id);
    AUTO_ROW SandboxRow own = {CHANGES(SET(id, id))};
    json_merge(own.json, row->json);
    SandboxRow_fill(&own, 0);
    *ret = sandbox_track(&own, STATE_CREATING);
    (*ret)->machine.starting = true;
    (*ret)->machine.examines = row->examines;
    return lock_acquire(&(*ret)->lock, NEVER);
}

/* Unlocks it, and passes the result on. */
static int finish_create(Sandbox *sandbox, int result) {
    if (result < 0)
        sandbox_abandon(sandbox);
    sandbox_unlock(sandbox);
    if (result < 0)
        sandbox_discard(sandbox);
    return result;
}

static int insert(Sandbox *sandbox, Shape *ret, Error *error) {
    *ret = sandbox_shape(sandbox);
    if (engine_identify(&ret->engine, error) < 0)
        return -EIO;
    ROW_SET(&sandbox->row, engine, ret->engine.name);
    int r = sandbox_insert(sandbox, error);
    TEXT_COPY(ret->template, sandbox->row.template_id);
    return r;
}

/* From a template */

/* Adds what a project's template says to the row, which is right for `base` as it is. */
static int choose_template(int64_t owner, const SandboxOptions *options, SandboxRow *row,
                           Error *error) {
    AUTO_ROW VersionRow version = {0};
    Reference reference;

    if (!options->template || streq(options->template, "base"))
        return 0;
    if ((options->find_template ? options->find_template : version_find)(owner, options->template,
                                                                         &version, error) < 0 ||
        reference_parse(options->template, &reference, error) < 0)
        return -ENOENT;
    ROW_UPDATE(
        SandboxRow, row, SET(template, reference.name), SET(template_id, version.id),
        SET(image, version.image),
        SET(cpus, options->cpus || !version.cpus ? row->cpus : version.cpus),
        SET(memory_mib,
            options->memory_mib || !version.memory_mib ? row->memory_mib : version.memory_mib),
        SET(disk_mib, options->disk_mib || !version.disk_mib ? row->disk_mib : version.disk_mib));
    AUTO_FREE char *pool = template_pool(owner, reference.name, reference.tag);
    ROW_SET(row, pool, pool);
    return 0;
}

static int check_wanted(void *machine, Error *error) {
    return machine_check_wanted(machine, error);
}

static int restore_base(Sandbox *sandbox, const Shape *shape, const char *base, Error *error) {
    const Origin origin = {"base", base};
    Machine *machine = &sandbox->machine;

    if (machine_create(machine, shape, &origin, error) < 0 ||
        machine_restore(machine, shape, &origin, error) < 0 || egress_apply(sandbox, error) < 0)
        return -EIO;
    return guest_personalise(machine, error);
}

static int start_from_base(Sandbox *sandbox, char base[static ID_SIZE], Error *error) {
    /* VMs that all start at once evict each other from the CPUs' caches, and all finish late. */
    static Gate starts;
    const Overseer overseer = {check_wanted, &sandbox->machine, sandbox->project_id};
    Shape shape;

    if (insert(sandbox, &shape, error) < 0 || base_provide(&shape, &overseer, base, error) < 0)
        return -EIO;
    starts.places = STARTS_PER_CPU * (size_t)admission_host()->cpus;
    bool has_place = gate_enter(&starts, loop_now() + START_PATIENCE) >= 0;
    int r = restore_base(sandbox, &shape, base, error);
    if (has_place)
        gate_leave(&starts);
    return r < 0 ? r : volumes_mount(sandbox, error);
}

static int create_from_base(const SandboxRow *row, Sandbox **ret, Error *error) {
    bool pooled = !row->project_id;
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    char base[ID_SIZE];

    if (track_new(row, &sandbox, error) < 0)
        return -EINVAL;
    int r = start_from_base(sandbox, base, error);
    if (r >= 0 && pooled && (r = guest_warm_up(&sandbox->machine, WARM_UP, error)) >= 0)
        r = machine_pause(&sandbox->machine, error);
    if (r >= 0)
        r = sandbox_transition(sandbox, pooled ? STATE_POOLED : STATE_RUNNING,
                               CHANGES(SET(base_id, base)), error);
    if (finish_create(sandbox, r) >= 0)
        *ret = TAKE(sandbox);
    return r;
}

int sandbox_create_pooled(int64_t owner, const char *template, const Shape *shape, Sandbox **ret,
                          Error *error) {
    const SandboxOptions options = {.template = template,
                                    .cpus = shape->cpus,
                                    .memory_mib = shape->memory_mib,
                                    .disk_mib = shape->disk_mib};
    AUTO_ROW SandboxRow row = new_row(&options);

    int r = choose_template(owner, &options, &row, error);
    return r < 0 ? r : create_from_base(&row, ret, error);
}

/* From a pool */

typedef struct PoolHandout {
    Sandbox *sandbox;
    json_object *columns;
    int results[2];
    Error errors[2];
} PoolHandout;

/* Neither half waits for the other. Nothing of the user's runs in the guest until both are over. */
static void hand_out_half(size_t half, void *userdata) {
    PoolHandout *handout = userdata;
    Sandbox *sandbox = handout->sandbox;
    Error *error = &handout->errors[half];
    int r = 0;

    if (half == 0 && (r = machine_resume(&sandbox->machine, error)) >= 0)
        r = guest_set_clock(&sandbox->machine, AGENT_PATIENCE, error);
    if (half == 1 && (r = sandbox_transition(sandbox, STATE_RUNNING,
                                             json_object_get(handout->columns), error)) >= 0)
        r = egress_apply(sandbox, error);
    handout->results[half] = r;
}

/* Returns 0 if the pool has nothing that works. */
static int create_from_pool(const SandboxRow *row, Sandbox **ret, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = pools_take(row);
    PoolHandout handout = {sandbox, row->json};
    if (!sandbox)
        return 0;

    lock_acquire(&sandbox->lock, NEVER);
    sandbox->machine.starting = true;
    sandbox_set_admitted(sandbox, true);
    task_each(2, 2, hand_out_half, &handout);
    if (finish_create(sandbox, MIN_OF(handout.results[0], handout.results[1])) >= 0) {
        *ret = TAKE(sandbox);
        return 1;
    }
    *error = handout.errors[1];
    return MIN_OF(handout.results[1], 0);
}

static int create_from_template(const SandboxRow *row, Sandbox **ret, Error *error) {
    if (kept_check(row->project_id, error) < 0 || await_room(row, 1, error) < 0 ||
        check_storage(row, error) < 0)
        return -EBUSY;
    /* A VM gets its drives when it starts. */
    int r = row->mounts ? 0 : create_from_pool(row, ret, error);
    if (r != 0)
        return r;

    r = create_from_base(row, ret, error);
    if (r < 0 && error_is(error, ERR_STALE))
        r = create_from_base(row, ret, error);
    if (r < 0 && error_is(error, ERR_STALE))
        error->code = ERR_UNAVAILABLE;
    return r;
}

/* From a snapshot */

static int start_from_snapshot(Sandbox *sandbox, const Snapshot *snapshot, bool boots,
                               Error *error) {
    Shape shape;

    ROW_SET(&sandbox->row, snapshot_id, snapshot->hold.id);
    /* A fork's attachments may be pinned to its parent's own secrets, of which it needs copies. */
    if (insert(sandbox, &shape, error) < 0 ||
        sandbox_change_own_secrets(sandbox, "secret.copy", true, error) < 0)
        return -EIO;
    if (!boots && snapshot_has_memory(snapshot))
        return snapshot_load(snapshot, sandbox, error) < 0
                   ? -EIO
                   : snapshot_continue(snapshot, sandbox, error);
    if (snapshot_preflight(snapshot, sandbox, PREFLIGHT_FETCH, error) < 0 ||
        machine_create(&sandbox->machine, &shape, &(Origin){"snapshot", snapshot->hold.id}, error) <
            0 ||
        sandbox_amend(sandbox, CHANGES(CLEAR(snapshot_id)), error) < 0)
        return -EIO;
    return sandbox_boot(sandbox, &shape.engine, error);
}

static int create_from_snapshot(SandboxRow *row, const Snapshot *snapshot,
                                const SandboxOptions *options, Sandbox **ret, Error *error) {
    json_object *saved = snapshot->row.mounts;
    bool boots = options->boots;
    AUTO_VOLUME_COPIES VolumeCopies copies = {0};
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    /* The create's list of volumes, even an empty one, replaces the snapshot's. Its memory is of no
     * use without those. */
    if (saved && options->volumes) {
        saved = NULL;
        boots = true;
    }
    if ((!boots &&
         (snapshot_check_frozen(snapshot, error) < 0 || snapshot_check(snapshot, error) < 0)) ||
        volume_copies_make(row->project_id, saved, DISK_SANDBOX_VOLUME, &copies, error) < 0)
        return -EINVAL;
    if (copies.mounts)
        ROW_SET(row, mounts, copies.mounts);
    if (await_room(row, 1, error) < 0 || track_new(row, &sandbox, error) < 0)
        return -EINVAL;
    int r = start_from_snapshot(sandbox, snapshot, boots, error);
    if (r >= 0)
        r = sandbox_transition(sandbox, STATE_RUNNING, NULL, error);
    if (finish_create(sandbox, r) >= 0)
        *ret = TAKE(sandbox);
    return r;
}

static int create(const SandboxOptions *options, Sandbox **ret, Error *error) {
    const Access access = {options->project_id, NULL,
                           options->egress,     options->secrets,
                           options->secrets,    options->chooser};
    const Shape asked = {
        .cpus = options->cpus, .memory_mib = options->memory_mib, .disk_mib = options->disk_mib};
    AUTO_ROW SandboxRow row = new_row(options);
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_CLAIM Claim claim = {0};

    if ((options->name &&
         sandbox_check_name(options->project_id, row.owner, options->name, NULL, error) < 0) ||
        choose_template(options->project_id, options, &row, error) < 0 ||
        volumes_claim(options->project_id, options->volumes, &claim, error) < 0)
        return -EINVAL;
    if (claim.mounts)
        ROW_SET(&row, mounts, claim.mounts);
    if (options->snapshot &&
        (snapshot_find(options->project_id, "", options->snapshot, &snapshot, error) < 0 ||
         snapshot_check_shape(&snapshot, &asked, error) < 0))
        return -EINVAL;
    const SnapshotRow *saved = &snapshot.row;
    ROW_UPDATE(SandboxRow, &row, FROM(saved, template), FROM(saved, cpus), FROM(saved, memory_mib),
               FROM(saved, disk_mib), FROM(saved, image), FROM(saved, decoys));

    AUTO_RESERVATION Reservation quota = {options->project_id, 1, row.cpus, row.memory_mib};
    TEXT_COPY(quota.owner, row.owner);
    if (((options->egress || options->secrets) && egress_pin(&access, error) < 0) ||
        quota_reserve(&quota, error) < 0)
        return -EINVAL;
    return options->snapshot ? create_from_snapshot(&row, &snapshot, options, ret, error)
                             : create_from_template(&row, ret, error);
}

int sandbox_create(const SandboxOptions *options, Sandbox **ret, Error *error) {
    uint64_t began = loop_now();

    int r = create(options, ret, error);
    if (r < 0)
        snapshot_advise(error, BOOT_ADVICE);
    metrics_count_create(r >= 0, loop_now() - began);
    return MIN_OF(r, 0);
}

/* Forks */

typedef struct ForkBatch {
    Sandboxes forks;
    Snapshot snapshot;
    VolumeCopies *copies; /* for each fork, or NULL */
    int result;
    Error *error;
} ForkBatch;

static void start_fork(size_t index, void *userdata) {
    ForkBatch *batch = userdata;
    Error error;

    if (batch->result >= 0 &&
        start_from_snapshot(batch->forks.items[index], &batch->snapshot, false, &error) < 0) {
        batch->result = -EIO;
        *batch->error = error;
    }
}

static void start_forks(ForkBatch *batch) {
    Sandboxes *forks = &batch->forks;

    for (size_t i = 0; i < forks->count; i++)
        forks->items[i]->siblings = forks;
    task_each(forks->count, 2 * (size_t)admission_host()->cpus, start_fork, batch);
    for (size_t i = 0; i < forks->count; i++) {
        Machine *machine = &forks->items[i]->machine;
        forks->items[i]->siblings = NULL;
        machine->starting = false;
        if (batch->result >= 0)
            batch->result = machine_check_wanted(machine, batch->error);
    }
}

static void finish_fork(size_t index, void *userdata) {
    const ForkBatch *batch = userdata;

    finish_create(batch->forks.items[index], batch->result);
}

/* One statement, so that a crash leaves all of them or none. */
static int record_forks(const Sandboxes *forks, Error *error) {
    AUTO_JSON json_object *ids = json_array();

    for (size_t i = 0; i < forks->count; i++)
        json_object_array_add(ids, json_str(forks->items[i]->machine.id));
    int r = db_sandboxes_mark_running(ids, error);
    for (size_t i = 0; r >= 0 && i < forks->count; i++) {
        sandbox_assume(forks->items[i], STATE_RUNNING, NULL);
        sandbox_announce(forks->items[i]);
        events_announce(forks->items[i]->project_id);
    }
    return r;
}

/* Allocated, or NULL if the columns have no name. */
static char *name_of_fork(json_object *columns, size_t count, size_t index) {
    const char *name = json_string(columns, "name");

    return !*name ? NULL : count > 1 ? text_format("%s-%zu", name, index + 1) : must(strdup(name));
}

static int check_fork_names(const Sandbox *parent, json_object *columns, size_t count,
                            Error *error) {
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = name_of_fork(columns, count, i);
        if (name && sandbox_check_name(parent->project_id, json_string(columns, "owner"), name,
                                       NULL, error) < 0)
            return -EINVAL;
    }
    return 0;
}

static int prepare_forks(Sandbox *parent, size_t count, json_object *changes, ForkBatch *batch,
                         Error *error) {
    AUTO_ROW SandboxRow row = new_row(&(SandboxOptions){parent->project_id});
    const SandboxRow *old = &parent->row;

    if (sandbox_check_free(parent, error) < 0 || sandbox_check_here(parent, error) < 0)
        return -EPERM;
    CHANGE(row.json, FROM(old, template), FROM(old, cpus), FROM(old, memory_mib),
           FROM(old, disk_mib), FROM(old, env), FROM(old, labels), FROM(old, egress),
           FROM(old, secrets), FROM(old, secret_rate_per_minute), FROM(old, idle_timeout_ms),
           FROM(old, idle_action), FROM(old, auto_wake), FROM(old, expires_at),
           FROM(old, lifetime_action), FROM(old, wake_lifetime_ms), FROM(old, owns_secrets),
           FROM(old, e2b), FROM(old, image), FROM(old, mounts), FROM(old, egress_origin),
           FROM(old, secret_history), FROM(old, decoys), FROM(old, narrowed),
           SET(forked_from, parent->machine.id));
    json_merge(row.json, changes);
    SandboxRow_fill(&row, 0);
    bool inherits = !*old->owner || streq(old->owner, row.owner);
    AUTO_JSON json_object *secrets = attachments_for_owner(old->secrets, row.owner, inherits);
    ROW_UPDATE(SandboxRow, &row, SET(secrets, secrets),
               SET(owns_secrets, inherits && old->owns_secrets));
    for (; batch->forks.count < count; batch->forks.count++) {
        AUTO_FREE char *name = name_of_fork(changes, count, batch->forks.count);
        ROW_UPDATE(SandboxRow, &row, SET(name, name));
        if (track_new(&row, &batch->forks.items[batch->forks.count], error) < 0)
            return -EINVAL;
    }

    if (parent->state != STATE_SUSPENDED)
        return snapshot_capture_extra(parent, NULL, &batch->snapshot, error);
    int r = snapshot_behind(parent, &batch->snapshot, error);
    return r < 0 ? r : snapshot_check(&batch->snapshot, error);
}

/* The parent may have tripped before its snapshot was taken. Each fork goes on from its count. */
static int check_tripwires(Sandbox *parent, const ForkBatch *batch, Error *error) {
    if (tripwires_collect(parent, error) < 0 || sandbox_check_free(parent, error) < 0)
        return -EPERM;
    for (size_t i = 0; parent->row.sent_bytes && i < batch->forks.count; i++)
        ROW_SET(&batch->forks.items[i]->row, sent_bytes, parent->row.sent_bytes);
    return 0;
}

/* The parent is locked, and has not run since the snapshot. */
static int copy_volumes(const Sandbox *parent, ForkBatch *batch, Error *error) {
    if (!sandbox_writes_volumes(parent))
        return 0;
    batch->copies = must(calloc(batch->forks.count, sizeof(VolumeCopies)));
    if (volumes_revert(parent, &batch->snapshot, error) < 0)
        return -EIO;
    for (size_t i = 0; i < batch->forks.count; i++) {
        if (volume_copies_make(parent->project_id, parent->row.mounts, DISK_SANDBOX_VOLUME,
                               &batch->copies[i], error) < 0)
            return -EIO;
        ROW_SET(&batch->forks.items[i]->row, mounts, batch->copies[i].mounts);
    }
    return 0;
}

int sandbox_fork(Sandbox *parent, size_t count, json_object *columns, Sandboxes *ret,
                 Error *error) {
    const Shape shape = sandbox_shape(parent);
    AUTO_RESERVATION Reservation quota = {parent->project_id, (int64_t)count,
                                          (int64_t)count * shape.cpus,
                                          (int64_t)count * shape.memory_mib};

    TEXT_COPY(quota.owner, json_string(columns, "owner"));
    if (sandbox_writes_shared_volumes(parent))
        return ERROR_SET(
            error, ERR_CONFLICT,
            "a sandbox that writes a volume cannot be forked, since a volume has one writer");
    if (check_fork_names(parent, columns, count, error) < 0 || quota_reserve(&quota, error) < 0 ||
        await_room(&parent->row, count, error) < 0 || sandbox_lock_for_change(parent, error) < 0)
        return -EINVAL;
    ForkBatch batch = {{must(calloc(count, sizeof(Sandbox *)))}, .error = error};
    if (sandbox_settle(parent, error) < 0 ||
        prepare_forks(parent, count, columns, &batch, error) < 0 ||
        check_tripwires(parent, &batch, error) < 0 ||
        snapshot_check_frozen(&batch.snapshot, error) < 0 ||
        copy_volumes(parent, &batch, error) < 0)
        batch.result = -EIO;
    /* Each fork copies the parent's own secrets as it starts, so they have to stay until then. */
    bool lends = parent->row.owns_secrets;
    if (!lends)
        sandbox_unlock(parent);
    start_forks(&batch);
    if (lends)
        sandbox_unlock(parent);
    if (batch.result >= 0)
        batch.result = record_forks(&batch.forks, error);
    task_each(batch.forks.count, FORKS_MAX, finish_fork, &batch);
    snapshot_done(&batch.snapshot);
    for (size_t i = 0; batch.copies && i < batch.forks.count; i++)
        volume_copies_done(&batch.copies[i]);
    free(batch.copies);
    if (batch.result >= 0)
        *ret = batch.forks;
    else
        sandboxes_done(&batch.forks);
    return batch.result;
}
