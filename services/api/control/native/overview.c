/* Counts a project's sandboxes, and what they have done over time, as far as the caller sees them.
 */
#include "services/api/control/native/native.h"
#include "services/api/control/native/record_merge.h"
#include "services/api/store/audit.h"
#include "services/api/store/sandboxes.h"

#define STEPS_MAX 200
#define STEP_SECONDS_MAX (31 * UINT64_C(86400))

static const char *viewer_of(const Caller *caller) {
    return caller->rights.oversees ? NULL : caller->user;
}

int route_summary(Request *request, Error *error) {
    json_object *states = NULL;

    int r =
        db_sandboxes_count(request->caller.project.id, viewer_of(&request->caller), &states, error);
    return r < 0 ? r : respond_json(request, 200, JSON_PACK({"states", states}));
}

typedef struct Tally {
    uint64_t start, step; /* in microseconds */
    char since[TIME_TEXT_SIZE];
    json_object *steps;
} Tally;

/* What has no step is from a clock that runs ahead. */
static void add(const Tally *tally, uint64_t index, const char *name, int64_t count) {
    json_object *step = json_object_array_get_idx(tally->steps, index);

    if (step)
        json_object_object_add(step, name, json_int(json_integer(step, name) + count));
}

static int tally_egress(const Caller *caller, const Tally *tally, Error *error) {
    AUTO_JSON json_object *rows = NULL;

    if (db_egress_tally(caller->project.id, viewer_of(caller), tally->since,
                        (int64_t)(tally->step / SEC), &rows, error) < 0)
        return -EIO;
    JSON_FOREACH(row, rows) {
        add(tally, (uint64_t)json_integer(row, "step"), "allowed", json_integer(row, "allowed"));
        add(tally, (uint64_t)json_integer(row, "step"), "denied", json_integer(row, "denied"));
    }
    return 0;
}

static int tally_secrets(Merge *merge, const Tally *tally, Error *error) {
    RecordKind kind = RECORD_SECRET;
    json_object *record = NULL;
    uint64_t time = 0;
    int r;

    while ((r = merge_next(merge, &kind, &record, error)) > 0 || r == -EAGAIN)
        if (r > 0 && streq(json_string(record, "event"), "use") &&
            streq(json_string(record, "result"), "ok") &&
            time_parse(json_string(record, "time"), &time, error) >= 0)
            add(tally, (time - tally->start) / tally->step, "secret_uses",
                json_member(record, "count") ? json_integer(record, "count") : 1);
    return r;
}

int route_activity(Request *request, Error *error) {
    AUTO_JSON json_object *steps = json_array();
    const char *texts[] = {"24", "3600"};
    AUTO_MERGE Merge merge = {0};
    char time[TIME_TEXT_SIZE];
    uint64_t seconds = 0;
    uint64_t count = 0;

    if (QUERY_UNPACK(request, error, FIELD_STRING("steps", &texts[0], OPTIONAL, 1, 20),
                     FIELD_STRING("step_seconds", &texts[1], OPTIONAL, 1, 20)) < 0 ||
        query_number("steps", texts[0], STEPS_MAX, &count, error) < 0 ||
        query_number("step_seconds", texts[1], STEP_SECONDS_MAX, &seconds, error) < 0)
        return -EINVAL;
    if (count == 0 || seconds == 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"steps\" and \"step_seconds\" must be at least 1");

    Tally tally = {.step = seconds * SEC, .steps = steps};
    tally.start = (time_now() / tally.step + 1 - count) * tally.step;
    time_format(tally.start, tally.since);
    for (uint64_t i = 0; i < count; i++)
        json_object_array_add(
            steps, JSON_PACK({"time", json_str(time_format(tally.start + i * tally.step, time))},
                             {"allowed", json_int(0)}, {"denied", json_int(0)},
                             {"secret_uses", json_int(0)}));
    if (tally_egress(&request->caller, &tally, error) < 0 ||
        merge_open(&merge, request, &(MergeOptions){"secret", .since = tally.since}, error) < 0 ||
        merge_begin_round(&merge, error) < 0)
        return -EIO;
    int r = tally_secrets(&merge, &tally, error);
    if (r < 0)
        return r == -ECANCELED ? 0 : r;
    return respond_json(request, 200,
                        JSON_PACK({"steps", TAKE(steps)}, {"missing", merge_missing(&merge)}));
}
