/* The object store's temporary credentials. */
#include "services/credd/web_identity.h"

#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/common/id.h"
#include "services/credd/errands.h"
#include "services/credd/ledger.h"
#include "services/credd/locked.h"
#include "services/credd/membership.h"

#define LIFE_SECONDS_MAX 86400
#define TOKEN_MAX 20000
#define WORD_LETTERS TAG_LETTERS "+/="

static int home = -EBADF;
static const char *session_name;

static struct {
    Locked key_id, secret, session_token;
    uint64_t renew_at, expires_at;
} current;

void web_identity_start(int directory, const char *node) {
    home = directory;
    session_name = node;
}

int web_identity_credentials(TemporaryCredentials *ret, Error *error) {
    uint64_t now = time_now();

    if (now >= current.expires_at)
        return ERROR_SET(error, ERR_STALE, "credd has no valid credentials for s3.role");
    *ret = (TemporaryCredentials){current.key_id.data, current.secret.data,
                                  current.session_token.data, now >= current.renew_at};
    return 0;
}

/* The worker is not trusted, and two of these go into headers. */
static int adopt(json_object *result, Error *error) {
    AUTO_FREE char *token = must(strdup(json_string(result, "token")));
    Locked *places[] = {&current.key_id, &current.secret, &current.session_token};
    const char *words[COUNT(places)];
    int64_t seconds = json_integer(result, "seconds");
    uint64_t now = time_now();
    uint64_t end = now + (uint64_t)MIN_OF(seconds, LIFE_SECONDS_MAX) * SEC;
    char *rest = token;

    for (size_t i = 0; i < COUNT(words); i++)
        if (!(words[i] = strsep(&rest, " ")) || !*words[i] ||
            words[i][strspn(words[i], WORD_LETTERS)])
            return ERROR_SET(error, ERR_UNAVAILABLE, "its answer has no whole credentials");
    if (seconds <= 0)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "its credentials have expired by this host's clock");
    if (ledger_announce(JSON_PACK({"event", json_str("s3.renew")}, {"result", json_str("ok")}),
                        error) < 0)
        return -EIO;

    current.expires_at = 0;
    for (size_t i = 0; i < COUNT(words); i++) {
        locked_done(places[i]);
        if (locked_copy(words[i], strlen(words[i]), places[i], error) < 0)
            return -ENOMEM;
    }
    current.renew_at = now + (end - now) / 2;
    current.expires_at = end;
    return 0;
}

static int renew(int server, Error *error) {
    AUTO_FREE char *token = file_read_trimmed(home, WEB_IDENTITY_FILE);
    AUTO_FREE char *session = text_format("bulkhead-%.55s", session_name);
    AUTO_CLOSE int socket = server;
    AUTO_ANSWER Answer answer = {0};

    if (!token || !*token || strlen(token) > TOKEN_MAX || token[strspn(token, WORD_LETTERS)])
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "credd cannot read a token from its file " WEB_IDENTITY_FILE);
    if (errand_run("s3.role", JSON_PACK({"value", json_str(token)}, {"session", json_str(session)}),
                   take_fd(&socket), &answer, error) < 0)
        return -EIO;
    return adopt(answer.result, error);
}

int web_identity_renew(IpcCall *call, Answer *answer, Error *error) {
    static bool failing;
    AUTO_TURN Turn turn = {0};

    if (!*this_daemon.settings.s3_role)
        return ERROR_SET(error, ERR_CONFLICT, "s3.role is not set");
    if (membership_check(error) < 0)
        return -EINVAL;
    turn_take(&turn, must(strdup("web identity")));
    int r = renew(ipc_fds_take(&call->fds, "server"), error);
    /* api tries again and again, so only the first of a run of failures is recorded. */
    if (r < 0 && !failing)
        ledger_announce(JSON_PACK({"event", json_str("s3.renew")}, {"result", json_str("failed")},
                                  {"reason", json_str(error->message)}),
                        &(Error){0});
    failing = r < 0;
    return r;
}
