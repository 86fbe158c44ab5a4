/* Passes a worker's requests for approvals on to api. The worker may have been taken over, so the
 * rule that a person is shown is made here, and only of what the policy asks about. */
#include "services/gatewayd/questions.h"

#include "services/gatewayd/worker/worker.h"

#define API_PATIENCE (15 * SEC)
#define BUSY_PATIENCE (150 * SEC)
#define PER_SECOND 50

static IpcClient *api;

int questions_open(IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};

    int fd = ipc_pair(&fds, "channel");
    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot make a channel");
    api = api ? api : ipc_client_new("api", NULL);
    ipc_client_attach(api, fd);
    ipc_reply(call, NULL, &fds);
    return 0;
}

int question_call(const char *method, json_object *params, Error *error) {
    AUTO_JSON json_object *owned = params;

    return api ? task_call(api, method, TAKE(owned), NULL, BUSY_PATIENCE, NULL, error)
               : ERROR_SET(error, ERR_UNAVAILABLE, "api is down");
}

static int make_rule(const Tenant *tenant, json_object *params, Rule *ret, Error *error) {
    Attempt attempt = {.target = "/"};
    const char *host = "";
    bool secure = false;
    int64_t port = 0;
    Address literal;

    if (JSON_UNPACK(params, error, FIELD_STRING("host", &host, REQUIRED, 1, HOST_SIZE - 1),
                    FIELD_INTEGER("port", &port, REQUIRED, 1, UINT16_MAX),
                    FIELD_STRING("method", &attempt.method, OPTIONAL, 1, METHOD_SIZE - 1),
                    FIELD_STRING("path", &attempt.target, OPTIONAL, 1, RULE_LENGTH_MAX),
                    FIELD_BOOLEAN("secure", &secure, OPTIONAL),
                    FIELD_BOOLEAN("again", &(bool){false}, OPTIONAL)) < 0)
        return -EINVAL;
    if (!attempt_aim(&attempt, host, &literal))
        return ERROR_SET(error, ERR_DENIED, "that is not a host");
    attempt.port = (uint16_t)port;
    attempt.scheme = !attempt.method ? SCHEME_ANY : secure ? SCHEME_HTTPS : SCHEME_HTTP;

    Verdict verdict = regime_decide(&tenant->regime, &attempt);
    if (!(verdict.asks || verdict.once) || !(attempt.method || verdict.may_ask_unread))
        return ERROR_SET(error, ERR_STALE, "the policy does not ask about that");
    attempt.scheme = attempt.method ? attempt.scheme : SCHEME_TCP;
    AUTO_FREE char *text = attempt_to_rule(&attempt);
    return attempt_check_exact(&attempt, error) < 0 ? -EACCES : rule_parse(text, ret, error);
}

int question_ask(Tenant *tenant, json_object *params, Answer *ret, Error *error) {
    AUTO_RULE Rule rule = {0};

    if (tenant->asking == QUESTIONS_MAX)
        return ERROR_SET(error, ERR_UNAVAILABLE, "%d approvals are being asked for already",
                         QUESTIONS_MAX);
    if (!api)
        return ERROR_SET(error, ERR_UNAVAILABLE, "api is down");
    tenant->asking++;
    for (uint64_t wait; (wait = bucket_take(&tenant->questions, PER_SECOND, SEC, loop_now()));)
        task_sleep(wait);
    int r = make_rule(tenant, params, &rule, error);
    if (r >= 0)
        r = task_call(api, "approval.ask",
                      JSON_PACK({"sandbox", json_str(tenant->owner.sandbox)},
                                {"rule", json_str(rule.text)},
                                {"again", json_object_get(json_member(params, "again"))}),
                      NULL, API_PATIENCE, ret, error);
    tenant->asking--;
    return r;
}

static bool has_marking(const Markings *markings, const char *profile, const char *by) {
    for (size_t i = 0; i < markings->count; i++)
        if (streq(markings->items[i].profile, profile) && streq(markings->items[i].by, by))
            return true;
    return false;
}

int question_narrow(Tenant *tenant, json_object *params, Error *error) {
    const char *profile = json_string(params, "profile");
    const char *by = json_string(params, "by");

    if (tenant->narrowing || !has_marking(&tenant->regime.markings, profile, by))
        return ERROR_SET(error, ERR_STALE, "its policy is being changed; try again");
    AUTO_JSON json_object *wanted = JSON_PACK({"sandbox", json_str(tenant->owner.sandbox)},
                                              {"profile", json_str(profile)}, {"by", json_str(by)});
    tenant->narrowing = true;
    for (uint64_t wait; (wait = bucket_take(&tenant->questions, PER_SECOND, SEC, loop_now()));)
        task_sleep(wait);
    int r = question_call("sandbox.narrow", TAKE(wanted), error);
    tenant->narrowing = false;
    return r;
}
