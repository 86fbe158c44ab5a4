/* Takes records of what was done to credd. */
#include "services/api/control/audit/trail.h"

#include "services/api/control/access/projects.h"
#include "services/api/control/audit/facts.h"
#include "services/api/control/common/daemons.h"
#include "services/api/store/audit.h"
#include "services/common/allowance.h"
#include "services/common/clock.h"
#include "services/common/log.h"
#include "services/common/quantity.h"

#define BACKLOG_MAX 10000
#define BATCH_BYTES (40 * KIB)
/* What credd adds to a record: its MAC, number and time. */
#define STAMP_BYTES 120
#define PATIENCE SEC
#define COUNT_INTERVAL (10 * SEC)
#define FAILURES_MAX 64

static struct {
    json_object *waiting;  /* oldest first */
    json_object *counted;  /* by their text */
    json_object *failures; /* how many of those kinds are, for each project */
    uint64_t added, stored;
    bool behind;
    Event grown, shrunk;
} trail;

size_t trail_backlog(void) {
    return trail.added - trail.stored;
}

int trail_check(Error *error) {
    if (trail_backlog() < BACKLOG_MAX)
        return 0;
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "this cannot be recorded, since credd has not taken the last %d audit records",
                     BACKLOG_MAX);
}

static void log_record(json_object *record) {
    if (journal_audit("pending", json_string(record, "sandbox"), "", json_text(record)))
        return;
    AUTO_FREE char *line = text_format("not yet in the audit record: %s", json_text(record));
    log_whole(LOG_WARNING, NULL, line);
}

static void fall_behind(void) {
    for (size_t i = 0; !trail.behind && i < trail_backlog(); i++)
        log_record(json_object_array_get_idx(trail.waiting, i));
    trail.behind = true;
    event_raise(&trail.shrunk);
}

void trail_add(json_object *record) {
    char time[TIME_TEXT_SIZE];

    if (trail.behind) {
        json_object_object_add(record, "happened_at", json_str(time_format(time_now(), time)));
        log_record(record);
    }
    /* What trail_check() cannot refuse, such as a failed login, is then in the log alone. */
    if (trail_backlog() >= 2 * (size_t)BACKLOG_MAX) {
        json_object_put(record);
        return;
    }
    json_object_array_add(trail.waiting, record);
    trail.added++;
    event_raise(&trail.grown);
}

void trail_write(json_object *record) {
    uint64_t deadline = loop_now() + PATIENCE;

    trail_add(record);
    for (uint64_t number = trail.added; trail.stored < number && !trail.behind;)
        if (task_wait(NULL, 0, &trail.shrunk, deadline) < 0)
            fall_behind();
}

void trail_count(json_object *record) {
    AUTO_JSON json_object *owned = record;
    json_object *tally = json_member(trail.counted, json_text(record));
    if (tally) {
        json_object_object_add(tally, "count", json_int(json_integer(tally, "count") + 1));
        return;
    }
    tally = json_empty();
    json_merge(tally, record);
    json_object_object_add(trail.counted, json_text(record), tally);
    trail_write(TAKE(owned));
}

void trail_count_failure(json_object *record) {
    const char *project = NUMBER(json_integer(record, "project_id"));
    int64_t kinds =
        json_integer(trail.failures, project) + !json_member(trail.counted, json_text(record));

    json_object_object_add(trail.failures, project, json_int(kinds));
    if (kinds > FAILURES_MAX && !json_member(trail.counted, json_text(record))) {
        json_object_object_del(record, "address");
        json_object_object_del(record, "details");
        json_object_object_del(record, "sandbox");
    }
    trail_count(record);
}

static void keep_counting(void *userdata) {
    for (;; task_sleep(COUNT_INTERVAL)) {
        AUTO_JSON json_object *counted = trail.counted;

        trail.counted = json_empty();
        json_object_put(trail.failures);
        trail.failures = json_empty();
        json_object_object_foreach (counted, text, tally)
            if (*text && json_member(tally, "count"))
                trail_add(json_object_get(tally));
    }
}

static void charge(json_object *record, const Project *project) {
    const char *source = json_string(record, json_member(record, "key") ? "key" : "sandbox");

    allowance_charge(&(Payer){project->organisation, project->name, source},
                     strlen(json_text(record)) + STAMP_BYTES, time_now());
}

/* credd knows a project by its names. A record gets them once, and is charged for then. */
static int name_project(json_object *record, Error *error) {
    Project project = {.organisation = ROOT_ORGANISATION, .name = "default"};

    if (json_member(record, "project"))
        return 0;
    if (json_member(record, "project_id") &&
        project_find(json_integer(record, "project_id"), &project, error) < 0 &&
        !error_is(error, ERR_NOT_FOUND))
        return -EIO;
    json_object_object_del(record, "project_id");
    json_object_object_add(record, "organisation", json_str(project.organisation));
    json_object_object_add(record, "project", json_str(project.name));
    /* A fact comes with an action, which pays for it. */
    if (!json_member(record, "fact"))
        charge(record, &project);
    return 0;
}

static int send_batch(Error *error) {
    AUTO_JSON json_object *batch = json_array();
    AUTO_ANSWER Answer answer = {0};
    size_t count = 0;

    for (size_t bytes = 0; count < trail_backlog(); count++) {
        json_object *record = json_object_array_get_idx(trail.waiting, count);
        if (name_project(record, error) < 0)
            return -EIO;
        bytes += strlen(json_text(record));
        if (count > 0 && bytes > BATCH_BYTES)
            break;
        json_object_array_add(batch, json_object_get(record));
    }
    int r = daemon_call(CREDD, "audit.append", JSON_PACK({"records", TAKE(batch)}), NULL, &answer,
                        error);
    if (r < 0)
        return r;
    if (json_member(answer.result, "room_bytes"))
        allowances_set_room((uint64_t)json_integer(answer.result, "room_bytes"));
    json_object_array_del_idx(trail.waiting, 0, count);
    trail.stored += count;
    facts_expect();
    trail.behind &= trail_backlog() > 0;
    event_raise(&trail.shrunk);
    return 0;
}

static void keep_sending(void *userdata) {
    Error error;

    for (unsigned attempts = 0;;) {
        if (trail_backlog() == 0) {
            task_wait(NULL, 0, &trail.grown, NEVER);
        } else if (send_batch(&error) >= 0) {
            attempts = 0;
        } else {
            if (attempts == 0)
                log_warning("cannot add to the audit record yet: %s", error.message);
            fall_behind();
            task_back_off(&attempts);
        }
    }
}

static int save_allowances(const char *text) {
    return db_allowances_save(text, &(Error){0});
}

void trail_start(void) {
    AUTO_JSON json_object *spent = NULL;

    trail.waiting = json_array();
    trail.failures = json_empty();
    trail.counted = json_empty();
    task_start(keep_sending, NULL);
    task_start(keep_counting, NULL);
    db_allowances_load(&spent, &(Error){0});
    allowances_start(spent, save_allowances);
}
