/* The audit record of each use, refusal and change. */
#include "services/credd/ledger.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/stat.h>

#include "services/common/allowance.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/common/log.h"
#include "services/credd/chain.h"
#include "services/credd/chain_search.h"
#include "services/credd/replica.h"
#include "services/credd/secrets.h"
#include "services/credd/store.h"

#define DIRECTORY "audit"
/* An entry of the store, so that the loss of the whole directory is noticed. */
#define BEGUN "audit/begun"
/* Less than api waits for the answer. */
#define SEARCH_PATIENCE (10 * SEC)
/* A segment is dropped whole, so it spans no more than these. */
#define SEGMENT_BYTES (16 * MIB)
#define SEGMENT_TIME (UINT64_C(24) * 3600 * SEC)
#define UNRECORDED(error, code)                                                                    \
    ERROR_SET(error, ERR_UNAVAILABLE, "credd cannot write its audit record: %s", strerror(-(code)))

static struct {
    Chain chain;
    Locked key;
    Anchor anchor; /* as on the disk */
    Mark written, added;
    Buffer lines;

    int segment;
    uint64_t segment_first, size, begun_at;
    bool torn; /* the segment ends in part of a line */

    Lock flushing;
    Event grown;
    bool unwritable, unflushable;
} ledger;

/* Writing */

void ledger_add(json_object *record) {
    char time[TIME_TEXT_SIZE];
    size_t before = ledger.lines.size;
    uint64_t now = time_now();

    json_object_object_add(record, "time", json_str(time_format(now, time)));
    chain_append(&ledger.chain, &ledger.added, record, &ledger.lines);
    /* api charges for its actions, which include each change to a secret. */
    if (json_member(record, "event") && json_member(record, "sandbox"))
        allowance_charge(&(Payer){json_string(record, "organisation"),
                                  json_string(record, "project"), json_string(record, "sandbox")},
                         ledger.lines.size - before, now);
    json_object_put(record);
}

static void forward(char *lines) {
    for (char *line; (line = strsep(&lines, "\n")) && *line;) {
        const char *mac = strsep(&line, " ");
        AUTO_JSON json_object *record = json_tokener_parse(line);
        const char *kind = chain_is_action(line) ? "actions"
                           : chain_is_fact(line) ? "facts"
                                                 : "secrets";
        journal_audit(kind, json_string(record, "sandbox"), mac, line);
    }
}

static void publish_head(const Mark *head) {
    AUTO_JSON json_object *record =
        JSON_PACK({"last", json_int((int64_t)head->number)}, {"head", json_str(head->mac)});

    if (!journal_audit("head", "", head->mac, json_text(record)))
        log_info("the audit record has reached %s", json_text(record));
}

bool ledger_is_writable(void) {
    return !ledger.unwritable && !ledger.unflushable;
}

int ledger_commit(Error *error) {
    size_t size = ledger.lines.size;
    int r = ledger.torn ? checked(ftruncate(ledger.segment, (off_t)ledger.size)) : 0;

    if (r >= 0)
        r = write_all(ledger.segment, ledger.lines.data, size);
    if (r >= 0 && journal_listens() && streq(this_daemon.settings.audit_journal, "records"))
        forward(buffer_text(&ledger.lines));
    buffer_consume(&ledger.lines, size);
    ledger.unwritable = r < 0;
    if (r < 0) {
        ledger.added = ledger.written;
        ledger.torn = ftruncate(ledger.segment, (off_t)ledger.size) < 0;
        return UNRECORDED(error, r);
    }
    ledger.torn = false;
    ledger.size += size;
    ledger.written = ledger.added;
    event_raise(&ledger.grown);
    return 0;
}

/* It waits for the disk, but only at start-up and once for each segment. */
static int begin_segment(void) {
    int fd = segment_create(&ledger.chain, &ledger.written);

    if (fd < 0)
        return fd;
    closep(&ledger.segment);
    ledger.segment = fd;
    ledger.segment_first = ledger.written.number + 1;
    ledger.size = (uint64_t)lseek(fd, 0, SEEK_END);
    ledger.begun_at = loop_now();
    return 0;
}

typedef struct Flush {
    Anchor anchor;
    uint64_t keep_seconds;
    int result;
} Flush;

/* The anchor moves before anything is removed. */
static void write_out(Flush *flush) {
    AUTO_SEGMENTS Segments segments = {0};
    struct stat status;
    char name[32];

    segments_list(&ledger.chain, &segments);
    for (size_t i = 0; i + 1 < segments.count; i++) {
        bool old = fstatat(ledger.chain.directory, segment_name(segments.items[i], name), &status,
                           0) == 0 &&
                   (uint64_t)status.st_mtime + flush->keep_seconds < time_now() / SEC;
        if (segments.items[i] == flush->anchor.first && old)
            flush->anchor.first = segments.items[i + 1];
    }
    flush->result = fdatasync(ledger.segment) < 0 ? negative_errno()
                                                  : anchor_write(&ledger.chain, &flush->anchor);
    for (size_t i = 0; flush->result >= 0 && i < segments.count; i++)
        if (segments.items[i] < flush->anchor.first)
            unlinkat(ledger.chain.directory, segment_name(segments.items[i], name), 0);
}

/* Between the thread of a flush and ledger_close(). */
static pthread_mutex_t writing_out = PTHREAD_MUTEX_INITIALIZER;

static void write_out_alone(void *userdata) {
    pthread_mutex_lock(&writing_out);
    write_out(userdata);
    pthread_mutex_unlock(&writing_out);
}

void ledger_close(void) {
    Anchor anchor;

    pthread_mutex_lock(&writing_out);
    if (ledger.written.number == ledger.anchor.last.number ||
        anchor_read(&ledger.chain, &anchor) < 0)
        return;
    anchor.last = ledger.written;
    if (fdatasync(ledger.segment) == 0 && anchor_write(&ledger.chain, &anchor) >= 0)
        publish_head(&anchor.last);
}

static int flush_locked(void) {
    const Settings *settings = &this_daemon.settings;
    Flush flush = {{ledger.anchor.first, ledger.written}, settings->audit_days * 24 * 3600};

    int r = task_offload(write_out_alone, &flush);
    if (r < 0 || flush.result < 0)
        return r < 0 ? r : flush.result;
    if (ledger.anchor.last.number != flush.anchor.last.number)
        publish_head(&flush.anchor.last);
    ledger.anchor = flush.anchor;
    if (ledger.torn || (ledger.size < SEGMENT_BYTES && loop_now() < ledger.begun_at + SEGMENT_TIME))
        return 0;
    return fdatasync(ledger.segment) < 0 ? negative_errno() : begin_segment();
}

static int flush(Error *error) {
    lock_acquire(&ledger.flushing, NEVER);
    int r = flush_locked();
    lock_release(&ledger.flushing);
    return r < 0 ? UNRECORDED(error, r) : 0;
}

static void keep_flushing(void *userdata) {
    Error error;

    for (;;) {
        if (ledger.written.number == ledger.anchor.last.number)
            task_wait(NULL, 0, &ledger.grown, loop_now() + 3600 * SEC);
        task_sleep(SEC);
        bool failed = flush(&error) < 0;
        if (failed && !ledger.unflushable)
            log_error("%s", error.message);
        ledger.unflushable = failed;
    }
}

int ledger_flush(Place *ret, Error *error) {
    *ret = (Place){ledger.segment_first, ledger.size};
    return ledger.written.number == ledger.anchor.last.number ? 0 : flush(error);
}

const Chain *ledger_chain(void) {
    return &ledger.chain;
}

const Anchor *ledger_anchor(void) {
    return &ledger.anchor;
}

int ledger_announce(json_object *record, Error *error) {
    ledger_add(record);
    return ledger_commit(error) < 0 ? -EIO : flush(error);
}

int ledger_change(json_object *record, json_object *changes, Error *error) {
    AUTO_JSON json_object *owned = changes;
    AUTO_JSON json_object *failure = json_object_get(record);
    Error ignored;

    replica_stamp(changes);
    json_object_object_add(record, "result", json_str("ok"));
    if (ledger_announce(record, error) >= 0 && store_change(TAKE(owned), error) >= 0)
        return 0;
    json_object_object_add(failure, "result", json_str("failed"));
    json_object_object_add(failure, "reason", json_str(error->message));
    ledger_announce(TAKE(failure), &ignored);
    return -EIO;
}

/* Whatever is found missing here stays a gap in the numbers, for every later verification. */
static int find_end(Error *error) {
    int r = chain_find_end(&ledger.chain, &ledger.written);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read the audit record");

    if (anchor_read(&ledger.chain, &ledger.anchor) < 0) {
        ledger.anchor = (Anchor){.first = 1};
        if (store_get(BEGUN)) {
            log_error("the audit record's anchor is missing or has been altered");
            ledger.written.number++;
        }
    } else if (ledger.written.number <= ledger.anchor.last.number) {
        if (ledger.written.number < ledger.anchor.last.number)
            log_error("the audit record has been cut short");
        ledger.written = ledger.anchor.last;
    }
    ledger.added = ledger.written;
    return 0;
}

static void keep_indexing(void *userdata);

int ledger_open(int parent, Error *error) {
    if (mkdirat(parent, DIRECTORY, 0700) < 0 && errno != EEXIST)
        return ERROR_ERRNO(error, negative_errno(), "cannot make the audit record's directory");
    int fd = openat(parent, DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot open the audit record's directory");
    if (store_derive("audit", &ledger.key, error) < 0)
        return -EIO;

    ledger.chain = (Chain){fd, ledger.key.data};
    ledger.segment = -EBADF;
    int r = find_end(error);
    if (r >= 0 && (r = begin_segment()) < 0)
        return UNRECORDED(error, r);
    if (r < 0 || flush(error) < 0)
        return -EIO;
    task_start(keep_flushing, NULL);
    task_start(keep_indexing, NULL);
    allowances_start_in(parent);
    return store_get(BEGUN) ? 0 : store_change(JSON_PACK({BEGUN, json_boolean(true)}), error);
}

/* Reading */

#define AT_THE_END UINT64_MAX

typedef struct Reading {
    Search search;
    Anchor anchor;
    Place end; /* of what has been committed */
    Error *error;
    int result;
} Reading;

static void run_indexing(void *userdata) {
    Reading *reading = userdata;

    reading->result = index_update(&ledger.chain, reading->anchor.first, reading->end);
}

static void run_search(void *userdata) {
    Reading *reading = userdata;

    run_indexing(reading);
    bool behind = reading->result > 0;
    Search *search = &reading->search;
    if (search->backward && search->cursor.segment == AT_THE_END)
        search->cursor = reading->end;
    /* The newest records are the last to be indexed. */
    if (reading->result >= 0 && !(behind && search->backward))
        reading->result = index_search(&ledger.chain, search);
    search->more |= behind;
}

/* One search and one verification at a time, so that readers cannot take every core. */
static Lock searching, verifying;

static int offload(Lock *turn, uint64_t deadline, void (*work)(void *userdata), Reading *reading) {
    if (lock_acquire(turn, deadline) < 0)
        return -EBUSY;
    reading->anchor = (Anchor){ledger.anchor.first, ledger.written};
    reading->end = (Place){ledger.segment_first, ledger.size};
    int r = task_offload(work, reading);
    lock_release(turn);
    return r < 0 ? ERROR_ERRNO(reading->error, r, "cannot start a thread") : reading->result;
}

/* So that a search need not first index what other projects have written. */
static void keep_indexing(void *userdata) {
    for (;;) {
        Error ignored;
        Reading reading = {.error = &ignored};
        int r = offload(&searching, NEVER, run_indexing, &reading);
        if (r == 0 && reading.anchor.last.number == ledger.written.number)
            task_wait(NULL, 0, &ledger.grown, NEVER);
        task_sleep(r > 0 ? MSEC : SEC);
    }
}

static int parse_place(const char *text, Place *ret, Error *error) {
    char *rest = NULL;
    Place place = {strtoull(text, &rest, 10)};

    if (*rest == '-')
        place.offset = strtoull(rest + 1, &rest, 10);
    if (*rest || !strchr(text, '-') || place.offset > INT32_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the cursor is not one that a page gave");
    *ret = place;
    return 0;
}

int ledger_read(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *records = json_array();
    Reading reading = {.search.records = records, .error = error};
    Search *search = &reading.search;
    json_object *where = NULL;
    const char *cursor = NULL;
    int64_t limit = 0;
    Scope scope;

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where),
                    FIELD_BOOLEAN("actions", &search->actions, OPTIONAL),
                    FIELD_BOOLEAN("marks", &search->marks, OPTIONAL),
                    FIELD_BOOLEAN("backward", &search->backward, OPTIONAL),
                    FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 64),
                    FIELD_STRING("since", &search->since, OPTIONAL, 1, 64),
                    FIELD_INTEGER("limit", &limit, REQUIRED, 1, 1000)) < 0 ||
        scope_parse(where, &scope, error) < 0)
        return -EINVAL;
    search->organisation = scope.organisation;
    search->project = scope.project;
    search->sandbox = *scope.sandbox ? scope.sandbox : NULL;
    search->limit = (size_t)limit;
    search->cursor.segment = search->backward ? AT_THE_END : 0;
    if (cursor && parse_place(cursor, &search->cursor, error) < 0)
        return -EINVAL;

    int r = offload(&searching, loop_now() + SEARCH_PATIENCE, run_search, &reading);
    if (r == -EBUSY)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "the audit record has too many readers; try again");
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read the audit record");
    for (size_t i = 0; i < json_object_array_length(records); i++)
        entry_redact_record(json_object_array_get_idx(records, i));
    answer->result =
        JSON_PACK({"records", TAKE(records)}, {"cursor", place_describe(search->cursor)},
                  {"more", json_boolean(search->more)},
                  {"end", search->backward ? place_describe(reading.end) : NULL});
    return 0;
}

static void run_verify(void *userdata) {
    Reading *reading = userdata;

    reading->result = chain_verify(&ledger.chain, &reading->anchor, reading->error);
}

int ledger_verify(IpcCall *call, Answer *answer, Error *error) {
    Reading reading = {.error = error};
    int r;

    /* Old records may be dropped meanwhile, which is no damage. */
    do {
        r = offload(&verifying, NEVER, run_verify, &reading);
        lock_acquire(&ledger.flushing, NEVER);
        lock_release(&ledger.flushing);
    } while (r < 0 && reading.anchor.first != ledger.anchor.first);
    if (r < 0)
        return r;
    answer->result = JSON_PACK({"first", json_int((int64_t)reading.anchor.first)},
                               {"last", json_int((int64_t)reading.anchor.last.number)},
                               {"head", json_str(reading.anchor.last.mac)});
    return 0;
}
