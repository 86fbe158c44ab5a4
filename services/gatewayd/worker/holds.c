/* Holds what needs an approval or a mark. api changes the orders whenever one is answered, so each
 * hold asks again only then. */
#include "services/gatewayd/worker/worker.h"

#define HOLDS_MAX 64
/* Between two looks at whether the client still waits, and between two tries while api is down. */
#define CHECK_INTERVAL SEC

static size_t holds;

/* A path that no rule could name is asked about as one that is in doubt. */
static json_object *path_of(const char *target) {
    AUTO_FREE char *path = must(strndup(target, strcspn(target, "?")));

    return json_str(strlen(path) <= RULE_LENGTH_MAX && text_is_utf8(path, strlen(path)) ? path
                                                                                        : "/../*");
}

static int ask(const Attempt *attempt, const char *host, bool again, Answer *ret, Error *error) {
    static Lock asking;

    lock_acquire_shared(&asking, QUESTIONS_MAX, NEVER);
    int r = worker_ask_parent("ask",
                              JSON_PACK({"host", json_str(host)}, {"port", json_int(attempt->port)},
                                        {"method", json_str(attempt->method)},
                                        {"path", attempt->method ? path_of(attempt->target) : NULL},
                                        {"secure", json_boolean(attempt->scheme == SCHEME_HTTPS)},
                                        {"again", json_boolean(again)}),
                              ret, error);
    lock_release(&asking);
    return r;
}

/* Returns -EAGAIN if there is more to wait for, with the error for when that takes too long. Notes
 * whether api has it as pending. */
static int try_once(const Attempt *attempt, const char *host, bool *pending, Error *error) {
    Verdict verdict = regime_decide(&regime, attempt);
    AUTO_ANSWER Answer answer = {0};

    if (!verdict.asks && !verdict.once)
        return false;
    int r = ask(attempt, host, *pending, &answer, error);
    const char *state = json_string(answer.result, "state");
    const char *id = json_string(answer.result, "id");
    *pending = streq(state, "pending");
    if (r < 0 && !error_is(error, ERR_UNAVAILABLE) && !error_is(error, ERR_STALE))
        return r;
    if (r < 0)
        error_format(error, ERR_DENIED, "it needs an approval, which cannot be asked for now: %s",
                     error->message);
    else if (streq(state, "denied"))
        return ERROR_SET(error, ERR_DENIED, "its approval, %s, has been denied", id);
    else if (*pending)
        error_format(error, ERR_DENIED, APPROVAL_PENDING, id);
    else
        return true;
    return -EAGAIN;
}

int hold_for_approval(const Attempt *attempt, const char *host, bool (*is_wanted)(void *userdata),
                      void *userdata, Error *error) {
    uint64_t deadline = loop_now() + HOLD_PATIENCE;
    bool pending = false;
    unsigned seen = 0;
    int r = -EAGAIN;

    if (holds == HOLDS_MAX)
        return ERROR_SET(error, ERR_DENIED, "%d requests wait for approvals already", HOLDS_MAX);
    error_format(error, ERR_DENIED, "the client has left");
    for (holds++; r == -EAGAIN && loop_now() < deadline && is_wanted(userdata);) {
        if (!pending || seen != regime_generation) {
            seen = regime_generation;
            r = try_once(attempt, host, &pending, error);
        }
        if (r == -EAGAIN && seen == regime_generation)
            task_wait(NULL, 0, &regime_changed, MIN_OF(deadline, loop_now() + CHECK_INTERVAL));
    }
    /* The answer may have overtaken the orders that let it pass. */
    for (deadline = loop_now() + 5 * SEC; r > 0 && regime_decide(&regime, attempt).asks;)
        if (task_wait(NULL, 0, &regime_changed, deadline) < 0)
            break;
    holds--;
    return r;
}

/* api answers only once the row has the mark and this worker has obeyed the orders that have it. So
 * no kill, fork or loss of the host can come between the marked data and the mark. */
int hold_for_marks(const Attempt *attempt, Error *error) {
    static Lock narrowing;
    const Marking *marking;
    int r = 0;

    if (lock_acquire(&narrowing, loop_now() + HOLD_PATIENCE) < 0)
        return ERROR_SET(error, ERR_DENIED, "it would narrow the sandbox, which takes too long");
    while (r >= 0 && (marking = regime_decide(&regime, attempt).narrows)) {
        AUTO_FREE char *profile = must(strdup(marking->profile));
        Error cause = {.message = "it has as many marks as it may"};

        worker_ask_parent("narrow",
                          JSON_PACK({"profile", json_str(profile)}, {"by", json_str(marking->by)}),
                          NULL, &cause);
        if (!regime_has_mark(&regime, profile))
            r = ERROR_SET(
                error, ERR_DENIED,
                "the sandbox has to be narrowed to the profile %s first, which has failed: %.500s",
                profile, cause.message);
    }
    lock_release(&narrowing);
    return r;
}
