/* Sends each sink the records of its project. */
#include "services/api/control/native/sink_delivery.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "services/api/control/common/daemons.h"
#include "services/api/control/common/node.h"
#include "services/api/control/native/record_merge.h"
#include "services/api/store/sinks.h"
#include "services/common/allowance.h"
#include "services/common/log.h"

#define ITEM_VERSION 1
/* As OCSF within OTLP, a batch still stays below the 1 MiB that servers commonly take. */
#define BATCH_BYTES (128 * KIB)
#define BATCH_ITEMS 500U
/* Chats limit a message's length, and take about one a second. */
#define CHAT_ITEMS 4U
#define EXAMINED_MAX 5000
#define PACE SEC
#define RETRY_MAX (30 * SEC)
#define HALVINGS_MAX 8U
#define FAILURES_BEFORE_ALERT 3
#define TENDING_INTERVAL (15 * SEC)
#define WRITE_PATIENCE (90 * SEC)

typedef struct Sender {
    char id[ID_SIZE];
    unsigned failures; /* in a row */
    unsigned halvings; /* of its batches, since a server may refuse one for its size */
    bool is_failing;
    LIST_ENTRY(Sender) link;
} Sender;

static LIST_HEAD(, Sender) senders;
static Event changed;
static bool has_changed;

/* One batch */

json_object *sink_item(const Project *project, RecordKind kind, json_object *record,
                       int64_t place) {
    /* With the time, since a restore from a backup gives numbers out again. */
    AUTO_FREE char *identity = text_format(
        "%s/%s %s %s %" PRId64 " %s", project->organisation, project->name, record_kinds[kind],
        json_string(record, "node"), place, json_string(record, "time"));
    char id[DIGEST_TEXT_SIZE];

    digest_text(identity, id);
    id[32] = '\0';
    return JSON_PACK({"version", json_int(ITEM_VERSION)}, {"id", json_str(id)},
                     {"kind", json_str(record_kinds[kind])},
                     {"organisation", json_str(project->organisation)},
                     {"project", json_str(project->name)}, {"record", record});
}

typedef struct Transfer {
    json_object *params;
    IpcFds fds;
    int stream;
    Buffer text;
    Answer answer;
    int result;
    Error *error;
} Transfer;

/* A batch may be more than a socket holds, so it is written while the call is under way. */
static void transfer_part(size_t index, void *userdata) {
    Transfer *transfer = userdata;

    if (index == 0) {
        transfer->result = daemon_call(CREDD_SINKS, "sink.send", transfer->params, &transfer->fds,
                                       &transfer->answer, transfer->error);
        return;
    }
    while (buffer_send(&transfer->text, transfer->stream) >= 0 && transfer->text.size > 0 &&
           task_wait_fd(transfer->stream, POLLOUT, loop_now() + WRITE_PATIENCE) >= 0)
        continue;
    close(transfer->stream);
}

int sink_send(const Project *project, const char *name, const char *version, json_object *items,
              Error *error) {
    AUTO_FREE char *text = must(strdup(json_text(items)));
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot pass the records on");
    Transfer transfer = {project_secret(project, name, NULL), .stream = pair[0], .error = error};
    CHANGE(transfer.params, {"version", json_str(version)});
    ipc_fds_put(&transfer.fds, "records", pair[1]);
    ids_shorten(text);
    buffer_add(&transfer.text, text);
    task_each(2, 2, transfer_part, &transfer);

    AUTO_ANSWER Answer answer = transfer.answer;
    buffer_done(&transfer.text);
    int64_t rejected = json_integer(answer.result, "rejected");
    return transfer.result < 0 ? transfer.result
           : rejected < 0      ? 0
                               : (int)MIN_OF(rejected, (int64_t)json_length(items));
}

/* One round */

static bool is_for_chat(json_object *event) {
    const char *type = json_string(event, "type");

    return after_prefix(type, "approval.") || after_prefix(type, "sink.") ||
           streq(type, "sandbox.tripped");
}

/* Returns whether more may be waiting. */
static int collect(Merge *merge, const SinkRow *row, unsigned halvings, json_object *items,
                   Error *error) {
    size_t most = row->is_chat ? (halvings ? 1U : CHAT_ITEMS) : BATCH_ITEMS >> halvings;
    RecordKind kind = RECORD_ACTION;
    json_object *record = NULL;
    size_t bytes = 0;

    for (size_t i = 0;
         i < EXAMINED_MAX && json_length(items) < most && bytes < BATCH_BYTES >> halvings; i++) {
        int r = merge_next(merge, &kind, &record, error);
        if (r <= 0)
            return r == -EAGAIN ? true : r;
        if (row->is_chat && !is_for_chat(record))
            continue;
        int64_t place = kind == RECORD_LIFECYCLE
                            ? json_integer(merge->positions, record_kinds[kind])
                            : json_integer(record, "number");
        bytes += strlen(json_text(record));
        json_object_array_add(
            items, sink_item(&merge->query.caller->project, kind, json_object_get(record), place));
    }
    return true;
}

/* A sink gets what an auditor would. Returns whether the next round is due at once. */
static int run_round(Sender *sender, const SinkRow *row, Error *error) {
    const MergeOptions options = {*row->kinds ? row->kinds : NULL, .cursor = row->cursor};
    Caller reader = {.rights = {ROLE_AUDITOR, .oversees = true}};
    AUTO_JSON json_object *items = json_array();
    AUTO_MERGE Merge merge = {0};
    int more = 0;

    if (!row->authorised)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "the key or the admin that added it has lost access; add it again, and it "
                         "goes on where it stopped");
    if (project_find(row->project_id, &reader.project, error) < 0 ||
        merge_open_for(&merge, &reader, &options, error) < 0 ||
        merge_begin_round(&merge, error) < 0 ||
        (more = collect(&merge, row, sender->halvings, items, error)) < 0)
        return -EIO;

    size_t count = json_length(items);
    int rejected =
        count > 0 ? sink_send(&reader.project, row->name, row->version, items, error) : 0;
    if (rejected < 0)
        sender->halvings = MIN_OF(sender->halvings + 1, HALVINGS_MAX);
    else if (sender->halvings > 0)
        sender->halvings--;
    AUTO_FREE char *cursor = merge_cursor(&merge);
    if (rejected < 0 || ((*row->failure || !streq(cursor, row->cursor)) &&
                         db_sink_advance(row, cursor, (int64_t)count, rejected, error) < 0))
        return -EIO;
    return more && !(row->is_chat && count > 0);
}

/* The project pays for the event, and for the one that will say that the sink has recovered. */
static void note_outage(const SinkRow *row, const Error *failure) {
    Project project;

    if (project_find(row->project_id, &project, &(Error){0}) < 0)
        return;
    log_warning("the sink %s of %s/%s is failing: %s", row->name, project.organisation,
                project.name, failure->message);
    allowance_charge(&(Payer){project.organisation, project.name},
                     RECORD_UNIT + strlen(failure->message), time_now());
}

static void note_outcome(Sender *sender, const SinkRow *row, const Error *failure) {
    sender->failures = failure ? sender->failures + 1 : 0;
    sender->is_failing = failure && (sender->failures >= FAILURES_BEFORE_ALERT || *row->failure);
    if (!sender->is_failing || streq(row->failure, failure->message))
        return;
    if (!*row->failure)
        note_outage(row, failure);
    db_sink_fail(row->id, failure->message, &(Error){0});
}

static void keep_sending(void *userdata) {
    AUTO_FREE Sender *sender = userdata;
    Error error;

    for (;;) {
        AUTO_ROW SinkRow row = {0};
        if (lease_check(&error) < 0 || db_sink_due(sender->id, &row, &error) < 0) {
            task_sleep(PACE);
            continue;
        }
        if (!row.json)
            break;
        task_set_owner(row.project_id);
        int r = run_round(sender, &row, &error);
        note_outcome(sender, &row, r < 0 ? &error : NULL);
        uint64_t pause =
            r >= 0 ? PACE : MIN_OF(PACE << MIN_OF(sender->failures - 1, 8U), RETRY_MAX);
        if (r <= 0)
            task_wait(NULL, 0, &changed, loop_now() + pause);
    }
    LIST_REMOVE(sender, link);
}

/* All of them */

int sink_remove(const Project *project, const char *name, json_object *params, Error *error) {
    CHANGE(params, {"scope", project_scope(project, NULL)}, {"name", json_str(name)});
    return vault_change("sink.delete", params, NULL, error) < 0
               ? -EIO
               : db_sink_delete(project->id, name, error);
}

int sinks_remove_all(int64_t project_id, Error *error) {
    AUTO_ANSWER Answer stored = {0};
    Project project;

    if (project_find(project_id, &project, error) < 0 ||
        daemon_call(CREDD, "sink.list", project_secret(&project, NULL, NULL), NULL, &stored,
                    error) < 0)
        return -EIO;
    json_object_object_foreach (stored.result, name, sink)
        if (sink && sink_remove(&project, name, json_empty(), error) < 0)
            return -EIO;
    return 0;
}

static int tend(const SinkRow *row, Error *error) {
    Sender *sender;
    Project project;

    if (row->abandoned)
        return project_find(row->project_id, &project, error) < 0
                   ? -EIO
                   : sink_remove(&project, row->name, json_empty(), error);
    if (!row->is_here && db_sink_claim(row->id, error) < 0)
        return -EIO;
    LIST_FOREACH (sender, &senders, link)
        if (streq(sender->id, row->id))
            return 0;
    sender = NEW(Sender);
    TEXT_COPY(sender->id, row->id);
    LIST_INSERT_HEAD(&senders, sender, link);
    task_start(keep_sending, sender);
    return 0;
}

/* Whatever fails here is tried again the next time. */
static void keep_tending(void *userdata) {
    Error error;

    for (;;) {
        AUTO_ROW SinkRows rows = {0};
        has_changed = false;
        if (lease_check(&error) >= 0)
            db_sinks_to_tend(&rows, &error);
        for (size_t i = 0; i < rows.count; i++)
            tend(&rows.items[i], &error);
        if (!has_changed)
            task_wait(NULL, 0, &changed, loop_now() + TENDING_INTERVAL);
    }
}

void sinks_start(void) {
    task_start(keep_tending, NULL);
}

void sinks_review(void) {
    has_changed = true;
    event_raise(&changed);
}

size_t sinks_failing(void) {
    const Sender *sender;
    size_t count = 0;

    LIST_FOREACH (sender, &senders, link)
        count += sender->is_failing;
    return count;
}
