/* Keeps the accounts up to date, and answers from them. */
#include "services/api/control/space/space.h"

#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/kept.h"
#include "services/api/memory/budget.h"
#include "services/common/log.h"

#define INTERVAL_MIN (50 * MSEC)
#define INTERVAL_MAX SEC
#define REST_FACTOR 3
/* The most bytes a second that a host's guests are taken to write together. */
#define WRITE_RATE ((int64_t)(4 * GIB))
#define REFRESH_PATIENCE (30 * SEC)
#define HURRY_TIME (30 * SEC)
/* For projects and limits that another host or root has changed. */
#define LOAD_INTERVAL (2 * SEC)

static void (*after_reading)(void);
/* Readings are numbered. */
static uint64_t begun, ended, succeeded;
static uint64_t hurry_until;
static bool wanted;
static Event reading_wanted, reading_taken;

/* Measuring */

static void want_reading(void) {
    wanted = true;
    event_raise(&reading_wanted);
}

/* Soon enough that the project which is closest to a bound takes at most half of what it has left.
 */
static uint64_t interval(void) {
    int64_t least = accounts_least_headroom();

    return least < 0 ? 0 : MIN_OF((uint64_t)(least / (2 * WRITE_RATE / 1000)), 1000) * MSEC;
}

static void keep_measuring(void *userdata) {
    bool failing = false;
    Error error;

    for (;;) {
        uint64_t began = loop_now();
        uint64_t number = ++begun;

        wanted = false;
        accounts_before_reading();
        int r = reading_take(loop_now() < hurry_until, &error);
        if (r < 0 && !failing)
            log_warning("cannot measure the storage: %s", error.message);
        failing = r < 0;
        if (r >= 0) {
            accounts_after_reading();
            accounts_tally();
            after_reading();
            succeeded = number;
        }
        ended = number;
        event_raise(&reading_taken);

        uint64_t due = loop_now() + (failing ? INTERVAL_MAX / 4 : interval());
        task_sleep(MIN_OF(INTERVAL_MIN + REST_FACTOR * (loop_now() - began), INTERVAL_MAX));
        if (!wanted)
            task_wait(NULL, 0, &reading_wanted, due);
    }
}

/* Apart from the readings, which have to go on while the database is down. */
static void keep_loading(void *userdata) {
    uint64_t loaded_at = 0;

    for (Error error;; task_sleep(INTERVAL_MAX / 2)) {
        if ((!loaded_at || (in_cluster() && loop_now() > loaded_at + LOAD_INTERVAL)) &&
            accounts_load(&error) >= 0)
            loaded_at = loop_now();
        stored_find_owners(&error);
    }
}

void space_start(void (*review)(void)) {
    after_reading = review;
    task_start(keep_loading, NULL);
    task_start(keep_measuring, NULL);
}

void space_hurry(void) {
    hurry_until = loop_now() + HURRY_TIME;
}

int space_refresh(Error *error) {
    uint64_t deadline = loop_now() + REFRESH_PATIENCE;
    uint64_t earlier = begun;

    want_reading();
    while (ended <= earlier && task_wait(NULL, 0, &reading_taken, deadline) >= 0)
        ;
    if (succeeded <= earlier)
        return ERROR_SET(error, ERR_UNAVAILABLE, "volumed has not measured the storage; try again");
    if (stored_find_owners(error) < 0)
        return -EIO;
    accounts_divide();
    accounts_tally();
    return 0;
}

/* Answering */

int space_check_now(int64_t project_id, SpaceNeeded need, Error *error) {
    const Account *account = account_find(need.beyond_share ? HOST_OWNED : project_id);

    if (!account)
        return ERROR_SET(error, ERR_NOT_FOUND, "the project has gone");
    accounts_tally();
    const ShareState shares = account_shares(account);
    Headroom left = headroom_after(&shares, need.memory_mib * (int64_t)MIB);
    if (left.bytes + (need.graceful ? headroom_grace(&shares) : 0) > need.bytes)
        return 0;

    space_hurry();
    ErrorCode code = left.bound >= BOUND_ORGANISATION_LIMIT       ? ERR_QUOTA_EXCEEDED
                     : left.bound == BOUND_HOST && need.starts_vm ? ERR_NO_CAPACITY
                                                                  : ERR_DISK_FULL;
    return ERROR_SET(error, code, "%s", bound_explain(left.bound));
}

int space_check(int64_t project_id, SpaceNeeded need, Error *error) {
    Account *account = NULL;

    if (account_provide(project_id, &account, error) < 0 || reading_take_available(error) < 0)
        return -EIO;
    if (space_check_now(project_id, need, error) >= 0)
        return 0;
    if ((in_cluster() && accounts_load(error) < 0) || space_refresh(error) < 0)
        return -EIO;
    return space_check_now(project_id, need, error);
}

int space_spend(int64_t project_id, size_t bytes, Error *error) {
    int r = space_check(project_id, (SpaceNeeded){.bytes = (int64_t)bytes}, error);

    if (r >= 0)
        account_find(project_id)->promised[0].bytes += (int64_t)bytes;
    return r;
}

int space_hold(SpaceHold *hold, int64_t project_id, SpaceNeeded need, Error *error) {
    if (space_check(project_id, need, error) < 0)
        return -ENOSPC;
    *hold = (SpaceHold){account_find(project_id), need.memory_mib * (int64_t)MIB};
    hold->account->held += hold->bytes;
    return 0;
}

void space_release(SpaceHold *hold) {
    Account *account = TAKE(hold->account);

    if (!account)
        return;
    account->held -= hold->bytes;
    account->promised[0].set_aside += hold->bytes;
    want_reading();
}

/* Memory */

/* A project may have as much as is left for all others. */
int kept_check(int64_t project_id, Error *error) {
    int64_t organisation_id = account_organisation(project_id);
    size_t own = project_id ? meter_bytes(kept_meter(project_id)) : 0;
    size_t together = 0;
    size_t all = 0;

    for (const Kept *kept = kept_all(); kept; kept = kept->next)
        all += meter_bytes(kept->meter);
    if (!project_id || all <= KEPT_MAX / 2)
        return 0;
    size_t left = KEPT_MAX - MIN_OF(all, KEPT_MAX);
    for (const Kept *kept = kept_all(); kept && organisation_id; kept = kept->next)
        together += account_organisation(kept->project_id) == organisation_id
                        ? meter_bytes(kept->meter)
                        : 0;
    if (own <= left && together <= ORGANISATION_FACTOR * left)
        return 0;
    return ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                     "the variables and labels of the %s's sandboxes take %d MiB of the "
                     "API's memory, which is its share of this host; delete some sandboxes",
                     own > left ? "project" : "organisation",
                     (int)((own > left ? own : together) / MIB));
}
