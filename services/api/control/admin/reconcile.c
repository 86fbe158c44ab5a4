/* Compares the database with what the daemons really hold.
 *
 * An operation that fails is settled at once. This finds the rest: what a request that outlived its
 * api has made, and what changed while nobody was looking. */
#include "services/api/control/admin/reconcile.h"

#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/bases.h"
#include "services/api/control/lifecycle/guard.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/lifecycle/pools.h"
#include "services/api/control/lifecycle/timers.h"
#include "services/api/control/requests/repeats.h"
#include "services/api/control/templates/builds.h"
#include "services/api/store/approvals.h"
#include "services/api/store/audit.h"
#include "services/api/store/cluster.h"
#include "services/api/store/owners.h"
#include "services/api/store/usage.h"
#include "services/common/daemon.h"
#include "services/common/log.h"
#include "services/common/storage.h"

#define INTERVAL_MAX (30 * SEC)

static char owner[64];

/* Whether it has no more than its state allows. A listing may be out of date, but settling a
 * sandbox does it no harm. The motion is NULL for a volume. */
static bool is_in_order(const Sandbox *sandbox, const char *motion) {
    if (sandbox->lock.held || sandbox->unsettled)
        return true;
    if (!motion)
        return sandbox->state != STATE_SUSPENDED;
    return sandbox->state == STATE_RUNNING ? streq(motion, "running") && !sandbox->machine.frozen
           : sandbox->state == STATE_PAUSED || sandbox->state == STATE_POOLED
               ? streq(motion, "paused")
               : false;
}

static int review_page(json_object *page, const char *kind, Error *error) {
    json_object *ids = json_member(page, "ids");
    json_object *motions = json_member(page, "motions");
    AUTO_JSON json_object *strangers = json_array();

    for (size_t i = 0; i < json_length(ids); i++) {
        const char *id = json_object_get_string(json_object_array_get_idx(ids, i));
        Sandbox *sandbox = sandbox_peek(id);

        if (!sandbox)
            json_object_array_add(strangers, json_str(id));
        else if (!is_in_order(sandbox, motions ? json_string(motions, id) : NULL))
            sandbox_unsettle(sandbox);
    }
    return garbage_report(strangers, kind, error);
}

/* Without a directory of the storage, reviews the VMs. */
static int review(const char *directory, const char *kind, Error *error) {
    for (char after[ID_SIZE] = "";;) {
        AUTO_ANSWER Answer page = {0};

        int r = daemon_call(directory ? VOLUMED : VMD, directory ? "storage.list" : "vm.list",
                            JSON_PACK({"after", json_str(after)}, {"kind", json_str(directory)},
                                      {"owner", json_str(directory ? owner : NULL)}),
                            NULL, &page, error);
        json_object *ids = json_member(page.result, "ids");
        if (r < 0 || json_length(ids) == 0)
            return r;
        if (review_page(page.result, kind, error) < 0)
            return -EIO;
        TEXT_COPY(after,
                  json_object_get_string(json_object_array_get_idx(ids, json_length(ids) - 1)));
    }
}

/* The storage comes first: if that is another database's, so are the VMs. */
static int review_all(Error *error) {
    int64_t days = (int64_t)this_daemon.settings.audit_days;

    if (admission_measure_storage(error) < 0 || snapshots_expire(error) < 0 ||
        db_events_prune(days, error) < 0 || db_builds_prune(days, error) < 0 ||
        db_approvals_prune(error) < 0 || db_owners_prune(days, error) < 0 ||
        db_repeats_prune(error) < 0 || db_usage_prune(error) < 0 ||
        review(STORAGE_SANDBOXES, "sandbox", error) < 0 ||
        review(STORAGE_SNAPSHOTS, "snapshot", error) < 0 ||
        review(STORAGE_DISKS, "disk", error) < 0 || review(STORAGE_BASES, "base", error) < 0 ||
        review(STORAGE_TEMPLATES, "template", error) < 0)
        return -EIO;
    return review(NULL, "sandbox", error);
}

/* It looks often at first, while the last api's requests may still be arriving. */
static void keep_reconciling(void *userdata) {
    bool failing = false;
    Error error;

    for (uint64_t interval = SEC;; interval = MIN_OF(2 * interval, INTERVAL_MAX)) {
        int r = review_all(&error);
        if (r < 0 && !failing)
            log_warning("cannot compare the database with the daemons: %s", error.message);
        failing = r < 0;
        garbage_collect();
        task_sleep(interval);
    }
}

static int recover(const SandboxRow *row, Error *error) {
    State state;

    if (state_parse(row->state, &state) < 0)
        return ERROR_SET(error, ERR_INTERNAL, "the sandbox %s has the unknown state \"%s\"",
                         row->id, row->state);

    /* A member of a pool may have been half handed out. */
    bool unwanted = state == STATE_POOLED || state == STATE_CREATING || row->helper;
    AUTO_SANDBOX Sandbox *sandbox = sandbox_track(row, unwanted ? STATE_DELETING : state);
    if (state_occupies(sandbox->state))
        sandbox_unsettle(sandbox);
    return 0;
}

int sandboxes_recover(Error *error) {
    AUTO_ROW InstallationRow installation = {0};
    AUTO_ROW SandboxRows rows = {0};

    if (db_installation_get(&installation, error) < 0 ||
        db_sandboxes_of_this_node(&rows, error) < 0 || db_builds_fail_unfinished(error) < 0)
        return -EIO;
    TEXT_COPY(owner, installation.id);
    for (size_t i = 0; i < rows.count; i++)
        if (recover(&rows.items[i], error) < 0)
            return -EINVAL;
    task_start(keep_reconciling, NULL);
    timers_start();
    guard_start();
    pools_start();
    bases_start_renewal();
    return 0;
}
