/* The workers that log in, as the parent sees them. One serves one connection, and is sent one
 * secret; see worker/logins/broker.h. */
#include "services/common/daemon.h"
#include "services/credd/authority.h"
#include "services/credd/logins.h"
#include "services/credd/minting.h"

#define PER_SANDBOX_MAX 128
#define SPAWN_PATIENCE (10 * SEC)
#define HOLD_INTERVAL (250 * MSEC)
#define LOGIN_PATIENCE (60 * SEC)

typedef struct Broker {
    Petition petition; /* whose holder is NULL once the broker has ended */
    char host[HOST_SIZE];
    uint16_t port;
    const char *kind;
    IpcServer *server;
    sd_event_source *timer;
    uint64_t held_until; /* 0 unless it has waited for an approval */
    IpcCall *trial;      /* to be answered with the outcome */
    int process;
    bool spawning, has_secret, has_certificate, has_reported;
    LIST_ENTRY(Broker) link;
} Broker;

static IpcClient *spawner;

void brokers_start(IpcClient *client) {
    spawner = client;
}

/* Ending */

static void on_killed(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
}

static void collect(Broker *broker) {
    AUTO_FDS IpcFds fds = {0};

    if (broker->petition.holder || broker->spawning)
        return;
    if (ipc_fds_put(&fds, "process", broker->process) >= 0)
        ipc_call(spawner, "kill", NULL, &fds, SPAWN_PATIENCE, on_killed, NULL);
    free(broker);
}

static void end(void *userdata) {
    Broker *broker = userdata;

    LIST_REMOVE(broker, link);
    broker->petition.holder = NULL;
    loop_cancel(&broker->timer);
    ipc_server_free(broker->server);
    if (broker->trial)
        ipc_reply_error(broker->trial, &(Error){ERR_UNAVAILABLE, "the login did not finish"});
    collect(broker);
}

static int on_too_slow(sd_event_source *source, uint64_t now, void *broker) {
    end(broker);
    return 0;
}

void brokers_end_at(Holder *holder, const Rule *rule) {
    for (Broker *broker = LIST_FIRST(&holder->brokers), *next; broker; broker = next) {
        Attempt attempt = {.port = broker->port};
        Address literal;

        next = LIST_NEXT(broker, link);
        attempt_aim(&attempt, broker->host, &literal);
        if (!rule || rule_allows(rule, &attempt))
            end(broker);
    }
}

/* The worker's methods */

static int refuse_repeat(Error *error) {
    return ERROR_SET(error, ERR_DENIED, "a worker may ask that only once");
}

static int ask_login(IpcCall *call, Error *error);

static void ask_again(void *userdata) {
    Error error = {ERR_UNAVAILABLE, "the caller has gone"};
    IpcCall *call = userdata;

    task_sleep(HOLD_INTERVAL);
    if (!ipc_call_userdata(call) || ask_login(call, &error) < 0)
        ipc_reply_error(call, &error);
}

/* The time that an approval takes does not count against the login. */
static int hold(Broker *broker, IpcCall *call, const Error *pending) {
    if (!broker->held_until) {
        broker->held_until = loop_now() + HOLD_PATIENCE;
        loop_timer(&broker->timer, HOLD_PATIENCE + LOGIN_PATIENCE, on_too_slow, broker);
    }
    if (loop_now() >= broker->held_until) {
        permits_record_refusal(broker->petition.holder, broker->host, pending->message);
        return -EACCES;
    }
    task_start(ask_again, call);
    return 0;
}

static int ask_login(IpcCall *call, Error *error) {
    Broker *broker = ipc_call_userdata(call);
    json_object *result = NULL;

    if (broker->has_secret || broker->has_reported)
        return refuse_repeat(error);
    int r =
        login_decide(&broker->petition, broker->port, broker->kind, call->params, &result, error);
    if (r == -EAGAIN)
        return minting_defer(call, ask_login, minting_count());
    if (r == -EINPROGRESS)
        return hold(broker, call, error);
    broker->has_secret = r >= 0;
    if (r >= 0)
        ipc_reply(call, result, NULL);
    return r;
}

static int ask_certificate(IpcCall *call, Error *error) {
    Broker *broker = ipc_call_userdata(call);
    AUTO_FREE char *chain = NULL;

    if (broker->has_certificate)
        return refuse_repeat(error);
    broker->has_certificate = true;
    if (authority_issue(broker->host, json_member(call->params, "key"), &chain, error) < 0)
        return -EINVAL;
    ipc_reply(call, JSON_PACK({"chain", json_str(chain)}), NULL);
    return 0;
}

static int take_outcome(IpcCall *call, Error *error) {
    Broker *broker = ipc_call_userdata(call);
    bool failed = json_member(call->params, "failure");
    Error failure;

    if (broker->has_reported)
        return refuse_repeat(error);
    broker->has_reported = true;
    error_format(&failure, ERR_HANDSHAKE, "%s", json_string(call->params, "failure"));
    if (failed && broker->has_secret)
        permits_record_refusal(broker->petition.holder, broker->host, failure.message);
    if (!failed && broker->has_secret)
        loop_cancel(&broker->timer);
    if (broker->trial && failed)
        ipc_reply_error(TAKE(broker->trial), &failure);
    else if (broker->trial)
        ipc_reply(TAKE(broker->trial), NULL, NULL);
    ipc_reply(call, NULL, NULL);
    return 0;
}

/* Opening */

static void on_spawned(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    Broker *broker = userdata;

    broker->process = ipc_fds_take(fds, "process");
    broker->spawning = false;
    collect(broker);
}

static int check_room(Holder *holder, Error *error) {
    const Broker *broker;
    size_t count = 0;

    LIST_FOREACH (broker, &holder->brokers, link)
        count++;
    if (count == PER_SANDBOX_MAX)
        return ERROR_SET(error, ERR_UNAVAILABLE, "a sandbox may have %d logins open at once",
                         PER_SANDBOX_MAX);
    return bucket_take(&holder->openings, 2 * this_daemon.settings.egress_connection_rate, SEC,
                       loop_now())
               ? ERROR_SET(error, ERR_UNAVAILABLE, "too many connections are being made")
               : 0;
}

/* Takes the descriptors, to which it adds the call's "server". */
static int begin(Holder *holder, IpcCall *call, IpcFds *fds, Broker **ret, Error *error) {
    static const IpcMethod methods[] = {
        {"login", ask_login}, {"certificate", ask_certificate}, {"outcome", take_outcome}, {0}};
    const char *cause = NULL;
    const char *host = "";
    int64_t port = 0;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("host", &host, REQUIRED, 1, HOST_SIZE - 1),
                    FIELD_INTEGER("port", &port, REQUIRED, 1, UINT16_MAX),
                    FIELD_STRING("failure", &cause, OPTIONAL, 1, sizeof(error->message))) < 0)
        return -EINVAL;
    const Secret *secret = login_find(holder, host, (uint16_t)port);
    if (!secret) {
        permits_record_refusal(holder, host, "no attached secret is bound to that host");
        return ERROR_SET(error, ERR_DENIED, "no attached secret is bound to that host");
    }
    if (check_room(holder, error) < 0)
        return -EBUSY;
    ipc_fds_put(fds, "server", ipc_fds_take(&call->fds, "server"));
    int questions = ipc_pair(fds, "parent");
    if (questions < 0)
        return ERROR_ERRNO(error, questions, "cannot start a worker");

    Broker *broker = *ret = NEW(Broker);
    *broker = (Broker){{holder, broker->host},
                       .port = (uint16_t)port,
                       .kind = streq(kind_of(secret->entry), KIND_SSH) ? KIND_SSH : KIND_POSTGRES,
                       .server = ipc_server_adopt(questions, methods, end, broker),
                       .spawning = true};
    TEXT_COPY(broker->host, host);
    LIST_INSERT_HEAD(&holder->brokers, broker, link);
    loop_timer(&broker->timer, LOGIN_PATIENCE, on_too_slow, broker);
    ipc_call(spawner, "spawn",
             JSON_PACK({"role", json_str(broker->kind)}, {"host", json_str(host)},
                       {"failure", json_str(cause)},
                       {"key", json_object_get(json_member(json_member(secret->entry, "guest_key"),
                                                           "private"))}),
             fds, SPAWN_PATIENCE, on_spawned, broker);
    return 0;
}

int broker_open(Holder *holder, IpcCall *call, Error *error) {
    AUTO_FDS IpcFds reply = {0};
    AUTO_FDS IpcFds fds = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a socket pair");
    ipc_fds_put(&reply, "client", ends[0]);
    ipc_fds_put(&fds, "client", ends[1]);
    if (begin(holder, call, &fds, &(Broker *){NULL}, error) < 0)
        return -EINVAL;
    ipc_reply(call, NULL, &reply);
    return 0;
}

int broker_try(Holder *holder, IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};
    Broker *broker = NULL;

    if (begin(holder, call, &fds, &broker, error) < 0)
        return -EINVAL;
    broker->trial = call;
    return 0;
}
