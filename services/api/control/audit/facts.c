/* Moves facts about sandboxes from the database into credd's chain. */
#include "services/api/control/audit/facts.h"

#include "services/api/control/access/projects.h"
#include "services/api/control/common/daemons.h"
#include "services/api/store/facts.h"
#include "services/common/allowance.h"
#include "services/common/clock.h"
#include "services/common/log.h"
#include "services/common/quotes.h"

#define PAGE_ROWS 200
#define BATCH_BYTES (40 * KIB)
/* What credd adds to a record: its MAC, number and time. */
#define STAMP_BYTES 120
#define REASON_BYTES 1024
#define GATHERING SEC
#define POLL_INTERVAL (15 * SEC)
#define FLUSH_PATIENCE (10 * SEC)

static Lock moving;
/* The numbers of rows that the chain has, and that have yet to be deleted. Under that lock. */
static json_object *appended;
static Event expected;
static bool is_expected = true;

void facts_expect(void) {
    is_expected = true;
    event_raise(&expected);
}

/* No record may have a token, or what a guest has printed. */
static json_object *clean_details(const FactRow *row) {
    AUTO_FREE char *text = must(strdup(json_text(row->details)));
    char reason[REASON_BYTES];

    ids_shorten(text);
    json_object *details = json_tokener_parse(text);
    if (json_member(details, "reason")) {
        TEXT_COPY(reason, json_string(details, "reason"));
        quotes_cut(reason);
        text_sanitize(reason);
        json_object_object_add(details, "reason", json_str(reason));
    }
    return details;
}

static json_object *describe(const FactRow *row, const Project *project) {
    return JSON_PACK(FROM(row, fact), {"organisation", json_str(project->organisation)},
                     {"project", json_str(project->name)}, FROM(row, sandbox), FROM(row, id),
                     FROM(row, happened_at), {"details", clean_details(row)});
}

/* gatewayd has charged for its decisions, and a check is not the project's doing. This uses up the
 * allowance of actions, and leaves their pace alone. */
static void charge(json_object *record) {
    const Payer payer = {json_string(record, "organisation"), json_string(record, "project"),
                         json_string(record, "sandbox")};
    const char *fact = json_string(record, "fact");

    if (!streq(fact, "egress") && !streq(fact, "check"))
        allowance_charge(&payer, strlen(json_text(record)) + STAMP_BYTES, time_now());
}

static int delete_appended(Error *error) {
    if (appended && db_facts_delete(appended, error) < 0)
        return -EIO;
    json_object_put(TAKE(appended));
    return 0;
}

/* Moves as many rows from that index on as fit in a message, and returns how many. A crash between
 * the two steps repeats them, with the same "id". */
static int move_batch(const FactRows *rows, size_t first, Error *error) {
    AUTO_JSON json_object *numbers = json_array();
    AUTO_JSON json_object *batch = json_array();
    size_t bytes = 0;

    for (size_t i = first; i < rows->count; i++) {
        Project project;
        int r = project_find(rows->items[i].project_id, &project, error);
        if (r < 0 && !error_is(error, ERR_NOT_FOUND))
            return r;
        AUTO_JSON json_object *record = r < 0 ? NULL : describe(&rows->items[i], &project);
        bytes += strlen(json_text(record));
        if (i > first && bytes > BATCH_BYTES)
            break;
        json_object_array_add(numbers, json_int(rows->items[i].number));
        if (record)
            json_object_array_add(batch, TAKE(record));
    }
    if (json_length(batch) > 0 &&
        daemon_call(CREDD, "audit.append", JSON_PACK({"records", json_object_get(batch)}), NULL,
                    NULL, error) < 0)
        return -EIO;
    JSON_FOREACH(each, batch) {
        charge(each);
    }
    appended = json_object_get(numbers);
    return delete_appended(error) < 0 ? -EIO : (int)json_length(numbers);
}

/* It writes only if it must, since the database may be able to do no more than read. */
static int find_waiting(FactRows *ret, Error *error) {
    bool abandoned = false;

    if (delete_appended(error) < 0 || db_facts_abandoned(&abandoned, error) < 0 ||
        (abandoned && db_facts_claim(error) < 0))
        return -EIO;
    return db_facts_waiting(PAGE_ROWS, ret, error);
}

/* Returns whether more may be waiting, up to that number. */
static int move_page(int64_t last, Error *error) {
    AUTO_ROW FactRows rows = {0};

    if (lock_acquire(&moving, loop_now() + FLUSH_PATIENCE) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the audit record is behind; try again");
    int r = find_waiting(&rows, error);
    for (size_t done = 0; r >= 0 && done < rows.count; done += (size_t)r)
        r = move_batch(&rows, done, error);
    lock_release(&moving);
    return r < 0 ? r : rows.count == PAGE_ROWS && rows.items[PAGE_ROWS - 1].number < last;
}

static int move_up_to(int64_t last, Error *error) {
    int r;

    while ((r = move_page(last, error)) > 0)
        continue;
    return r;
}

int facts_flush(Error *error) {
    int64_t last = 0;

    return db_facts_last_number(&last, error) < 0 ? -EIO : move_up_to(last, error);
}

static void keep_moving(void *userdata) {
    Error error;

    for (bool failing = false;;) {
        if (!is_expected && !failing)
            task_wait(NULL, 0, &expected, loop_now() + POLL_INTERVAL);
        task_sleep(GATHERING);
        is_expected = false;
        int r = move_up_to(INT64_MAX, &error);
        if (r < 0 && !failing)
            log_warning("cannot add facts to the audit record yet: %s", error.message);
        failing = r < 0;
    }
}

void facts_start(void) {
    task_start(keep_moving, NULL);
}
