/* The guest's use of its CPUs, memory, disk and network. */
#include <sys/statvfs.h>

#include "guest-image/agent/command.h"

static uint64_t kib_field(const char *text, const char *label) {
    const char *at = strstr(text, label);

    return at ? strtoull(at + strlen(label), NULL, 10) * KIB : 0;
}

uint64_t usage_cpu_ms(bool idle) {
    AUTO_FREE char *times = get_file("/proc/stat");
    char *at = times + strcspn(times, " ");
    uint64_t ticks = 0;

    /* user, nice, system, idle, iowait, irq and softirq */
    for (int i = 0; i < 7; i++)
        ticks += strtoull(at, &at, 10) * ((i == 3 || i == 4) == idle);
    return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

uint64_t usage_unmapped_cache(void) {
    AUTO_FREE char *memory = get_file("/proc/meminfo");
    uint64_t cache = kib_field(memory, "Active(file):") + kib_field(memory, "Inactive(file):");

    return cache - MIN_OF(cache, kib_field(memory, "\nMapped:"));
}

void usage_read(uint64_t ret[static USAGE_NUMBERS]) {
    AUTO_FREE char *memory = get_file("/proc/meminfo");
    struct statvfs disk = {0};

    ret[USAGE_CPU_BUSY_MS] = usage_cpu_ms(false);
    ret[USAGE_CPU_IDLE_MS] = usage_cpu_ms(true);
    ret[USAGE_MEMORY_TOTAL] = kib_field(memory, "MemTotal:");
    ret[USAGE_MEMORY_USED] = ret[USAGE_MEMORY_TOTAL] - kib_field(memory, "MemAvailable:");
    ret[USAGE_MEMORY_CACHE] = kib_field(memory, "\nCached:");
    statvfs("/", &disk);
    ret[USAGE_DISK_TOTAL] = disk.f_blocks * disk.f_frsize;
    ret[USAGE_DISK_USED] = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
}

void usage_put(Buffer *out) {
    AUTO_FREE char *sent = get_file("/sys/class/net/eth0/statistics/tx_bytes");
    uint64_t usage[USAGE_NUMBERS + ACTIVITY_NUMBERS] = {0};

    usage_read(usage);
    usage[USAGE_NUMBERS + ACTIVITY_NETWORK_BYTES] = strtoull(sent, NULL, 10);
    usage[USAGE_NUMBERS + ACTIVITY_JOBS] = commands_count_jobs();
    frame_put_record(out, FRAME_NUMBERS, usage, COUNT(usage), NULL);
}
