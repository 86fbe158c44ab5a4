/* What users do to a sandbox that exists. Whatever an operation leaves half done, settle.h mends.
 */
#include "services/api/control/lifecycle/lifecycle.h"

#include "services/api/control/common/node.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/guard.h"
#include "services/api/control/lifecycle/tripwires.h"
#include "services/api/control/lifecycle/volume_copies.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/sandbox/guest.h"
#include "services/api/control/sandbox/history.h"
#include "services/api/control/space/space.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

#define DELETE_PATIENCE (120 * SEC)
/* For a failed create to be cleared away before it is reported. */
#define DISCARD_PATIENCE (10 * SEC)
/* For a guest to flush its disk before a reboot, and before a pause. */
#define SYNC_PATIENCE (15 * SEC)
#define PAUSE_SYNC_PATIENCE (2 * SEC)
#define VOLUME_SYNC_PATIENCE (60 * SEC)

static json_object *with_reason(const char *reason) {
    return CHANGES(SET(reason, reason));
}

/* Changes the row, and then the rest. Takes the columns. */
static int transition_and_settle(Sandbox *sandbox, State state, json_object *columns,
                                 Error *error) {
    int r = sandbox_transition(sandbox, state, columns, error);

    sandbox->unsettled |= r >= 0;
    return r < 0 ? r : sandbox_settle(sandbox, error);
}

static int require_running(const Sandbox *sandbox, Error *error) {
    const char *id = sandbox->machine.id;

    if (sandbox->state == STATE_FAILED)
        return ERROR_SET(error, ERR_CONFLICT,
                         "the sandbox %s has failed, and `bulkhead reboot` may bring it back: %s",
                         id, sandbox->row.reason);
    if (sandbox->state != STATE_RUNNING)
        return ERROR_SET(error, ERR_CONFLICT, "the sandbox %s is %s%s", id,
                         state_name(sandbox->state),
                         state_is_asleep(sandbox->state) ? "; `bulkhead resume` wakes it" : "");
    return 0;
}

/* Deleting */

static int await_removal(Sandbox *sandbox, uint64_t patience) {
    for (uint64_t deadline = loop_now() + patience; !sandbox->removed;)
        if (task_wait(NULL, 0, &sandbox->gone, deadline) < 0)
            return -ETIMEDOUT;
    return 0;
}

/* One that is paused or suspended has done so already, unless it was the guard that paused it. */
static void flush_volumes(Sandbox *sandbox) {
    Machine *machine = &sandbox->machine;
    Error ignored;

    if (!sandbox_writes_volumes(sandbox))
        return;
    if (guard_has_paused(sandbox)) {
        guard_permit_flush(sandbox);
        sandbox->unsettled = true;
        if (machine_resume(machine, &ignored) < 0)
            return;
        guest_freeze(machine, &ignored);
    } else if (sandbox->state != STATE_RUNNING) {
        return;
    }
    guest_sync(machine, VOLUME_SYNC_PATIENCE, &ignored);
}

static int begin_deletion(Sandbox *sandbox, const char *reason, Error *error) {
    if (tripwires_check_free(sandbox, error) < 0)
        return -EPERM;
    history_flush(sandbox);
    flush_volumes(sandbox);
    int r = sandbox_transition(sandbox, STATE_DELETING, with_reason(reason), error);
    if (r >= 0)
        sandbox_unsettle(sandbox);
    return r;
}

int sandbox_delete(Sandbox *sandbox, Error *error) {
    if (sandbox->state != STATE_DELETING) {
        if (sandbox_lock_for_deletion(sandbox, loop_now() + DELETE_PATIENCE, error) < 0)
            return -EBUSY;
        int r = sandbox->state == STATE_DELETING ? 0 : begin_deletion(sandbox, NULL, error);
        sandbox_unlock(sandbox);
        if (r < 0)
            return r;
    }
    if (sandbox->departed)
        return sandbox_has_moved(sandbox, error);
    if (await_removal(sandbox, DELETE_PATIENCE) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "the sandbox is still being deleted, which goes on in the background");
    return 0;
}

void sandbox_discard(Sandbox *sandbox) {
    sandbox_lock_for_deletion(sandbox, NEVER, &(Error){0});
    if (sandbox->state != STATE_DELETING)
        sandbox_abandon(sandbox);
    sandbox_unlock(sandbox);
    await_removal(sandbox, DISCARD_PATIENCE);
}

/* Rebooting */

static int take_disk_from_snapshot(Sandbox *sandbox, Error *error) {
    const Shape shape = sandbox_shape(sandbox);
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (snapshot_behind(sandbox, &snapshot, error) < 0 ||
        snapshot_preflight(&snapshot, sandbox, PREFLIGHT_FETCH, error) < 0)
        return -EIO;
    sandbox->unsettled = true;
    if (machine_remove(&sandbox->machine, error) < 0 ||
        volumes_revert(sandbox, &snapshot, error) < 0)
        return -EIO;
    return machine_create(&sandbox->machine, &shape, &(Origin){"snapshot", snapshot.hold.id},
                          error);
}

/* The columns are those of a new size, for which the caller has found room, or NULL. */
static int reboot_as(Sandbox *sandbox, json_object *columns, Error *error) {
    AUTO_RESERVATION Reservation quota = {0};

    if (sandbox_check_here(sandbox, error) < 0 ||
        machine_begin_start(&sandbox->machine, error) < 0 || guard_permit(sandbox, error) < 0)
        return -EIO;
    history_flush(sandbox);
    /* A guest that is stuck is rebooted all the same. */
    sandbox->unsettled |= sandbox->state == STATE_PAUSED;
    if (sandbox->state == STATE_RUNNING ||
        (sandbox->state == STATE_PAUSED && machine_resume(&sandbox->machine, error) >= 0))
        guest_sync(&sandbox->machine, SYNC_PATIENCE, error);
    if (machine_check_wanted(&sandbox->machine, error) < 0 ||
        (!columns && !state_occupies(sandbox->state) &&
         admission_readmit(sandbox, &quota, error) < 0) ||
        (sandbox->state == STATE_SUSPENDED && take_disk_from_snapshot(sandbox, error) < 0) ||
        transition_and_settle(sandbox, STATE_REBOOTING, json_object_get(columns), error) < 0)
        return -EIO;
    return require_running(sandbox, error);
}

static int reboot(Sandbox *sandbox, Error *error) {
    return reboot_as(sandbox, NULL, error);
}

static int resize(Sandbox *sandbox, Load asked, Error *error) {
    const Load old = sandbox->size;
    const Load size = {1, asked.cpus ? asked.cpus : old.cpus,
                       asked.memory_mib ? asked.memory_mib : old.memory_mib,
                       asked.disk_mib ? asked.disk_mib : old.disk_mib};
    AUTO_JSON json_object *columns = CHANGES(SET(cpus, size.cpus), SET(memory_mib, size.memory_mib),
                                             SET(disk_mib, size.disk_mib));
    AUTO_RESERVATION Reservation quota = {0};
    AUTO_ROOM Load room = {0};

    if (size.disk_mib < old.disk_mib)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a disk can only grow, and this one has %d MiB", (int)old.disk_mib);
    if (memcmp(&size, &old, sizeof(size)) == 0)
        return 0;
    if (tripwires_check_free(sandbox, error) < 0 ||
        admission_resize(sandbox, size, &quota, &room, error) < 0)
        return -EINVAL;
    return reboot_as(sandbox, columns, error);
}

int sandbox_resize(Sandbox *sandbox, Load size, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = resize(sandbox, size, error);
    sandbox_unlock(sandbox);
    return r;
}

int sandbox_reboot_locked(Sandbox *sandbox, Error *error) {
    return tripwires_check_free(sandbox, error) < 0 ? -EPERM : reboot(sandbox, error);
}

int sandbox_reboot(Sandbox *sandbox, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = sandbox_reboot_locked(sandbox, error);
    sandbox_unlock(sandbox);
    return r;
}

/* Pausing, suspending and resuming */

/* Takes the columns. The operation has left nothing to mend. */
static int transition_as_settled(Sandbox *sandbox, State state, json_object *columns,
                                 Error *error) {
    int r = sandbox_transition(sandbox, state, columns, error);

    sandbox->unsettled = r < 0 || sandbox->machine.lost;
    return r;
}

/* The guard has paused it, and now its user does. So it must not go on by itself, and like any that
 * a user has paused it has nothing left to flush. */
static int keep_paused(Sandbox *sandbox, Error *error) {
    flush_volumes(sandbox);
    if (machine_pause(&sandbox->machine, error) < 0)
        return -EIO;
    return sandbox_amend(sandbox, CHANGES(CLEAR(reason), CLEAR(awaits_storage)), error);
}

static int pause_vm(Sandbox *sandbox, const char *reason, Error *error) {
    AUTO_JSON json_object *columns = with_reason(reason);

    history_flush(sandbox);
    /* It may be saved from here, without running again. */
    flush_volumes(sandbox);
    if (sandbox_quiesce(sandbox, PAUSE_SYNC_PATIENCE))
        CHANGE(columns, CLEAR(unfrozen));
    else
        CHANGE(columns, SET(unfrozen, true));
    int r = machine_pause(&sandbox->machine, error);
    return r < 0 ? r : transition_as_settled(sandbox, STATE_PAUSED, TAKE(columns), error);
}

/* The thaw comes last, since a row that says "paused" promises a frozen guest. */
static int unpause(Sandbox *sandbox, Error *error) {
    if (guard_permit(sandbox, error) < 0)
        return -ENOSPC;
    sandbox->unsettled = true;
    if (machine_resume(&sandbox->machine, error) < 0 ||
        transition_as_settled(sandbox, STATE_RUNNING, NULL, error) < 0)
        return -EIO;
    int r = sandbox_thaw(sandbox, error);
    sandbox->unsettled |= r < 0;
    return r;
}

/* Takes the columns. */
static int suspend_in(Sandbox *sandbox, const Snapshot *snapshot, json_object *columns,
                      Error *error) {
    CHANGE(columns, SET(snapshot_id, snapshot->hold.id), CLEAR(home), CLEAR(image),
           FROM(&snapshot->row, image));
    return transition_and_settle(sandbox, STATE_SUSPENDED, columns, error);
}

static int suspend(Sandbox *sandbox, Keeping keeping, const char *reason, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    history_flush(sandbox);
    flush_volumes(sandbox);
    if (snapshot_capture(sandbox, NULL, keeping, &snapshot, error) < 0)
        return -EIO;
    /* It may go on at another host, whose gatewayd knows only what the row has. */
    if (tripwires_collect(sandbox, error) < 0 && in_cluster() && !admission_is_closed())
        return -EIO;
    /* A quarantine keeps the memory, which this would discard. */
    if (keeping == KEEP_DISK && sandbox_check_free(sandbox, error) < 0)
        return -EPERM;
    /* At a shutdown, a copy on this host is better than none. It is sent after the next start. */
    if (snapshot_ship(&snapshot, error) < 0) {
        if (!admission_is_closed())
            return -EIO;
        log_about(LOG_WARNING, sandbox->machine.id, "is kept on this host alone: %s",
                  error->message);
    }
    return suspend_in(sandbox, &snapshot, with_reason(reason), error);
}

static int restore(Sandbox *sandbox, bool checked, Error *error) {
    AUTO_RESERVATION Reservation quota = {0};
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (sandbox_check_here(sandbox, error) < 0 || snapshot_behind(sandbox, &snapshot, error) < 0)
        return -EIO;
    if (!snapshot_has_memory(&snapshot))
        return reboot(sandbox, error);
    if (admission_readmit(sandbox, &quota, error) < 0 ||
        (!checked && snapshot_preflight(&snapshot, sandbox, PREFLIGHT_CHECK, error) < 0))
        return -EINVAL;

    sandbox->unsettled = true;
    if (machine_remove(&sandbox->machine, error) < 0 ||
        volumes_revert(sandbox, &snapshot, error) < 0 ||
        snapshot_load(&snapshot, sandbox, error) < 0)
        return -EIO;
    AUTO_JSON json_object *columns = CHANGES(SET(engine, snapshot.row.engine));
    if (!sandbox_writes_volumes(sandbox) && !in_cluster())
        return snapshot_continue(&snapshot, sandbox, error) < 0
                   ? -EIO
                   : transition_as_settled(sandbox, STATE_RUNNING, TAKE(columns), error);

    /* Once it has written a volume, that memory must never be restored again. Nor may it go on here
     * while its row lets another host resume it. */
    CHANGE(columns, SET(owes_seed, true));
    if (sandbox_transition(sandbox, STATE_RUNNING, TAKE(columns), error) < 0 ||
        snapshot_continue(&snapshot, sandbox, error) < 0 ||
        sandbox_amend(sandbox, CHANGES(CLEAR(owes_seed)), error) < 0)
        return -EIO;
    sandbox->unsettled = sandbox->machine.lost;
    return 0;
}

/* The error says why its memory is of no use, and that becomes its reason. */
static int boot_instead(Sandbox *sandbox, Error *error) {
    AUTO_FREE char *reason = text_format("it was booted from its disk, since %s", error->message);

    if (reboot(sandbox, error) < 0 || sandbox_amend(sandbox, with_reason(reason), error) < 0)
        return -EIO;
    sandbox_announce(sandbox);
    return 0;
}

static int resume(Sandbox *sandbox, Error *error) {
    if (machine_begin_start(&sandbox->machine, error) < 0)
        return -ECANCELED;

    int r =
        sandbox->state == STATE_PAUSED ? unpause(sandbox, error) : restore(sandbox, false, error);

    if (r < 0 && error_is(error, ERR_MEMORY_UNUSABLE) && move_would_help(sandbox))
        return ERROR_SET(error, ERR_UNAVAILABLE, "it has to move to another host first; try again");
    if (r < 0 && error_is(error, ERR_MEMORY_UNUSABLE) && !sandbox_is_quarantined(sandbox) &&
        streq(this_daemon.settings.sandbox_unusable_memory, "boot"))
        return boot_instead(sandbox, error);
    if (r < 0 && sandbox->state == STATE_SUSPENDED)
        snapshot_advise(error, "it stays suspended, and `bulkhead reboot` boots it from its disk");
    return r;
}

static int move(Sandbox *sandbox, State wanted, Keeping keeping, const char *reason, Error *error) {
    if (wanted == STATE_DELETING)
        return begin_deletion(sandbox, reason, error);
    if (sandbox_settle(sandbox, error) < 0)
        return -EIO;
    if (wanted == STATE_PAUSED && guard_has_paused(sandbox))
        return keep_paused(sandbox, error);
    if (sandbox->state == wanted)
        return 0;
    if (wanted == STATE_RUNNING && state_is_asleep(sandbox->state))
        return resume(sandbox, error);
    if (sandbox->state != STATE_PAUSED && require_running(sandbox, error) < 0)
        return -EINVAL;
    return wanted == STATE_PAUSED ? pause_vm(sandbox, reason, error)
                                  : suspend(sandbox, keeping, reason, error);
}

int sandbox_move_locked(Sandbox *sandbox, State wanted, const char *reason, Error *error) {
    return move(sandbox, wanted, KEEP_MEMORY, reason, error);
}

int sandbox_suspend_locked(Sandbox *sandbox, Keeping keeping, const char *reason, Error *error) {
    return move(sandbox, STATE_SUSPENDED, keeping, reason, error);
}

int sandbox_move(Sandbox *sandbox, State wanted, const char *reason, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = sandbox_move_locked(sandbox, wanted, reason, error);
    sandbox_unlock(sandbox);
    return r;
}

/* A request alone does not use up the grace that its user may need to make room. */
static int resume_if_there_is_storage(Sandbox *sandbox, Error *error) {
    Error cause;

    if (space_check(sandbox->project_id, (SpaceNeeded){0}, &cause) >= 0)
        return resume(sandbox, error);
    return ERROR_SET(error, error_is(&cause, ERR_UNAVAILABLE) ? ERR_UNAVAILABLE : ERR_DISK_FULL,
                     "the sandbox %s is paused, since %.400s. It goes on when there is room, or "
                     "for a little more after `bulkhead resume`",
                     sandbox->machine.id, cause.message);
}

int sandbox_await_running(Sandbox *sandbox, bool wakes, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;

    int r = sandbox_settle(sandbox, error);
    if (r >= 0 && sandbox->state != STATE_RUNNING)
        r = sandbox_check_free(sandbox, error);
    if (r >= 0 && wakes && guard_has_paused(sandbox))
        r = resume_if_there_is_storage(sandbox, error);
    else if (r >= 0)
        r = wakes && state_is_asleep(sandbox->state) && sandbox->row.auto_wake
                ? resume(sandbox, error)
                : require_running(sandbox, error);
    sandbox_unlock(sandbox);
    return r;
}

int sandbox_update(Sandbox *sandbox, json_object *columns, Error *error) {
    AUTO_JSON json_object *owned = columns;

    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = sandbox_amend(sandbox, TAKE(owned), error);
    sandbox_unlock(sandbox);
    return r;
}

/* Snapshots */

int sandbox_take_snapshot(Sandbox *sandbox, const ListedOptions *listed, Snapshot *ret,
                          Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = sandbox_settle(sandbox, error);
    if (r >= 0)
        r = snapshot_capture_extra(sandbox, listed, ret, error);
    sandbox_unlock(sandbox);
    return r < 0 || !listed ? r : snapshot_publish(ret, error);
}

/* The database adds a snapshot's marks only when snapshot_id changes, and an admin may have lifted
 * them from a sandbox that still has this one's id. */
static json_object *rollback_columns(const Sandbox *sandbox, const Snapshot *snapshot,
                                     const char *reason, bool reverts) {
    AUTO_JSON json_object *marks = json_array();
    AUTO_JSON json_object *decoys = json_array();
    json_object *columns = with_reason(reason);

    json_extend(marks, sandbox->row.narrowed);
    json_extend(marks, snapshot->row.narrowed);
    if (json_length(marks) > 0)
        CHANGE(columns, SET(narrowed, marks));
    if (*snapshot->row.origin_version)
        CHANGE(columns, SET(origin_version, snapshot->row.origin_version));
    else if (!streq(snapshot->row.sandbox_id, sandbox->machine.id))
        CHANGE(columns, SET(origin_version, "unknown"));
    else
        CHANGE(columns, CLEAR(origin_version));
    CHANGE(columns, SET(template, snapshot->row.template));
    json_extend(decoys, sandbox->row.decoys);
    json_extend(decoys, snapshot->row.decoys);
    if (snapshot->row.decoys)
        CHANGE(columns, SET(decoys, decoys));
    return reverts ? CHANGE(columns, SET(owes_volumes, true)) : columns;
}

/* All that can refuse does so before the present is given up. */
static int roll_back(Sandbox *sandbox, const Snapshot *snapshot, Rollback how, Error *error) {
    const Shape shape = sandbox_shape(sandbox);
    AUTO_RESERVATION Reservation quota = {0};
    AUTO_FREE char *reason = text_format("rolled back to %s", snapshot_title(snapshot));

    if (tripwires_check_free(sandbox, error) < 0 ||
        machine_begin_start(&sandbox->machine, error) < 0 ||
        (sandbox->row.mounts && sandbox_check_here(sandbox, error) < 0) ||
        snapshot_check_shape(snapshot, &shape, error) < 0 ||
        space_check(sandbox->project_id, (SpaceNeeded){.graceful = true}, error) < 0)
        return -EINVAL;
    int reverts = volumes_plan_rollback(sandbox, snapshot, how.volumes, error);
    bool boots = how.boots || (snapshot->row.mounts && !reverts);
    if (reverts < 0 || (!boots && snapshot_check_frozen(snapshot, error) < 0) ||
        snapshot_preflight(snapshot, sandbox, boots ? PREFLIGHT_FETCH : PREFLIGHT_REHEARSE, error) <
            0 ||
        (!state_occupies(sandbox->state) && admission_readmit(sandbox, &quota, error) < 0))
        return -EINVAL;
    sandbox_set_admitted(sandbox, true);
    flush_volumes(sandbox);
    if (machine_check_wanted(&sandbox->machine, error) < 0 ||
        suspend_in(sandbox, snapshot, rollback_columns(sandbox, snapshot, reason, reverts), error) <
            0)
        return -EIO;
    quota_release(&quota);
    /* The guest may have taken one over, which must not reach the VM that replaces it. */
    workers_kill_retired(&sandbox->machine.worker);
    if ((boots ? reboot(sandbox, error) : restore(sandbox, true, error)) >= 0)
        return 0;
    return ERROR_SET(error, error->code, "the sandbox was %s, and is now %s: %.600s", reason,
                     state_name(sandbox->state), error->message);
}

int sandbox_roll_back(Sandbox *sandbox, const Snapshot *snapshot, Rollback how, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = roll_back(sandbox, snapshot, how, error);
    sandbox_unlock(sandbox);
    if (r < 0)
        snapshot_advise(error, BOOT_ADVICE);
    return r;
}

/* Shutting down */

#define SUSPENDS_AT_ONCE 16

typedef struct Shutdown {
    Sandboxes all;
    int64_t suspended, failed;
    Error *error;
} Shutdown;

static void suspend_one(size_t index, void *userdata) {
    Shutdown *shutdown = userdata;
    Sandbox *sandbox = shutdown->all.items[index];
    Error error;

    if (sandbox->row.helper)
        sandbox_discard(sandbox);
    if (!sandbox_occupies(sandbox))
        return;
    int r = sandbox_move(sandbox, STATE_SUSPENDED, "Bulkhead was shut down", &error);
    shutdown->suspended += r >= 0;
    if (r < 0 && sandbox_occupies(sandbox) && sandbox->state != STATE_DELETING &&
        shutdown->failed++ == 0)
        error_format(shutdown->error, error.code, "%s: %s", sandbox->machine.id, error.message);
}

int sandboxes_suspend_all(json_object **ret, Error *error) {
    Shutdown shutdown = {sandboxes_all(), .error = error};

    admission_close(NEVER);
    task_each(shutdown.all.count, SUSPENDS_AT_ONCE, suspend_one, &shutdown);
    sandboxes_done(&shutdown.all);
    if (shutdown.failed) {
        admission_close(0);
        return ERROR_SET(error, ERR_CONFLICT,
                         "%d of the sandboxes could not be suspended, such as %s",
                         (int)shutdown.failed, error->message);
    }
    *ret = JSON_PACK({"suspended", json_int(shutdown.suspended)});
    return 0;
}
