/* Gathers one sandbox's decisions into batches of bounded size. */
#include "services/common/egress/tally.h"

#include <sys/mman.h>

#include "services/common/buffer.h"
#include "services/common/id.h"

/* The file begins with MAGIC, and then has two places of PLACE_BYTES. A place is a row of records,
 * each a Head and its JSON, padded. The row ends before a Head of zeroes or of another batch. */
#define MAGIC "bulkhead tally 1"
#define MAGIC_BYTES (sizeof(MAGIC) - 1)
#define BATCH_BYTES (48 * KIB)
/* Also for the record that fills a batch, and the one that counts what came later. */
#define PLACE_BYTES (TALLY_SCALE_MAX * BATCH_BYTES + 8 * KIB)
#define TEXT_MAX 300

/* It never spans two pages, so a kill cannot leave half of a count written. */
typedef struct Head {
    uint32_t count;
    uint32_t size; /* of the JSON */
    uint64_t batch;
} Head;

typedef struct TallyEntry {
    char *key;
    size_t key_size;
    off_t offset; /* of its Head */
    uint32_t count;
} TallyEntry;

static off_t place_offset(uint64_t batch) {
    return (off_t)(MAGIC_BYTES + batch % 2 * PLACE_BYTES);
}

static size_t padded(size_t size) {
    return (size + sizeof(Head) - 1) / sizeof(Head) * sizeof(Head);
}

static bool write_at(int file, const void *data, size_t size, off_t offset) {
    return pwrite(file, data, size, offset) == (ssize_t)size;
}

/* Writing */

int tally_prepare(int file) {
    errno = ENOSPC;
    return write_at(file, MAGIC, MAGIC_BYTES, 0) ? 0 : negative_errno();
}

int tally_map(Tally *tally) {
    void *mapping = mmap(NULL, MAGIC_BYTES + 2 * PLACE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                         tally->file, 0);

    if (mapping == MAP_FAILED)
        return negative_errno();
    tally->mapping = mapping;
    return 0;
}

/* A query may hold a token, so it is never recorded. */
static size_t path_length(const char *target) {
    return target ? strcspn(target, "?") : 0;
}

static json_object *clean(const char *text, size_t most) {
    char copy[TEXT_MAX + 1];

    if (!text)
        return NULL;
    text_copy_for_record(copy, most + 1, text);
    return json_str(copy);
}

static json_object *clean_path(const char *target) {
    if (!target)
        return NULL;
    AUTO_FREE char *path = must(strndup(target, path_length(target)));
    char copy[TEXT_MAX + 1];

    path_copy_for_record(copy, sizeof(copy), path);
    return json_str(copy);
}

/* A decision that is only counted again does not come here. */
static json_object *describe(const Decision *decision) {
    return JSON_PACK(
        {"kind", json_str(decision->kind)}, {"allowed", json_boolean(decision->allowed)},
        {"host", clean(decision->host, TEXT_MAX)},
        {"port", decision->port ? json_int(decision->port) : NULL},
        {"scheme", clean(decision->scheme, 8)}, {"method", clean(decision->method, 24)},
        {"path", clean_path(decision->target)}, {"address", clean(decision->address, 48)},
        {"rule", clean(decision->rule, TEXT_MAX)}, {"reason", clean(decision->reason, TEXT_MAX)});
}

static void forget_entries(Tally *tally) {
    while (tally->count > 0)
        free(tally->entries[--tally->count].key);
    free(TAKE(tally->entries));
    tally->bytes = 0;
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Tally *tally = userdata;

    forget_entries(tally);
    tally->batch++;
    tally->delivering = true;
    tally->delivered_at = loop_now();
    tally->deliver(tally->userdata);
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

static bool append(Tally *tally, const Decision *decision, const Buffer *key) {
    AUTO_JSON json_object *record = describe(decision);
    const char *text = json_text(record);
    const Head head = {1, (uint32_t)strlen(text), tally->batch};
    size_t size = sizeof(head) + padded(head.size);
    off_t offset = place_offset(tally->batch) + (off_t)tally->bytes;
    AUTO_FREE char *bytes = must(calloc(1, size + sizeof(head)));

    memcpy(mempcpy(bytes, &head, sizeof(head)), text, head.size);
    if (!write_at(tally->file, bytes, size + sizeof(head), offset))
        return false;
    tally->entries = must(reallocarray(tally->entries, tally->count + 1, sizeof(TallyEntry)));
    tally->entries[tally->count++] =
        (TallyEntry){memcpy(must(malloc(key->size)), key->data, key->size), key->size, offset, 1};
    tally->bytes += size;
    if (tally->count == 1)
        schedule(tally);
    return true;
}

static bool count_again(const Tally *tally, TallyEntry *entry) {
    uint32_t count = MIN_OF(entry->count + 1, INT32_MAX);

    if (tally->mapping)
        memcpy(tally->mapping + entry->offset, &count, sizeof(count));
    else if (!write_at(tally->file, &count, sizeof(count), entry->offset))
        return false;
    entry->count = count;
    return true;
}

static bool has_room(const Tally *tally, size_t halves) {
    return 2 * tally->count < halves * tally->scale * TALLY_RECORDS &&
           2 * tally->bytes < halves * tally->scale * BATCH_BYTES;
}

/* Counts the decision in the record of an equal one, or else in a new one if it may. */
static bool add(Tally *tally, const Decision *decision, bool may_append) {
    static Buffer key;
    const char *texts[] = {decision->method,  decision->host, decision->kind,  decision->scheme,
                           decision->address, decision->rule, decision->reason};

    buffer_consume(&key, key.size);
    put_text(&key, decision->target, MIN_OF(path_length(decision->target), TEXT_MAX + 1));
    buffer_append(&key, &decision->port, sizeof(decision->port));
    buffer_append(&key, &decision->allowed, sizeof(decision->allowed));
    for (size_t i = 0; i < COUNT(texts); i++)
        put_text(&key, texts[i], TEXT_MAX);
    for (size_t i = tally->count; i-- > 0;)
        if (tally->entries[i].key_size == key.size &&
            memcmp(tally->entries[i].key, key.data, key.size) == 0)
            return count_again(tally, &tally->entries[i]);
    return may_append && append(tally, decision, &key);
}

bool tally_add(Tally *tally, const Decision *decision) {
    static const Decision overflow = {"connection", false, "too many different attempts to record"};
    Decision coarse = *decision;

    coarse.target = NULL;
    if (add(tally, decision, has_room(tally, 1)) || add(tally, &coarse, has_room(tally, 2)))
        return true;
    add(tally, &overflow, true);
    return false;
}

void tally_done(Tally *tally) {
    forget_entries(tally);
    loop_cancel(&tally->timer);
}

/* Reading */

static bool is_workers_kind(const char *kind) {
    return streq(kind, "lookup") || streq(kind, "connection") || streq(kind, "request");
}

/* The record is written afresh, so that it holds nothing but a decision's clean texts. */
static json_object *parse_record(const char *text, size_t size, bool of_worker) {
    AUTO_JSON json_object *record = NULL;
    Decision decision = {.kind = ""};
    Error ignored;

    if (json_parse_bounded(text, size, &record, &ignored) < 0 ||
        JSON_UNPACK(record, &ignored, FIELD_STRING("kind", &decision.kind, REQUIRED, 1, 16),
                    FIELD_BOOLEAN("allowed", &decision.allowed, REQUIRED),
                    FIELD_STRING("host", &decision.host, OPTIONAL, 0, TEXT_MAX),
                    FIELD_INTEGER("port", &decision.port, OPTIONAL, 1, UINT16_MAX),
                    FIELD_STRING("scheme", &decision.scheme, OPTIONAL, 0, 8),
                    FIELD_STRING("method", &decision.method, OPTIONAL, 0, 24),
                    FIELD_STRING("path", &decision.target, OPTIONAL, 0, TEXT_MAX),
                    FIELD_STRING("address", &decision.address, OPTIONAL, 0, 48),
                    FIELD_STRING("rule", &decision.rule, OPTIONAL, 0, TEXT_MAX),
                    FIELD_STRING("reason", &decision.reason, REQUIRED, 0, TEXT_MAX)) < 0 ||
        (of_worker && (decision.address || !is_workers_kind(decision.kind))))
        return NULL;
    return describe(&decision);
}

int tally_read(int file, unsigned place, bool of_worker, uint64_t *ret_batch, json_object **ret) {
    size_t most = (of_worker ? 1 : TALLY_SCALE_MAX) * TALLY_RECORDS + 1;
    AUTO_FREE char *bytes = must(malloc(PLACE_BYTES));
    uint64_t batch = 0;

    ssize_t size = pread(file, bytes, MAGIC_BYTES, 0);
    if (size >= 0 && (size != MAGIC_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0))
        return -EPROTO;
    if (size < 0 || (size = pread(file, bytes, PLACE_BYTES, place_offset(place))) < 0)
        return negative_errno();

    json_object *records = json_array();
    for (size_t at = 0; at + sizeof(Head) <= (size_t)size && most-- > 0;) {
        Head head;
        memcpy(&head, bytes + at, sizeof(head));
        batch = at == 0 ? head.batch : batch;
        at += sizeof(head);
        json_object *record =
            head.count > 0 && head.batch == batch && head.size <= (size_t)size - at
                ? parse_record(bytes + at, head.size, of_worker)
                : NULL;
        if (!record)
            break;
        json_object_object_add(record, "count", json_int(MIN_OF(head.count, INT32_MAX)));
        json_object_array_add(records, record);
        at += padded(head.size);
    }
    *ret_batch = batch;
    *ret = records;
    return 0;
}
