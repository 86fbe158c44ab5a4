/* Moves sandboxes from state to state. */
#include "services/api/lifecycle.h"

#include "services/api/agent.h"
#include "services/api/bases.h"
#include "services/api/database.h"
#include "services/api/egress.h"
#include "services/api/garbage.h"
#include "services/api/metrics.h"
#include "services/api/projects.h"
#include "services/api/quota.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

/* For a caller to wait for another's change of state, or for a deletion. */
#define PATIENCE (120 * SEC)
/* For a failed create to be cleared away before it is reported. */
#define DISCARD_PATIENCE (10 * SEC)

/* For a guest to flush its disk before a reboot. */
#define SYNC_PATIENCE (15 * SEC)

static Hardware host;

/* Repeats a step until the daemons that it needs are back. */
static void persist(Sandbox *sandbox, int (*step)(Sandbox *, Error *), const char *action) {
    unsigned attempts = 0;
    Error error;

    while (step(sandbox, &error) < 0) {
        if (attempts == 0)
            log_about(LOG_WARNING, sandbox->machine.id, "cannot %s yet: %s", action, error.message);
        task_back_off(&attempts);
    }
}

static int lock(Sandbox *sandbox, Error *error) {
    if (lock_acquire(&sandbox->lock, loop_now() + PATIENCE) < 0)
        return ERROR_SET(error, "unavailable", "the sandbox is %s and still busy; try again",
                         state_name(sandbox->state));
    return 0;
}

int sandbox_lock_for_change(Sandbox *sandbox, Error *error) {
    int r = lock(sandbox, error);

    if (r < 0 || sandbox->state != STATE_DELETING)
        return r;
    lock_release(&sandbox->lock);
    return ERROR_SET(error, "conflict", "the sandbox %s is being deleted", sandbox->machine.id);
}

/* Deleting */

static int delete_own_secrets(const Sandbox *sandbox, Error *error) {
    Project project;

    if (!json_object_get_boolean(json_member(sandbox->record, "owns_secrets")))
        return 0;
    int r = project_find(sandbox->project_id, &project, error);
    return r < 0 ? r
                 : daemon_call(CREDD, "secret.delete",
                               JSON_PACK({"scope", project_scope(&project, sandbox->machine.id)}),
                               NULL, NULL, error);
}

static int remove_everything(Sandbox *sandbox, Error *error) {
    static Statement forget = {"DELETE FROM sandboxes WHERE id = $1"};

    int r = machine_remove(&sandbox->machine, error);
    if (r >= 0)
        r = delete_own_secrets(sandbox, error);
    return r < 0 ? r : database_run(&forget, PARAMS(sandbox->machine.id), NULL, error);
}

/* The one place that undoes a sandbox, however far it had come. */
static void dismantle(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;

    persist(sandbox, remove_everything, "be deleted");
    log_about(LOG_INFO, sandbox->machine.id, "deleted");
    sandbox_remove(sandbox);
    garbage_collect();
}

static int await_removal(Sandbox *sandbox, uint64_t patience) {
    return sandbox->removed ? 0 : task_wait(NULL, 0, &sandbox->gone, loop_now() + patience);
}

int sandbox_delete(Sandbox *sandbox, Error *error) {
    int r = lock(sandbox, error);
    if (r < 0)
        return r;
    if (sandbox->state != STATE_DELETING) {
        r = sandbox_transition(sandbox, STATE_DELETING, NULL, NULL, error);
        if (r >= 0)
            task_start(dismantle, sandbox_ref(sandbox));
    }
    lock_release(&sandbox->lock);

    if (r >= 0 && await_removal(sandbox, PATIENCE) < 0)
        return ERROR_SET(error, "unavailable",
                         "the sandbox is still being deleted, which goes on in the background");
    return r;
}

void sandbox_discard(Sandbox *sandbox) {
    lock_acquire(&sandbox->lock, NEVER);
    if (sandbox->state != STATE_DELETING) {
        sandbox_assume(sandbox, STATE_DELETING, NULL);
        task_start(dismantle, sandbox_ref(sandbox));
    }
    lock_release(&sandbox->lock);
    await_removal(sandbox, DISCARD_PATIENCE);
}

/* Failing and rebooting */

/* The disk stays until the sandbox is deleted. */
static int fail(Sandbox *sandbox, const char *cause, json_object *ending, Error *error) {
    const char *console = json_string(ending, "console");
    AUTO_FREE char *reason =
        text_format("%s%s%s", cause, *console ? "; the console: " : "", console);

    return sandbox_transition(sandbox, STATE_FAILED, reason, NULL, error);
}

static int boot(Sandbox *sandbox, Error *error) {
    Shape shape = {.cpus = json_integer(sandbox->record, "cpus"),
                   .memory_mib = sandbox->memory_mib};
    Machine *machine = &sandbox->machine;

    engine_forget();
    if (machine_stop(machine, NULL, error) < 0 || engine_identify(&shape.engine, error) < 0 ||
        machine_restart(machine, &shape, error) < 0 || egress_apply(sandbox, error) < 0 ||
        agent_await_boot(machine, error) < 0 || agent_personalise(machine, error) < 0 ||
        sandbox_amend(sandbox, JSON_PACK({"engine", json_str(shape.engine.name)}), error) < 0)
        return -EIO;
    return sandbox_transition(sandbox, STATE_RUNNING, NULL, NULL, error);
}

/* For a sandbox that is rebooting. It fails only while a daemon or the database is away. */
static int boot_or_fail(Sandbox *sandbox, Error *error) {
    AUTO_JSON json_object *ending = NULL;

    int r = boot(sandbox, error);
    if (r >= 0 || error_is(error, "unavailable"))
        return r;
    AUTO_FREE char *cause = text_format("it does not boot: %s", error->message);
    r = machine_stop(&sandbox->machine, &ending, error);
    return r < 0 ? r : fail(sandbox, cause, ending, error);
}

/* Releases the lock, which the caller took. */
static void finish_reboot(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;

    persist(sandbox, boot_or_fail, "be rebooted");
    lock_release(&sandbox->lock);
}

static int begin_reboot(Sandbox *sandbox, Error *error) {
    const Hardware wanted = {(uint64_t)json_integer(sandbox->record, "cpus"),
                             (uint64_t)sandbox->memory_mib};
    AUTO_RESERVATION Reservation quota = {sandbox->project_id, 0, (int64_t)wanted.cpus,
                                          sandbox->memory_mib};

    /* A guest that is stuck is rebooted all the same. */
    if (sandbox->state == STATE_RUNNING)
        agent_sync(&sandbox->machine, SYNC_PATIENCE, error);
    else if (quota_reserve(&quota, error) < 0 ||
             capacity_check(&this_daemon.settings, &host, sandboxes_load(), &wanted, error) < 0)
        return -EINVAL;
    return sandbox_transition(sandbox, STATE_REBOOTING, NULL, NULL, error);
}

int sandbox_reboot(Sandbox *sandbox, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    if (begin_reboot(sandbox, error) < 0) {
        lock_release(&sandbox->lock);
        return -EINVAL;
    }
    task_start(finish_reboot, sandbox_ref(sandbox));
    return sandbox_await_running(sandbox, error);
}

/* For a running sandbox whose VM has ended. */
static int record_end(Sandbox *sandbox, Error *error) {
    AUTO_JSON json_object *ending = NULL;

    if (sandbox->state == STATE_REBOOTING)
        return boot_or_fail(sandbox, error);
    int r = machine_stop(&sandbox->machine, &ending, error);
    const char *cause = json_string(ending, "cause");
    if (r >= 0 && streq(cause, "reboot") &&
        (r = sandbox_transition(sandbox, STATE_REBOOTING, NULL, NULL, error)) >= 0)
        return boot_or_fail(sandbox, error);

    AUTO_FREE char *panic =
        text_format("its kernel has panicked: %s", json_string(ending, "panic"));
    return r < 0 ? r
                 : fail(sandbox,
                        streq(cause, "panic")  ? panic
                        : streq(cause, "halt") ? "the guest has powered off"
                                               : "its VM has ended",
                        ending, error);
}

static void mourn(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;

    lock_acquire(&sandbox->lock, NEVER);
    if (sandbox->state == STATE_RUNNING && !sandbox->machine.running)
        persist(sandbox, record_end, "be marked as failed");
    lock_release(&sandbox->lock);
}

static void on_machine_ended(void *userdata) {
    task_start(mourn, sandbox_ref(userdata));
}

static Sandbox *add(json_object *record, State state) {
    Sandbox *sandbox = sandbox_add(record, state);

    sandbox->machine.on_end = on_machine_ended;
    sandbox->machine.userdata = sandbox;
    return sandbox;
}

int sandbox_await_running(Sandbox *sandbox, Error *error) {
    const char *id = sandbox->machine.id;

    int r = lock(sandbox, error);
    if (r < 0)
        return r;
    lock_release(&sandbox->lock);
    if (sandbox->state == STATE_FAILED)
        return ERROR_SET(error, "conflict",
                         "the sandbox %s has failed, and `bulkhead reboot` may bring it back: %s",
                         id, json_string(sandbox->record, "reason"));
    if (sandbox->state != STATE_RUNNING)
        return ERROR_SET(error, "conflict", "the sandbox %s is %s", id, state_name(sandbox->state));
    return 0;
}

/* Creating */

static int insert_row(Sandbox *sandbox, const SandboxOptions *options, Shape *shape, Error *error) {
    static Statement insert = {
        "INSERT INTO sandboxes (id, project_id, state, template, template_id, cpus, memory_mib, "
        "                       env, engine, labels, idempotency_key, request_sha256, "
        "                       egress, secrets, secret_rate_per_minute, disk_mib) "
        "SELECT $1, $2, 'creating', name, id, $4, $5, $6, $7, $8, $9, $10, $11, $12, "
        "       nullif($13::integer, 0), $14 "
        "FROM templates WHERE name = $3 "
        "ORDER BY version DESC LIMIT 1 RETURNING *"};
    json_object *record = NULL;

    int r = database_get(&insert,
                         PARAMS(sandbox->machine.id, NUMBER(options->project_id), options->template,
                                NUMBER(shape->cpus), NUMBER(shape->memory_mib),
                                options->env ? json_text(options->env) : "{}", shape->engine.name,
                                options->labels ? json_text(options->labels) : "{}",
                                options->idempotency_key, options->request_sha256,
                                options->egress ? json_text(options->egress) : "{}",
                                options->secrets ? json_text(options->secrets) : "[]",
                                NUMBER(options->secret_rate), NUMBER(shape->disk_mib)),
                         &record, error);
    if (r < 0)
        return r;
    if (!record)
        return ERROR_SET(error, "template_not_found", "there is no template \"%s\"",
                         options->template);
    TEXT_COPY(shape->template, json_string(record, "template_id"));
    sandbox_assume(sandbox, STATE_CREATING, record);
    return 0;
}

static int assemble(Sandbox *sandbox, const SandboxOptions *options, Error *error) {
    Shape shape = {
        .cpus = options->cpus, .memory_mib = options->memory_mib, .disk_mib = options->disk_mib};
    char base[ID_SIZE];

    int r = engine_identify(&shape.engine, error);
    if (r >= 0)
        r = insert_row(sandbox, options, &shape, error);
    if (r >= 0)
        r = base_provide(&shape, base, error);
    if (r >= 0)
        r = machine_start(&sandbox->machine, &shape, base, error);
    if (r >= 0)
        r = egress_apply(sandbox, error);
    if (r >= 0)
        r = agent_personalise(&sandbox->machine, error);
    return r < 0 ? r : sandbox_transition(sandbox, STATE_RUNNING, NULL, base, error);
}

static int create_once(const SandboxOptions *options, Sandbox **ret, Error *error) {
    const Hardware wanted = {(uint64_t)options->cpus, (uint64_t)options->memory_mib};
    char id[ID_SIZE];

    /* Nothing waits between this check and the sandbox's being counted. */
    int r = capacity_check(&this_daemon.settings, &host, sandboxes_load(), &wanted, error);
    if (r < 0)
        return r;

    id_generate(id);
    AUTO_JSON json_object *record =
        JSON_PACK({"id", json_str(id)}, {"project_id", json_int(options->project_id)},
                  {"memory_mib", json_int(options->memory_mib)});
    AUTO_SANDBOX Sandbox *sandbox = add(record, STATE_CREATING);

    lock_acquire(&sandbox->lock, NEVER);
    r = assemble(sandbox, options, error);
    lock_release(&sandbox->lock);
    if (r < 0)
        sandbox_discard(sandbox);
    else
        *ret = TAKE(sandbox);
    return r;
}

int sandbox_create(const SandboxOptions *options, Sandbox **ret, Error *error) {
    AUTO_RESERVATION Reservation quota = {options->project_id, 1, options->cpus,
                                          options->memory_mib};

    const Access access = {options->project_id, NULL, options->egress, options->secrets,
                           options->secrets};

    uint64_t began = loop_now();

    int r = options->egress || options->secrets ? egress_preview(&access, NULL, error) : 0;
    if (r >= 0)
        r = quota_reserve(&quota, error);
    if (r >= 0)
        r = create_once(options, ret, error);
    if (r < 0 && error_is(error, "stale"))
        r = create_once(options, ret, error);
    if (r < 0 && error_is(error, "stale"))
        TEXT_COPY(error->code, "unavailable");
    metrics_count_create(r >= 0, loop_now() - began);
    return r;
}

/* Recovering */

static int attach_or_fail(Sandbox *sandbox, Error *error) {
    int r = machine_attach(&sandbox->machine, error);
    return r < 0 && error_is(error, "not_found") ? record_end(sandbox, error) : r;
}

static void adopt(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;

    persist(sandbox, attach_or_fail, "be found again");
    lock_release(&sandbox->lock);
}

int sandboxes_recover(Error *error) {
    static Statement all = {"SELECT * FROM sandboxes"};
    AUTO_JSON json_object *rows = NULL;

    host = hardware_measure();
    int r = database_run(&all, NO_PARAMS, &rows, error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(rows); i++) {
        json_object *record = json_object_array_get_idx(rows, i);
        State state;

        if (state_parse(json_string(record, "state"), &state) < 0)
            return ERROR_SET(error, "internal", "the sandbox %s has the unknown state \"%s\"",
                             json_string(record, "id"), json_string(record, "state"));

        AUTO_SANDBOX Sandbox *sandbox = add(record, state);
        if (state == STATE_RUNNING || state == STATE_REBOOTING) {
            lock_acquire(&sandbox->lock, NEVER);
            task_start(state == STATE_RUNNING ? adopt : finish_reboot, TAKE(sandbox));
        } else if (state == STATE_CREATING || state == STATE_DELETING) {
            sandbox_assume(sandbox, STATE_DELETING, NULL);
            task_start(dismantle, TAKE(sandbox));
        }
    }
    garbage_collect();
    return r;
}
