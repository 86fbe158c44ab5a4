/* Whether the host and the project have room for another VM. */
#include "services/api/lifecycle/admission.h"

#include "services/common/daemon.h"

static uint64_t closed_until;

const Hardware *admission_host(void) {
    static Hardware host;

    if (host.cpus == 0)
        host = hardware_measure();
    return &host;
}

int admission_check(int64_t cpus, int64_t memory_mib, Error *error) {
    if (loop_now() < closed_until)
        return ERROR_SET(error, "unavailable", "Bulkhead is shutting down on this host");
    return capacity_check(&this_daemon.settings, admission_host(), sandboxes_load(),
                          &(Hardware){(uint64_t)cpus, (uint64_t)memory_mib}, error);
}

int admission_readmit(Sandbox *sandbox, Reservation *quota, Error *error) {
    *quota = (Reservation){sandbox->project_id, 0, json_integer(sandbox->record, "cpus"),
                           sandbox->memory_mib};

    if (quota_reserve(quota, error) < 0 ||
        (!sandbox_occupies(sandbox) && admission_check(quota->cpus, quota->memory_mib, error) < 0))
        return -EINVAL;
    sandbox_set_admitted(sandbox, true);
    return 0;
}

void admission_close(uint64_t until) {
    closed_until = until;
}
