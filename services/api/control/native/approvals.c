/* Lists the approvals that sandboxes have asked for, and answers them. */
#include "services/api/store/approvals.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/events.h"
#include "services/api/control/sandbox/listing.h"
#include "services/common/settings.h"

/* So that an agent that retries does not ask again at once. */
#define DENIAL_SECONDS 600

int route_approval_list(Request *request, Error *error) {
    AUTO_JSON json_object *rows = NULL;
    const char *sandbox = NULL;
    const char *state = NULL;
    const char *cursor = NULL;
    const char *size = NULL;
    const char *id = "";
    int64_t limit = 0;
    int64_t time = 0;

    if (QUERY_UNPACK(request, error, FIELD_STRING("sandbox", &sandbox, OPTIONAL, 1, 64),
                     FIELD_STRING("state", &state, OPTIONAL, 1, 16),
                     FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 64),
                     FIELD_STRING("limit", &size, OPTIONAL, 1, 20)) < 0 ||
        (cursor && listing_parse_cursor(cursor, &time, &id, error) < 0) ||
        listing_parse_limit(size, &limit, error) < 0)
        return -EINVAL;
    if (state && !streq(state, "pending") && !streq(state, "granted") && !streq(state, "used") &&
        !streq(state, "denied"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"state\" must be pending, granted, used or denied");
    if (db_approvals_page(request->caller.project.id, (PageSpan){time, id, limit}, sandbox, state,
                          &rows, error) < 0)
        return -EIO;

    AUTO_JSON json_object *next =
        json_object_get(json_member(json_object_array_get_idx(rows, (size_t)limit - 1), "cursor"));
    JSON_FOREACH(row, rows) {
        json_object_object_del(row, "cursor");
    }
    if (rows_keep_visible(&request->caller, rows, "sandbox", error) < 0)
        return -EIO;
    return respond_json(request, 200,
                        JSON_PACK({"approvals", TAKE(rows)}, {"next_cursor", TAKE(next)}));
}

/* Answering */

/* A build's sandbox may ask too, and is the whole project's. */
static int find(Request *request, ApprovalRow *ret, Error *error) {
    const char *id = request->ids[0];

    if (id_is_valid(id) && db_approval_find(request->caller.project.id, id, ret, error) < 0)
        return -EIO;
    Sandbox *sandbox = ret->json ? sandbox_peek(ret->sandbox) : NULL;
    if (!sandbox ||
        ownership_decide(&request->caller, OWNERSHIP(&sandbox->row), NEED_SEE) != STANDING_ALLOWED)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "there is no approval \"%.64s\"; `bulkhead approval ls` lists them", id);
    request->sandbox = sandbox_ref(sandbox);
    action_about(request, sandbox);
    action_note_text(request, "rule", ret->rule);
    action_note_text(request, "secret", ret->secret);
    action_note_text(request, "command", ret->command);
    return 0;
}

/* What has no owner is each user's own. */
static int check_approver(const Caller *caller, const Sandbox *sandbox, const ApprovalRow *approval,
                          Error *error) {
    bool is_admin = caller_is_admin(caller);
    bool is_owner = *sandbox->row.owner ? streq(sandbox->row.owner, caller->user) : !is_admin;

    if (is_owner && !approval->owners_approve)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "in this project, owners do not approve their own sandboxes' requests; "
                         "ask %s admin",
                         is_admin ? "another" : "an");
    return is_owner || is_admin
               ? 0
               : ERROR_SET(error, ERR_PERMISSION_DENIED, "only an admin%s may grant this",
                           approval->owners_approve ? " or the sandbox's owner" : "");
}

typedef struct Decision {
    const char *state;
    bool once;
    int64_t seconds;
} Decision;

static int decide_locked(Request *request, const ApprovalRow *approval, Decision decision,
                         json_object **ret, Error *error) {
    const Caller *caller = &request->caller;
    Sandbox *sandbox = request->sandbox;
    AUTO_FREE char *by = caller_title(caller);
    bool of_gateway = !*approval->secret;

    if ((of_gateway && streq(decision.state, "granted") &&
         egress_check_room(sandbox, approval->rule, error) < 0) ||
        db_approval_decide(approval->id, decision.state, decision.once, decision.seconds, by, ret,
                           error) < 0)
        return -EIO;
    if (!*ret)
        return ERROR_SET(error, ERR_CONFLICT, "the approval was for one use, and has been used");
    events_announce(sandbox->project_id);
    return of_gateway ? egress_enforce(sandbox, error) : 0;
}

static int decide(Request *request, const ApprovalRow *approval, Decision decision, Error *error) {
    AUTO_JSON json_object *description = NULL;

    if (sandbox_lock_for_change(request->sandbox, error) < 0)
        return -EBUSY;
    int r = decide_locked(request, approval, decision, &description, error);
    sandbox_unlock(request->sandbox);
    return r < 0 ? r : respond_json(request, 200, TAKE(description));
}

int route_approval_grant(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW ApprovalRow approval = {0};
    Decision decision = {"granted"};
    int64_t duration = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_BOOLEAN("once", &decision.once, OPTIONAL),
                    FIELD_INTEGER("duration_ms", &duration, OPTIONAL, 1, TIMEOUT_MS_MAX)) < 0 ||
        find(request, &approval, error) < 0 ||
        check_approver(&request->caller, request->sandbox, &approval, error) < 0)
        return -EINVAL;
    decision.seconds = (duration + 999) / 1000;
    action_note(request, "terms", json_object_get(body));
    return decide(request, &approval, decision, error);
}

int route_approval_deny(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW ApprovalRow approval = {0};

    if (request_json(request, &body, error) < 0 ||
        json_unpack(body, (const JsonField[]){{0}}, error) < 0 ||
        find(request, &approval, error) < 0)
        return -EINVAL;
    return decide(request, &approval, (Decision){"denied", .seconds = DENIAL_SECONDS}, error);
}

/* A project's setting */

int route_approvals_get(Request *request, Error *error) {
    json_object *settings = NULL;
    Project project;

    if (request_project(request, request->ids[0], &project, error) < 0 ||
        db_project_approvals(project.id, &settings, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, settings);
}

int route_approvals_set(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    bool owners_approve = true;
    Project project;

    if (request_json(request, &body, error) < 0 ||
        request_project(request, request->ids[0], &project, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_BOOLEAN("owners_approve", &owners_approve, REQUIRED)) < 0 ||
        db_project_set_approvals(project.id, owners_approve, error) < 0)
        return -EINVAL;
    action_note(request, "owners_approve", json_boolean(owners_approve));
    return route_approvals_get(request, error);
}
