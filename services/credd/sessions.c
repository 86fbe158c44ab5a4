/* credd's workers, as the parent sees them. One serves one sandbox's connections to one host, on
 * any port, and is sent only the secrets that are bound to that host or to one at its address. */
#include "services/common/daemon.h"
#include "services/common/log.h"
#include "services/common/selftest.h"
#include "services/credd/holder.h"
#include "services/credd/minting.h"
#include "services/credd/worker/worker.h"

#define PER_SANDBOX_MAX 32
#define OPENING_MAX 128
#define OPEN_PATIENCE (45 * SEC)

typedef struct Session {
    Petition petition; /* whose holder is NULL once the session has ended */
    char host[HOST_SIZE];
    IpcClient *worker;
    IpcServer *server;
    int process;
    int64_t opened;
    unsigned calls; /* to the spawner or the worker, for whose answers it must stay */
    LIST_ENTRY(Session) link;
} Session;

typedef struct Opening {
    Session *session;
    IpcCall *call;
    IpcFds reply;
} Opening;

static IpcClient *spawner;
static json_object *selftest_root; /* for the workers of SELFTEST_HOST, and no others */

void sessions_start(IpcClient *client) {
    spawner = client;
}

static void on_killed(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
}

static void collect(Session *session) {
    AUTO_FDS IpcFds fds = {0};

    if (session->petition.holder || session->calls > 0)
        return;
    if (ipc_fds_put(&fds, "process", session->process) >= 0)
        ipc_call(spawner, "kill", NULL, &fds, OPEN_PATIENCE, on_killed, NULL);
    ipc_client_free(session->worker);
    json_object_put(session->petition.given);
    json_object_put(session->petition.masked_hosts);
    free(session);
}

static void end(void *userdata) {
    Session *session = userdata;

    LIST_REMOVE(session, link);
    session->petition.holder = NULL;
    ipc_server_free(TAKE(session->server));
    ipc_client_attach(session->worker, -EBADF);
    collect(session);
}

void sessions_end(Holder *holder) {
    while (!LIST_EMPTY(&holder->sessions))
        end(LIST_FIRST(&holder->sessions));
}

void sessions_end_at(Holder *holder, const Rule *rule) {
    for (Session *session = LIST_FIRST(&holder->sessions), *next; session; session = next) {
        Attempt attempt = {0};
        Address literal;

        next = LIST_NEXT(session, link);
        attempt_aim(&attempt, session->host, &literal);
        if (rule_allows(rule, &attempt))
            end(session);
    }
}

/* The worker's methods */

static int ask_permits(IpcCall *call, Error *error) {
    Session *session = ipc_call_userdata(call);
    uint64_t awaited = session->petition.awaited;
    json_object *requests = NULL;
    json_object *result = NULL;

    session->petition.awaited = 0;
    if (awaited > minting_count())
        return minting_defer(call, ask_permits, awaited - 1);
    if (JSON_UNPACK(call->params, error,
                    FIELD_ARRAY("requests", &requests, REQUIRED, 0, PERMITS_AT_ONCE)) < 0 ||
        permits_decide(&session->petition, requests, &result, error) < 0)
        return -EINVAL;
    ipc_reply(call, result, NULL);
    return 0;
}

/* It has no connection left, unless one is on its way to it. */
static int retire(IpcCall *call, Error *error) {
    Session *session = ipc_call_userdata(call);
    bool idle = json_integer(call->params, "opened") == session->opened;

    ipc_reply(call, NULL, NULL);
    if (idle)
        end(session);
    return 0;
}

static void on_refreshed(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    Session *session = userdata;

    session->calls--;
    collect(session);
}

void sessions_refresh(Holder *holder) {
    Session *session;

    LIST_FOREACH (session, &holder->sessions, link) {
        session->calls++;
        ipc_call(session->worker, "refresh", NULL, NULL, OPEN_PATIENCE, on_refreshed, session);
    }
}

/* Opening */

static void on_spawned(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    Session *session = userdata;

    if (error)
        log_warning("%s", error->message);
    session->process = ipc_fds_take(fds, "process");
    session->calls--;
    collect(session);
}

int sessions_trust_selftest(IpcCall *call, Error *error) {
    const char *certificate = "";

    if (JSON_UNPACK(call->params, error,
                    FIELD_STRING("certificate", &certificate, REQUIRED, 1, 4 * KIB)) < 0)
        return -EINVAL;
    json_object_put(selftest_root);
    selftest_root = json_str(certificate);
    ipc_reply(call, NULL, NULL);
    return 0;
}

static int begin(Holder *holder, const char *host, Session **ret, Error *error) {
    static const IpcMethod methods[] = {{"permits", ask_permits}, {"retire", retire}, {0}};
    AUTO_FDS IpcFds fds = {0};
    AUTO_CLOSE int orders = ipc_pair(&fds, "orders");
    AUTO_CLOSE int questions = ipc_pair(&fds, "parent");

    if (orders < 0 || questions < 0)
        return ERROR_ERRNO(error, MIN_OF(orders, questions), "cannot start a worker");

    Session *session = NEW(Session);
    *session = (Session){{holder, session->host, json_empty(), json_empty()},
                         .worker = ipc_client_adopt("credd's worker", take_fd(&orders)),
                         .server = ipc_server_adopt(take_fd(&questions), methods, end, session),
                         .process = -EBADF,
                         .calls = 1};
    TEXT_COPY(session->host, host);
    json_object_object_add(session->petition.masked_hosts, host, json_boolean(true));
    LIST_INSERT_HEAD(&holder->sessions, session, link);
    ipc_call(
        spawner, "spawn",
        JSON_PACK({"role", json_str("injector")}, {"host", json_str(host)},
                  {"root", streq(host, SELFTEST_HOST) ? json_object_get(selftest_root) : NULL}),
        &fds, OPEN_PATIENCE, on_spawned, session);
    *ret = session;
    return 0;
}

static int find_or_begin(Holder *holder, const char *host, Session **ret, Error *error) {
    Session *session;
    size_t count = 0;

    LIST_FOREACH (session, &holder->sessions, link) {
        if (streq(session->host, host)) {
            *ret = session;
            return session->calls < OPENING_MAX
                       ? 0
                       : ERROR_SET(error, ERR_UNAVAILABLE, "too many connections are being made");
        }
        count++;
    }
    if (count == PER_SANDBOX_MAX)
        return ERROR_SET(error, ERR_UNAVAILABLE, "a sandbox may use secrets at %d hosts at once",
                         PER_SANDBOX_MAX);
    return begin(holder, host, ret, error);
}

static void on_opened(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    AUTO_FREE Opening *opening = userdata;
    Session *session = opening->session;
    bool http2 = json_object_get_boolean(json_member(result, "http2"));

    if (error && session->petition.holder)
        permits_record_refusal(session->petition.holder, session->host, error->message);
    if (error)
        ipc_reply_error(opening->call, error);
    else
        ipc_reply(opening->call, JSON_PACK({"http2", json_boolean(http2)}), &opening->reply);
    ipc_fds_done(&opening->reply);
    session->calls--;
    collect(session);
}

/* Returns a member for each of the hosts that is masked. The array may be NULL. */
static json_object *select_masked(const Holder *holder, json_object *hosts) {
    json_object *masked = json_empty();

    for (size_t i = 0; hosts && i < json_object_array_length(hosts); i++) {
        const char *host = json_object_get_string(json_object_array_get_idx(hosts, i));
        Attempt attempt = {0};
        Address literal;

        if (host && attempt_aim(&attempt, host, &literal) &&
            regime_masks(&holder->regime, &attempt))
            json_object_object_add(masked, host, json_boolean(true));
    }
    return masked;
}

/* The socket may lead anywhere, which is why the worker verifies the server before it sends a
 * secret. */
int session_open_connection(Holder *holder, IpcCall *call, Error *error) {
    uint64_t rate = this_daemon.settings.egress_connection_rate;
    AUTO_FDS IpcFds fds = {0};
    json_object *at_address = NULL;
    Session *session = NULL;
    Attempt attempt = {0};
    const char *host = "";
    int64_t port = 0;
    bool http2 = false;
    bool plain = false;
    Address literal;
    int ends[2];

    if (JSON_UNPACK(call->params, error, FIELD_STRING("host", &host, REQUIRED, 1, HOST_SIZE - 1),
                    FIELD_INTEGER("port", &port, REQUIRED, 1, UINT16_MAX),
                    FIELD_BOOLEAN("http2", &http2, OPTIONAL),
                    FIELD_ARRAY("masked_hosts", &at_address, OPTIONAL, 1, RULES_MAX),
                    FIELD_BOOLEAN("plain", &plain, OPTIONAL)) < 0)
        return -EINVAL;
    holder_refresh(holder);
    attempt.port = (uint16_t)port;
    AUTO_JSON json_object *masked_hosts = select_masked(holder, at_address);
    if (!attempt_aim(&attempt, host, &literal) ||
        regime_decide(&holder->regime, &attempt).passage == PASSAGE_DENIED ||
        !(regime_masks(&holder->regime, &attempt) || json_object_object_length(masked_hosts) > 0)) {
        permits_record_refusal(holder, host, "no attached secret is bound to that host");
        return ERROR_SET(error, ERR_DENIED, "no attached secret is bound to that host");
    }
    /* The parent of gatewayd lets an honest worker have only half as many. */
    if (bucket_take(&holder->openings, 2 * rate, SEC, loop_now()))
        return ERROR_SET(error, ERR_UNAVAILABLE, "too many connections are being made");
    if (ipc_fds_put_copy(&fds, "server", ipc_fds_get(&call->fds, "server")) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the socket to the server is missing");
    if (find_or_begin(holder, host, &session, error) < 0)
        return -EINVAL;
    if (json_object_object_length(session->petition.masked_hosts) > RULES_MAX)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "too many secrets' hosts have that host's address");
    json_merge(session->petition.masked_hosts, masked_hosts);
    AUTO_JSON json_object *order = JSON_PACK(
        {"port", json_int(port)}, {"plain", json_boolean(plain)}, {"http2", json_boolean(http2)});
    int r = plain ? 0 : permits_certificate(&session->petition, attempt.port, order, error);
    if (r < 0)
        return r;
    ipc_fds_done(&call->fds);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a socket pair");

    Opening *opening = NEW(Opening);
    *opening = (Opening){session, call};
    ipc_fds_put(&opening->reply, "client", ends[0]);
    ipc_fds_put(&fds, "client", ends[1]);
    session->opened++;
    session->calls++;
    ipc_call(session->worker, "connection.open", TAKE(order), &fds, OPEN_PATIENCE, on_opened,
             opening);
    return 0;
}
