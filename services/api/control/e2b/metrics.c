/* Collects the samples of the E2B API's running sandboxes, and answers for their metrics. */
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/requests/delegation.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/history.h"

#define COLLECT_INTERVAL (60 * SEC)
#define COLLECTORS_MAX 16
/* For a guest whose samples a client has asked for. */
#define PATIENCE (30 * SEC)
#define SANDBOXES_MAX 100
#define MINUTE INT64_C(60)
#define HOUR (60 * MINUTE)

static size_t collectors;

static void collect(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;
    bool has_begun = sandbox->samples.began_at;

    sandbox->samples.began_at = has_begun ? sandbox->samples.began_at : loop_now();
    history_collect(sandbox, has_begun, COLLECT_PATIENCE, &(Error){0});
    collectors--;
}

/* A guest that has just booted takes no samples until it has been asked for some. */
static bool is_due(const Sandbox *sandbox) {
    return sandbox->row.e2b && sandbox->state == STATE_RUNNING && !sandbox->removed &&
           !sandbox->lock.held &&
           (!sandbox->samples.asked_at ||
            sandbox->samples.launches != (int64_t)sandbox->machine.launches ||
            loop_now() - sandbox->samples.asked_at >= COLLECT_INTERVAL);
}

static void keep_collecting(void *userdata) {
    for (;; task_sleep(SEC)) {
        AUTO_SANDBOXES Sandboxes all = sandboxes_all();

        for (size_t i = 0; i < all.count; i++) {
            Sandbox *sandbox = all.items[i];
            while (collectors >= COLLECTORS_MAX)
                task_sleep(50 * MSEC);
            if (!is_due(sandbox))
                continue;
            sandbox->samples.asked_at = loop_now();
            if (sandbox->samples.launches != (int64_t)sandbox->machine.launches)
                sandbox->samples.newest = 0;
            sandbox->samples.launches = (int64_t)sandbox->machine.launches;
            collectors++;
            task_start(collect, sandbox_ref(sandbox));
        }
    }
}

void e2b_metrics_start(void) {
    task_start(keep_collecting, NULL);
}

/* So that the answer ends with the present. What is stored is of use even if the guest is silent.
 */
static void catch_up(int64_t project_id, const char *id, uint64_t patience) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    Error ignored;

    if (sandbox_find(project_id, id, &sandbox, &ignored) >= 0 && !sandbox->lock.held)
        history_collect(sandbox, true, patience, &ignored);
}

static json_object *per_cent(int64_t hundredths) {
    return must(json_object_new_double((double)hundredths / 100));
}

static json_object *with_per_cent(json_object *metric) {
    json_object_object_add(metric, "cpuUsedPct", per_cent(json_integer(metric, "cpuUsedPct")));
    return metric;
}

/* As with E2B, a longer span has fewer points. */
static int64_t step_for(int64_t span) {
    return span < HOUR            ? 5
           : span < 6 * HOUR      ? 30
           : span < 12 * HOUR     ? MINUTE
           : span < 24 * HOUR     ? 2 * MINUTE
           : span < HOUR * 24 * 7 ? 5 * MINUTE
                                  : 15 * MINUTE;
}

int e2b_metrics(Request *request, Error *error) {
    int64_t project_id = 0;
    const char *id = request->ids[0];
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_JSON json_object *range = NULL;
    json_object *metrics = NULL;
    const char *texts[2] = {0};

    if (QUERY_UNPACK(request, error, FIELD_STRING("start", &texts[0], OPTIONAL, 1, 20),
                     FIELD_STRING("end", &texts[1], OPTIONAL, 1, 20)) < 0 ||
        request_project_of(request, id, &project_id, error) < 0)
        return -EINVAL;
    catch_up(project_id, id, PATIENCE);
    if (db_usage_range(project_id, id, &range, error) < 0)
        return -EIO;

    uint64_t start = (uint64_t)json_integer(range, "first");
    uint64_t end = (uint64_t)json_integer(range, "last");
    /* The samples outlive their sandbox. */
    if ((end == 0 && sandbox_find(project_id, id, &sandbox, error) < 0) ||
        query_number("start", texts[0], INT64_MAX, &start, error) < 0 ||
        query_number("end", texts[1], INT64_MAX, &end, error) < 0 ||
        db_usage_list(project_id, id, (int64_t)start, (int64_t)end,
                      step_for((int64_t)end - (int64_t)start), &metrics, error) < 0)
        return -EINVAL;
    JSON_FOREACH(metric, metrics) {
        with_per_cent(metric);
    }
    return respond_json(request, 200, metrics);
}

typedef struct Several {
    int64_t project_id;
    json_object *ids;
} Several;

static const char *text_at(json_object *array, size_t index) {
    return json_object_get_string(json_object_array_get_idx(array, index));
}

static void catch_up_one(size_t index, void *userdata) {
    const Several *several = userdata;

    catch_up(several->project_id, text_at(several->ids, index), COLLECT_PATIENCE);
}

/* The answer names each sandbox as the request did, perhaps by a long id. */
int e2b_metrics_of_several(Request *request, Error *error) {
    AUTO_JSON json_object *given = NULL;
    AUTO_JSON json_object *ids = json_array();
    AUTO_JSON json_object *latest = NULL;
    const char *list = "";

    if (QUERY_UNPACK(request, error, FIELD_STRING("sandbox_ids", &list, REQUIRED, 1, 16 * KIB)) < 0)
        return -EINVAL;
    given = json_split(list, ",");
    if (json_length(given) > SANDBOXES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"sandbox_ids\" may have %d ids",
                         SANDBOXES_MAX);
    JSON_FOREACH(each, given) {
        AUTO_FREE char *id = must(strdup(json_object_get_string(each)));
        id_shorten(id);
        json_object_array_add(ids, json_str(id_is_valid(id) ? id : ""));
    }
    Several several = {request->caller.project.id, ids};
    task_each(json_length(ids), COLLECTORS_MAX, catch_up_one, &several);
    if (db_usage_latest(several.project_id, ids, &latest, error) < 0 ||
        rows_keep_visible(&request->caller, latest, "sandbox", error) < 0)
        return -EIO;

    json_object *by_id = json_empty();
    JSON_FOREACH(metric, latest) {
        for (size_t i = 0; i < json_length(ids); i++)
            if (streq(text_at(ids, i), json_string(metric, "sandbox")))
                json_object_object_add(by_id, text_at(given, i), json_object_get(metric));
        json_object_object_del(with_per_cent(metric), "sandbox");
        json_object_object_del(metric, "owner");
    }
    return respond_json(request, 200, JSON_PACK({"sandboxes", by_id}));
}

int envd_metrics(Request *request, Error *error) {
    int64_t sample[SAMPLE_FIELDS] = {0};

    if (request_wake(request, error) < 0 || history_measure(request->sandbox, sample, error) < 0)
        return -EIO;
    return respond_json(
        request, 200,
        JSON_PACK({"ts", json_int(sample[SAMPLE_TIME])},
                  {"cpu_count", json_int(request->sandbox->row.cpus)},
                  {"cpu_used_pct", per_cent(sample[SAMPLE_CPU_HUNDREDTHS])},
                  {"mem_total", json_int(sample[SAMPLE_MEMORY_TOTAL])},
                  {"mem_used", json_int(sample[SAMPLE_MEMORY_USED])},
                  {"mem_cache", json_int(sample[SAMPLE_MEMORY_CACHE])},
                  {"mem_total_mib", json_int(sample[SAMPLE_MEMORY_TOTAL] / (int64_t)MIB)},
                  {"mem_used_mib", json_int(sample[SAMPLE_MEMORY_USED] / (int64_t)MIB)},
                  {"disk_used", json_int(sample[SAMPLE_DISK_USED])},
                  {"disk_total", json_int(sample[SAMPLE_DISK_TOTAL])}));
}
