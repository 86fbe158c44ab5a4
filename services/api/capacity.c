/* Decides whether the host has room for one more sandbox. */
#include "services/api/capacity.h"

#include <inttypes.h>

Hardware hardware_measure(void) {
    return (Hardware){(uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
                      (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / MIB};
}

int capacity_check(const Settings *settings, const Hardware *host, const Load *load,
                   const Hardware *wanted, Error *error) {
    uint64_t memory = settings->limits_memory ? settings->limits_memory / MIB : host->memory_mib;

    if (wanted->cpus > host->cpus)
        return ERROR_SET(error, "no_capacity",
                         "the sandbox asks for %" PRIu64 " CPUs, and the host has %" PRIu64,
                         wanted->cpus, host->cpus);
    if (load->sandboxes >= settings->limits_sandboxes)
        return ERROR_SET(error, "no_capacity",
                         "the host runs as many sandboxes as limits.sandboxes allows (%" PRIu64
                         "); delete one, or raise the limit",
                         settings->limits_sandboxes);
    if (load->memory_mib + wanted->memory_mib > memory)
        return ERROR_SET(error, "no_capacity",
                         "the sandbox asks for %" PRIu64 " MiB of memory, and %" PRIu64
                         " of %" PRIu64 " MiB are free; ask for less, delete a sandbox, or raise "
                         "limits.memory",
                         wanted->memory_mib, memory - MIN_OF(memory, load->memory_mib), memory);
    return 0;
}
