/* Tells gatewayd and credd about each sandbox that has a VM. */
#include "services/api/control/sandbox/egress.h"

#include "services/api/control/access/projects.h"
#include "services/api/control/common/attachments.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/sandbox/courier.h"
#include "services/api/control/sandbox/marks.h"
#include "services/api/control/sandbox/questions.h"
#include "services/api/control/sandbox/watching.h"
#include "services/api/store/approvals.h"
#include "services/common/egress/ruleset.h"
#include "services/common/log.h"

/* With a policy and the ceiling, they have to fit in one message to credd. */
#define PINS_BYTES_MAX (12 * KIB)

static const SandboxRow nothing;
static const IpcMethod *gateway_methods;

static json_object *names_of(json_object *attachments) {
    json_object *names = json_array();

    for (size_t i = 0; attachments && i < json_object_array_length(attachments); i++)
        json_object_array_add(
            names, json_str(json_string(json_object_array_get_idx(attachments, i), "name")));
    return names;
}

static json_object *pins_of(json_object *attachments) {
    json_object *pins = json_array();

    for (size_t i = 0; attachments && i < json_object_array_length(attachments); i++) {
        json_object *pin = json_empty();
        JSON_COPY(pin, json_object_array_get_idx(attachments, i), "name", "scope", "id", "user",
                  "reserved");
        json_object_array_add(pins, pin);
    }
    return pins;
}

static int expand(json_object *policy, Answer *ret, Error *error) {
    return daemon_call(GATEWAYD, "policy.expand", JSON_PACK({"policy", json_object_get(policy)}),
                       NULL, ret, error);
}

int egress_expand(json_object *policy, json_object **ret, Error *error) {
    AUTO_ANSWER Answer expanded = {0};

    int r = expand(policy, &expanded, error);
    if (r >= 0)
        *ret = json_object_get(json_member(expanded.result, "policy"));
    return r;
}

static bool fits(json_object *policy, size_t more) {
    return strlen(json_text(policy)) + more <= POLICY_BYTES_MAX;
}

/* Approvals that do not fit, or that cannot be read now, are asked for again. */
static int add_approved(const char *sandbox, json_object *policy, Error *error) {
    json_object *approved = NULL;

    if (!sandbox ||
        !(json_member(policy, "ask") || json_member(json_member(policy, "within"), "ask") ||
          json_member(json_member(policy, "project_ceiling"), "ask")))
        return 0;
    if (db_approvals_granted(sandbox, &approved, error) < 0)
        return -EIO;
    json_object_object_add(policy, "approved", approved);
    JSON_FOREACH(each, approved) {
        json_object_object_del(each, "id");
    }
    while (json_length(approved) > 0 && !fits(policy, 0))
        json_object_array_del_idx(approved, 0, 1);
    return 0;
}

/* Adds the project's ceiling too, and with a row what watching.h does. */
static int expand_in_project(int64_t project_id, const SandboxRow *row, json_object *policy,
                             Answer *ret, Error *error) {
    if (expand(policy, ret, error) < 0)
        return -EINVAL;
    json_object *expanded = json_member(ret->result, "policy");
    if (row)
        watching_add(project_id, row, expanded);
    if (ceiling_of(project_id))
        json_object_object_add(expanded, "project_ceiling",
                               json_object_get(ceiling_of(project_id)));
    if (fits(expanded, 0))
        return 0;
    json_object_put(TAKE(ret->result));
    return ERROR_SET(
        error, ERR_INVALID_ARGUMENT,
        "a policy and all that its project and its sandbox add to it may have %d KiB of rules",
        (int)(POLICY_BYTES_MAX / KIB));
}

int egress_check_room(const Sandbox *sandbox, const char *rule, Error *error) {
    AUTO_ANSWER Answer expanded = {0};

    if (expand_in_project(sandbox->project_id, &sandbox->row, sandbox->row.egress, &expanded,
                          error) < 0)
        return -EINVAL;
    json_object *policy = json_member(expanded.result, "policy");
    if (add_approved(sandbox->machine.id, policy, error) < 0)
        return -EIO;
    if (json_length(json_member(policy, "approved")) < RULES_MAX &&
        fits(policy, 2 * strlen(rule) + 64))
        return 0;
    return ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                     "the sandbox has as many approvals as fit beside its policy; deny some, or "
                     "allow their host with `bulkhead policy add`");
}

static bool has_items(json_object *array) {
    return array && json_object_array_length(array) > 0;
}

/* The row is that of the sandbox, or all zero. */
static int ask_credd(const char *method, const Access *access, const SandboxRow *row,
                     json_object *regime, Answer *ret, Error *error) {
    int64_t rate = row->secret_rate_per_minute;
    Project project;

    int r = project_find(access->project_id, &project, error);
    if (r >= 0)
        r = daemon_call(
            CREDD, method,
            JSON_PACK({"scope", user_scope(&project, access->sandbox, access->chooser)},
                      {"policy", json_object_get(json_member(regime, "policy"))},
                      {"ceiling", json_object_get(json_member(regime, "ceiling"))},
                      {"secrets", pins_of(access->secrets)},
                      {"required", access->required ? names_of(access->required) : NULL},
                      {"history", json_object_get(row->secret_history)},
                      {"rate_per_minute", json_int(rate)}),
            NULL, ret, error);
    return r;
}

/* Without any secrets, credd's answer stays empty. */
static int preview(const Access *access, Answer *expanded, Answer *previewed, Error *error) {
    const Sandbox *sandbox = access->sandbox ? sandbox_peek(access->sandbox) : NULL;
    AUTO_ROW SandboxRow row = sandbox ? ROW_REF(sandbox->row) : (SandboxRow){0};

    int r = expand_in_project(access->project_id, &row, access->policy, expanded, error);
    if (r >= 0 && (policy_has_tripwires(json_member(expanded->result, "policy")) ||
                   policy_has_narrowing(json_member(expanded->result, "policy"))))
        r = watching_check_hosts(error);
    if (r >= 0)
        r = add_approved(access->sandbox, json_member(expanded->result, "policy"), error);
    if (r >= 0 && (has_items(access->secrets) || has_items(row.secret_history)))
        r = ask_credd("sandbox.preview", access, &row, expanded->result, previewed, error);
    if (r >= 0)
        JSON_COPY(expanded->result, previewed->result, "credentials", "masked", "marked");
    return r < 0 ? r
                 : marks_check_profiles(
                       json_member(expanded->result, "policy"),
                       access->required ? json_member(previewed->result, "marked") : NULL, error);
}

int egress_preview(const Access *access, json_object **ret, Error *error) {
    AUTO_ANSWER Answer expanded = {0};
    AUTO_ANSWER Answer previewed = {0};

    int r = preview(access, &expanded, &previewed, error);
    if (r >= 0 && ret)
        *ret = TAKE(expanded.result);
    return r;
}

/* A sandbox keeps a decoy's value until that decoy is attached again. */
static void keep_decoy(const Access *access, json_object *pin) {
    const Sandbox *sandbox = access->sandbox ? sandbox_peek(access->sandbox) : NULL;

    if (sandbox && !json_find(access->required, "name", json_string(pin, "name")))
        JSON_COPY(pin, attachments_find_same(sandbox->row.secrets, pin), "decoy");
}

int egress_pin(const Access *access, Error *error) {
    AUTO_ANSWER Answer expanded = {0};
    AUTO_ANSWER Answer previewed = {0};

    if (preview(access, &expanded, &previewed, error) < 0)
        return -EINVAL;
    json_object *pins = json_member(previewed.result, "secrets");
    if (pins && access->required && strlen(json_text(pins)) > PINS_BYTES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "too many of the secrets fill the same header at the same hosts; attach "
                         "fewer of those");
    for (size_t i = 0; pins && i < json_object_array_length(pins); i++) {
        json_object *pin = json_object_get(json_object_array_get_idx(pins, i));
        JSON_COPY(pin, json_object_array_get_idx(access->secrets, i), "env");
        keep_decoy(access, pin);
        json_object_array_put_idx(access->secrets, i, pin);
    }
    return 0;
}

int egress_try_secret(int64_t project_id, json_object *scope, json_object *attachment,
                      const char *path, Answer *ret, Error *error) {
    AUTO_JSON json_object *attachments = json_array_of(json_object_get(attachment));
    AUTO_ANSWER Answer expanded = {0};

    if (expand_in_project(project_id, NULL, NULL, &expanded, error) < 0)
        return -EIO;
    return daemon_call(
        CREDD_TRIALS, "secret.test",
        JSON_PACK({"scope", json_object_get(scope)},
                  {"policy", json_object_get(json_member(expanded.result, "policy"))},
                  {"ceiling", json_object_get(json_member(expanded.result, "ceiling"))},
                  {"secrets", pins_of(attachments)}, {"required", names_of(attachments)},
                  {"path", json_str(path)}),
        NULL, ret, error);
}

static int attach(Sandbox *sandbox, json_object *orders, int channel, Error *error) {
    const Machine *machine = &sandbox->machine;
    AUTO_ANSWER Answer names = {0};
    AUTO_ANSWER Answer sockets = {0};
    AUTO_FDS IpcFds fds = {0};
    Project project;

    if (project_find(sandbox->project_id, &project, error) < 0)
        return -EIO;
    json_object_object_add(orders, "organisation", json_str(project.organisation));
    ipc_fds_put_copy(&fds, "network", machine->network);
    if (daemon_call(NETD, "network.listen", NULL, &fds, &sockets, error) < 0 ||
        daemon_call(VOLUMED, "sandbox.names", JSON_PACK({"id", json_str(machine->id)}), NULL,
                    &names, error) < 0)
        return -EIO;
    ipc_fds_put(&sockets.fds, "names", ipc_fds_take(&names.fds, "names"));
    ipc_fds_put_copy(&sockets.fds, "process", machine->process);
    ipc_fds_put_copy(&sockets.fds, "credd", channel);
    return daemon_call(GATEWAYD, "sandbox.attach", json_object_get(orders), &sockets.fds, NULL,
                       error);
}

static bool has_secrets(const SandboxRow *row) {
    return has_items(row->secrets) || has_items(row->secret_history);
}

static int store_history(Sandbox *sandbox, json_object *history, Error *error) {
    json_object *stored = sandbox->row.secret_history;

    if (stored ? json_object_equal(stored, history) : !has_items(history))
        return 0;
    return sandbox_amend(sandbox, CHANGES(SET(secret_history, history)), error);
}

/* Takes NULL to forget it. */
static void remember_registration(Sandbox *sandbox, json_object *registration) {
    json_object_put(sandbox->registration);
    sandbox->registration = json_object_get(registration);
}

static bool must_deny_all(const Sandbox *sandbox, const SandboxRow *granted, json_object *policy) {
    /* Any host might be one whose answers have to be masked. */
    if (!sandbox->registration && has_secrets(granted))
        return true;
    /* No trip may happen that a fork or a delete would not know to ask about. */
    return !sandbox->row.watched && policy_has_tripwires(policy);
}

/* The parts that need the database. */
static int complete_policy(Sandbox *sandbox, json_object *policy, Error *error) {
    int r = add_approved(sandbox->machine.id, policy, error);

    return r < 0 ? r : watching_store(sandbox, policy, error);
}

int egress_apply(Sandbox *sandbox, Error *error) {
    AUTO_ROW SandboxRow row = ROW_REF(sandbox->row);
    const SandboxRow *granted = sandbox_is_cut_off(sandbox) ? &nothing : &row;
    Access access = {sandbox->project_id, sandbox->machine.id, granted->egress, granted->secrets};
    AUTO_ANSWER Answer regime = {0};
    AUTO_ANSWER Answer registered = {0};
    AUTO_FDS IpcFds fds = {0};

    if (!sandbox->machine.running || !sandbox->project_id) {
        remember_registration(sandbox, NULL);
        return 0;
    }
    int r = expand_in_project(access.project_id, granted->json ? granted : NULL, access.policy,
                              &regime, error);
    /* The operator has taken a profile away, which may have been the one that denied something. */
    if (r < 0 && error_is(error, ERR_INVALID_ARGUMENT)) {
        log_about(LOG_WARNING, access.sandbox, "denying all egress: %s", error->message);
        access.secrets = NULL;
        granted = &nothing;
        r = expand(NULL, &regime, error);
    }
    if (r < 0)
        return r;
    Error unread;
    int read = complete_policy(sandbox, json_member(regime.result, "policy"), &unread);
    /* A stricter policy must not wait for credd. Until it is back, the requests that it was last
     * known to be needed for fail. */
    int known = ask_credd("sandbox.register", &access, granted, regime.result, &registered, error);
    /* The row has a secret's hosts before the gateway is told of them. */
    if (known >= 0 && granted->json)
        known = store_history(sandbox, json_member(registered.result, "history"), error);
    Error credd = *error;
    if (known >= 0 || !granted->json || !error_is(&credd, ERR_UNAVAILABLE))
        remember_registration(sandbox, granted->json && known >= 0 ? registered.result : NULL);

    int channel = ipc_fds_get(&registered.fds, "channel");
    json_object *orders = regime.result;
    JSON_COPY(orders, sandbox->registration, "credentials", "guarded", "marked", "masked");
    if (must_deny_all(sandbox, granted, json_member(orders, "policy"))) {
        json_object_object_add(orders, "policy", json_empty());
        /* A secret's bindings allow its hosts under any policy. */
        json_object_object_del(orders, "credentials");
        json_object_object_del(orders, "guarded");
    }
    /* During an upgrade, gatewayd may be of a release that refuses these members. */
    CHANGE(orders, FROM(&row, trip), {"sent", row.sent_bytes ? json_int(row.sent_bytes) : NULL});
    json_object_object_del(orders, "ceiling");
    json_object_object_add(orders, "id", json_str(access.sandbox));
    json_object_object_add(orders, "project", json_int(sandbox->project_id));
    ipc_fds_put_copy(&fds, "credd", channel);
    r = daemon_call(GATEWAYD, "sandbox.update", json_object_get(orders), &fds, NULL, error);
    if (r < 0 && error_is(error, ERR_NOT_FOUND))
        r = attach(sandbox, orders, channel, error);
    if (r >= 0 && (known < 0 || read < 0))
        *error = known < 0 ? credd : unread;
    return !sandbox->machine.running ? 0 : r < 0 ? r : MIN_OF(known, read);
}

static void keep_applying(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;
    unsigned attempts = 0;
    Error error;

    for (;; task_back_off(&attempts)) {
        lock_acquire(&sandbox->lock, NEVER);
        sandbox->egress_queued = false;
        int r = egress_apply(sandbox, &error);
        lock_release(&sandbox->lock);
        if (r >= 0 || sandbox->egress_queued)
            return;
        if (attempts == 0)
            log_about(LOG_WARNING, sandbox->machine.id, "has no egress yet: %s", error.message);
        sandbox->egress_queued = true;
    }
}

void egress_apply_soon(Sandbox *sandbox) {
    if (!sandbox->egress_queued)
        task_start(keep_applying, sandbox_ref(sandbox));
    sandbox->egress_queued = true;
}

int egress_enforce(Sandbox *sandbox, Error *error) {
    int r = egress_apply(sandbox, error);

    if (r >= 0)
        return 0;
    egress_apply_soon(sandbox);
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the change is stored, and will be in full effect once this is over: %s",
                     error->message);
}

int egress_refresh(const char *organisation, const char *name, Error *error) {
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    Project project;
    int r = 0;

    for (size_t i = 0; i < all.count; i++) {
        Sandbox *sandbox = all.items[i];
        if (!sandbox_occupies(sandbox) ||
            (!json_find(sandbox->row.secrets, "name", name) &&
             !json_find(sandbox->row.secret_history, "name", name)) ||
            (project_find(sandbox->project_id, &project, error) >= 0 &&
             !streq(project.organisation, organisation)))
            continue;
        /* credd already goes by the change. Only the gateway's list of hosts is behind. */
        if (r < 0 || lock_acquire(&sandbox->lock, loop_now() + SEC) < 0) {
            egress_apply_soon(sandbox);
            continue;
        }
        r = egress_enforce(sandbox, error);
        lock_release(&sandbox->lock);
    }
    return r;
}

/* Each daemon holds its end of this connection until it ends. */
static void watch(Peer peer) {
    for (unsigned attempts = 0;; task_back_off(&attempts)) {
        AUTO_CLOSE int fd = daemon_connect(peer);
        Error error;
        if (fd < 0 ||
            (peer == CREDD ? courier_open(&error) : questions_open(gateway_methods, &error)) < 0)
            continue;

        AUTO_SANDBOXES Sandboxes all = sandboxes_all();
        for (size_t i = 0; i < all.count; i++)
            if (sandbox_occupies(all.items[i]))
                egress_apply_soon(all.items[i]);
        sandboxes_done(&all);
        attempts = 0;
        task_wait_fd(fd, POLLRDHUP, NEVER);
        engine_forget();
    }
}

static void watch_gatewayd(void *userdata) {
    watch(GATEWAYD);
}

static void watch_credd(void *userdata) {
    watch(CREDD);
}

void egress_start(const IpcMethod *methods) {
    gateway_methods = methods;
    task_start(watch_gatewayd, NULL);
    task_start(watch_credd, NULL);
}
