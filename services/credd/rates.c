/* The counts behind the limits on how often secrets are used. Their file is {"format", "counts"},
 * with the "rate" and "full_at" of each, by the time of day. */
#include "services/credd/rates.h"

#include "services/common/bucket.h"
#include "services/common/clock.h"
#include "services/common/files.h"
#include "services/common/task.h"
#include "services/credd/durable.h"

#define FILE_NAME "rates"
#define FORMAT 1
#define FILE_MAX (64 * MIB)
#define MINUTE (60 * SEC)

static int home = -EBADF;
static json_object *counts;
static bool unsaved;
static Event changed;

/* A clock that is set back must not use the limit up for longer than its minute. */
static Bucket bucket_of(Rate rate, uint64_t now) {
    json_object *count = json_member(counts, rate.name);
    uint64_t full_at = (uint64_t)json_integer(count, "full_at");

    if ((uint64_t)json_integer(count, "rate") != rate.per_minute ||
        full_at / 1000 > now + 2 * MINUTE)
        return (Bucket){0};
    return (Bucket){full_at};
}

uint64_t rate_wait(Rate rate) {
    uint64_t now = time_now();

    if (!rate.per_minute)
        return 0;
    const Bucket bucket = bucket_of(rate, now);
    return bucket_wait(&bucket, rate.per_minute, MINUTE, now);
}

void rate_take(Rate rate) {
    uint64_t now = time_now();

    if (!rate.per_minute)
        return;
    Bucket bucket = bucket_of(rate, now);
    bucket_take(&bucket, rate.per_minute, MINUTE, now);
    json_object_object_add(counts, rate.name,
                           JSON_PACK({"rate", json_int((int64_t)rate.per_minute)},
                                     {"full_at", json_int((int64_t)bucket.full_at)}));
    unsaved = true;
    event_raise(&changed);
}

/* It is allocated. Counts that have run out are dropped. */
static char *describe(void) {
    json_object *kept = json_empty();

    json_object_object_foreach (counts, name, count)
        if ((uint64_t)json_integer(count, "full_at") / 1000 > time_now())
            json_object_object_add(kept, name, json_object_get(count));
    json_object_put(counts);
    counts = kept;
    unsaved = false;
    return text_format("{\"format\":%d,\"counts\":%s}", FORMAT, json_text(counts));
}

static void write_file(void *text) {
    file_replace(home, FILE_NAME, text, 0600);
}

void rates_save(void) {
    AUTO_FREE char *text = unsaved ? describe() : NULL;

    if (text)
        write_file(text);
}

static void keep_saving(void *userdata) {
    for (;; task_sleep(SEC)) {
        if (!unsaved)
            task_wait(NULL, 0, &changed, NEVER);
        AUTO_FREE char *text = describe();
        task_offload(write_file, text);
    }
}

void rates_start(int directory) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_JSON json_object *saved = NULL;

    home = directory;
    counts = json_empty();
    if (durable_read(directory, FILE_NAME, FILE_MAX, &text) >= 0 &&
        json_parse_object(text.data, text.size, &saved, &(Error){0}) >= 0 &&
        json_integer(saved, "format") == FORMAT &&
        json_object_is_type(json_member(saved, "counts"), json_type_object))
        json_merge(counts, json_member(saved, "counts"));
    task_start(keep_saving, NULL);
}
