/* The records of decisions, until api has stored them. */
#include "services/gatewayd/journal.h"

#include <inttypes.h>
#include <sys/queue.h>

#include "libipc/loop.h"
#include "services/common/clock.h"
#include "services/common/id.h"

#define RECORDS_MAX 50000
#define PAGE_BYTES (48 * KIB)
/* A reader's call is answered by then, so that it stays within its deadline. */
#define READ_PATIENCE (20 * SEC)

typedef struct Entry {
    STAILQ_ENTRY(Entry) link;
    uint64_t number;
    json_object *record;
} Entry;

static STAILQ_HEAD(, Entry) entries = STAILQ_HEAD_INITIALIZER(entries);
static size_t count;
static uint64_t last_number;
static char epoch[ID_SIZE];
static IpcCall *reader;
static sd_event_source *timer;

static int answer(sd_event_source *source, uint64_t now, void *userdata) {
    json_object *records = json_array();
    size_t bytes = 0;

    for (const Entry *entry = STAILQ_FIRST(&entries); entry && bytes < PAGE_BYTES;
         entry = STAILQ_NEXT(entry, link)) {
        bytes += strlen(json_text(entry->record)) + 1;
        json_object_array_add(records, json_object_get(entry->record));
    }
    loop_cancel(&timer);
    ipc_reply(TAKE(reader), JSON_PACK({"records", records}), NULL);
    return 0;
}

void journal_add(const char *sandbox, int64_t project, json_object *records) {
    char time[TIME_TEXT_SIZE];

    if (!*epoch)
        id_generate(epoch);
    time_format(time_now(), time);
    for (size_t i = 0; i < json_object_array_length(records); i++) {
        Entry *entry = NEW(Entry);
        entry->number = ++last_number;
        entry->record = json_object_get(json_object_array_get_idx(records, i));

        AUTO_FREE char *origin = text_format("%s-%" PRIu64, epoch, entry->number);
        json_object_object_add(entry->record, "origin", json_str(origin));
        json_object_object_add(entry->record, "time", json_str(time));
        json_object_object_add(entry->record, "sandbox", json_str(sandbox));
        json_object_object_add(entry->record, "project_id", json_int(project));
        STAILQ_INSERT_TAIL(&entries, entry, link);
        count++;
    }
    json_object_put(records);
    if (reader && count > 0)
        loop_timer(&timer, 0, answer, NULL);
}

bool journal_is_full(void) {
    return count >= RECORDS_MAX;
}

int journal_read(IpcCall *call, Error *error) {
    const char *after = "";
    Entry *entry;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("after", &after, OPTIONAL, 0, 64)) < 0)
        return -EINVAL;
    const char *rest = after_prefix(after, epoch);
    uint64_t stored = rest && *rest == '-' ? strtoull(rest + 1, NULL, 10) : 0;
    while ((entry = STAILQ_FIRST(&entries)) && entry->number <= stored) {
        STAILQ_REMOVE_HEAD(&entries, link);
        json_object_put(entry->record);
        free(entry);
        count--;
    }
    if (reader)
        answer(NULL, 0, NULL);
    reader = call;
    loop_timer(&timer, count > 0 ? 0 : READ_PATIENCE, answer, NULL);
    return 0;
}
