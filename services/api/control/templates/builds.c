/* Builds of templates: their rows, their logs, and the tasks that carry them out. */
#include "services/api/control/templates/builds.h"

#include <stdarg.h>

#include "services/api/control/access/projects.h"
#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/kept.h"
#include "services/api/control/space/garbage.h"
#include "services/api/control/templates/steps.h"
#include "services/api/store/audit.h"
#include "services/common/allowance.h"
#include "services/common/clock.h"
#include "services/common/log.h"

/* Both in one project. */
#define BUILDS_AT_ONCE 4
#define BUILDS_QUEUED_MAX 100
#define RECORDS_POLL (100 * MSEC)
#define LINES_MAX 50000
#define LINE_BYTES_MAX 1000
/* What a line takes of the database beyond its text. */
#define LINE_OVERHEAD 100
#define STARTED "the build has been started already"
#define LEFT_OUT "the rest of the commands' output is left out"
#define ESCAPE '\033'

static LIST_HEAD(, Build) builds; /* the newest first */
static Event queue_changed;
Event builds_progressed;
uint64_t builds_changes;

static void announce(void) {
    builds_changes++;
    event_raise(&builds_progressed);
}

static Build *running(const char *id) {
    Build *build;

    LIST_FOREACH (build, &builds, link)
        if (streq(build->id, id))
            break;
    return build;
}

/* The log */

/* Without colours, and safe for a terminal. */
static json_object *take_line(Buffer *line) {
    AUTO_BUFFER Buffer plain = {0};

    for (const char *at = buffer_text(line); *at; at += *at != '\0')
        if (at[0] == ESCAPE && at[1] == '[')
            at += 2 + strspn(at + 2, "0123456789;?");
        else
            buffer_append(&plain, *at == '\t' ? " " : at, 1);
    buffer_consume(line, line->size);
    text_sanitize(buffer_text(&plain));
    return json_str(plain.data);
}

/* A log counts as records of the key that asked for the build. Returns whether it may go on. */
static bool charge(const Build *build, json_object *lines) {
    size_t count = json_length(lines);
    Project project;

    if (count == 0 || project_find(build->project_id, &project, &(Error){0}) < 0)
        return true;
    const Payer payer = {project.organisation, project.name, json_string(build->order, "key")};
    allowance_charge(&payer, strlen(json_text(lines)) + count * LINE_OVERHEAD, time_now());
    return allowance_wait(&payer, time_now()) == 0;
}

static int store_lines(Build *build, json_object *lines, Error *error) {
    int64_t before = build->lines;

    build->lines += (int64_t)json_length(lines);
    int r = build->lines == before ? 0 : db_build_lines_add(build->id, before, lines, error);
    announce();
    return r;
}

int build_log(void *userdata, const char *data, size_t size, Error *error) {
    AUTO_JSON json_object *lines = json_array();
    Build *build = userdata;

    for (size_t i = 0; i < size && !build->quiet; i++) {
        bool ends = data[i] == '\n' || data[i] == '\r';
        if (!ends)
            buffer_append(&build->line, data[i] ? data + i : "?", 1);
        size_t length = build->line.size;
        /* A long one is cut between characters, if it has any. */
        if ((ends && length > 0) || length >= LINE_BYTES_MAX + 3 ||
            (length >= LINE_BYTES_MAX && text_unfinished_size(build->line.data, length) == 0))
            json_object_array_add(lines, take_line(&build->line));
        build->quiet = build->lines + (int64_t)json_length(lines) >= LINES_MAX;
        if (build->quiet)
            json_object_array_add(lines, json_str(LEFT_OUT));
    }
    if (!charge(build, lines) && !build->quiet) {
        build->quiet = true;
        json_object_array_add(lines, json_str(LEFT_OUT ", since audit.records allows no more now"));
    }
    return store_lines(build, lines, error);
}

int build_say(Build *build, Error *error, const char *format, ...) {
    AUTO_JSON json_object *lines = json_array();
    char text[LINE_BYTES_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_sanitize(text);
    if (build->line.size > 0)
        json_object_array_add(lines, take_line(&build->line));
    json_object_array_add(lines, json_str(text));
    charge(build, lines);
    return store_lines(build, lines, error);
}

void build_say_denial(Build *build, const char *sandbox, uint64_t deadline) {
    AUTO_FREE char *host = NULL;
    Error ignored;

    while (db_egress_last_denied(build->project_id, sandbox, &host, &ignored) >= 0 && !host &&
           loop_now() < deadline)
        task_sleep(RECORDS_POLL);
    if (host)
        build_say(build, &ignored,
                  "the step was denied %.300s, %s; `bulkhead audit --sandbox %s` has more", host,
                  json_member(build->order, "egress")
                      ? "under the build's policy"
                      : "since a build has no network without --allow or --internet",
                  sandbox);
}

/* Running */

/* The project's builds, from that one to the oldest. */
static size_t count_from(const Build *build, int64_t project_id) {
    size_t count = 0;

    for (; build; build = LIST_NEXT(build, link))
        count += build->project_id == project_id;
    return count;
}

/* The wait is bounded by the time limits of those ahead. */
static int await_turn(Build *build, Error *error) {
    int64_t timeout_ms = json_integer(build->order, "timeout_ms");

    if (count_from(build, build->project_id) > BUILDS_AT_ONCE &&
        build_say(build, error, "waiting for its turn, since a project runs %d builds at once",
                  BUILDS_AT_ONCE) < 0)
        return -EIO;
    while (!build->cancelled && count_from(build, build->project_id) > BUILDS_AT_ONCE)
        task_wait(NULL, 0, &queue_changed, NEVER);
    build->deadline = loop_now() + (uint64_t)(timeout_ms ? timeout_ms : BUILD_TIMEOUT_MS) * MSEC;
    return build_check(build, error);
}

int build_check(void *userdata, Error *error) {
    const Build *build = userdata;

    if (build->cancelled)
        return ERROR_SET(error, ERR_CONFLICT, "it was cancelled");
    return loop_now() < build->deadline
               ? 0
               : ERROR_SET(error, ERR_REQUEST_TIMEOUT,
                           "the build's time limit is over; raise --timeout");
}

static void delete_spent_secret(const Build *build) {
    const char *name = json_string(build->order, "spent_secret");
    Project project;
    Error ignored;

    /* One that is left expires. */
    if (*name && project_find(build->project_id, &project, &ignored) >= 0)
        vault_change("secret.delete", project_secret(&project, name, NULL), NULL, &ignored);
}

static void build_free(Build *build) {
    LIST_REMOVE(build, link);
    row_done(&build->row);
    json_object_put(build->order);
    buffer_done(&build->line);
    free(build);
    event_raise(&queue_changed);
    announce();
}

static void run(void *userdata) {
    Build *build = userdata;
    unsigned attempts = 0;
    Error failure;
    Error error;

    task_set_meter(kept_meter(build->project_id));
    int r = await_turn(build, &failure) < 0 ? -ECANCELED : steps_run(build, &failure);
    delete_spent_secret(build);
    if (r < 0) {
        text_sanitize(failure.message);
        text_sanitize(build->step);
        if (build->line.size > 0)
            build_log(build, "\n", 1, &error);
        while (db_build_end(build->id, build->cancelled ? "cancelled" : "failed", failure.message,
                            build->step, &error) < 0)
            task_back_off(&attempts);
    }
    log_about(LOG_INFO, build->id, "the build of %s %s", build->row.template,
              r < 0 ? "has failed" : "is ready");
    build_free(build);
    garbage_collect();
}

int build_start(const BuildRow *row, json_object *order, Error *error) {
    bool begun = false;

    if (running(row->id))
        return ERROR_SET(error, ERR_CONFLICT, STARTED);
    if (count_from(LIST_FIRST(&builds), row->project_id) >= BUILDS_AT_ONCE + BUILDS_QUEUED_MAX) {
        db_build_end(row->id, "failed", "too many builds were waiting", "", error);
        return ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                         "the project has the maximum number of concurrent builds: %d that run "
                         "and %d that wait",
                         BUILDS_AT_ONCE, BUILDS_QUEUED_MAX);
    }

    Build *build = NEW(Build);
    *build = (Build){ROW_REF(*row), json_object_get(order), row->id, row->project_id};
    LIST_INSERT_HEAD(&builds, build, link);
    int r = db_build_begin(build->id, &begun, error);
    if (r < 0 || !begun) {
        build_free(build);
        return r < 0 ? r : ERROR_SET(error, ERR_CONFLICT, STARTED);
    }
    task_start(run, build);
    return 0;
}

bool build_await(const char *id, uint64_t deadline) {
    while (running(id) && loop_now() < deadline)
        task_wait(NULL, 0, &builds_progressed, deadline);
    return !running(id);
}

static bool makes(const BuildRow *row, const Reference *wanted) {
    return json_lists(row->tags, wanted->tag) && streq(row->template, wanted->name);
}

bool build_find_running(int64_t project_id, const char *reference, BuildRow *ret) {
    Reference wanted;
    Build *build;

    if (reference_parse(reference, &wanted, &(Error){0}) < 0)
        return false;
    LIST_FOREACH (build, &builds, link)
        if (build->project_id == project_id && makes(&build->row, &wanted)) {
            *ret = ROW_REF(build->row);
            return true;
        }
    return false;
}

int build_cancel(const char *id, Error *error) {
    if (running(id))
        running(id)->cancelled = true;
    event_raise(&queue_changed);
    build_await(id, NEVER);
    return db_build_end(id, "cancelled", "it was cancelled", "", error);
}

int builds_cancel_of(int64_t user_id, Error *error) {
    AUTO_JSON json_object *ids = json_array();
    Build *build;

    LIST_FOREACH (build, &builds, link)
        if (json_integer(build->order, "user_id") == user_id) {
            build->cancelled = true;
            json_object_array_add(ids, json_str(build->id));
        }
    JSON_FOREACH(id, ids) {
        if (build_cancel(json_object_get_string(id), error) < 0)
            return -EIO;
    }
    return 0;
}

/* The rows */

int build_create(int64_t project_id, const char *reference, json_object *order, BuildRow *ret,
                 Error *error) {
    AUTO_JSON json_object *sizes = json_empty();
    AUTO_JSON json_object *tags = json_array();
    json_object *given = json_member(order, "tags");
    char id[ID_SIZE];
    Reference wanted;

    if (reference_parse(reference, &wanted, error) < 0 || tags_check(given, error) < 0)
        return -EINVAL;
    if (streq(wanted.name, "base"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the template base belongs to the host; choose another name");
    if (strchr(reference, ':') || !given)
        json_object_array_add(tags, json_str(wanted.tag));
    json_extend(tags, given);
    JSON_COPY(sizes, order, "cpus", "memory_mib");
    id_generate(id);
    return db_build_insert(id, project_id, wanted.name, tags, sizes, ret, error);
}

int build_find(int64_t project_id, const char *id, BuildRow *ret, Error *error) {
    BuildRow row = {0};

    if (text_is_utf8(id, strlen(id)) && db_build_find(project_id, id, &row, error) < 0)
        return -EIO;
    if (!row.json)
        return ERROR_SET(error, ERR_NOT_FOUND, "there is no build \"%.64s\" in this project", id);
    *ret = row;
    return 0;
}

json_object *build_describe(const BuildRow *row) {
    return JSON_PACK(FROM(row, id), FROM(row, template), FROM(row, tags), FROM(row, state),
                     FROM(row, reason), FROM(row, created_at), FROM(row, ended_at));
}
