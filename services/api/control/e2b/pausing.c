/* Times, pauses and resumes sandboxes for E2B's API. E2B's timeout is our lifetime, and its pause
 * our suspend. */
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/requests/credentials.h"

#define REFRESH_MAX_S 3600

/* With E2B, a paused sandbox is kept until it is killed. */
static int check_awake(const Sandbox *sandbox, Error *error) {
    return state_is_asleep(sandbox->state)
               ? ERROR_SET(error, ERR_NOT_FOUND,
                           "the sandbox is paused, so it has no timeout; connect to it")
               : 0;
}

static bool ends_within(const Sandbox *sandbox, int64_t seconds) {
    uint64_t expiry = sandbox->activity.expiry;

    return expiry && expiry < time_now() + (uint64_t)seconds * SEC;
}

static int set_timeout(Request *request, int64_t timeout, bool may_shorten, Error *error) {
    Sandbox *sandbox = request->sandbox;

    if (e2b_check(sandbox, error) < 0 || sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    int r = check_awake(sandbox, error);
    if (r >= 0 && (may_shorten || ends_within(sandbox, timeout)))
        r = sandbox_amend(sandbox, CHANGES(SET(expires_at, IN_SECONDS(timeout))), error);
    sandbox_unlock(sandbox);
    return respond_done(request, r);
}

int e2b_set_timeout(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    int64_t timeout = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_TIMEOUT(&timeout, REQUIRED)) < 0)
        return -EINVAL;
    return set_timeout(request, timeout, true, error);
}

int e2b_refresh(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    int64_t duration = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_INTEGER("duration", &duration, OPTIONAL, 0, REFRESH_MAX_S)) <
            0)
        return -EINVAL;
    return set_timeout(request, duration > V1_TIMEOUT_S ? duration : V1_TIMEOUT_S, false, error);
}

/* The database works out `retained_until`. */
int e2b_set_retention(Request *request, Error *error) {
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *facts = json_empty();
    int64_t retention = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_RETENTION(&retention)) < 0 ||
        e2b_check(sandbox, error) < 0 || sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *earlier = e2b_facts(sandbox);
    json_merge(facts, earlier);
    json_object_object_del(facts, "retention");
    if (retention)
        json_object_object_add(facts, "retention", json_int(retention));
    int r = sandbox_amend(sandbox, CHANGES(SET(e2b, facts), CLEAR(retained_until)), error);
    sandbox_unlock(sandbox);
    return respond_done(request, r);
}

/* Pausing */

static int pause_locked(Sandbox *sandbox, Keeping keeping, Error *error) {
    if (sandbox->state == STATE_SUSPENDED && !sandbox->activity.expiry)
        return ERROR_SET(error, ERR_CONFLICT, "the sandbox is already paused");
    /* The SDKs take a conflict to mean that it is paused, and so is kept until it is killed. */
    if (sandbox->state == STATE_FAILED &&
        sandbox_amend(sandbox, CHANGES(CLEAR(expires_at)), error) < 0)
        return -EIO;
    if ((keeping == KEEP_DISK && sandbox_check_free(sandbox, error) < 0) ||
        sandbox_suspend_locked(sandbox, keeping,
                               keeping == KEEP_DISK ? PAUSED_WITHOUT_MEMORY : NULL, error) < 0)
        return -EIO;
    return sandbox_amend(sandbox, CHANGES(CLEAR(expires_at)), error);
}

int e2b_pause(Request *request, Error *error) {
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *body = NULL;
    bool keeps_memory = true;
    bool strict = false;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_BOOLEAN("memory", &keeps_memory, OPTIONAL),
                    FIELD_BOOLEAN("requireHealthyGuest", &strict, OPTIONAL)) < 0 ||
        e2b_check(sandbox, error) < 0 || sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    int r = pause_locked(sandbox,
                         !keeps_memory ? KEEP_DISK
                         : strict      ? KEEP_HEALTHY_MEMORY
                                       : KEEP_MEMORY,
                         error);
    sandbox_unlock(sandbox);
    return respond_done(request, r);
}

/* Resuming */

typedef struct Waking {
    int64_t timeout;
    bool restores;
    bool only_paused;   /* one that runs is a conflict */
    const char *action; /* at the end of its lifetime, or NULL for the one that it has */
} Waking;

/* It never shortens a running sandbox's timeout, and gives none to one that has none. */
static int extend(Sandbox *sandbox, const Waking *how, bool woke, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    AUTO_JSON json_object *facts = e2b_facts(sandbox);
    bool moves = (sandbox->activity.expiry && woke && sandbox->row.wake_lifetime_ms) ||
                 ends_within(sandbox, how->timeout);

    int r = !moves && !how->action && sandbox->row.e2b
                ? 0
                : sandbox_amend(sandbox,
                                CHANGES(SET(e2b, facts), SET(lifetime_action, how->action),
                                        SET(expires_at, moves ? IN_SECONDS(how->timeout) : NULL)),
                                error);
    sandbox_unlock(sandbox);
    return r;
}

static int wake(Request *request, const Waking *how, Error *error) {
    Sandbox *sandbox = request->sandbox;

    /* The lock waits for any pause that is under way. */
    if (e2b_check(sandbox, error) < 0 || sandbox_check_free(sandbox, error) < 0 ||
        sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    /* This notices a VM that has just ended. */
    int r = sandbox_settle(sandbox, error);
    bool woke = state_is_stopped(sandbox->state);
    if (r >= 0 && !woke && how->only_paused)
        r = ERROR_SET(error, ERR_CONFLICT, "the sandbox is already running");
    if (r >= 0)
        r = sandbox->state == STATE_FAILED || (woke && !how->restores)
                ? sandbox_reboot_locked(sandbox, error)
                : sandbox_move_locked(sandbox, STATE_RUNNING, NULL, error);
    sandbox_unlock(sandbox);
    if (r < 0 || extend(sandbox, how, woke, error) < 0)
        return -EIO;
    return e2b_respond_connected(request, woke ? 201 : 200, sandbox, error);
}

static int connect_or_resume(Request *request, Waking how, Error *error) {
    const SandboxRow *row = &request->sandbox->row;
    AUTO_JSON json_object *body = NULL;
    int64_t cpus = row->cpus;
    int64_t memory = row->memory_mib;
    bool pauses = false;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_TIMEOUT(&how.timeout, OPTIONAL),
                    FIELD_BOOLEAN("memory", &how.restores, OPTIONAL),
                    FIELD_INTEGER("cpuCount", &cpus, OPTIONAL, 1, CPUS_MAX),
                    FIELD_INTEGER("memoryMB", &memory, OPTIONAL, 1, MEMORY_MIB_MAX),
                    FIELD_BOOLEAN(how.only_paused ? "autoPause" : NULL, &pauses, OPTIONAL)) < 0)
        return -EINVAL;
    if (cpus != row->cpus || memory != row->memory_mib)
        return UNSUPPORTED(error, "a new \"cpuCount\" or \"memoryMB\" on a resume");
    if (json_member(body, "autoPause"))
        how.action = pauses ? "suspend" : "delete";
    return wake(request, &how, error);
}

int e2b_connect(Request *request, Error *error) {
    return connect_or_resume(request, (Waking){V2_TIMEOUT_S, .restores = true}, error);
}

int e2b_resume(Request *request, Error *error) {
    return connect_or_resume(request, (Waking){V1_TIMEOUT_S, .restores = true, .only_paused = true},
                             error);
}
