/* The projects' ceilings on egress, of which each host keeps a copy. */
#include "services/api/control/sandbox/ceilings.h"

#include "services/api/control/common/chore.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/store/approvals.h"
#include "services/common/quantity.h"

/* For a host that was not told of a change. */
#define INTERVAL (5 * SEC)
#define APPLIED_AT_ONCE 16
#define LOCK_PATIENCE (10 * SEC)

static json_object *ceilings;
static Lock reloading;

json_object *ceiling_of(int64_t project_id) {
    return json_member(json_member(ceilings, NUMBER(project_id)), "ceiling");
}

json_object *tripwires_of(int64_t project_id) {
    return json_member(json_member(ceilings, NUMBER(project_id)), "tripwires");
}

typedef struct Reload {
    Sandboxes all;
    json_object *before;
    int result;
    Error *error;
} Reload;

static void apply(size_t index, void *userdata) {
    Reload *reload = userdata;
    Sandbox *sandbox = reload->all.items[index];
    Error error;

    if (!sandbox_occupies(sandbox) ||
        json_object_equal(json_member(reload->before, NUMBER(sandbox->project_id)),
                          json_member(ceilings, NUMBER(sandbox->project_id))))
        return;
    if (lock_acquire(&sandbox->lock, loop_now() + LOCK_PATIENCE) < 0) {
        egress_apply_soon(sandbox);
        reload->result = ERROR_SET(reload->error, ERR_UNAVAILABLE,
                                   "the change is stored, and the sandbox %s goes by it once it is "
                                   "no longer busy",
                                   sandbox->machine.id);
        return;
    }
    if (egress_enforce(sandbox, &error) < 0)
        reload->result = ERROR_SET(reload->error, error.code, "%s", error.message);
    lock_release(&sandbox->lock);
}

int ceilings_reload(Error *error) {
    AUTO_JSON json_object *fresh = NULL;
    Reload reload = {.error = error};

    lock_acquire(&reloading, NEVER);
    reload.result = db_ceilings_all(&fresh, error);
    if (reload.result >= 0 && !json_object_equal(fresh, ceilings)) {
        reload.before = ceilings;
        ceilings = TAKE(fresh);
        reload.all = sandboxes_all();
        task_each(reload.all.count, APPLIED_AT_ONCE, apply, &reload);
        sandboxes_done(&reload.all);
        json_object_put(reload.before);
    }
    lock_release(&reloading);
    return reload.result;
}

int ceilings_start(Error *error) {
    static Chore chore = {ceilings_reload, INTERVAL, "cannot apply the projects' ceilings yet"};

    if (db_ceilings_all(&ceilings, error) < 0)
        return -EIO;
    chore_start(&chore);
    return 0;
}
