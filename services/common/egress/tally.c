/* Gathers one sandbox's decisions into batches of bounded size. */
#include "services/common/egress/tally.h"

#include "services/common/buffer.h"

/* With one more record of the greatest size, a batch still fits in a message. */
#define BATCH_BYTES (48 * KIB)
#define TEXT_MAX 300

typedef struct TallyEntry {
    char *key;
    size_t key_size;
    json_object *record;
    int64_t count;
} TallyEntry;

/* A query may hold a token, so it is never recorded. */
static size_t path_length(const char *target) {
    return MIN_OF(strcspn(target, "?"), TEXT_MAX);
}

static json_object *clean(const char *text, size_t length) {
    char copy[TEXT_MAX + 1];

    if (!text)
        return NULL;
    text_copy(copy, length + 1, text);
    text_sanitize(copy);
    return json_str(copy);
}

static json_object *describe(const Decision *decision) {
    const char *target = decision->target;

    return JSON_PACK(
        {"kind", json_str(decision->kind)}, {"allowed", json_boolean(decision->allowed)},
        {"host", clean(decision->host, TEXT_MAX)},
        {"port", decision->port ? json_int(decision->port) : NULL},
        {"scheme", clean(decision->scheme, 8)}, {"method", clean(decision->method, 24)},
        {"path", clean(target, target ? path_length(target) : 0)},
        {"address", clean(decision->address, 48)}, {"rule", clean(decision->rule, TEXT_MAX)},
        {"reason", clean(decision->reason, TEXT_MAX)});
}

int decision_parse(json_object *record, Decision *ret, Error *error) {
    static const char *const kinds[] = {"lookup", "connection", "request"};
    Decision decision = {.kind = ""};

    if (!json_object_is_type(record, json_type_object))
        return ERROR_SET(error, "invalid_argument", "a record must be an object");
    if (JSON_UNPACK(record, error, FIELD_STRING("kind", &decision.kind, REQUIRED, 1, 16),
                    FIELD_BOOLEAN("allowed", &decision.allowed, REQUIRED),
                    FIELD_STRING("host", &decision.host, OPTIONAL, 0, TEXT_MAX),
                    FIELD_INTEGER("port", &decision.port, OPTIONAL, 1, UINT16_MAX),
                    FIELD_STRING("scheme", &decision.scheme, OPTIONAL, 0, 8),
                    FIELD_STRING("method", &decision.method, OPTIONAL, 0, 24),
                    FIELD_STRING("path", &decision.target, OPTIONAL, 0, TEXT_MAX),
                    FIELD_STRING("rule", &decision.rule, OPTIONAL, 0, TEXT_MAX),
                    FIELD_STRING("reason", &decision.reason, REQUIRED, 0, TEXT_MAX),
                    FIELD_INTEGER("count", &decision.count, REQUIRED, 1, INT32_MAX)) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (streq(kinds[i], decision.kind)) {
            *ret = decision;
            return 0;
        }
    return ERROR_SET(error, "invalid_argument", "a worker makes no record of that kind");
}

json_object *tally_take(Tally *tally) {
    json_object *records = json_array();

    for (TallyEntry *entry = tally->entries; tally->count > 0; entry++, tally->count--) {
        json_object_object_add(entry->record, "count", json_int(entry->count));
        json_object_array_add(records, entry->record);
        free(entry->key);
    }
    if (tally->uncounted > 0)
        json_object_array_add(
            records, JSON_PACK({"kind", json_str("connection")}, {"allowed", json_boolean(false)},
                               {"reason", json_str("too many different attempts to record")},
                               {"count", json_int(MIN_OF(tally->uncounted, INT32_MAX))}));
    free(TAKE(tally->entries));
    tally->bytes = 0;
    tally->uncounted = 0;
    return records;
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Tally *tally = userdata;

    tally->delivering = true;
    tally->delivered_at = loop_now();
    tally->deliver(tally_take(tally), tally->userdata);
    return 0;
}

static void schedule(Tally *tally) {
    uint64_t due = tally->delivered_at + TALLY_INTERVAL;
    uint64_t now = loop_now();

    if (!tally->delivering && tally->count > 0)
        loop_timer(&tally->timer, due > now ? due - now : 0, on_timer, tally);
}

void tally_resume(Tally *tally) {
    tally->delivering = false;
    schedule(tally);
}

static void put_text(Buffer *key, const char *text, size_t most) {
    buffer_append(key, text, text ? strnlen(text, most) : 0);
    buffer_append(key, "", 1);
}

/* The entry for the decision, which is new if there is room for that many halves of a batch. */
static TallyEntry *find(Tally *tally, const Decision *decision, size_t halves) {
    static Buffer key;
    const char *texts[] = {decision->method,  decision->host, decision->kind,  decision->scheme,
                           decision->address, decision->rule, decision->reason};

    buffer_consume(&key, key.size);
    put_text(&key, decision->target, decision->target ? path_length(decision->target) : 0);
    buffer_append(&key, &decision->port, sizeof(decision->port));
    buffer_append(&key, &decision->allowed, sizeof(decision->allowed));
    for (size_t i = 0; i < COUNT(texts); i++)
        put_text(&key, texts[i], TEXT_MAX);
    for (size_t i = tally->count; i-- > 0;)
        if (tally->entries[i].key_size == key.size &&
            memcmp(tally->entries[i].key, key.data, key.size) == 0)
            return &tally->entries[i];
    if (2 * tally->count >= halves * tally->scale * TALLY_RECORDS ||
        2 * tally->bytes >= halves * tally->scale * BATCH_BYTES)
        return NULL;

    tally->entries = must(reallocarray(tally->entries, tally->count + 1, sizeof(TallyEntry)));
    TallyEntry *entry = &tally->entries[tally->count++];
    *entry = (TallyEntry){memcpy(must(malloc(key.size)), key.data, key.size), key.size,
                          describe(decision)};
    tally->bytes += strlen(json_text(entry->record)) + 24;
    if (tally->count == 1)
        schedule(tally);
    return entry;
}

bool tally_add(Tally *tally, const Decision *decision) {
    int64_t count = decision->count ? decision->count : 1;
    Decision coarse = *decision;

    coarse.target = NULL;
    TallyEntry *entry = find(tally, decision, 1);
    if (!entry)
        entry = find(tally, &coarse, 2);
    if (entry)
        entry->count = MIN_OF(entry->count + count, INT32_MAX);
    else
        tally->uncounted = MIN_OF(tally->uncounted + count, INT32_MAX);
    return entry;
}

void tally_done(Tally *tally) {
    json_object_put(tally_take(tally));
    loop_cancel(&tally->timer);
}
