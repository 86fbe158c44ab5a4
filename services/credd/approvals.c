/* Approvals for the uses that a binding asks about. */
#include "services/credd/approvals.h"

#include <strings.h>

#include "services/common/http.h"
#include "services/credd/errands.h"

/* An approval that is taken back counts for this long. */
#define ANSWER_LIFE SEC
/* One for a single use is kept while a token is minted for that use. */
#define SINGLE_USE_LIFE (60 * SEC)
#define PER_SANDBOX_MAX 32

typedef struct Question {
    char owner[ID_SIZE];
    json_object *params;
    json_object *answer; /* NULL before the first, and once it is spent */
    Error failure;       /* why there is none */
    bool asking;
    uint64_t until;
    LIST_ENTRY(Question) link;
} Question;

static LIST_HEAD(, Question) questions;

/* What a binding asks about */

static bool asks_about(const Binding *binding, const char *word, size_t length) {
    json_object *words = json_member(binding->manner, "ask");

    for (size_t i = 0; words && i < json_object_array_length(words); i++) {
        const char *each = json_object_get_string(json_object_array_get_idx(words, i));
        if (streq(each, ASK_REST) || (strncasecmp(each, word, length) == 0 && !each[length]))
            return true;
    }
    return false;
}

/* A path that does not decode may be one too. */
static bool may_be_push(const Attempt *attempt) {
    AUTO_FREE char *path = http_decode(attempt->target, strlen(attempt->target), false);

    return !streq(attempt->method, "GET") &&
           (!path || strchr(path, '%') || strcasestr(path, "receive-pack"));
}

bool binding_asks_request(const Binding *binding, const Attempt *attempt) {
    return json_member(binding->manner, "ask") &&
           (asks_about(binding, attempt->method, strcspn(attempt->method, "+")) ||
            (may_be_push(attempt) && asks_about(binding, ASK_PUSH, strlen(ASK_PUSH))));
}

/* Any other command than git's own might push. */
bool binding_asks_login(const Binding *binding, const char *git) {
    const char *word = !git || strstr(git, "receive-pack") ? ASK_PUSH : ASK_REST;

    return asks_about(binding, word, strlen(word));
}

/* Asking */

static json_object *describe(const Use *use, const Secret *secret, const char *command) {
    Attempt attempt = use->attempt;

    attempt.scheme = attempt.method ? attempt.scheme : SCHEME_TCP;
    AUTO_FREE char *rule = attempt_to_rule(&attempt);
    text_sanitize(rule);
    return JSON_PACK({"sandbox", json_str(use->petition->holder->owner)}, {"rule", json_str(rule)},
                     {"secret", json_str(secret->name)}, {"command", json_str(command)});
}

/* Also counts the sandbox's, and forgets those that nobody has asked for lately. */
static Question *find(const char *owner, json_object *params, size_t *ret_count) {
    Question *found = NULL;

    for (Question *each = LIST_FIRST(&questions), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!each->asking && loop_now() > each->until + 2 * ANSWER_LIFE) {
            LIST_REMOVE(each, link);
            json_object_put(each->params);
            json_object_put(each->answer);
            free(each);
        } else if (streq(each->owner, owner)) {
            ++*ret_count;
            found = json_object_equal(each->params, params) ? each : found;
        }
    }
    return found;
}

static void ask(void *userdata) {
    Question *question = userdata;
    AUTO_ANSWER Answer answer = {0};
    json_object *params = JSON_PACK(
        {"again", json_boolean(streq(json_string(question->answer, "state"), "pending"))});

    json_merge(params, question->params);
    question->failure = (Error){0};
    courier_ask_approval(params, &answer, &question->failure);
    json_object_put(question->answer);
    question->answer = TAKE(answer.result);
    question->until =
        loop_now() + (json_member(question->answer, "once") ? SINGLE_USE_LIFE : ANSWER_LIFE);
    question->asking = false;
}

static int waiting(const Question *question, Error *error) {
    if (streq(json_string(question->answer, "state"), "pending"))
        error_format(error, ERR_DENIED, APPROVAL_PENDING, json_string(question->answer, "id"));
    else
        error_format(error, ERR_DENIED, "it needs an approval, which cannot be asked for now");
    return -EINPROGRESS;
}

int approval_check(const Use *use, const Secret *secret, const char *command, Error *error) {
    const Holder *holder = use->petition->holder;
    AUTO_JSON json_object *params = describe(use, secret, command);
    size_t count = 0;

    if (!*holder->scope.sandbox)
        return ERROR_SET(error, ERR_DENIED, "it needs an approval, which only a sandbox can get");
    if (attempt_check_exact(&use->attempt, error) < 0)
        return -EACCES;
    Question *question = find(holder->owner, params, &count);
    if (!question && count >= PER_SANDBOX_MAX)
        return ERROR_SET(error, ERR_DENIED, "too many different requests wait for approvals");
    if (!question) {
        question = NEW(Question);
        question->params = TAKE(params);
        TEXT_COPY(question->owner, holder->owner);
        LIST_INSERT_HEAD(&questions, question, link);
    }
    if (!question->asking && loop_now() >= question->until) {
        question->asking = true;
        task_start(ask, question);
    }
    const char *state = json_string(question->answer, "state");
    if (question->asking)
        return waiting(question, error);
    if (streq(state, "denied"))
        return ERROR_SET(error, ERR_DENIED, "its approval, %s, has been denied",
                         json_string(question->answer, "id"));
    if (!question->answer && !error_is(&question->failure, ERR_UNAVAILABLE))
        return ERROR_SET(error, ERR_DENIED, "%s", question->failure.message);
    return streq(state, "granted") ? 0 : waiting(question, error);
}

void approval_spend(const Use *use, const Secret *secret, const char *command) {
    AUTO_JSON json_object *params = describe(use, secret, command);
    Question *question = find(json_string(params, "sandbox"), params, &(size_t){0});

    if (!question || !json_member(question->answer, "once"))
        return;
    json_object_put(TAKE(question->answer));
    question->until = loop_now();
}
