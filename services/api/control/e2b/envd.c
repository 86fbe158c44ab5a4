/* The controller's part of E2B's sandbox plane: the tokens that open it, and what a worker is told.
 */
#include "services/api/control/access/ownership.h"
#include "services/api/control/access/tokens.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/delegation.h"
#include "services/api/control/sandbox/guest.h"
#include "services/api/control/space/space.h"
#include "services/api/store/keys.h"
#include "services/api/wire/ports.h"

#define DEFAULT_USER "user"
#define INTERPRETER_VARIABLES "/run/sandbox-environment"

bool envd_may_use(const Caller *caller, const SandboxRow *record) {
    return caller->rights.role >= ROLE_USER &&
           ownership_decide(caller, OWNERSHIP(record), NEED_USE) == STANDING_ALLOWED;
}

json_object *envd_id(const Caller *caller, const SandboxRow *record) {
    char id[LONG_ID_SIZE];

    return json_str(envd_may_use(caller, record) && envd_is_public(record)
                        ? token_derive_long(caller, TOKEN_LONG_ID, record, id)
                        : record->id);
}

int envd_add_tokens(const Caller *caller, const SandboxRow *record, json_object *description,
                    Error *error) {
    char token[LONG_ID_SIZE];
    char traffic[TOKEN_SIZE];
    char id[ID_SIZE];

    TEXT_COPY(id, record->id);
    /* It has the sandbox's id in it, since some clients send nothing else. */
    token_derive_long(caller, TOKEN_SANDBOX, record, token);
    /* Even with public ports, since it is all that the SDKs send about an interpreter's contexts.
     */
    token_derive(caller, token_subject(TOKEN_PORT, record), traffic);
    json_object_object_add(description, "envdAccessToken", json_str(token));
    json_object_object_add(description, "trafficAccessToken", json_str(traffic));
    return db_token_insert(id, caller->key_id, token, error);
}

/* Those that each command gets. */
static json_object *variables_of(const Request *request) {
    const SandboxRow *row = &request->sandbox->row;

    return JSON_PACK({"E2B_SANDBOX", json_str("true")},
                     {"E2B_SANDBOX_ID", envd_id(&request->caller, row)},
                     {"E2B_TEMPLATE_ID", json_str(json_string(row->e2b, "template"))});
}

static const char *default_user(const Sandbox *sandbox) {
    json_object *image = sandbox->row.image;

    return json_member(image, "user")                     ? json_string(image, "user")
           : !image || json_member(image, "has_e2b_user") ? DEFAULT_USER
                                                          : "root";
}

int envd_call(Request *request, Error *error) {
    AUTO_JSON json_object *variables = variables_of(request);
    const Sandbox *sandbox = request->sandbox;

    if (streq(request->method->name, "envd.watcher_create") &&
        kept_check(sandbox->project_id, error) < 0)
        return -ENOMEM;
    json_object *query = json_empty();
    json_merge(query, request->shown.query);
    json_object_object_del(query, "signature");
    json_object_object_del(query, "signature_expiration");
    int r = delegate(
        request,
        (Terms){.params = JSON_PACK({"user", json_str(default_user(sandbox))}, {"query", query}),
                .variables = variables},
        error);
    if (r < 0 && !sandbox->machine.running && sandbox->state != STATE_REBOOTING &&
        (error_is(error, ERR_CONFLICT) || error_is(error, ERR_GUEST_FAILED)))
        /* On these words the SDKs ask for its health, and then say that it was killed. */
        return request->action.reached && sandbox->state != STATE_FAILED
                   ? ERROR_SET(error, ERR_SANDBOX_GONE,
                               "the connection to the sandbox ended before the request had")
                   : envd_refuse(sandbox, error);
    return r;
}

int envd_variables(Request *request, Error *error) {
    AUTO_JSON json_object *variables = variables_of(request);

    return respond_json(request, 200, sandbox_variables(request->sandbox, variables));
}

int envd_health(Request *request, Error *error) {
    return respond_done(request, request->sandbox->state == STATE_RUNNING
                                     ? 0
                                     : envd_refuse(request->sandbox, error));
}

/* Ports */

/* The code interpreter's kernel began before the sandbox, so it is told the sandbox's variables. */
static int prepare_interpreter(Request *request, Error *error) {
    AUTO_JSON json_object *variables = variables_of(request);
    Sandbox *sandbox = request->sandbox;

    if (request_wake(request, error) < 0)
        return -EINVAL;
    AUTO_FREE char *state = text_format("%d %s %s", (int)sandbox->machine.launches,
                                        request->caller.key_id, json_text(sandbox->row.secrets));
    if (streq(json_string(sandbox_notes(sandbox, "interpreter", json_empty), "told"), state))
        return 0;
    sandbox->activity.last = loop_now();
    int r = guest_run_script(&sandbox->machine, "umask 077; env -0 >" INTERPRETER_VARIABLES, "root",
                             sandbox_variables(sandbox, variables), error);
    if (r >= 0)
        json_object_object_add(sandbox_notes(sandbox, "interpreter", json_empty), "told",
                               json_str(state));
    return r;
}

int envd_port(Request *request, Error *error) {
    json_object *facts = request->sandbox->row.e2b;
    uint16_t port = (uint16_t)request->shown.port;
    AUTO_FREE char *host =
        must(strdup(*request->link.host ? request->link.host : json_string(facts, "mask")));

    if (port == INTERPRETER_PORT && request->sandbox->row.image &&
        prepare_interpreter(request, error) < 0)
        return -EINVAL;
    return delegate(request, (Terms){.host = host, .frame = request->link.frame}, error);
}
