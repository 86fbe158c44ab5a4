/* A sandbox as gatewayd's parent knows it. */
#include "services/gatewayd/tenant.h"

#include "services/common/clock.h"
#include "services/common/log.h"
#include "services/gatewayd/lease.h"

/* For a worker to obey, before it is killed. */
#define WORKER_PATIENCE (5 * SEC)
#define ZYGOTE_PATIENCE (30 * SEC)
/* Between the starts of two workers, so that a guest that crashes them costs little. */
#define RESTART_INTERVAL (250 * MSEC)

static LIST_HEAD(, Tenant) tenants;
static IpcClient *zygote;
static json_object *ceiling;

void tenants_start(IpcClient *client, json_object *limit) {
    zygote = client;
    ceiling = limit;
}

Tenant *tenant_ref(Tenant *tenant) {
    tenant->references++;
    return tenant;
}

void tenant_unrefp(Tenant **pointer) {
    Tenant *tenant = *pointer;

    if (!tenant || --tenant->references > 0)
        return;
    loop_cancel(&tenant->expiry_timer);
    watch_release(tenant->watch);
    tally_done(&tenant->tally);
    recording_close(&tenant->own_records);
    ipc_fds_done(&tenant->fds);
    closep(&tenant->selftest);
    ipc_client_free(tenant->credd);
    regime_done(&tenant->regime);
    json_object_put(tenant->orders);
    json_object_put(tenant->denied.addresses);
    free(tenant);
}

void tenant_give_orders(Tenant *tenant) {
    AUTO_FDS IpcFds fds = {0};

    if (!tenant->awaiting_orders || (!tenant->ending && tenant->obeyed == tenant->generation))
        return;
    if (tenant->watch)
        ipc_fds_put_copy(&fds, "trips", watch_file(tenant->watch));
    ipc_reply(TAKE(tenant->awaiting_orders),
              tenant->ending ? NULL : json_object_get(tenant->orders), &fds);
}

/* Records */

/* Until this returns, no batch follows the one that is being filled. So a noisy sandbox's records
 * lose their paths first, and then its new attempts are refused. */
static void await_room(const Tenant *tenant) {
    for (uint64_t wait; !tenant->ending && (wait = journal_wait(&tenant->owner));)
        task_sleep(MIN_OF(wait, SEC));
}

static void resume_own_tally(void *userdata) {
    AUTO_TENANT Tenant *tenant = userdata;

    await_room(tenant);
    tally_resume(&tenant->tally);
}

static void on_own_batch(void *userdata) {
    Tenant *tenant = userdata;

    recording_take_batch(&tenant->own_records);
    task_start(resume_own_tally, tenant_ref(tenant));
}

static void answer_report(void *userdata) {
    AUTO_TENANT Tenant *tenant = userdata;

    await_room(tenant);
    ipc_reply(TAKE(tenant->reporting), NULL, NULL);
}

void tenant_take_report(Tenant *tenant) {
    recording_take_batch(&tenant->worker_records);
    task_start(answer_report, tenant_ref(tenant));
}

/* Returns the file for a new worker's tally. A sandbox that has sent nothing has no files. */
static int open_records(Tenant *tenant) {
    if (!tenant->own_records.name)
        tenant->tally.file = recording_open(&tenant->own_records, &tenant->owner, false);
    return tenant->tally.file < 0 ? tenant->tally.file
                                  : recording_open(&tenant->worker_records, &tenant->owner, true);
}

/* The worker */

static void on_worker_gone(void *userdata) {
    Tenant *tenant = userdata;

    ipc_server_free(TAKE(tenant->worker));
    if (tenant->awaiting_orders)
        ipc_reply(TAKE(tenant->awaiting_orders), NULL, NULL);
    watch_has_tripped(tenant->watch);
    event_raise(&tenant->changed);
}

/* Returns its pidfd. */
static int start_worker(Tenant *tenant, Error *error) {
    static const char *const shared[] = {"tcp", "dns", "names"};
    AUTO_ANSWER Answer answer = {0};
    AUTO_FDS IpcFds fds = {0};

    int r = open_records(tenant);
    if (r < 0 || (r = ipc_fds_put_copy(&fds, "tally", r)) < 0)
        return ERROR_ERRNO(error, r, "cannot make a file for the sandbox's records");
    AUTO_CLOSE int channel = ipc_pair(&fds, "parent");
    for (size_t i = 0; channel >= 0 && r >= 0 && i < COUNT(shared); i++)
        r = ipc_fds_put_copy(&fds, shared[i], ipc_fds_get(&tenant->fds, shared[i]));
    if (channel < 0 || r < 0)
        return ERROR_ERRNO(error, r < 0 ? r : channel, "cannot start a worker");
    r = task_call(zygote, "spawn", NULL, &fds, ZYGOTE_PATIENCE, &answer, error);
    if (r < 0)
        return r;

    log_about(LOG_DEBUG, tenant->owner.sandbox, "started the worker %d",
              (int)json_integer(answer.result, "pid"));
    tenant->obeyed = 0;
    tenant->worker = ipc_server_adopt(take_fd(&channel), worker_methods, on_worker_gone, tenant);
    return ipc_fds_take(&answer.fds, "process");
}

/* Returns once the worker has hung up or has been too slow to obey, or the lease has ended. */
static void watch_worker(Tenant *tenant) {
    uint64_t deadline = NEVER;

    while (tenant->worker && loop_now() < lease_end()) {
        struct pollfd vmm = {tenant->ending ? -1 : ipc_fds_get(&tenant->fds, "process"), POLLIN};
        if (!tenant->ending && tenant->obeyed == tenant->generation)
            deadline = NEVER;
        else if (deadline == NEVER)
            deadline = loop_now() + WORKER_PATIENCE;
        if (task_wait(&vmm, 1, &tenant->changed, MIN_OF(deadline, lease_end())) < 0 &&
            loop_now() >= deadline) {
            log_about(LOG_WARNING, tenant->owner.sandbox, "killing a worker that does not obey");
            return;
        }
        tenant->ending |= vmm.revents != 0;
        tenant_give_orders(tenant);
    }
}

static void run_worker(Tenant *tenant) {
    AUTO_FDS IpcFds fds = {0};
    Error error;

    tenant->has_worker = true;
    AUTO_CLOSE int process = start_worker(tenant, &error);
    if (process < 0) {
        log_about(LOG_WARNING, tenant->owner.sandbox, "%s", error.message);
    } else {
        watch_worker(tenant);
        /* One that has only closed its socket would go on under an old policy. */
        ipc_fds_put_copy(&fds, "process", process);
        task_call(zygote, "kill", NULL, &fds, ZYGOTE_PATIENCE, NULL, &error);
        task_wait_fd(process, POLLIN, loop_now() + ZYGOTE_PATIENCE);
    }
    tenant->has_worker = false;
    on_worker_gone(tenant);
    recording_close(&tenant->worker_records);
}

static void live(void *userdata) {
    AUTO_TENANT Tenant *tenant = userdata;
    struct pollfd fds[] = {{ipc_fds_get(&tenant->fds, "process"), POLLIN},
                           {ipc_fds_get(&tenant->fds, "tcp"), POLLIN},
                           {ipc_fds_get(&tenant->fds, "dns"), POLLIN}};

    while (!tenant->ending && task_wait(fds, COUNT(fds), NULL, NEVER) >= 0 && !fds[0].revents) {
        /* A new worker comes with two empty batches, so it waits as the next batch would. */
        uint64_t wait = tenant->reporting || loop_now() >= lease_end()
                            ? RESTART_INTERVAL
                            : journal_wait(&tenant->owner);
        uint64_t next = loop_now() + (wait ? MIN_OF(wait, SEC) : RESTART_INTERVAL);
        if (!wait)
            run_worker(tenant);
        task_wait(fds, 1, NULL, next);
    }
    LIST_REMOVE(tenant, link);
    tenant->ending = true;
    ipc_fds_done(&tenant->fds);
}

/* Orders */

static int on_expiry(sd_event_source *source, uint64_t now, void *userdata);

/* A timer does not follow the time of day when that is set, so it is never armed for long. */
static void await_expiry(Tenant *tenant) {
    uint64_t expiry = tenant->regime.expiry;

    loop_cancel(&tenant->expiry_timer);
    if (expiry)
        loop_timer(&tenant->expiry_timer, MIN_OF(expiry - MIN_OF(expiry, time_now()), 10 * SEC),
                   on_expiry, tenant);
}

/* Takes the regime. */
static void adopt(Tenant *tenant, Regime *regime) {
    regime_done(&tenant->regime);
    tenant->regime = *regime;
    json_object_object_add(tenant->orders, "generation", json_int(++tenant->generation));
    await_expiry(tenant);
}

/* An approval ends on time even while api is down. The worker too leaves it out when it reads the
 * same orders again. */
static int on_expiry(sd_event_source *source, uint64_t now, void *userdata) {
    Tenant *tenant = userdata;
    Regime regime = {0};

    if (time_now() < tenant->regime.expiry) {
        await_expiry(tenant);
        return 0;
    }
    regime_parse(tenant->orders, &regime, &(Error){0});
    adopt(tenant, &regime);
    event_raise(&tenant->changed);
    return 0;
}

static void cut_off(Tenant *tenant) {
    Regime regime = {0};

    json_object_put(tenant->orders);
    tenant->orders = JSON_PACK({"policy", json_empty()});
    regime_parse(tenant->orders, &regime, &(Error){0});
    adopt(tenant, &regime);
    tenant_give_orders(tenant);
    event_raise(&tenant->changed);
}

void tenants_cut_off(const Watch *watch) {
    Tenant *tenant;

    LIST_FOREACH (tenant, &tenants, link)
        if (tenant->watch == watch)
            cut_off(tenant);
}

/* api's methods */

static int take_orders(Tenant *tenant, IpcCall *call, Error *error) {
    json_object *policy = NULL;
    json_object *credentials = NULL;
    json_object *masked = NULL;
    json_object *guarded = NULL;
    json_object *marked = NULL;
    const char *id = "";
    const char *organisation = "";
    const char *trip = "";
    int64_t sent = 0;
    Regime regime;

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id),
                    FIELD_INTEGER("project", &tenant->owner.project, OPTIONAL, 1, INT64_MAX - 1),
                    FIELD_STRING("organisation", &organisation, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_OBJECT("policy", &policy, REQUIRED, 0, 16),
                    FIELD_STRING("trip", &trip, OPTIONAL, 0, ID_LENGTH),
                    FIELD_INTEGER("sent", &sent, OPTIONAL, 0, BUDGET_BYTES_MAX),
                    FIELD_ARRAY("credentials", &credentials, OPTIONAL, 0, RULES_MAX),
                    FIELD_ARRAY("guarded", &guarded, OPTIONAL, 0, RULES_MAX),
                    FIELD_ARRAY("marked", &marked, OPTIONAL, 0, RULES_MAX),
                    FIELD_ARRAY("masked", &masked, OPTIONAL, 0, RULES_MAX)) < 0 ||
        id_check(id, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *orders = JSON_PACK(
        {"policy", json_object_get(policy)}, {"ceiling", json_object_get(ceiling)},
        {"credentials", json_object_get(credentials)}, {"masked", json_object_get(masked)},
        {"guarded", json_object_get(guarded)}, {"marked", json_object_get(marked)});
    if (regime_parse(orders, &regime, error) < 0)
        return -EINVAL;

    TEXT_COPY(tenant->owner.sandbox, id);
    if (*organisation)
        TEXT_COPY(tenant->owner.organisation, organisation);
    int r = tenant->watch ? 0 : watch_acquire(&tenant->owner, regime.has_tripwires, &tenant->watch);
    watch_catch_up(tenant->watch, trip, sent);
    bool is_barred = r < 0 || watch_has_tripped(tenant->watch);
    json_object_put(tenant->orders);
    tenant->orders = TAKE(orders);
    adopt(tenant, &regime);
    if (is_barred)
        cut_off(tenant);
    if (ipc_fds_get(&call->fds, "credd") >= 0)
        ipc_client_attach(tenant->credd, ipc_fds_take(&call->fds, "credd"));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot make a file for the sandbox's tripwires") : 0;
}

/* A sandbox that has a new VMM may still be listed with the old one, which has ended. */
static Tenant *find(const char *id) {
    Tenant *tenant;

    LIST_FOREACH (tenant, &tenants, link)
        if (streq(tenant->owner.sandbox, id) &&
            poll(&(struct pollfd){ipc_fds_get(&tenant->fds, "process"), POLLIN}, 1, 0) == 0)
            break;
    return tenant;
}

int tenant_attach(IpcCall *call, Error *error) {
    static const char *const needed[] = {"tcp", "dns", "names", "process"};
    AUTO_TENANT Tenant *tenant = NEW(Tenant);

    *tenant = (Tenant){.selftest = -EBADF,
                       .credd = ipc_client_new("credd", NULL),
                       .tally = {on_own_batch, tenant, TALLY_SCALE_MAX, -EBADF},
                       .references = 1};
    for (size_t i = 0; i < COUNT(needed); i++)
        if (ipc_fds_put(&tenant->fds, needed[i], ipc_fds_take(&call->fds, needed[i])) < 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the descriptor %s is missing",
                             needed[i]);
    if (take_orders(tenant, call, error) < 0)
        return -EINVAL;
    if (find(tenant->owner.sandbox))
        return ERROR_SET(error, ERR_CONFLICT, "the sandbox is attached already");

    log_about(LOG_DEBUG, tenant->owner.sandbox, "attached");
    LIST_INSERT_HEAD(&tenants, tenant, link);
    task_start(live, TAKE(tenant));
    ipc_reply(call, NULL, NULL);
    return 0;
}

int tenant_connect_selftest(IpcCall *call, Error *error) {
    Tenant *tenant = find(json_string(call->params, "id"));

    if (!tenant)
        return ERROR_SET(error, ERR_NOT_FOUND, "the sandbox is not attached");
    closep(&tenant->selftest);
    tenant->selftest = ipc_fds_take(&call->fds, "server");
    ipc_reply(call, NULL, NULL);
    return 0;
}

static int update(IpcCall *call, Answer *answer, Error *error) {
    Tenant *found = find(json_string(call->params, "id"));

    if (!found)
        return ERROR_SET(error, ERR_NOT_FOUND, "the sandbox is not attached");
    AUTO_TENANT Tenant *tenant = tenant_ref(found);
    int r = take_orders(tenant, call, error);
    int64_t generation = tenant->generation;

    event_raise(&tenant->changed);
    /* watch_worker() bounds this. */
    while (r >= 0 && tenant->has_worker && tenant->obeyed < generation)
        task_wait(NULL, 0, &tenant->changed, NEVER);
    return r;
}

int tenant_update(IpcCall *call, Error *error) {
    return task_serve(call, update);
}
