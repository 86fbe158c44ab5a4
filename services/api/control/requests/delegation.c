/* Has a sandbox's worker answer a request. */
#include "services/api/control/requests/delegation.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/common/attachments.h"
#include "services/api/control/common/counters.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/command_exits.h"
#include "services/api/control/requests/handover.h"
#include "services/api/control/requests/repeats.h"
#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/sandbox/guest.h"
#include "services/api/control/sandbox/kept.h"
#include "services/api/store/disks.h"
#include "services/common/quantity.h"

#define RECORDS_MAX 8
/* An upload of many files makes one more for each. */
#define UPLOAD_RECORDS_MAX (10000 + RECORDS_MAX)
#define FIELD_NOTE(name, out) FIELD_STRING(name, out, OPTIONAL, 0, PACKET_MAX)
#define FIELD_PID(out, required) FIELD_INTEGER("pid", out, required, 1, UINT32_MAX)

typedef struct Delegation {
    Request *request;
    Sandbox *sandbox;
    const Terms *terms;
    bool counted;   /* among the requests that keep the sandbox from being idle */
    bool connected; /* to the VM that followed so many endings: */
    int64_t endings;
    size_t bytes; /* that the worker holds for it */
    unsigned records;

    enum {
        COMMAND_NONE,
        COMMAND_PREPARED,
        COMMAND_PAST
    } command;
    Repeat repeat;
    ExitWatch *watch;
} Delegation;

static void delegation_done(Delegation *delegation) {
    Activity *activity = &delegation->sandbox->activity;

    exit_watch_detach(delegation->watch);
    repeat_done(&delegation->repeat);
    meter_replace(delegation->request->memory.request, delegation->bytes, 0);
    if (delegation->counted) {
        activity->requests--;
        activity->last = activity->attended = loop_now();
    }
}

int request_wake(Request *request, Error *error) {
    /* Its token may have been taken before the quarantine began. */
    return sandbox_await_running(request->sandbox, true, error) < 0 ||
                   (request->caller.token && sandbox_check_free(request->sandbox, error) < 0)
               ? -EINVAL
               : 0;
}

json_object *sandbox_variables(const Sandbox *sandbox, json_object *given) {
    json_object *env = json_empty();

    json_merge(env, json_member(sandbox->row.image, "env"));
    json_merge(env, given);
    attachments_add_variables(json_member(tripwires_of(sandbox->project_id), "decoys"), env);
    attachments_add_variables(sandbox->row.secrets, env);
    json_merge(env, sandbox->row.env);
    return env;
}

/* An object with the same names, and no values. */
static json_object *names_of(json_object *env) {
    json_object *names = json_empty();

    for (struct lh_entry *at = env ? lh_table_head(json_object_get_object(env)) : NULL; at;
         at = lh_entry_next(at))
        json_without(names, lh_entry_k(at));
    return names;
}

/* Reaching the guest */

static int grant(Delegation *delegation, Answer *ret, Error *error) {
    Request *request = delegation->request;
    Machine *machine = &delegation->sandbox->machine;

    delegation->sandbox->activity.requests += !delegation->counted;
    delegation->counted = true;
    if (request_wake(request, error) < 0 ||
        ipc_fds_put(&ret->fds, "socket", guest_connect(machine, error)) < 0 ||
        (request->caller.token && sandbox_check_free(delegation->sandbox, error) < 0)) {
        *error = redact_error(&request->caller, error);
        return -EIO;
    }
    delegation->endings = delegation->connected ? delegation->endings : machine->endings;
    delegation->connected = request->action.reached = true;
    return 0;
}

/* The parameters say what the worker is about to do, for the audit record. */
static int on_connect(void *userdata, json_object *params, Answer *ret, Error *error) {
    static const char *const names[] = {"path", "other_path", "user"};
    Request *request = ((Delegation *)userdata)->request;
    const char *texts[COUNT(names)] = {0};
    int64_t port = 0;
    int64_t pid = 0;

    if (JSON_UNPACK(params, error, FIELD_NOTE(names[0], &texts[0]), FIELD_NOTE(names[1], &texts[1]),
                    FIELD_NOTE(names[2], &texts[2]),
                    FIELD_INTEGER("port", &port, OPTIONAL, 1, UINT16_MAX),
                    FIELD_PID(&pid, OPTIONAL)) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(names); i++)
        action_note_text(request, names[i], texts[i]);
    if (port)
        action_note(request, "port", json_int(request->shown.port ? request->shown.port : port));
    if (pid && !json_member(request->action.details, "name"))
        action_note_text(request, "name", NUMBER(pid));
    return grant(userdata, ret, error);
}

static int check_guest(void *userdata, Error *error) {
    const Delegation *delegation = userdata;

    if (delegation->request->caller.token && sandbox_check_free(delegation->sandbox, error) < 0)
        return -EPERM;
    return delegation->connected
               ? guest_check(&delegation->sandbox->machine, delegation->endings, error)
               : 0;
}

/* Commands */

static int out_of_turn(Error *error) {
    return ERROR_SET(error, ERR_PERMISSION_DENIED, "the request has no command to do that with");
}

static int on_prepare(void *userdata, json_object *params, Answer *ret, Error *error) {
    Delegation *delegation = userdata;
    Request *request = delegation->request;
    json_object *argv = NULL;
    const char *texts[4] = {0};

    if (!request->action.name || !streq(request->action.name, "command") ||
        delegation->command != COMMAND_NONE)
        return out_of_turn(error);
    delegation->command = COMMAND_PAST;
    if (JSON_UNPACK(params, error, FIELD_ARRAY("argv", &argv, OPTIONAL, 1, NOTE_BYTES_MAX),
                    FIELD_NOTE("shell", &texts[0]), FIELD_NOTE("user", &texts[1]),
                    FIELD_NOTE("cwd", &texts[2]),
                    FIELD_STRING("digest", &texts[3], REQUIRED, 0, 64)) < 0 ||
        repeat_begin(&delegation->repeat, texts[3], error) < 0)
        return -EINVAL;
    action_note_command(request, argv, texts[0] ? texts[0] : "");
    action_note_text(request, "user", texts[1]);
    action_note_text(request, "cwd", texts[2]);
    ret->result = json_empty();
    if (grant(delegation, ret, error) < 0 ||
        repeat_prepare_command(&delegation->repeat, ret->result, error) < 0)
        return -EIO;
    if (json_member(ret->result, "pid"))
        return 0;
    delegation->command = COMMAND_PREPARED;
    json_object_object_add(ret->result, "env",
                           sandbox_variables(delegation->sandbox, delegation->terms->variables));
    json_object_object_add(ret->result, "given", names_of(delegation->sandbox->row.env));
    JSON_COPY(ret->result, delegation->sandbox->row.image, "user", "cwd");
    return 0;
}

static int on_started(void *userdata, json_object *params, Answer *ret, Error *error) {
    Delegation *delegation = userdata;
    int64_t started = 0;
    int64_t pid = 0;

    if (delegation->command != COMMAND_PREPARED)
        return out_of_turn(error);
    if (JSON_UNPACK(params, error, FIELD_PID(&pid, REQUIRED),
                    FIELD_INTEGER("started", &started, REQUIRED, 0, INT64_MAX)) < 0)
        return -EINVAL;
    delegation->command = COMMAND_PAST;
    delegation->watch = exit_watch_begin(delegation->request, pid);
    counters.commands++;
    if (repeat_finish_command(&delegation->repeat, pid, started, error) < 0)
        return -EIO;
    action_record(delegation->request, 200);
    return 0;
}

static int on_refused(void *userdata, json_object *params, Answer *ret, Error *error) {
    Delegation *delegation = userdata;

    if (delegation->command != COMMAND_PREPARED)
        return out_of_turn(error);
    delegation->command = COMMAND_PAST;
    return repeat_finish_command(&delegation->repeat, 0, 0, error);
}

static int on_exited(void *userdata, json_object *params, Answer *ret, Error *error) {
    Delegation *delegation = userdata;

    exit_watch_end(TAKE(delegation->watch), json_member(params, "ending"));
    return 0;
}

/* The request */

/* Without a "status", it has begun, and is recorded again at its end. */
static int on_record(void *userdata, json_object *params, Answer *ret, Error *error) {
    Delegation *delegation = userdata;

    if (++delegation->records > (streq(delegation->request->method->name, "envd.upload")
                                     ? UPLOAD_RECORDS_MAX
                                     : RECORDS_MAX))
        return ERROR_SET(error, ERR_TOO_LARGE, "the request has made too many records");
    if (json_member(params, "status"))
        action_record(delegation->request, 200);
    else if (delegation->request->action.name)
        action_record_beginning(delegation->request);
    return 0;
}

/* What is "refusable" does not count once it has been refused. */
static int on_memory(void *userdata, json_object *params, Answer *ret, Error *error) {
    Delegation *delegation = userdata;
    const ConnectionMemory *memory = &delegation->request->memory;
    bool refusable = false;
    int64_t bytes = 0;

    if (JSON_UNPACK(params, error, FIELD_INTEGER("bytes", &bytes, REQUIRED, 0, GIB),
                    FIELD_BOOLEAN("refusable", &refusable, OPTIONAL)) < 0)
        return -EINVAL;
    meter_replace(memory->request, delegation->bytes, (size_t)bytes);
    if (refusable && budget_check(memory, error) < 0) {
        meter_replace(memory->request, (size_t)bytes, delegation->bytes);
        return -ENOMEM;
    }
    delegation->bytes = (size_t)bytes;
    budget_enforce();
    return 0;
}

static int on_unmounted(void *userdata, json_object *params, Answer *ret, Error *error) {
    const char *volume = ((Delegation *)userdata)->terms->volume;

    return volume ? db_volume_mark_clean(volume, error) : 0;
}

static const ChildMethod methods[] = {
    {"connect", on_connect},
    {"command.prepare", on_prepare},
    {"command.started", on_started},
    {"command.refused", on_refused},
    {"command.exited", on_exited},
    {"record", on_record},
    {"memory", on_memory},
    {"unmounted", on_unmounted},
    {0},
};

int delegate(Request *request, Terms terms, Error *error) {
    Machine *machine = &request->sandbox->machine;
    AUTO_JSON json_object *params =
        JSON_PACK({"id", json_str(*request->ids[1] ? request->ids[1] : NULL)},
                  {"port", json_int(request->shown.port)},
                  {"only_contexts", json_boolean(request->only_contexts)},
                  {"recorded", json_boolean(request->action.name)},
                  {"repeatable", json_boolean(request->shown.idempotency_key)});
    AUTO_JSON json_object *result = NULL;
    AUTO_WORKER Worker *worker = NULL;
    CLEANUP(delegation_done)
    Delegation delegation = {request, request->sandbox, &terms, .repeat = {request}};
    AUTO_HANDOVER Handover handover = {request,     methods,         &delegation,
                                       check_guest, &machine->ended, -EBADF};
    char tag[KEY_TAG_LENGTH + 1];

    json_merge(params, terms.params);
    json_object_put(terms.params);
    TEXT_COPY(tag, request->caller.key_id);
    if (worker_acquire(&machine->worker, &worker, error) < 0 ||
        handover_begin(&handover,
                       JSON_PACK({"tag", json_str(tag)}, {"host", json_str(terms.host)},
                                 {"frame", json_str(terms.frame)}),
                       error) < 0)
        return -EIO;
    int control = worker_call(worker, terms.job ? terms.job : request->method->name, TAKE(params),
                              handover.stream, error);
    int r = control < 0 ? -EIO : handover_supervise(&handover, control, &result, error);
    worker_hang_up(worker, &control);
    if (r >= 0)
        worker_set_staying(
            worker, json_flag(result, "stays") ? kept_meter(request->sandbox->project_id) : NULL);
    if (r == -ETIME)
        worker_kill(worker);
    return r;
}
