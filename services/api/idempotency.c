/* Creates that may be repeated. */
#include "services/api/idempotency.h"

#include <gnutls/crypto.h>

#include "services/api/database.h"

#define KEY_MAX 255

/* A create in progress, for which a repetition waits. */
typedef struct Attempt {
    const SandboxOptions *options;
    Event ended;
    LIST_ENTRY(Attempt) link;
} Attempt;

static LIST_HEAD(, Attempt) attempts;

static Attempt *find_attempt(const SandboxOptions *options) {
    Attempt *attempt;

    LIST_FOREACH (attempt, &attempts, link)
        if (attempt->options->project_id == options->project_id &&
            streq(attempt->options->idempotency_key, options->idempotency_key))
            break;
    return attempt;
}

static int find_or_create(const SandboxOptions *options, Sandbox **ret, Error *error) {
    static Statement find = {"SELECT id, request_sha256 FROM sandboxes "
                             "WHERE project_id = $1 AND idempotency_key = $2"};
    AUTO_JSON json_object *row = NULL;
    AUTO_SANDBOX Sandbox *earlier = NULL;

    int r = database_get(&find, PARAMS(NUMBER(options->project_id), options->idempotency_key), &row,
                         error);
    if (r < 0)
        return r;
    if (!row || sandbox_find(options->project_id, json_string(row, "id"), &earlier, error) < 0)
        return sandbox_create(options, ret, error);
    if (earlier->state == STATE_DELETING)
        return sandbox_delete(earlier, error) < 0 ? -EINVAL : sandbox_create(options, ret, error);
    if (!streq(json_string(row, "request_sha256"), options->request_sha256))
        return ERROR_SET(error, "conflict",
                         "this Idempotency-Key made the sandbox %s, from a different request",
                         earlier->machine.id);
    *ret = TAKE(earlier);
    return 0;
}

static int create_once(json_object *body, SandboxOptions *options, Sandbox **ret, Error *error) {
    const char *key = options->idempotency_key;
    const char *text = json_text(body);
    Attempt attempt = {options};
    uint8_t digest[32];
    char hex[2 * sizeof(digest) + 1];

    if (!*key || strlen(key) > KEY_MAX || !text_is_utf8(key, strlen(key)))
        return ERROR_SET(error, "invalid_argument",
                         "Idempotency-Key must be 1 to %d bytes of UTF-8", KEY_MAX);
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), digest) < 0)
        abort();
    hex_encode(digest, sizeof(digest), hex);

    /* Each step of the other's has a deadline. */
    for (Attempt *other; (other = find_attempt(options));)
        task_wait(NULL, 0, &other->ended, NEVER);
    LIST_INSERT_HEAD(&attempts, &attempt, link);
    options->request_sha256 = hex;
    int r = find_or_create(options, ret, error);
    options->request_sha256 = NULL;
    LIST_REMOVE(&attempt, link);
    event_raise(&attempt.ended);
    return r;
}

int sandbox_create_for(Request *request, json_object *body, SandboxOptions *options, Sandbox **ret,
                       Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    options->idempotency_key = http_header(&request->message, "Idempotency-Key");
    if (options->idempotency_key)
        return create_once(body, options, ret, error);

    int r = sandbox_create(options, &sandbox, error);
    if (r < 0)
        return r;
    if (request_abandoned(request)) {
        sandbox_discard(sandbox);
        return ERROR_SET(error, "bad_request", "the client left before the sandbox was ready");
    }
    *ret = TAKE(sandbox);
    return 0;
}
