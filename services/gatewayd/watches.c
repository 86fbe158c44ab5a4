/* Keeps each sandbox's trip and its count of bytes, and reports them to api. */
#include "services/gatewayd/watches.h"

#include <inttypes.h>
#include <stddef.h>

#include "services/common/files.h"
#include "services/common/job.h"
#include "services/common/log.h"
#include "services/gatewayd/questions.h"
#include "services/gatewayd/worker/trip_file.h"

/* A file's name is this and "SANDBOX.PROJECT". */
#define PREFIX "trips."

struct Watch {
    Owner owner;
    char *name;
    int file;
    char trip[ID_SIZE], reason[TRIP_REASON_SIZE]; /* once read, no worker can take them back */
    char reported[ID_SIZE];
    unsigned users, acquisitions;
    bool reporting;
    LIST_ENTRY(Watch) link;
};

static LIST_HEAD(, Watch) watches;
static int directory = -EBADF;
static void (*on_trip)(const Watch *watch);

static Watch *find(const char *sandbox) {
    Watch *watch;

    LIST_FOREACH (watch, &watches, link)
        if (streq(watch->owner.sandbox, sandbox))
            break;
    return watch;
}

/* Nothing in it is trusted. */
static TripFile load(const Watch *watch) {
    TripFile file = {0};

    if (pread(watch->file, &file, sizeof(file), 0) < 0)
        TEXT_COPY(file.reason, "gatewayd cannot read its record of tripwires");
    file.id[ID_LENGTH] = file.reason[sizeof(file.reason) - 1] = '\0';
    file.sent = file.sent < 0 ? BUDGET_BYTES_MAX : MIN_OF(file.sent, BUDGET_BYTES_MAX);
    return file;
}

static int store(const Watch *watch, size_t offset, const void *data, size_t size) {
    errno = ENOSPC;
    return pwrite(watch->file, data, size, (off_t)offset) == (ssize_t)size ? 0 : negative_errno();
}

static int store_blank(const Watch *watch) {
    TripFile blank = {0};

    memcpy(blank.magic, TRIP_FILE_MAGIC, sizeof(blank.magic));
    return store(watch, 0, &blank, sizeof(blank));
}

static void watch_free(Watch *watch) {
    closep(&watch->file);
    free(watch->name);
    free(watch);
}

/* Reports */

static json_object *describe(Watch *watch) {
    bool tripped = watch_has_tripped(watch);

    return JSON_PACK(
        {"sandbox", json_str(watch->owner.sandbox)}, {"project", json_int(watch->owner.project)},
        {"sent", json_int(load(watch).sent)}, {"trip", json_str(tripped ? watch->trip : NULL)},
        {"reason", json_str(tripped ? watch->reason : NULL)});
}

static void report(void *userdata) {
    Watch *watch = userdata;
    unsigned attempts = 0;

    while (watch->users == 0 || (*watch->trip && !streq(watch->trip, watch->reported))) {
        AUTO_JSON json_object *said = describe(watch);
        unsigned acquisitions = watch->acquisitions;
        bool is_last = watch->users == 0;

        if (question_call("tripwire.report", json_object_get(said), &(Error){0}) < 0) {
            task_back_off(&attempts);
            continue;
        }
        TEXT_COPY(watch->reported, json_string(said, "trip"));
        if (is_last && acquisitions == watch->acquisitions) {
            unlinkat(directory, watch->name, 0);
            LIST_REMOVE(watch, link);
            watch_free(watch);
            return;
        }
    }
    watch->reporting = false;
}

static void report_soon(Watch *watch) {
    if (!watch->reporting)
        task_start(report, watch);
    watch->reporting = true;
}

int watch_read(IpcCall *call, Error *error) {
    Watch *watch = find(json_string(call->params, "id"));

    ipc_reply(call, watch ? describe(watch) : NULL, NULL);
    return 0;
}

/* Trips */

/* It has a descriptor of its own, since the watch may end first. */
typedef struct Flush {
    char sandbox[ID_SIZE];
    int file, result;
} Flush;

static void flush_blocking(void *userdata) {
    Flush *flush = userdata;
    AUTO_CLOSE int place = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    flush->result = place < 0 || fsync(flush->file) < 0 || fsync(place) < 0 ? negative_errno() : 0;
}

static void on_flushed(void *userdata) {
    AUTO_FREE Flush *flush = userdata;

    if (flush->result < 0)
        log_about(LOG_ERR, flush->sandbox, "cannot flush its trip: %s", strerror(-flush->result));
    closep(&flush->file);
}

/* Should it fail, api's record is still to come. */
static void start_flush(const Watch *watch) {
    Flush *flush = NEW(Flush);

    TEXT_COPY(flush->sandbox, watch->owner.sandbox);
    flush->file = checked(fcntl(watch->file, F_DUPFD_CLOEXEC, 0));
    int r = flush->file < 0 ? flush->file : job_start(flush_blocking, on_flushed, flush);
    if (r < 0) {
        flush->result = r;
        on_flushed(flush);
    }
}

static void note_trip(Watch *watch, const char *id, const char *reason) {
    TripFile file = {0};

    if (id_is_valid(id))
        TEXT_COPY(watch->trip, id);
    else
        id_generate(watch->trip);
    text_copy_for_record(watch->reason, sizeof(watch->reason), reason);
    TEXT_COPY(file.id, watch->trip);
    TEXT_COPY(file.reason, watch->reason);
    store(watch, offsetof(TripFile, id), (char *)&file + offsetof(TripFile, id),
          sizeof(file) - offsetof(TripFile, id));
    on_trip(watch);
    start_flush(watch);
    log_about(LOG_WARNING, watch->owner.sandbox, "has tripped: %s", watch->reason);
    report_soon(watch);
}

bool watch_has_tripped(Watch *watch) {
    if (watch && !*watch->trip) {
        const TripFile file = load(watch);
        if (*file.reason)
            note_trip(watch, file.id, file.reason);
    }
    return watch && *watch->trip;
}

void watch_trip(Watch *watch, const char *reason) {
    if (!watch_has_tripped(watch))
        note_trip(watch, "", reason);
}

void watch_catch_up(Watch *watch, const char *trip, int64_t sent) {
    if (watch_has_tripped(watch) && streq(watch->trip, trip) && store_blank(watch) >= 0)
        *watch->trip = '\0';
    if (watch && load(watch).sent < sent)
        store(watch, offsetof(TripFile, sent), &sent, sizeof(sent));
}

/* Files */

static int open_watch(const Owner *owner, Watch **ret) {
    Watch *watch = NEW(Watch);

    watch->owner = *owner;
    watch->name = text_format(PREFIX "%s.%" PRId64, owner->sandbox, owner->project);
    watch->file = checked(openat(directory, watch->name, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    int r = watch->file < 0 ? watch->file : *load(watch).magic ? 0 : store_blank(watch);
    if (r < 0) {
        watch_free(watch);
        return r;
    }
    LIST_INSERT_HEAD(&watches, watch, link);
    *ret = watch;
    return 0;
}

int watch_acquire(const Owner *owner, bool makes, Watch **ret) {
    Watch *watch = find(owner->sandbox);

    int r = !watch && makes ? open_watch(owner, &watch) : 0;
    if (r < 0)
        return r;
    if (watch) {
        watch->users++;
        watch->acquisitions++;
    }
    *ret = watch;
    return 0;
}

void watch_release(Watch *watch) {
    if (watch && --watch->users == 0)
        report_soon(watch);
}

int watch_file(const Watch *watch) {
    return watch->file;
}

static int take_over(const char *entry, void *userdata) {
    const char *rest = after_prefix(entry, PREFIX);
    Watch *watch = NULL;
    Owner owner = {0};

    if (!rest || strcspn(rest, ".") != ID_LENGTH || !rest[ID_LENGTH])
        return 0;
    TEXT_COPY(owner.sandbox, rest);
    owner.project = strtoll(rest + ID_LENGTH + 1, NULL, 10);
    int r = open_watch(&owner, &watch);
    if (r < 0)
        return r;
    const TripFile file = load(watch);
    if (memcmp(file.magic, TRIP_FILE_MAGIC, sizeof(file.magic)) != 0)
        watch_trip(watch, "its record of tripwires is damaged, or is from a later release");
    report_soon(watch);
    return 0;
}

int watches_start(int place, void (*tripped)(const Watch *watch)) {
    directory = place;
    on_trip = tripped;
    return directory_each(directory, ".", take_over, NULL);
}
