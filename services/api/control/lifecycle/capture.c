/* Takes a snapshot of a sandbox, and restores a sandbox from one. */
#include "services/api/control/common/platform.h"
#include "services/api/control/lifecycle/snapshots.h"
#include "services/api/control/lifecycle/volume_copies.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/guest.h"
#include "services/api/control/space/space.h"
#include "services/common/log.h"

/* For a guest to flush its disk. One that takes longer still has it all in its memory. */
#define SYNC_PATIENCE (10 * SEC)
/* The same, when its memory is not kept. */
#define LAST_SYNC_PATIENCE (60 * SEC)
/* For a guest to show that it is healthy. */
#define ANSWER_PATIENCE (10 * SEC)

/* For the devices' state, and what btrfs writes of its own. */
#define SAVE_EXTRA_MIB 16

static int storage_check(int64_t mib, Error *error) {
    return daemon_call(VOLUMED, "storage.check", JSON_PACK({"mib", json_int(mib)}), NULL, NULL,
                       error);
}

bool sandbox_quiesce(Sandbox *sandbox, uint64_t sync_patience) {
    Error error;

    /* So that the disk is worth having by itself, should the memory be of no use one day. It comes
     * first, since a flush may need the process that serves a file system. */
    guest_sync(&sandbox->machine, sync_patience, &error);
    sandbox->unsettled = true;
    bool failed = guest_freeze(&sandbox->machine, &error) < 0;
    /* It was netd that did not answer then, and not the guest. */
    if (failed && error_is(&error, ERR_UNAVAILABLE))
        failed = guest_freeze(&sandbox->machine, &error) < 0;
    if (failed)
        log_about(LOG_WARNING, sandbox->machine.id, "is not frozen, so it cannot be copied: %s",
                  error.message);
    return !failed;
}

static int is_unresponsive(Error *error) {
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the guest's agent does not answer, so the sandbox goes on as it is");
}

/* The second flush is for what was written before the processes stopped. */
static int stop_for_disk(Sandbox *sandbox, Error *error) {
    if (sandbox->state == STATE_PAUSED)
        return ERROR_SET(error, ERR_CONFLICT,
                         "the sandbox is paused, so some of its files may be only in its memory; "
                         "keep the memory, or resume it first");
    if (sandbox->state != STATE_RUNNING)
        return 0;
    sandbox_quiesce(sandbox, SYNC_PATIENCE);
    if (guest_sync(&sandbox->machine, LAST_SYNC_PATIENCE, error) < 0)
        return is_unresponsive(error);
    return machine_pause(&sandbox->machine, error);
}

static int save_vm(Sandbox *sandbox, Snapshot *snapshot, Error *error) {
    AUTO_JSON json_object *version = NULL;
    Engine engine;

    if (engine_identify(&engine, error) < 0)
        return -EIO;
    if (sandbox->state == STATE_RUNNING ? !sandbox_quiesce(sandbox, SYNC_PATIENCE)
                                        : sandbox->row.unfrozen)
        ROW_SET(&snapshot->row, unfrozen, true);
    sandbox->unsettled = true;
    if (machine_save(&sandbox->machine, &version, error) < 0)
        return -EIO;
    ROW_SET(&snapshot->row, engine, engine.name);
    ROW_SET(&snapshot->row, engine_version, json_object_get_string(version));
    ROW_SET(&snapshot->row, cpu, engine.cpu);
    ROW_SET(&snapshot->row, host_kernel, engine.kernel);
    return 0;
}

/* One that is not listed needs no copies, since the sandboxes that use it hold their volumes. */
static int finish_with_volumes(const Sandbox *sandbox, Snapshot *snapshot, const Origin *origin,
                               Error *error) {
    AUTO_VOLUME_COPIES VolumeCopies copies = {0};

    if (snapshot->row.listed && volume_copies_make(sandbox->project_id, sandbox->row.mounts,
                                                   DISK_SNAPSHOT_VOLUME, &copies, error) < 0)
        return -EIO;
    ROW_SET(&snapshot->row, mounts, copies.mounts);
    return snapshot_finish(snapshot, origin, error);
}

/* The source's files hold the memory of an earlier snapshot. They are cleared in a copy, which is
 * a sandbox with the new snapshot's id, as for an import. */
static int finish_without_memory(const Sandbox *sandbox, Snapshot *snapshot, const char *source,
                                 Error *error) {
    const char *id = snapshot->hold.id;

    ROW_SET(&snapshot->row, without_memory, "it was taken without");
    if (daemon_call(VOLUMED, "sandbox.create",
                    JSON_PACK({"id", json_str(id)}, {"snapshot", json_str(source)}), NULL, NULL,
                    error) < 0 ||
        daemon_call(
            VOLUMED, "sandbox.clear",
            JSON_PACK({"id", json_str(id)}, {"memory_mib", json_int(sandbox->size.memory_mib)}),
            NULL, NULL, error) < 0)
        return -EIO;
    return finish_with_volumes(sandbox, snapshot, &(Origin){"sandbox", id}, error);
}

static int capture_disk(Sandbox *sandbox, Snapshot *snapshot, Error *error) {
    AUTO_GC_HOLD GcHold whole = {0};

    if (gc_hold_new(&whole, "snapshot", error) < 0 || stop_for_disk(sandbox, error) < 0 ||
        daemon_call(
            VOLUMED, "snapshot.create",
            JSON_PACK({"id", json_str(whole.id)}, {"sandbox", json_str(sandbox->machine.id)}), NULL,
            NULL, error) < 0)
        return -EIO;
    return finish_without_memory(sandbox, snapshot, whole.id, error);
}

static int copy_snapshot(const Sandbox *sandbox, Keeping keeping, Snapshot *copy, Error *error) {
    AUTO_SNAPSHOT Snapshot original = {0};

    /* The copy gets a fingerprint of its own, which would hide any damage so far. */
    if (snapshot_behind(sandbox, &original, error) < 0 || snapshot_verify(&original, error) < 0 ||
        volumes_revert(sandbox, &original, error) < 0)
        return -EIO;
    const SnapshotRow *row = &original.row;
    ROW_UPDATE(SnapshotRow, &copy->row, FROM(row, sandbox_id), FROM(row, without_memory),
               FROM(row, unfrozen), FROM(row, engine), FROM(row, engine_version), FROM(row, cpu),
               FROM(row, host_kernel));
    return keeping == KEEP_DISK
               ? finish_without_memory(sandbox, copy, original.hold.id, error)
               : finish_with_volumes(sandbox, copy, &(Origin){"snapshot", original.hold.id}, error);
}

static int capture(Sandbox *sandbox, Keeping keeping, Snapshot *snapshot, Error *error) {
    const SandboxRow *row = &sandbox->row;

    ROW_UPDATE(SnapshotRow, &snapshot->row, FROM(row, template), FROM(row, cpus),
               FROM(row, memory_mib), FROM(row, disk_mib), FROM(row, image), FROM(row, narrowed),
               FROM(row, decoys));
    if (sandbox->state == STATE_SUSPENDED)
        return copy_snapshot(sandbox, keeping, snapshot, error);

    ROW_SET(&snapshot->row, sandbox_id, sandbox->machine.id);
    if (keeping != KEEP_MEMORY && sandbox->state == STATE_RUNNING &&
        guest_set_clock(&sandbox->machine, ANSWER_PATIENCE, error) < 0)
        return is_unresponsive(error);
    if (keeping == KEEP_DISK)
        return capture_disk(sandbox, snapshot, error);
    if (sandbox->state == STATE_FAILED)
        ROW_SET(&snapshot->row, without_memory, "the sandbox had failed");
    else if (save_vm(sandbox, snapshot, error) < 0)
        return -EIO;
    const Machine *machine = &sandbox->machine;
    const Origin origin = {"sandbox", machine->id,
                           .mapped = *machine->mapped ? machine->mapped : NULL};
    return finish_with_volumes(sandbox, snapshot, &origin, error);
}

static int64_t memory_to_save(const Sandbox *sandbox, Keeping keeping) {
    return keeping != KEEP_DISK && state_occupies(sandbox->state) ? sandbox->size.memory_mib : 0;
}

int snapshot_capture(Sandbox *sandbox, const ListedOptions *listed, Keeping keeping, Snapshot *ret,
                     Error *error) {
    int64_t needed = memory_to_save(sandbox, keeping) + SAVE_EXTRA_MIB;
    Error lack;

    /* A guest is not asked to write to storage that is known to be full. */
    if (sandbox_check_here(sandbox, error) < 0 || storage_check(needed, error) < 0 ||
        snapshot_begin(sandbox->project_id, listed, ret, error) < 0)
        return -EINVAL;
    int r = capture(sandbox, keeping, ret, error);
    /* Each VMM has its own words for running out of space. */
    if (r < 0 && !error_is(error, ERR_UNAVAILABLE) && storage_check(needed, &lack) < 0 &&
        error_is(&lack, ERR_DISK_FULL))
        *error = lack;
    return r;
}

int snapshot_capture_extra(Sandbox *sandbox, const ListedOptions *listed, Snapshot *ret,
                           Error *error) {
    Keeping keeping = listed ? listed->keeping : KEEP_MEMORY;
    const SpaceNeeded need = {memory_to_save(sandbox, keeping),
                              .beyond_share = listed && listed->exempt};
    AUTO_SPACE_HOLD SpaceHold hold = {0};

    int r = space_hold(&hold, sandbox->project_id, need, error);
    return r < 0 ? r : snapshot_capture(sandbox, listed, keeping, ret, error);
}

int snapshot_verify(const Snapshot *snapshot, Error *error) {
    int r = origin_fetch(&(Origin){"snapshot", snapshot->hold.id}, error);

    if (r >= 0)
        r = daemon_call(
            VOLUMED, "snapshot.verify",
            JSON_PACK({"id", json_str(snapshot->hold.id)}, {"seal", json_str(snapshot->row.seal)}),
            NULL, NULL, error);
    if (r < 0 && error_is(error, ERR_SNAPSHOT_DAMAGED))
        return ERROR_SET(error, ERR_SNAPSHOT_DAMAGED, "the snapshot %s is damaged, and is kept: %s",
                         snapshot_title(snapshot), error->message);
    return r;
}

static int unusable(const Snapshot *snapshot, const char *cause, Error *error) {
    const SnapshotRow *row = &snapshot->row;
    const char *version = row->engine_version;
    bool lacks_version = streq(row->engine, "firecracker") &&
                         !platform_has_version(engine_known()->versions, version);
    AUTO_FREE char *remedy = text_format("; root can run `bulkhead engine install %s`", version);

    return ERROR_SET(error, ERR_MEMORY_UNUSABLE,
                     "the memory in the snapshot %s, from %s %s on the CPU %s, cannot be restored: "
                     "%.300s%s",
                     snapshot_title(snapshot), row->engine, version, row->cpu, cause,
                     lacks_version && streq(engine_known()->name, "firecracker") ? remedy : "");
}

static bool snapshot_suits(const Snapshot *snapshot, const Engine *engine) {
    return !snapshot_has_memory(snapshot) ||
           (streq(snapshot->row.engine, engine->name) && streq(snapshot->row.cpu, engine->cpu));
}

int snapshot_check(const Snapshot *snapshot, Error *error) {
    Engine engine;

    engine_forget();
    if (engine_identify(&engine, error) < 0)
        return -EIO;
    /* The VMM judges the version when it restores. */
    if (!snapshot_suits(snapshot, &engine)) {
        AUTO_FREE char *cause =
            text_format("this host has %s on the CPU %s", engine.name, engine.cpu);
        return unusable(snapshot, cause, error);
    }
    return snapshot_verify(snapshot, error);
}

int snapshot_check_frozen(const Snapshot *snapshot, Error *error) {
    if (!snapshot_has_memory(snapshot) || !snapshot->row.unfrozen)
        return 0;
    return ERROR_SET(error, ERR_MEMORY_UNUSABLE,
                     "the guest did not freeze its processes for the snapshot %s, so copies of its "
                     "memory would draw the same random numbers; try again while the sandbox runs "
                     "and answers",
                     snapshot_title(snapshot));
}

int snapshot_check_shape(const Snapshot *snapshot, const Shape *shape, Error *error) {
    static const char *const names[] = {"cpus", "memory_mib", "disk_mib"};
    const int64_t sizes[] = {shape->cpus, shape->memory_mib, shape->disk_mib};
    const int64_t saved[] = {snapshot->row.cpus, snapshot->row.memory_mib, snapshot->row.disk_mib};

    for (size_t i = 0; i < COUNT(names); i++)
        if (sizes[i] && sizes[i] != saved[i])
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the snapshot %s has %s = %d, not %d",
                             snapshot_title(snapshot), names[i], (int)saved[i], (int)sizes[i]);
    return 0;
}

void snapshot_advise(Error *error, const char *advice) {
    if (error_is(error, ERR_SNAPSHOT_DAMAGED) || error_is(error, ERR_MEMORY_UNUSABLE))
        error_format(error, error->code, "%.640s; %s", error->message, advice);
}

/* Leaves the VM paused. */
static int load(const Snapshot *snapshot, Machine *machine, Shape shape, Error *error) {
    const Origin origin = {"snapshot", snapshot->hold.id, snapshot->row.engine_version};

    if (engine_identify(&shape.engine, error) < 0 ||
        machine_create(machine, &shape, &origin, error) < 0)
        return -EIO;
    int r = machine_restore(machine, &shape, &origin, error);
    if (r < 0 && error_is(error, ERR_STALE))
        error->code = ERR_UNAVAILABLE;
    return r < 0 && error_is(error, ERR_MEMORY_UNUSABLE) ? unusable(snapshot, error->message, error)
                                                         : r;
}

/* Has a VMM load it, without running it: nothing else tells whether its version will do. */
static int snapshot_rehearse(const Snapshot *snapshot, const Shape *shape, Error *error) {
    AUTO_GC_HOLD GcHold hold = {0};
    AUTO_MACHINE Machine machine = {0};

    if (!snapshot_has_memory(snapshot))
        return 0;
    if (gc_hold_new(&hold, "sandbox", error) < 0)
        return -EIO;
    machine_init(&machine, hold.id);
    int r = load(snapshot, &machine, *shape, error);
    machine_stop(&machine, &(Error){0});
    return r;
}

int snapshot_load(const Snapshot *snapshot, Sandbox *sandbox, Error *error) {
    if (load(snapshot, &sandbox->machine, sandbox_shape(sandbox), error) < 0)
        return -EIO;
    /* Its processes find the gateway there as soon as they go on. */
    return egress_apply(sandbox, error);
}

int snapshot_continue(const Snapshot *snapshot, Sandbox *sandbox, Error *error) {
    Machine *machine = &sandbox->machine;
    bool same = streq(snapshot->row.sandbox_id, machine->id);

    if (machine_resume(machine, error) < 0 ||
        (same ? guest_reseed : guest_personalise)(machine, error) < 0)
        return -EIO;
    return volumes_mount(sandbox, error);
}

/* It belongs to both tasks, and the second to be done with it frees it. */
typedef struct PreflightJob {
    Snapshot snapshot;
    Sandbox *sandbox;
    Preflight depth;
    int64_t owner;
    bool ended, abandoned;
    int result;
    Error error;
} PreflightJob;

static void job_free(PreflightJob *job) {
    snapshot_done(&job->snapshot);
    sandbox_unrefp(&job->sandbox);
    free(job);
}

static int preflight(PreflightJob *job, Error *error) {
    const Shape shape = sandbox_shape(job->sandbox);

    if (job->depth == PREFLIGHT_FETCH)
        return origin_fetch(&(Origin){"snapshot", job->snapshot.hold.id}, error);
    int r = snapshot_check(&job->snapshot, error);
    if (r < 0 || job->depth == PREFLIGHT_CHECK || job->abandoned)
        return r;
    return snapshot_rehearse(&job->snapshot, &shape, error);
}

static void run_preflight(void *userdata) {
    PreflightJob *job = userdata;

    task_set_owner(job->owner);
    job->result = preflight(job, &job->error);
    job->ended = true;
    event_raise(&job->sandbox->machine.ended);
    if (job->abandoned)
        job_free(job);
}

int snapshot_preflight(const Snapshot *snapshot, Sandbox *sandbox, Preflight depth, Error *error) {
    Machine *machine = &sandbox->machine;
    PreflightJob *job = NEW(PreflightJob);

    *job = (PreflightJob){.snapshot.row = ROW_REF(snapshot->row),
                          .sandbox = sandbox_ref(sandbox),
                          .depth = depth,
                          .owner = task_owner()};
    gc_hold(&job->snapshot.hold, snapshot->hold.id);
    task_start(run_preflight, job);
    while (!job->ended && !machine->cancelled)
        task_wait(NULL, 0, &machine->ended, NEVER);
    if (!job->ended) {
        job->abandoned = true;
        return machine_check_wanted(machine, error);
    }

    int r = job->result;
    if (r < 0)
        *error = job->error;
    job_free(job);
    return r;
}
