/* Whether the host and the project have room for another VM. */
#include "services/api/control/lifecycle/admission.h"

#include "services/api/control/lifecycle/queue.h"
#include "services/api/control/space/space.h"
#include "services/common/daemon.h"

/* Settings change without notice, and so does a waiter's right to hold up others. */
#define REVIEW_INTERVAL SEC

static Queue queue = QUEUE_INITIALIZER(queue);
static uint64_t closed_until, refusals;
static Hardware host;

const Hardware *admission_host(void) {
    if (host.cpus == 0)
        host = hardware_measure();
    return &host;
}

Load default_size(void) {
    const Settings *settings = &this_daemon.settings;

    return (Load){1, (int64_t)settings->sandbox_cpus, (int64_t)(settings->sandbox_memory / MIB),
                  (int64_t)(settings->sandbox_disk / MIB)};
}

int admission_measure_storage(Error *error) {
    AUTO_ANSWER Answer status = {0};

    admission_host();
    int r = daemon_call(VOLUMED, "status", NULL, NULL, &status, error);
    if (r >= 0)
        host.storage_mib = json_integer(status.result, "size_bytes") / (int64_t)MIB;
    return r;
}

bool admission_is_closed(void) {
    return loop_now() < closed_until;
}

int admission_check(Load wanted, Error *error) {
    if (admission_is_closed())
        return ERROR_SET(error, ERR_UNAVAILABLE, "Bulkhead is shutting down on this host");
    return capacity_check(&this_daemon.settings, admission_host(), sandboxes_load(), &wanted,
                          error);
}

static bool fits(const Load *wanted) {
    return admission_check(*wanted, &(Error){0}) >= 0;
}

static int refuse(const Waiter *waiter, Error *error) {
    Error cause = {.message = "other requests came first; try again"};

    refusals++;
    admission_check(waiter->wanted, &cause);
    return ERROR_SET(error, ERR_HOST_BUSY, "%s, as " FULL_FOR_NOW ": %.600s",
                     waiter->queued ? "no room came free on the host within limits.queue_timeout"
                                    : "the host is full, and so is its queue (limits.queue)",
                     cause.message);
}

static int await_turn(const Waiter *waiter, const Machine *machine, uint64_t deadline,
                      Error *error) {
    for (;;) {
        if (machine && machine_check_wanted(machine, error) < 0)
            return -ECANCELED;
        int r = admission_check(waiter->wanted, error);
        if (r < 0 ? !error_is(error, ERR_HOST_BUSY)
                  : queue_next(&queue, fits, loop_now()) == waiter)
            return r;
        if (!waiter->queued || loop_now() >= deadline)
            return refuse(waiter, error);
        task_wait(NULL, 0, sandboxes_room(), MIN_OF(deadline, loop_now() + REVIEW_INTERVAL));
    }
}

/* The machine is that of a sandbox which exists already, or NULL. */
static int await_room(int64_t project_id, Load wanted, const Machine *machine, Error *error) {
    const Settings *settings = &this_daemon.settings;
    Waiter waiter = {project_id, wanted, loop_now() + settings->limits_queue_timeout / 2};

    int r = admission_check(wanted, error);
    if (r < 0 ? !error_is(error, ERR_HOST_BUSY) : queue.length == 0)
        return r;

    queue_join(&queue, &waiter, settings->limits_queue);
    r = await_turn(&waiter, machine, loop_now() + settings->limits_queue_timeout, error);
    if (waiter.queued)
        event_raise(sandboxes_room());
    queue_leave(&queue, &waiter);
    return r;
}

int admission_await(int64_t project_id, Load wanted, Error *error) {
    return await_room(project_id, wanted, NULL, error);
}

Load admission_hold(Load admitted) {
    sandboxes_add_load(admitted, 1);
    return admitted;
}

void admission_release(const Load *held) {
    sandboxes_add_load(*held, -1);
}

/* Requests that have waited for its lock meanwhile have had their wait too. */
static int await_room_for(Sandbox *sandbox, Error *error) {
    bool waited = sandbox->refused_at && loop_now() < sandbox->refused_at + REVIEW_INTERVAL;

    if (waited && admission_check(sandbox->size, error) < 0)
        return -EBUSY;
    int r = await_room(sandbox->project_id, sandbox->size, &sandbox->machine, error);
    sandbox->refused_at = r < 0 ? loop_now() : 0;
    return r;
}

int admission_readmit(Sandbox *sandbox, Reservation *quota, Error *error) {
    *quota = (Reservation){sandbox->project_id, 0, sandbox->size.cpus, sandbox->size.memory_mib};
    SpaceNeeded need = {sandbox_occupies(sandbox) ? 0 : sandbox->size.memory_mib, .starts_vm = true,
                        .graceful = true};

    TEXT_COPY(quota->owner, sandbox->row.owner);
    if (quota_reserve(quota, error) < 0 || space_check(sandbox->project_id, need, error) < 0 ||
        (!sandbox_occupies(sandbox) && await_room_for(sandbox, error) < 0) ||
        space_check_now(sandbox->project_id, need, error) < 0)
        return -EINVAL;
    sandbox_set_admitted(sandbox, true);
    return 0;
}

static int64_t growth(int64_t from, int64_t to) {
    return to - MIN_OF(from, to);
}

int admission_resize(const Sandbox *sandbox, Load size, Reservation *quota, Load *ret,
                     Error *error) {
    const Load held = sandbox_occupies(sandbox) ? sandbox->size : (Load){0};
    const Load more = {1 - held.sandboxes, growth(held.cpus, size.cpus),
                       growth(held.memory_mib, size.memory_mib),
                       growth(held.disk_mib, size.disk_mib)};
    SpaceNeeded need = {more.memory_mib, .starts_vm = true, .graceful = true};

    *quota = (Reservation){sandbox->project_id, 0, more.cpus, more.memory_mib};
    TEXT_COPY(quota->owner, sandbox->row.owner);
    if (quota_reserve(quota, error) < 0 || space_check(sandbox->project_id, need, error) < 0)
        return -EINVAL;
    Load others = *sandboxes_load();
    load_add(&others, held, -1);
    if (admission_check((Load){0}, error) < 0 && !error_is(error, ERR_HOST_BUSY))
        return -EBUSY;
    if (capacity_check(&this_daemon.settings, admission_host(), &others, &size, error) < 0)
        return -EBUSY;
    *ret = admission_hold(more);
    return 0;
}

void admission_close(uint64_t until) {
    closed_until = until;
    event_raise(sandboxes_room());
}

size_t admission_waiting(void) {
    return queue.length;
}

uint64_t admission_refusals(void) {
    return refusals;
}
