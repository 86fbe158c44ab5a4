/* Acts on sandboxes that have been idle or unattended for too long, or have reached the end of
 * their lifetime. */
#include "services/api/control/lifecycle/timers.h"

#include "services/api/control/lifecycle/guard.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/sandbox/guest.h"
#include "services/common/clock.h"
#include "services/common/log.h"
#include "services/common/restore.h"

#define TICK (500 * MSEC)
#define RETRY_INTERVAL (30 * SEC)
#define SAMPLE_PATIENCE (30 * SEC)
/* Many may fall due together, as after a restart. */
#define TASKS_MAX 64

static size_t tasks;

static int action_parse(const char *name, State *ret) {
    *ret = streq(name, "pause")     ? STATE_PAUSED
           : streq(name, "suspend") ? STATE_SUSPENDED
                                    : STATE_DELETING;
    return *ret != STATE_DELETING || streq(name, "delete") ? 0 : -EINVAL;
}

/* The state that the action leads to, or the present one if it has nothing to do. */
static State goal(const Sandbox *sandbox, const char *action) {
    State state = sandbox->state;
    State wanted;

    if (action_parse(action, &wanted) < 0)
        return state;
    return wanted == STATE_DELETING || state == STATE_RUNNING || state == STATE_PAUSED ? wanted
                                                                                       : state;
}

static bool is_unattended(const Sandbox *sandbox) {
    return activity_is_unattended(&sandbox->activity, loop_now());
}

static bool has_outlived(const Sandbox *sandbox) {
    return sandbox->activity.expiry && time_now() >= sandbox->activity.expiry;
}

static bool is_past_retention(const Sandbox *sandbox) {
    uint64_t end = 0;

    return *sandbox->row.retained_until &&
           time_parse_exactly(sandbox->row.retained_until, &end, &(Error){0}) >= 0 &&
           time_now() >= end;
}

static bool has_expired(const Sandbox *sandbox) {
    return (has_outlived(sandbox) || is_unattended(sandbox) || is_past_retention(sandbox)) &&
           !sandbox_is_cut_off(sandbox);
}

static bool has_idled(const Sandbox *sandbox) {
    /* One that waits for storage was busy when it was stopped. */
    return activity_is_idle(&sandbox->activity, loop_now()) && !guard_has_paused(sandbox) &&
           goal(sandbox, sandbox->row.idle_action) != sandbox->state &&
           !sandbox_is_quarantined(sandbox) &&
           !(*sandbox->row.orphaned && goal(sandbox, sandbox->row.idle_action) == STATE_DELETING);
}

/* A guest that does not answer may be too busy to. */
static void take_sample(Sandbox *sandbox) {
    uint64_t numbers[USAGE_NUMBERS + ACTIVITY_NUMBERS] = {0};

    if (guest_usage(&sandbox->machine, SAMPLE_PATIENCE, numbers, &(Error){0}) >= 0)
        activity_note(&sandbox->activity, &(Sample){loop_now(), numbers[USAGE_CPU_BUSY_MS],
                                                    numbers[USAGE_NUMBERS + ACTIVITY_NETWORK_BYTES],
                                                    numbers[USAGE_NUMBERS + ACTIVITY_JOBS]});
    else
        sandbox->activity.last = loop_now();
}

/* A guest that cannot flush its disk keeps its memory, where the rest of its files are. */
static int end_lifetime(Sandbox *sandbox, State wanted, Error *error) {
    static const char reason[] = "its lifetime was over";

    if (wanted == STATE_SUSPENDED && json_flag(sandbox->row.e2b, "drops_memory") &&
        sandbox_suspend_locked(sandbox, KEEP_DISK, reason, error) >= 0)
        return 0;
    return sandbox_move_locked(sandbox, wanted, reason, error);
}

/* A request may have come while this waited for the lock. */
static int act(Sandbox *sandbox, Error *error) {
    if (!has_expired(sandbox))
        return has_idled(sandbox)
                   ? sandbox_move_locked(sandbox, goal(sandbox, sandbox->row.idle_action),
                                         "it was idle", error)
                   : 0;
    if (is_unattended(sandbox))
        return sandbox_move_locked(sandbox, STATE_DELETING, "its client had gone", error);
    if (is_past_retention(sandbox))
        return sandbox_move_locked(sandbox, STATE_DELETING, "it had been paused for too long",
                                   error);

    State wanted = goal(sandbox, sandbox->row.lifetime_action);
    int r = end_lifetime(sandbox, wanted, error);
    return r < 0 || wanted == STATE_DELETING
               ? r
               : sandbox_amend(sandbox, CHANGES(CLEAR(expires_at)), error);
}

static void sample_and_act(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;
    Error error;

    if (sandbox->state == STATE_RUNNING && !has_expired(sandbox))
        take_sample(sandbox);
    if ((has_expired(sandbox) || has_idled(sandbox)) &&
        sandbox_lock_for_change(sandbox, &error) >= 0) {
        if (act(sandbox, &error) < 0) {
            log_about(LOG_WARNING, sandbox->machine.id, "cannot act on its timeout: %s",
                      error.message);
            sandbox->activity.retry_at = loop_now() + RETRY_INTERVAL;
        }
        sandbox_unlock(sandbox);
    }
    sandbox->activity.watched = false;
    tasks--;
}

static bool is_due(const Sandbox *sandbox) {
    const Activity *activity = &sandbox->activity;

    if (!sandbox->project_id || sandbox->state == STATE_DELETING || sandbox->lock.held ||
        activity->watched || loop_now() < activity->retry_at)
        return false;
    return has_expired(sandbox) || has_idled(sandbox) ||
           (sandbox->state == STATE_RUNNING && activity_wants_sample(activity, loop_now()));
}

static void keep_checking(void *userdata) {
    for (;; task_sleep(TICK)) {
        AUTO_SANDBOXES Sandboxes all = sandboxes_all();

        for (size_t i = 0; i < all.count; i++) {
            Sandbox *sandbox = all.items[i];
            /* Guests that are slow to answer must not keep another from expiring. */
            if (!is_due(sandbox) || tasks >= (has_expired(sandbox) ? 2 * TASKS_MAX : TASKS_MAX))
                continue;
            sandbox->activity.watched = true;
            tasks++;
            task_start(sample_and_act, sandbox_ref(sandbox));
        }
    }
}

int timers_postpone_deletion(Sandbox *sandbox, Error *error) {
    static const char reason[] = "its lifetime was over";
    char end[TIME_TEXT_SIZE];

    if (is_past_retention(sandbox))
        return sandbox_amend(sandbox, CHANGES(CLEAR(retained_until)), error);
    if (!is_unattended(sandbox) &&
        !(has_outlived(sandbox) && goal(sandbox, sandbox->row.lifetime_action) == STATE_DELETING))
        return 0;
    /* The storage may be full, and only a release lets its user make room. */
    if (state_occupies(sandbox->state) &&
        sandbox_move_locked(sandbox, STATE_SUSPENDED, reason, error) < 0 &&
        sandbox_move_locked(sandbox, STATE_PAUSED, reason, error) < 0)
        return -EIO;
    time_format(time_now() + SEC * 3600 * LIFETIME_GRACE_HOURS, end);
    return sandbox_amend(
        sandbox,
        CHANGES(SET(expires_at, end), SET(lifetime_action, "delete"), CLEAR(unattended_timeout_ms)),
        error);
}

void timers_start(void) {
    task_start(keep_checking, NULL);
}

int timers_take_columns(json_object *body, json_object **ret, Error *error) {
    static const JsonField timers[] = {FIELDS_TIMERS, {0}};
    AUTO_JSON json_object *columns = json_empty();
    const char *actions[] = {"delete", "delete"};
    int64_t lifetime = -1;
    char end[TIME_TEXT_SIZE];

    for (const JsonField *field = timers; field->name; field++) {
        JSON_COPY(columns, body, field->name);
        json_object_object_del(body, field->name);
    }
    if (JSON_UNPACK(
            columns, error,
            FIELD_INTEGER("idle_timeout_ms", &(int64_t){0}, OPTIONAL, 0, TIMEOUT_MS_MAX),
            FIELD_STRING("idle_action", &actions[0], OPTIONAL, 0, 64),
            FIELD_BOOLEAN("auto_wake", &(bool){false}, OPTIONAL),
            FIELD_STRING("lifetime_action", &actions[1], OPTIONAL, 0, 64),
            FIELD_INTEGER("unattended_timeout_ms", &(int64_t){0}, OPTIONAL, 0, TIMEOUT_MS_MAX),
            FIELD_INTEGER("max_lifetime_ms", &lifetime, OPTIONAL, 0, TIMEOUT_MS_MAX)) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(actions); i++)
        if (action_parse(actions[i], &(State){0}) < 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "\"%s\" must be pause, suspend or delete, not \"%s\"",
                             i ? "lifetime_action" : "idle_action", actions[i]);

    json_object_object_del(columns, "max_lifetime_ms");
    if (lifetime >= 0)
        CHANGE(columns, CLEAR(expires_at));
    if (lifetime > 0)
        CHANGE(columns, SET(expires_at, time_format(time_now() + (uint64_t)lifetime * MSEC, end)));
    *ret = TAKE(columns);
    return 0;
}
