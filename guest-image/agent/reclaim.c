/* Drops a quiet guest's page cache, so that its balloon can hand that memory back to the host. The
 * host caches the disk too, and can take those pages back whenever it needs them. */
#include "guest-image/agent/agent.h"

#define INTERVAL_MS 15000
#define QUIET_INTERVALS 4
#define CPU_PERCENT_OF_WORK 3
#define GROWTH_MIN (32 * MIB)
/* The kernel reports only free runs of 2 MiB, and a dropped cache leaves many shorter ones. Those
 * of 32 KiB are worth reporting while nothing is about to use them again. */
#define REPORTING_ORDER "/sys/module/page_reporting/parameters/page_reporting_order"
#define QUIET_ORDER "3"

static int64_t due_at;
static uint64_t busy_ms;
static unsigned quiet;
static bool dropping; /* in the last interval, which that has kept busy */
static uint64_t least_cache = UINT64_MAX;
static uint64_t saved_cache;
static char *usual_order; /* while the quiet one is set */

void reclaim_note_saved(void) {
    saved_cache = usage_unmapped_cache();
}

/* What it began with costs the host nothing, since all sandboxes from that snapshot share it. */
void reclaim_note_shared(void) {
    least_cache = saved_cache;
}

static void restore_order(void) {
    AUTO_FREE char *order = TAKE(usual_order);

    if (order)
        put_file(REPORTING_ORDER, order);
}

static void drop_cache(void) {
    if (!usual_order)
        usual_order = get_file(REPORTING_ORDER);
    put_file(REPORTING_ORDER, QUIET_ORDER);
    /* It may take seconds, during which PID 1 has to answer. */
    if (fork() != 0)
        return;
    close_range(STDERR_FILENO + 1, ~0U, 0);
    put_file("/proc/sys/vm/drop_caches", "3");
    _exit(EXIT_SUCCESS);
}

void reclaim_tend(void) {
    if (now_ms() >= due_at) {
        uint64_t busy = usage_cpu_ms(false);
        uint64_t cache = usage_unmapped_cache();

        quiet = busy - busy_ms < INTERVAL_MS * CPU_PERCENT_OF_WORK / 100 ? quiet + 1 : 0;
        busy_ms = busy;
        least_cache = MIN_OF(least_cache, cache);
        if (quiet == 0 && !dropping)
            restore_order();
        dropping = quiet >= QUIET_INTERVALS && cache - least_cache >= GROWTH_MIN;
        if (dropping) {
            drop_cache();
            /* What could not be dropped is not tried again. */
            least_cache = UINT64_MAX;
        }
        due_at = now_ms() + INTERVAL_MS;
    }
    wait_until(due_at);
}
