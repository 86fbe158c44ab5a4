/* What a request does, as the audit record has it. */
#include "services/api/control/requests/actions.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/audit/command_texts.h"
#include "services/api/control/audit/trail.h"
#include "services/common/allowance.h"
#include "services/common/clock.h"

/* Of JSON, so that a whole record stays within what credd takes. */
#define TEXT_BYTES 1024
/* For a request to wait until its record can be afforded. */
#define ADMISSION_PATIENCE (5 * SEC)

static int64_t project_of(const Request *request) {
    return request->action.project_id ? request->action.project_id : request->caller.project.id;
}

/* A key pays for what is done with it or its tokens, and a sandbox for visitors without either. The
 * result borrows from the project, which is filled in. */
static Payer payer_of(const Request *request, Project *project) {
    const Caller *caller = &request->caller;

    *project = caller->project.id ? caller->project
                                  : (Project){.organisation = ROOT_ORGANISATION, .name = "default"};
    if (!caller->project.id && project_of(request))
        project_find(project_of(request), project, &(Error){0});
    return (Payer){project->organisation, project->name,
                   *caller->key_id       ? caller_key(caller)
                   : project_of(request) ? request->action.sandbox
                                         : ""};
}

/* These take access away, and each can succeed only once. */
static bool is_always_admitted(const char *name) {
    return streq(name, "key.revoke") || streq(name, "user.offboard") || streq(name, "logout") ||
           streq(name, "sandbox.delete") || streq(name, "secret.delete") ||
           streq(name, "secret.detach");
}

int action_admit(Request *request, Error *error) {
    uint64_t deadline = loop_now() + ADMISSION_PATIENCE;
    Action *action = &request->action;
    Project project;

    if (!action->name || action->admitted || !project_of(request) || request->caller.is_root ||
        is_always_admitted(action->name))
        return 0;
    const Payer payer = payer_of(request, &project);
    for (;;) {
        uint64_t spent = allowance_wait(&payer, time_now());
        uint64_t wait = spent ? spent : pace_wait(&payer, time_now());
        if (wait == 0)
            break;
        if (loop_now() + wait > deadline)
            return ERROR_SET(error, ERR_TOO_MANY_REQUESTS, "%s",
                             spent ? "this key or its project has used up the audit records that "
                                     "audit.records allows for now; slow down, or have that raised"
                                   : "this key makes audit records too fast; slow down");
        task_sleep(wait);
        if (request->revoked_at)
            return ERROR_SET(error, ERR_UNAUTHENTICATED,
                             "the API key has been revoked, or has expired");
    }
    action->admitted = true;
    return 0;
}

int action_begin(Request *request, const char *name, Error *error) {
    const char *owner = method_names_sandbox(request->method) ? request->ids[0] : NULL;
    Action *action = &request->action;

    action->name = name;
    if (owner && id_is_valid(owner))
        TEXT_COPY(action->sandbox, owner);
    if (!owner && request->method->subject != ABOUT_TICKET)
        action_note_text(request, "name", request->ids[0]);
    action_note_text(request, owner ? "name" : "part", request->ids[1]);
    return !name ? 0 : trail_check(error) < 0 ? -EBUSY : action_admit(request, error);
}

void action_about(Request *request, const Sandbox *sandbox) {
    request->action.project_id = sandbox->project_id;
    TEXT_COPY(request->action.sandbox, sandbox->machine.id);
}

/* Notes */

static void note(Action *action, const char *name, json_object *value) {
    action->details = action->details ? action->details : json_empty();
    action->recorded = false;
    json_object_object_add(action->details, name, value);
}

void action_note(Request *request, const char *name, json_object *value) {
    AUTO_JSON json_object *owned = value;

    if (value && strlen(json_text(value)) <= NOTE_BYTES_MAX + 8)
        note(&request->action, name, TAKE(owned));
    else if (value)
        note(&request->action, "truncated", json_boolean(true));
}

/* POLICY_BYTES_MAX bounds it. */
void action_note_policy(Request *request, json_object *policy) {
    if (policy)
        note(&request->action, "egress", json_object_get(policy));
}

/* Takes what it needs from the room that is left. */
static json_object *clip(Request *request, const char *text, size_t *room) {
    size_t size = 0;

    for (size_t cost; text[size]; size++, *room -= cost) {
        cost = (uint8_t)text[size] < ' ' ? 6 : strchr("\"\\/", text[size]) ? 2 : 1;
        if (cost > *room) {
            action_note(request, "truncated", json_boolean(true));
            size -= text_unfinished_size(text, size);
            *room = 0;
            break;
        }
    }
    AUTO_FREE char *kept = must(strndup(text, size));
    if (!text_is_utf8(kept, size))
        text_sanitize(kept);
    return json_str(kept);
}

void action_note_text(Request *request, const char *name, const char *text) {
    if (text && *text)
        action_note(request, name, clip(request, text, &(size_t){TEXT_BYTES}));
}

static json_object *clip_words(Request *request, json_object *words) {
    json_object *kept = json_array();
    size_t room = NOTE_BYTES_MAX;

    for (size_t i = 0; i < json_object_array_length(words); i++) {
        if (room < sizeof("\"\",")) {
            action_note(request, "truncated", json_boolean(true));
            break;
        }
        room -= strlen("\"\",");
        const char *word = json_object_get_string(json_object_array_get_idx(words, i));
        json_object_array_add(kept, clip(request, word ? word : "", &room));
    }
    return kept;
}

void action_note_command(Request *request, json_object *argv, const char *shell) {
    json_object *command =
        argv ? JSON_PACK({"argv", clip_words(request, argv)})
             : JSON_PACK({"shell", clip(request, shell, &(size_t){NOTE_BYTES_MAX})});
    AUTO_JSON json_object *program = command_program(command);

    action_note_text(request, "program", json_object_get_string(program));
    /* The record itself pays for a short text. */
    size_t size = strlen(json_text(command));
    if (size > RECORD_UNIT) {
        Project project;
        const Payer payer = payer_of(request, &project);
        allowance_charge(&payer, size - RECORD_UNIT, time_now());
    }
    action_note(request, "digest", command_text_add(&request->caller, command));
}

void action_note_answer(Request *request, json_object *answer) {
    static const char *const kinds[] = {"snapshot.", "volume.create", "build.", "template.",
                                        "secret.set"};

    for (size_t i = 0; request->action.name && i < COUNT(kinds); i++) {
        if (!after_prefix(request->action.name, kinds[i]) ||
            !json_object_is_type(answer, json_type_object))
            continue;
        AUTO_JSON json_object *made = json_empty();
        JSON_COPY(made, answer, "id", "name", "template", "tags", "snapshotID", "volumeID",
                  "templateID", "buildID");
        if (json_object_object_length(made) > 0)
            action_note(request, "made", TAKE(made));
    }
}

/* Recording */

static void note_policy(Request *request) {
    const Sandbox *sandbox = sandbox_peek(request->action.sandbox);

    if (!sandbox)
        return;
    action_note_policy(request, sandbox->row.egress);
    action_note_text(request, "template", sandbox->row.template);
}

/* A program may have named a file or a snapshot after a long id, whose token no record may have. */
static json_object *copy_without_tokens(json_object *details) {
    AUTO_FREE char *text = must(strdup(json_text(details)));

    ids_shorten(text);
    return json_tokener_parse(text);
}

/* Nothing that a stranger has said is kept. */
json_object *action_describe(const Request *request, const char *name, json_object *details) {
    const Action *action = &request->action;
    int64_t project_id = project_of(request);
    const char *token = request->caller.token;

    token = !token && *request->caller.session_of ? "session" : token;
    return JSON_PACK({"action", json_str(name)},
                     {"project_id", project_id ? json_int(project_id) : NULL},
                     {"sandbox", json_str(*action->sandbox && project_id ? action->sandbox : NULL)},
                     {"key", json_str(request->caller.is_root   ? "root"
                                      : *request->caller.key_id ? caller_key(&request->caller)
                                                                : NULL)},
                     {"user", json_str(caller_user(&request->caller))}, {"token", json_str(token)},
                     {"address", json_str(request->shown.address)},
                     {"details", details && project_id ? copy_without_tokens(details) : NULL});
}

/* All that is turned away from one who has no records left is counted in one record. */
static json_object *describe_briefly(const Request *request, const Payer *payer) {
    const Payer project = {payer->organisation, payer->project};
    bool alone = *request->caller.key_id && allowance_wait(&project, time_now()) == 0;
    int64_t project_id = project_of(request);

    return JSON_PACK({"action", json_str(project_id ? "request" : "login")},
                     {"project_id", project_id ? json_int(project_id) : NULL},
                     {"result", json_str("refused")}, {"reason", json_str("too_many_requests")},
                     {"key", json_str(alone ? caller_key(&request->caller) : NULL)});
}

static void write_record(const Request *request, const char *name, const char *result) {
    const Action *action = &request->action;
    bool futile = streq(result, "refused") || (streq(result, "failed") && !action->reached);
    Project project;
    const Payer payer = payer_of(request, &project);

    if (futile && !action->admitted && allowance_wait(&payer, time_now()) > 0) {
        trail_count(describe_briefly(request, &payer));
        return;
    }
    json_object *record = action_describe(request, name, action->details);
    json_object_object_add(record, "result", json_str(result));
    if (action->reason)
        json_object_object_add(record, "reason", json_str(action->reason));
    if (json_member(action->details, "digest"))
        command_texts_await();
    if (futile) {
        trail_count_failure(record);
    } else if (streq(name, "port") || streq(name, "command.input") || strstr(name, ".token")) {
        trail_count(record);
    } else {
        /* A guest sets the pace of the work that is done in it. */
        if (!action->reached)
            pace_charge(&payer, time_now());
        trail_write(record);
    }
}

void action_abandon(Request *request, const Sandbox *sandbox) {
    action_about(request, sandbox);
    if (streq(request->action.name, "sandbox.create"))
        note_policy(request);
    request->action.reason = "client_left";
    request->action.reached = request->action.recorded = true;
    write_record(request, request->action.name, "failed");
}

void action_record_beginning(Request *request) {
    if (!request->action.recorded)
        write_record(request, request->action.name, "begun");
}

static const char *result_of(const Request *request, int status) {
    const Action *action = &request->action;
    bool abandoned = status == 0 || request->revoked_at ||
                     (action->reason && (streq(action->reason, "bad_request") ||
                                         streq(action->reason, "request_timeout")));

    if (abandoned && action->reached)
        return "unknown";
    if (status == 401 || status == 403)
        return "refused";
    return status > 0 && status < 400 && !action->reason ? "ok" : "failed";
}

void action_record(Request *request, int status) {
    Action *action = &request->action;
    const char *result = result_of(request, status);
    const char *name = !project_of(request) ? (status == 401 ? "login" : NULL)
                       : action->name       ? action->name
                       : status == 403      ? "read"
                                            : NULL;

    if (!name || action->recorded)
        return;
    if (streq(result, "ok") && (streq(name, "sandbox.create") || streq(name, "policy.set")))
        note_policy(request);
    action->recorded = true;
    write_record(request, name, result);
}
