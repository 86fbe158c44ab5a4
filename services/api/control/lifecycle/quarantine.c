/* Puts a sandbox in quarantine, and releases it. */
#include "services/api/control/lifecycle/quarantine.h"

#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/lifecycle/timers.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/space/space.h"
#include "services/common/clock.h"

static const char tripped[] =
    "the sandbox has tripped, and is in quarantine; `bulkhead inspect` says why";

/* Its memory needs room only on the host, so that a project cannot prevent the snapshot by filling
 * its share. One that is past its grace gets no more by its own asking. */
static int preserve(Sandbox *sandbox, bool by_root, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_FREE char *owner = *sandbox->row.owner ? must(strdup(sandbox->row.owner)) : NULL;

    if (*sandbox->row.quarantine_snapshot)
        return 0;
    if (sandbox_settle(sandbox, error) < 0 ||
        (!by_root &&
         space_check(sandbox->project_id, (SpaceNeeded){.graceful = true}, error) < 0) ||
        snapshot_capture_extra(sandbox, &(ListedOptions){.exempt = true, .owner = owner}, &snapshot,
                               error) < 0) {
        return ERROR_SET(
            error, error->code,
            "the sandbox is in quarantine, but has no snapshot until this is repeated: "
            "%.600s",
            error->message);
    }
    if (sandbox_amend(sandbox, CHANGES(SET(quarantine_snapshot, snapshot.hold.id)), error) < 0)
        return -EIO;
    return snapshot_ship(&snapshot, error) >= 0
               ? 0
               : ERROR_SET(error, ERR_UNAVAILABLE,
                           "the sandbox is in quarantine, but for now only its host has the "
                           "snapshot: %.600s",
                           error->message);
}

static int confine(Sandbox *sandbox, bool by_root, Error *error) {
    char now[TIME_TEXT_SIZE];
    Error pending;

    if (!sandbox_is_quarantined(sandbox) &&
        sandbox_amend(sandbox, CHANGES(SET(quarantined_at, time_format(time_now(), now))), error) <
            0)
        return -EIO;
    if (*sandbox->row.tripped)
        sandbox->machine.farewell = tripped;
    /* Streams and connections to its ports were let in before, and are a way out too. */
    machine_cut_off(&sandbox->machine);
    int enforced = egress_enforce(sandbox, &pending);
    int r = preserve(sandbox, by_root, error);
    if (enforced < 0)
        *error = pending;
    return MIN_OF(r, enforced);
}

static int quarantine(Sandbox *sandbox, bool by_root, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = confine(sandbox, by_root, error);
    sandbox_unlock(sandbox);
    return r;
}

int sandbox_quarantine(Sandbox *sandbox, Error *error) {
    return quarantine(sandbox, false, error);
}

int sandbox_quarantine_by_root(Sandbox *sandbox, Error *error) {
    return quarantine(sandbox, true, error);
}

int sandbox_finish_quarantine(Sandbox *sandbox, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = sandbox_is_quarantined(sandbox) ? confine(sandbox, true, error) : 0;
    sandbox_unlock(sandbox);
    return r;
}

static int release(Sandbox *sandbox, Error *error) {
    if (sandbox_is_quarantined(sandbox) && timers_postpone_deletion(sandbox, error) < 0)
        return -EIO;
    sandbox->activity.last = loop_now();
    if (sandbox->machine.farewell == tripped)
        sandbox->machine.farewell = NULL;
    int r = sandbox_amend(
        sandbox, CHANGES(CLEAR(quarantined_at), CLEAR(quarantine_snapshot), CLEAR(tripped)), error);
    return r < 0 ? r : egress_enforce(sandbox, error);
}

int sandbox_release(Sandbox *sandbox, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = release(sandbox, error);
    sandbox_unlock(sandbox);
    return r;
}
