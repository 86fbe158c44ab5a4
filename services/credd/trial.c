/* Tries a secret without a sandbox. */
#include "services/credd/trial.h"

#include "services/credd/errands.h"
#include "services/credd/minting.h"
#include "services/credd/use.h"
#include "services/credd/worker/aws.h"

#define PATIENCE (90 * SEC)
#define FAILED(error, ...) ERROR_SET(error, ERR_SECRET_FAILED, __VA_ARGS__)

typedef struct Trial {
    Holder *holder;
    IpcClient *channel;
    const char *path; /* NULL to take one from a binding */
    json_object *steps;

    /* Where to try it. The host is empty if there is no such place. */
    char host[HOST_SIZE];
    uint16_t port;
    char *target, *field; /* both NULL where no GET is bound */
    bool logs_in;
} Trial;

static void trial_done(Trial *trial) {
    ipc_client_free(trial->channel);
    free(trial->target);
    free(trial->field);
}

/* Takes the text. */
static void add_step(Trial *trial, char *text) {
    json_object_array_add(trial->steps, json_str(text));
    free(text);
}

/* It may go whenever this task waits. */
static int find_secret(Trial *trial, Secret **ret, Error *error) {
    holder_refresh(trial->holder);
    *ret = trial->holder->secrets[0];
    return *ret ? 0 : ERROR_SET(error, ERR_SECRET_NOT_FOUND, "the secret has just been removed");
}

static int try_minting(Trial *trial, Error *error) {
    const Bearer bearer = {&trial->holder->scope, trial->holder->owner};
    uint64_t deadline = loop_now() + PATIENCE;
    Secret *secret = NULL;
    int r;

    if (find_secret(trial, &secret, error) < 0 ||
        use_check_secret(trial->holder, secret, &(uint64_t){0}, error) < 0)
        return -EINVAL;
    if (!secret->keeping)
        return 0;
    trial->holder->has_tokens = true;
    minting_force(bearer, secret);
    while ((r = minting_outcome(bearer, secret, error)) == -EAGAIN) {
        if (minting_await(minting_count(), deadline) < 0)
            return FAILED(error, "no token came in time");
        if (find_secret(trial, &secret, error) < 0)
            return -ENOENT;
    }
    add_step(trial, must(strdup(secret->keeping == KEEPING_FETCHED ? "read the value from Vault"
                                                                   : "got a token")));
    return r;
}

/* Where */

/* NULL unless the rule allows a GET of the wanted path, or has a path that needs no choice. */
static char *target_within(const Trial *trial, const Rule *rule, const Binding *binding) {
    const char *own = rule->path ? rule->path : "/";
    AUTO_FREE char *target = trial->path ? must(strdup(trial->path))
                                         : text_format("%.*s%s", (int)strcspn(own, "*"), own,
                                                       json_member(binding->manner, "repository")
                                                           ? "?service=git-upload-pack"
                                                           : "");

    return rule_allows(rule, &(Attempt){rule->name, rule->name ? NULL : &rule->network.first,
                                        rule->first_port, SCHEME_HTTPS, "GET", target})
               ? TAKE(target)
               : NULL;
}

/* What a guest would send for the secret to take the place of. It is allocated. */
static char *placeholder_field(const Secret *secret, const Binding *binding, const char *host) {
    AUTO_FREE char *scope = aws_scope_of_host(host, "s3");

    if (streq(kind_of(secret->entry), KIND_AWS))
        return text_format("Authorization: %s\r\nX-Amz-Content-Sha256: " DIGEST_OF_NOTHING "\r\n",
                           scope);
    return binding->header[strspn(binding->header, TAG_LETTERS)]
               ? must(strdup(""))
               : text_format("%s: " SECRET_PLACEHOLDER "test\r\n", binding->header);
}

static void aim(Trial *trial, const Secret *secret) {
    char address[ADDRESS_TEXT_SIZE];

    trial->logs_in = secret->logs_in;
    for (size_t b = 0; b < secret->bindings.count; b++) {
        const Binding *binding = &secret->bindings.items[b];
        for (size_t i = 0; !trial->target && i < binding->rules.count; i++) {
            const Rule *rule = &binding->rules.items[i];
            trial->target =
                secret->logs_in || rule->wildcard ? NULL : target_within(trial, rule, binding);
            if (rule->wildcard || (*trial->host && !trial->target))
                continue;
            TEXT_COPY(trial->host,
                      rule->name ? rule->name : address_format(&rule->network.first, address));
            trial->port = rule->first_port;
            trial->field = trial->target ? placeholder_field(secret, binding, trial->host) : NULL;
        }
    }
}

/* Trying */

static int try_request(Trial *trial, const char *authority, int worker, Error *error) {
    AUTO_FREE char *request =
        text_format("GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: Bulkhead\r\n%s\r\n", trial->target,
                    authority, trial->field);
    AUTO_ANSWER Answer answer = {0};

    if (errand_run("probe", JSON_PACK({"request", json_str(request)}), worker, &answer, error) < 0)
        return -EIO;
    int status = (int)json_integer(answer.result, "status");
    const char *code = json_string(answer.result, "code");
    AUTO_FREE char *line = text_format("GET https://%s%s answers %d%s%.200s", authority,
                                       trial->target, status, *code ? ": " : "", code);
    if (json_member(answer.result, "refusal"))
        return FAILED(error, "%s", json_string(answer.result, "refusal"));
    if (*code ? !after_prefix(code, "AccessDenied") : status == 401 || status == 403)
        return FAILED(error, "%.600s%s", line,
                      *code           ? ""
                      : status == 401 ? ", so the server does not take the credential"
                                      : ", so the credential is wrong, or may not read that path");
    add_step(trial, TAKE(line));
    return 0;
}

static int check_ceilings(const Trial *trial, Error *error) {
    Attempt attempt = {.port = trial->port};
    Address literal;

    attempt_aim(&attempt, trial->host, &literal);
    const Verdict verdict = regime_decide(&trial->holder->regime, &attempt);
    AUTO_FREE char *text = verdict_explain(&verdict, &attempt);
    return verdict.passage == PASSAGE_DENIED ? FAILED(error, "%s", text) : 0;
}

static int try_server(Trial *trial, Error *error) {
    AUTO_FREE char *host = text_format(strchr(trial->host, ':') ? "[%s]" : "%s", trial->host);
    AUTO_FREE char *authority =
        trial->port == 443 ? must(strdup(host)) : text_format("%s:%u", host, trial->port);
    AUTO_ANSWER Answer answer = {0};
    AUTO_FDS IpcFds fds = {0};

    if (ipc_fds_put(&fds, "server", courier_connect(trial->host, trial->port, NULL, NULL, error)) <
            0 ||
        task_call(trial->channel, trial->logs_in ? "broker.try" : "connection.open",
                  JSON_PACK({"host", json_str(trial->host)}, {"port", json_int(trial->port)}), &fds,
                  PATIENCE, &answer, error) < 0)
        return -EIO;
    if (trial->target)
        return try_request(trial, authority, ipc_fds_take(&answer.fds, "client"), error);
    add_step(trial,
             text_format(trial->logs_in ? "logged in to %s"
                                        : "verified %s, where no binding allows a GET to try",
                         authority));
    return 0;
}

static int try_all(Trial *trial, Error *error) {
    Secret *secret = NULL;

    if (try_minting(trial, error) < 0 || find_secret(trial, &secret, error) < 0)
        return -EIO;
    aim(trial, secret);
    if (trial->path && !trial->target)
        return FAILED(error, "no binding to a single host allows a GET of that path");
    if (*trial->host)
        return check_ceilings(trial, error) < 0 ? -EACCES : try_server(trial, error);
    return json_object_array_length(trial->steps) > 0
               ? 0
               : FAILED(error, "the secret is bound to no single host to try it at");
}

int trial_run(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *path = json_object_get(json_member(call->params, "path"));
    CLEANUP(trial_done) Trial trial = {.path = json_object_get_string(path), .steps = json_array()};

    answer->result = JSON_PACK({"steps", trial.steps});
    json_object_object_del(call->params, "path");
    if (path && (*trial.path != '/' || !is_printable(trial.path) || strchr(trial.path, ' ')))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the path must begin with /, and be printable ASCII without a space");
    int fd = holder_open_trial(call->params, &trial.holder, error);
    if (fd < 0)
        return fd;
    trial.channel = ipc_client_adopt("credd", fd);
    int r = try_all(&trial, error);
    if (r < 0 && !error_is(error, ERR_SECRET_NOT_FOUND))
        error->code = ERR_SECRET_FAILED;
    return r;
}
