/* Samples the guest's usage, so that the host need collect it only now and then. */
#include <time.h>

#include "guest-image/agent/agent.h"

#define INTERVAL_MS (SAMPLE_SECONDS * INT64_C(1000))

static uint64_t samples[SAMPLES_MAX][1 + USAGE_NUMBERS];
static size_t taken;
static uint64_t busy_ms, idle_ms;
static int64_t due; /* in now_ms(), or 0 until the host has asked */
/* The host's time of day less now_ms(). The guest's own clock is its programs' to set. */
static int64_t offset_ms;

void samples_note_clock(void) {
    offset_ms = (int64_t)time(NULL) * 1000 - now_ms();
}

static void take(int64_t time_ms) {
    uint64_t *sample = samples[taken++ % SAMPLES_MAX];
    uint64_t *usage = sample + 1;

    sample[0] = (uint64_t)(time_ms + offset_ms) / 1000;
    usage_read(usage);
    usage[USAGE_CPU_BUSY_MS] -= MIN_OF(busy_ms, usage[USAGE_CPU_BUSY_MS]);
    usage[USAGE_CPU_IDLE_MS] -= MIN_OF(idle_ms, usage[USAGE_CPU_IDLE_MS]);
    busy_ms += usage[USAGE_CPU_BUSY_MS];
    idle_ms += usage[USAGE_CPU_IDLE_MS];
}

void samples_tend(void) {
    if (!due)
        return;
    int64_t late = now_ms() - due;
    if (late >= 0) {
        due += late - late % INTERVAL_MS;
        take(due);
        due += INTERVAL_MS;
    }
    wait_until(due);
}

void samples_put(Frame *request, Buffer *out) {
    uint64_t times[2] = {0};

    frame_take_numbers(request, times, COUNT(times));
    /* A smaller correction could move a sample into its neighbour's five seconds. */
    int64_t offset = (int64_t)times[0] * 1000 - now_ms();
    if (!due || llabs(offset - offset_ms) > 2000)
        offset_ms = offset;
    if (!due) {
        busy_ms = usage_cpu_ms(false);
        idle_ms = usage_cpu_ms(true);
        due = now_ms() + INTERVAL_MS;
    }
    for (size_t i = taken - MIN_OF(taken, SAMPLES_MAX); i < taken; i++)
        if (samples[i % SAMPLES_MAX][0] > times[1])
            frame_put_record(out, FRAME_NUMBERS, samples[i % SAMPLES_MAX], COUNT(samples[0]), NULL);
    frame_put(out, FRAME_DONE, NULL, 0);
}
