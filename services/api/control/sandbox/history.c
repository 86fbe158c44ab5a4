/* Collects a guest's samples of its usage. */
#include "services/api/control/sandbox/history.h"

#include "services/api/control/sandbox/guest.h"
#include "services/api/wire/json.h"
#include "services/common/clock.h"

/* Of any number, so that sums and products have room. */
#define VALUE_MAX (INT64_C(1) << 48)

bool sample_parse(json_object *given, int64_t now, int64_t ret[static SAMPLE_FIELDS]) {
    int64_t numbers[1 + USAGE_NUMBERS];
    const int64_t *usage = numbers + 1;

    if (json_length(given) != COUNT(numbers))
        return false;
    for (size_t i = 0; i < COUNT(numbers); i++) {
        numbers[i] = json_object_get_int64(json_object_array_get_idx(given, i));
        if (numbers[i] < 0 || numbers[i] > VALUE_MAX)
            return false;
    }
    if (numbers[0] > now)
        return false;

    int64_t busy = usage[USAGE_CPU_BUSY_MS];
    ret[SAMPLE_TIME] = numbers[0];
    ret[SAMPLE_CPU_HUNDREDTHS] = busy ? 10000 * busy / (busy + usage[USAGE_CPU_IDLE_MS]) : 0;
    ret[SAMPLE_MEMORY_USED] = usage[USAGE_MEMORY_USED];
    ret[SAMPLE_MEMORY_CACHE] = usage[USAGE_MEMORY_CACHE];
    ret[SAMPLE_MEMORY_TOTAL] = usage[USAGE_MEMORY_TOTAL];
    ret[SAMPLE_DISK_USED] = usage[USAGE_DISK_USED];
    ret[SAMPLE_DISK_TOTAL] = usage[USAGE_DISK_TOTAL];
    return true;
}

static int64_t seconds_now(void) {
    return (int64_t)(time_now() / SEC);
}

static int ask(Sandbox *sandbox, int64_t after, bool present, uint64_t patience, json_object **ret,
               Error *error) {
    return guest_ask(&sandbox->machine, "samples",
                     JSON_PACK({"now", json_int(seconds_now())}, {"after", json_int(after)},
                               {"present", json_boolean(present)}),
                     patience, ret, error);
}

int history_collect(Sandbox *sandbox, bool present, uint64_t patience, Error *error) {
    AUTO_JSON json_object *fresh = json_array();
    AUTO_JSON json_object *result = NULL;
    int64_t newest = sandbox->samples.newest;
    int64_t sample[SAMPLE_FIELDS];

    if (sandbox->state != STATE_RUNNING || sandbox_is_quarantined(sandbox) ||
        seconds_now() - newest < SAMPLE_SECONDS)
        return 0;
    if (ask(sandbox, newest, present, patience, &result, error) < 0)
        return -EIO;
    /* An agent keeps none that are older, so a guest cannot make up time in which it did not run.
     */
    int64_t oldest = seconds_now() - (int64_t)SAMPLES_MAX * SAMPLE_SECONDS;
    JSON_FOREACH(given, json_member(result, "samples")) {
        if (!sample_parse(given, seconds_now(), sample) || sample[SAMPLE_TIME] <= newest ||
            sample[SAMPLE_TIME] < oldest)
            continue;
        json_object *numbers = json_array();
        for (size_t i = 0; i < COUNT(sample); i++)
            json_object_array_add(numbers, json_int(sample[i]));
        json_object_array_add(fresh, numbers);
        newest = sample[SAMPLE_TIME];
    }
    if (json_length(fresh) > 0 &&
        db_usage_add(sandbox->machine.id, fresh, SAMPLE_SECONDS, error) < 0)
        return -EIO;
    sandbox->samples.newest = newest;
    return 0;
}

void history_flush(Sandbox *sandbox) {
    uint64_t began = sandbox->samples.began_at;

    if (began && loop_now() - began >= SAMPLE_SECONDS * SEC)
        history_collect(sandbox, false, COLLECT_PATIENCE, &(Error){0});
}

int history_measure(Sandbox *sandbox, int64_t ret[static SAMPLE_FIELDS], Error *error) {
    AUTO_JSON json_object *result = NULL;

    if (ask(sandbox, INT64_MAX, true, AGENT_PATIENCE, &result, error) < 0)
        return -EIO;
    json_object *samples = json_member(result, "samples");
    return json_length(samples) > 0 &&
                   sample_parse(json_object_array_get_idx(samples, 0), seconds_now(), ret)
               ? 0
               : ERROR_SET(error, ERR_GUEST_FAILED, "the guest's account of its usage is absurd");
}
