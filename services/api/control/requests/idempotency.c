/* Creates that may be repeated. */
#include "services/api/control/requests/idempotency.h"

#include <inttypes.h>

#include "services/api/control/common/node.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/common/digest.h"

#define KEY_MAX 255

static bool may_be_repeated(const char *action) {
    static const char *const actions[] = {"sandbox.create", "sandbox.fork", "snapshot.create",
                                          "command"};

    for (size_t i = 0; action && i < COUNT(actions); i++)
        if (streq(action, actions[i]))
            return true;
    return false;
}

int idempotency_check(const Request *request, Error *error) {
    const char *key = request->shown.idempotency_key;

    /* On the way to a guest's port, it is for the server there. */
    if (!key || request->shown.reads || request->shown.port)
        return 0;
    if (!may_be_repeated(request->action.name))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "only a create, a fork, a snapshot and a command take " IDEMPOTENCY_KEY
                         "; send this request without it");
    if (!*key || strlen(key) > KEY_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         IDEMPOTENCY_KEY " must be 1 to %d bytes of UTF-8", KEY_MAX);
    return 0;
}

static int create(Request *request, const SandboxOptions *wanted, Sandbox **ret, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    SandboxOptions options = *wanted;

    if (wanted->snapshot &&
        request_snapshot(request, wanted->snapshot, NEED_USE, &snapshot, error) < 0)
        return -ENOENT;
    options.snapshot = wanted->snapshot ? snapshot.hold.id : NULL;
    options.owner = request_new_owner(request);
    options.chooser = caller_user(&request->caller);
    return sandbox_create(&options, ret, error);
}

static int find_or_create(Request *request, const SandboxOptions *options, Sandbox **ret,
                          Error *error) {
    AUTO_ROW SandboxRow row = {0};
    AUTO_SANDBOX Sandbox *earlier = NULL;

    int r = db_sandbox_find_by_idempotency_key(options->project_id, options->idempotency_key, &row,
                                               error);
    if (r < 0)
        return r;
    if (row.json && !node_is_this(row.node))
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "another host has this Idempotency-Key; try again");
    if (!row.json || sandbox_find(options->project_id, row.id, &earlier, error) < 0)
        return create(request, options, ret, error);
    if (request_check_repeat(request, OWNERSHIP(&earlier->row), error) < 0)
        return -EPERM;
    if (earlier->state == STATE_DELETING)
        return sandbox_delete(earlier, error) < 0 ? -EINVAL : create(request, options, ret, error);
    if (!streq(row.request_sha256, options->request_sha256))
        return ERROR_SET(error, ERR_CONFLICT,
                         "this Idempotency-Key made the sandbox %s, from a different request",
                         earlier->machine.id);
    *ret = TAKE(earlier);
    return 1;
}

static int create_once(Request *request, const char *text, SandboxOptions *options, Sandbox **ret,
                       Error *error) {
    AUTO_FREE char *key = request_idempotency_key(request);
    AUTO_TURN Turn turn = {0};
    char hex[DIGEST_TEXT_SIZE];

    digest_text(text, hex);

    turn_take(&turn, text_format("create %" PRId64 " %s", options->project_id, key));
    options->request_sha256 = hex;
    options->idempotency_key = key;
    int r = find_or_create(request, options, ret, error);
    options->idempotency_key = options->request_sha256 = NULL;
    return r;
}

int sandbox_create_for(Request *request, const char *body, SandboxOptions *options, Sandbox **ret,
                       Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    action_note_text(request, "snapshot", options->snapshot);
    if (request->shown.idempotency_key)
        return create_once(request, body, options, ret, error);

    int r = create(request, options, &sandbox, error);
    if (r < 0)
        return r;
    if (stream_abandoned(&request->stream)) {
        action_abandon(request, sandbox);
        sandbox_discard(sandbox);
        return ERROR_SET(error, ERR_BAD_REQUEST, "the client left before the sandbox was ready");
    }
    *ret = TAKE(sandbox);
    return 0;
}
