/* Takes the requests for approvals that gatewayd and credd pass on. */
#include "services/api/control/sandbox/questions.h"

#include "services/api/control/audit/trail.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/events.h"
#include "services/api/store/approvals.h"
#include "services/common/egress/rule.h"

#define PENDING_MAX 16

static void record(const char *action, int64_t project_id, const ApprovalRow *row) {
    trail_add(JSON_PACK(
        {"action", json_str(action)}, {"result", json_str("ok")},
        {"project_id", json_int(project_id)}, FROM(row, sandbox),
        {"details", JSON_PACK({"approval", json_str(row->id)}, FROM(row, rule),
                              {"secret", json_str(*row->secret ? row->secret : NULL)},
                              {"command", json_str(*row->command ? row->command : NULL)})}));
}

static int answer_question(IpcCall *call, Answer *answer, Error *error) {
    AUTO_ROW ApprovalRow row = {0};
    const char *sandbox_id = "";
    const char *rule = "";
    const char *secret = "";
    const char *command = "";
    bool again = false;
    char id[ID_SIZE];

    if (JSON_UNPACK(call->params, error, FIELD_ID("sandbox", &sandbox_id),
                    FIELD_STRING("rule", &rule, REQUIRED, 1, RULE_LENGTH_MAX),
                    FIELD_STRING("secret", &secret, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("command", &command, OPTIONAL, 0, 512),
                    FIELD_BOOLEAN("again", &again, OPTIONAL)) < 0 ||
        trail_check(error) < 0)
        return -EINVAL;
    Sandbox *known = sandbox_peek(sandbox_id);
    if (!known || !known->project_id)
        return ERROR_SET(error, ERR_NOT_FOUND, "the sandbox has gone");
    AUTO_SANDBOX Sandbox *sandbox = sandbox_ref(known);

    id_generate(id);
    AUTO_JSON json_object *wanted =
        JSON_PACK({"id", json_str(id)}, {"project_id", json_int(sandbox->project_id)},
                  {"sandbox", json_str(sandbox_id)}, {"rule", json_str(rule)},
                  {"secret", json_str(secret)}, {"command", json_str(command)});
    if (db_approval_ask(wanted, again, PENDING_MAX, &row, error) < 0)
        return -EIO;
    if (!row.json)
        return ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                         "it needs an approval, and the sandbox has %d pending already; `bulkhead "
                         "approval ls` lists them",
                         PENDING_MAX);
    if (streq(row.id, id)) {
        record("approval.request", sandbox->project_id, &row);
        events_announce(sandbox->project_id);
    }
    /* The gateway learns when the spent one ends. */
    bool spent = row.once && streq(row.state, "granted");
    if (spent && !*secret)
        egress_apply_soon(sandbox);
    answer->result =
        JSON_PACK(FROM(&row, id), FROM(&row, state), {"once", spent ? json_boolean(true) : NULL});
    return 0;
}

int question_answer(IpcCall *call, Error *error) {
    return task_serve(call, answer_question);
}

int questions_open(const IpcMethod *methods, Error *error) {
    static IpcServer *server;
    AUTO_ANSWER Answer answer = {0};

    if (daemon_call(GATEWAYD, "questions.open", NULL, NULL, &answer, error) < 0)
        return -EIO;
    ipc_server_free(server);
    server = ipc_server_adopt(ipc_fds_take(&answer.fds, "channel"), methods, NULL, NULL);
    return 0;
}
