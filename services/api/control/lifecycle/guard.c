/* Stops the writers of a project that has no storage left, and lets them go on when it has.
 *
 * A writer is a VM whose files have grown since its project was last within its bounds. The others
 * go on, so they can still delete files. */
#include "services/api/control/lifecycle/guard.h"

#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/space/space.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

/* What a guest's logs and journal may add without making it a writer. */
#define LEEWAY ((int64_t)(8 * MIB))
/* What a workshop that examines disks may add, to replay their journals. */
#define EXAMINER_LEEWAY ((int64_t)(256 * MIB))
/* The headroom at which writers go on. */
#define MARGIN ((int64_t)(16 * MIB))
/* With less than this free, or half of a smaller reserve, any write may fail. */
#define BRINK (256 * MIB)
/* At the brink, whoever has written this lately is a writer. QEMU may have stopped at a flush that
 * found no space, and repeating that changes no file. */
#define RECENT (10 * SEC)
#define REPORT_INTERVAL (500 * MSEC)
#define RETRY_INTERVAL (5 * SEC)

static LIST_HEAD(, Guarded) others;
/* For how many readings in a row the storage has been at the brink. */
static unsigned at_brink;

typedef struct Footprint {
    int64_t bytes;
    bool written;
} Footprint;

static void add_volume(Footprint *footprint, const char *id) {
    const Reading *reading = reading_last();

    footprint->bytes += json_integer(reading->bytes, id) + json_integer(reading->stranded, id);
    footprint->written |= json_member(reading->written, id) != NULL;
}

/* The mounts may be NULL. */
static Footprint footprint_of(const Machine *machine, json_object *mounts) {
    Footprint footprint = {0};

    add_volume(&footprint, machine->id);
    JSON_FOREACH(mount, mounts) {
        if (!json_flag(mount, "read_only"))
            add_volume(&footprint, json_string(mount, "id"));
    }
    return footprint;
}

/* Half of what the project has left of its grace, which all its sandboxes share. */
static int64_t leeway_in_grace(const Account *account) {
    const ShareState shares = account_shares(account);
    int64_t left = MIN_OF(headroom_after(&shares, 0).bytes, 0) + headroom_grace(&shares);

    return LEEWAY + (left > 0 ? left / 2 : 0);
}

/* Moves its ceiling, and returns whether it has to stop. */
static bool is_writer(Machine *machine, Footprint footprint, const Account *account,
                      Headroom left) {
    bool within = left.bytes >= 0;

    machine->leeway = within ? 0 : MIN_OF(machine->leeway, leeway_in_grace(account));
    int64_t ceiling = footprint.bytes + (machine->leeway     ? machine->leeway
                                         : machine->examines ? EXAMINER_LEEWAY
                                                             : LEEWAY);
    if (within || !machine->ceiling || (ceiling < machine->ceiling && !machine->flushing))
        machine->ceiling = ceiling;
    if (footprint.written)
        machine->written_at = loop_now();
    bool recent = machine->written_at && loop_now() < machine->written_at + RECENT;
    return machine->running && (footprint.bytes > machine->ceiling || (at_brink > 1 && recent));
}

/* Stopping */

/* A guest can put off its agent's answers, and its user can keep the sandbox's lock taken, so this
 * waits for neither. settle.c writes the row. */
static void pause_now(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;

    machine_pause(&sandbox->machine, &(Error){0});
    sandbox_unsettle(sandbox);
}

static void kill_vm(void *userdata) {
    AUTO_FREE char *id = userdata;

    daemon_tell(VMD, "vm.stop", id, &(Error){0});
}

/* For a build or a boot, which somebody waits for. Whoever began it clears up. */
static void end_now(Machine *machine, Headroom left) {
    if (machine->farewell == bound_explain(left.bound))
        return;
    machine->farewell = bound_explain(left.bound);
    log_about(LOG_WARNING, machine->id, "is ended: %s", machine->farewell);
    task_start(kill_vm, must(strdup(machine->id)));
}

/* Going on */

bool guard_has_paused(const Sandbox *sandbox) {
    return sandbox->state == STATE_PAUSED && sandbox->row.awaits_storage;
}

size_t guard_paused_count(void) {
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    size_t count = 0;

    for (size_t i = 0; i < all.count; i++)
        count += guard_has_paused(all.items[i]);
    return count;
}

int guard_permit(Sandbox *sandbox, Error *error) {
    Machine *machine = &sandbox->machine;
    json_object *mounts = sandbox->row.mounts;

    if (!guard_has_paused(sandbox) &&
        (!machine->ceiling || footprint_of(machine, mounts).bytes <= machine->ceiling))
        return 0;
    if (space_check(sandbox->project_id, (SpaceNeeded){.graceful = true}, error) < 0)
        return -ENOSPC;

    machine->flushing = false;
    machine->leeway = leeway_in_grace(account_find(sandbox->project_id));
    machine->ceiling = footprint_of(machine, sandbox->row.mounts).bytes + machine->leeway;
    return 0;
}

void guard_permit_flush(Sandbox *sandbox) {
    Machine *machine = &sandbox->machine;

    if (!machine->flushing)
        machine->ceiling = footprint_of(machine, sandbox->row.mounts).bytes +
                           sandbox->size.memory_mib * (int64_t)MIB;
    machine->flushing = true;
}

static void resume_paused(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;
    Error error;

    int r = sandbox_lock_for_change(sandbox, &error);
    if (r >= 0) {
        if (guard_has_paused(sandbox))
            r = sandbox_move_locked(sandbox, STATE_RUNNING, NULL, &error);
        sandbox_unlock(sandbox);
    }
    if (r < 0) {
        log_about(LOG_WARNING, sandbox->machine.id, "cannot go on yet: %s", error.message);
        task_sleep(RETRY_INTERVAL);
    }
    sandbox->guard_busy = false;
}

/* Reviewing */

static void review_sandbox(Sandbox *sandbox, const Account *account) {
    const Headroom left = account_headroom(account);
    Footprint footprint = footprint_of(&sandbox->machine, sandbox->row.mounts);
    bool stops = is_writer(&sandbox->machine, footprint, account, left);
    bool is_users = !sandbox->row.helper &&
                    (sandbox->state == STATE_RUNNING || state_is_asleep(sandbox->state));

    if (stops && !is_users) {
        end_now(&sandbox->machine, left);
    } else if (stops && (footprint.written || sandbox->state == STATE_RUNNING)) {
        if (footprint.written || !sandbox->lacks_storage)
            task_start(pause_now, sandbox_ref(sandbox));
        sandbox->lacks_storage = bound_explain(left.bound);
    } else if (guard_has_paused(sandbox)) {
        space_hurry();
        if (left.bytes >= MARGIN && !sandbox->guard_busy && !sandbox->lock.held &&
            !sandbox_is_quarantined(sandbox) && !admission_is_closed()) {
            sandbox->guard_busy = true;
            task_start(resume_paused, sandbox_ref(sandbox));
        }
    }
    if (sandbox->lacks_storage && !sandbox->unsettled && !sandbox->lock.held)
        sandbox_unsettle(sandbox);
}

static void review_other(Machine *machine, const Account *account) {
    const Headroom left = account_headroom(account);

    if (is_writer(machine, footprint_of(machine, NULL), account, left))
        end_now(machine, left);
}

/* See services/vmd/brake.h. */
static void tell_vmd(void *userdata) {
    AUTO_ANSWER Answer answer = {0};
    bool *telling = userdata;
    /* Without api nobody keeps the projects to their shares, so half of the room is left too. */
    int64_t floor = accounts_floor();
    int64_t room = reading_last()->available - floor;

    daemon_call(VMD_AT_ONCE, "storage.watched",
                JSON_PACK({"floor_bytes", json_int(room > 0 ? floor + room / 2 : floor)}), NULL,
                &answer, &(Error){0});
    if (json_flag(answer.result, "braked"))
        sandboxes_unsettle_running();
    task_sleep(REPORT_INTERVAL);
    *telling = false;
}

static void review(void) {
    static bool telling;
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    uint64_t brink = MIN_OF(BRINK, this_daemon.settings.storage_reserve / 2);
    const Account *account;
    const Guarded *other;

    bool was_at_brink = at_brink > 0;
    at_brink = reading_last()->available < (int64_t)brink ? MIN_OF(at_brink + 1, 2) : 0;
    /* QEMU stops by itself at a write that finds no space, perhaps before a reading shows the lack.
     * Settling has it try again: at the brink the next reading then shows it as a writer, and
     * after the brink it goes on. */
    if (was_at_brink != (at_brink > 0))
        sandboxes_unsettle_running();

    for (size_t i = 0; i < all.count; i++) {
        Sandbox *sandbox = all.items[i];
        if (!sandbox_occupies(sandbox) && !sandbox->lock.held)
            sandbox->machine.ceiling = sandbox->machine.leeway = 0;
        else if (sandbox->project_id && (account = account_find(sandbox->project_id)))
            review_sandbox(sandbox, account);
    }
    LIST_FOREACH (other, &others, link)
        if ((account = account_find(other->project_id)))
            review_other(other->machine, account);

    if (!telling)
        task_start(tell_vmd, &telling);
    telling = true;
}

void guard_add(Guarded *guarded, Machine *machine, int64_t project_id) {
    *guarded = (Guarded){machine, project_id};
    LIST_INSERT_HEAD(&others, guarded, link);
}

void guard_remove(Guarded *guarded) {
    if (TAKE(guarded->machine))
        LIST_REMOVE(guarded, link);
}

void guard_start(void) {
    space_start(review);
}
