/* A worker's connections and requests. Each connection is a link from the gateway's worker, in
 * plain HTTP, and a link to the server, in the same version. */
#include "services/common/clock.h"
#include "services/common/egress/ruleset.h"
#include "services/common/hosts.h"
#include "services/common/secret.h"
#include "services/common/task.h"
#include "services/credd/worker/injection.h"
#include "services/credd/worker/responses.h"
#include "services/credd/worker/worker.h"

#define PARENT_PATIENCE (30 * SEC)
/* Without a connection, before the worker and its secrets go. */
#define IDLE_LIFE (10 * SEC)
#define HOLD_INTERVAL (250 * MSEC)
#define BATCH_BYTES (12 * KIB)
#define SECRET_PATH_MAX 4096

typedef struct Connection Connection;

typedef struct End {
    Connection *connection;
    Link *link; /* NULL once it has closed */
} End;

struct Connection {
    End client, server;
    Upstream *upstream;
    IpcCall *opening; /* until the server has been verified */
    uint16_t port;
    bool secure;
    ClientCertificate certificate;
    char *certificate_id; /* NULL without one */
    unsigned references;
};

typedef struct Waiter {
    Exchange *exchange;
    Connection *connection;
    uint64_t held_until; /* 0 unless it has waited for an approval */
    STAILQ_ENTRY(Waiter) link;
} Waiter;

typedef STAILQ_HEAD(Waiters, Waiter) Waiters;

static char host[HOST_SIZE];
static IpcClient *parent;
static json_object *values;
static size_t connections;
static int64_t opened;
static Waiters waiting = STAILQ_HEAD_INITIALIZER(waiting);
static Waiters asking = STAILQ_HEAD_INITIALIZER(asking);
static Waiters held = STAILQ_HEAD_INITIALIZER(held);
static sd_event_source *asker, *idler, *holder;
static bool calling;
static bool outdated; /* there may be secrets to mask that it has not been sent */

/* Connections */

static void ignore(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
}

static int on_idle(sd_event_source *source, uint64_t now, void *userdata) {
    if (connections == 0)
        ipc_call(parent, "retire", JSON_PACK({"opened", json_int(opened)}), NULL, PARENT_PATIENCE,
                 ignore, NULL);
    return 0;
}

static void release(Connection *connection) {
    if (--connection->references > 0)
        return;
    upstream_release(connection->upstream);
    client_certificate_done(&connection->certificate);
    free(connection->certificate_id);
    free(connection);
    if (--connections == 0)
        loop_timer(&idler, IDLE_LIFE, on_idle, NULL);
}

static void on_established(bool http2, void *userdata) {
    Connection *connection = ((End *)userdata)->connection;
    int fd = ipc_fds_take(&connection->opening->fds, "client");

    connection->references++;
    connection->client = (End){connection, relay_serve(fd, NULL, NULL, &connection->client)};
    ipc_reply(TAKE(connection->opening), JSON_PACK({"http2", json_boolean(http2)}), NULL);
}

/* The gateway's worker then opens another connection for its next request. */
static void on_going_away(void *userdata) {
    const Connection *connection = ((End *)userdata)->connection;

    if (connection->client.link)
        link_drain(connection->client.link);
}

static void on_closed(const Error *error, void *userdata) {
    End *end = userdata;
    Connection *connection = end->connection;

    end->link = NULL;
    if (connection->opening)
        ipc_reply_error(TAKE(connection->opening),
                        error ? error
                              : &(Error){ERR_HANDSHAKE, "the server closed the connection"});
    if (connection->client.link)
        link_drain(connection->client.link);
    if (connection->server.link)
        link_drain(connection->server.link);
    release(connection);
}

static int open_connection(IpcCall *call, Error *error) {
    Connection *connection = NEW(Connection);
    const char *pem = json_string(call->params, "certificate");
    bool http2 = json_object_get_boolean(json_member(call->params, "http2"));
    bool secure = !json_object_get_boolean(json_member(call->params, "plain"));

    connections++;
    opened++;
    *connection = (Connection){.upstream = upstream_new(&(UpstreamOptions){
                                   .secure = secure,
                                   .never_index = true,
                                   .certificate = *pem ? &connection->certificate : NULL}),
                               .opening = call,
                               .port = (uint16_t)json_integer(call->params, "port"),
                               .secure = secure,
                               .references = 1};
    if (*pem && client_certificate_parse(pem, &connection->certificate, error) < 0) {
        release(connection);
        return ERROR_SET(error, ERR_HANDSHAKE, "the client certificate cannot be used: %s",
                         error->message);
    }
    connection->certificate_id =
        *pem ? must(strdup(json_string(call->params, "certificate_id"))) : NULL;
    connection->server = (End){connection, upstream_add(connection->upstream, &connection->server)};
    link_connect(connection->server.link, ipc_fds_take(&call->fds, "server"), secure ? host : NULL,
                 http2);
    return 0;
}

/* Requests */

static void inject(Exchange *exchange, const Connection *connection, json_object *ids) {
    json_object *chosen = json_array();

    responses_prepare(exchange);
    for (size_t i = 0; i < json_object_array_length(ids); i++) {
        const char *id = json_object_get_string(json_object_array_get_idx(ids, i));
        json_object *value = json_member(values, id);
        json_object_array_add(chosen, json_object_get(value));
        /* A new certificate needs a new connection. */
        if (streq(json_string(value, "header"), PLACE_CERTIFICATE) && connection->client.link &&
            !(connection->certificate_id && streq(connection->certificate_id, id)))
            link_drain(connection->client.link);
    }
    injection_begin(exchange, chosen, connection->upstream);
}

static void on_ended(Exchange *exchange) {
    injection_end(exchange);
    responses_end(exchange);
}

static void forget(Waiter *waiter) {
    release(waiter->connection);
    free(waiter);
}

/* No approval for one use is spent on a request whose client has left. */
static int on_held(sd_event_source *source, uint64_t now, void *userdata) {
    for (Waiter *waiter; (waiter = STAILQ_FIRST(&held));) {
        STAILQ_REMOVE_HEAD(&held, link);
        if (waiter->exchange->client && !waiter->exchange->broken &&
            !waiter->exchange->half_closed) {
            STAILQ_INSERT_TAIL(&waiting, waiter, link);
            continue;
        }
        exchange_refuse(waiter->exchange, 403, "egress denied: the client has left");
        forget(waiter);
    }
    return sd_event_source_set_enabled(asker, SD_EVENT_ONESHOT);
}

/* Returns false once it has waited long enough. */
static bool hold(Waiter *waiter) {
    waiter->held_until = waiter->held_until ? waiter->held_until : loop_now() + HOLD_PATIENCE;
    if (loop_now() >= waiter->held_until)
        return false;
    if (STAILQ_EMPTY(&held))
        loop_timer(&holder, HOLD_INTERVAL, on_held, NULL);
    STAILQ_INSERT_TAIL(&held, waiter, link);
    return true;
}

static void settle(Waiter *waiter, json_object *permit, const Error *error) {
    Exchange *exchange = waiter->exchange;
    json_object *delay = error ? NULL : json_member(permit, "retry_after");

    if (error) {
        exchange_refuse(exchange, 503, "egress failed: %s", error->message);
    } else if (json_object_is_type(permit, json_type_array)) {
        inject(exchange, waiter->connection, permit);
    } else if (json_member(permit, "failure")) {
        exchange_refuse(exchange, 502, "egress failed: %s", json_string(permit, "failure"));
    } else if (json_member(permit, "held")) {
        if (hold(waiter))
            return;
        exchange_refuse(exchange, 403, "egress denied: %s", json_string(permit, "held"));
    } else if (json_member(permit, "reason")) {
        if (delay)
            fields_add(&exchange->response.fields, "Retry-After", json_text(delay));
        exchange_refuse(exchange, delay ? 429 : 403, "egress denied: %s",
                        json_string(permit, "reason"));
    } else {
        STAILQ_INSERT_TAIL(&waiting, waiter, link);
        return;
    }
    forget(waiter);
}

static void mask(json_object *value) {
    json_object *masks = json_member(value, "masks");

    for (size_t i = 0; i < json_object_array_length(masks); i++)
        responses_mask(json_object_get_string(json_object_array_get_idx(masks, i)));
}

/* Otherwise a worker that lasts would gather a token every few minutes. */
static void forget_ended(void) {
    int before = json_object_object_length(values);
    int64_t now = (int64_t)time_now();

    json_object_object_foreach (values, id, value) {
        if (json_member(value, "until") && json_integer(value, "until") + (int64_t)(60 * SEC) < now)
            json_object_object_del(values, id);
    }
    if (json_object_object_length(values) == before)
        return;
    responses_unmask_all();
    json_object_object_foreach (values, kept, each) {
        (void)kept;
        mask(each);
    }
}

static void learn(json_object *fresh) {
    json_object_object_foreach (fresh, id, value) {
        mask(value);
        json_object_object_add(values, id, json_object_get(value));
    }
    if (json_object_object_length(fresh) > 0)
        forget_ended();
}

static void on_permits(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    json_object *permits = json_member(result, "permits");
    Waiter *waiter;

    calling = false;
    if (!error)
        learn(json_member(result, "values"));
    /* An answer has room for only so many. */
    outdated |= !error && STAILQ_EMPTY(&asking) &&
                json_object_object_length(json_member(result, "values")) > 0;
    for (size_t i = 0; (waiter = STAILQ_FIRST(&asking)); i++) {
        STAILQ_REMOVE_HEAD(&asking, link);
        settle(waiter, error ? NULL : json_object_array_get_idx(permits, i), error);
    }
    sd_event_source_set_enabled(asker, SD_EVENT_ONESHOT);
}

/* Without the query, and with what is not ASCII escaped, as JSON needs it and a server reads it. */
static json_object *path_of(const char *target) {
    AUTO_BUFFER Buffer path = {0};

    for (const char *at = target; *at && *at != '?'; at++)
        if (*at > 0)
            buffer_append(&path, at, 1);
        else
            buffer_printf(&path, "%%%02X", (unsigned char)*at);
    return json_str(buffer_text(&path));
}

/* One call is open at a time, and takes all the requests that have gathered. */
static int ask(sd_event_source *source, void *userdata) {
    size_t bytes = 0;
    Waiter *waiter;

    if (calling || (STAILQ_EMPTY(&waiting) && !outdated))
        return 0;
    json_object *requests = json_array();
    while (!outdated && (waiter = STAILQ_FIRST(&waiting)) && bytes < BATCH_BYTES &&
           json_object_array_length(requests) < PERMITS_AT_ONCE) {
        json_object *request = json_array();
        json_object *path = path_of(waiter->exchange->target);
        bytes += (size_t)json_object_get_string_len(path);
        json_object_array_add(request, json_str(exchange_rule_method(waiter->exchange)));
        json_object_array_add(request, path);
        json_object_array_add(request, json_int(waiter->connection->port));
        json_object_array_add(request, json_boolean(waiter->connection->secure));
        json_object_array_add(requests, request);
        STAILQ_REMOVE_HEAD(&waiting, link);
        STAILQ_INSERT_TAIL(&asking, waiter, link);
    }
    calling = true;
    outdated = false;
    ipc_call(parent, "permits", JSON_PACK({"requests", requests}), NULL, PARENT_PATIENCE,
             on_permits, NULL);
    return 0;
}

static int refresh(IpcCall *call, Error *error) {
    outdated = true;
    sd_event_source_set_enabled(asker, SD_EVENT_ONESHOT);
    ipc_reply(call, NULL, NULL);
    return 0;
}

static void on_request(Exchange *exchange, void *userdata) {
    Connection *connection = ((End *)userdata)->connection;

    if (!authority_agrees(exchange->authority, host, connection->port)) {
        exchange_refuse(exchange, 403, "egress denied: the request is not for %s", host);
        return;
    }
    if (strcspn(exchange->target, "?") > SECRET_PATH_MAX || strlen(exchange->method) > 32) {
        exchange_refuse(
            exchange, 414,
            "egress denied: a request to a host with a secret may have a path of %d bytes",
            SECRET_PATH_MAX);
        return;
    }

    Waiter *waiter = NEW(Waiter);
    *waiter = (Waiter){exchange, connection};
    waiter->connection->references++;
    STAILQ_INSERT_TAIL(&waiting, waiter, link);
    sd_event_source_set_enabled(asker, SD_EVENT_ONESHOT);
}

static void on_parent_gone(void *userdata) {
    _exit(EXIT_SUCCESS);
}

void worker_run(json_object *params, IpcFds *fds) {
    static const IpcMethod methods[] = {
        {"connection.open", open_connection}, {"refresh", refresh}, {0}};
    static const RelayHooks hooks = {.request = on_request,
                                     .response = responses_check_head,
                                     .filter = responses_filter,
                                     .rewrite = injection_rewrite,
                                     .ended = on_ended,
                                     .established = on_established,
                                     .going_away = on_going_away,
                                     .closed = on_closed};

    TEXT_COPY(host, json_string(params, "host"));
    if (json_member(params, "root"))
        relay_add_root(json_string(params, "root"));
    values = json_empty();
    parent = ipc_client_adopt("credd", ipc_fds_take(fds, "parent"));
    ipc_server_adopt(ipc_fds_take(fds, "orders"), methods, on_parent_gone, NULL);
    relay_start(&hooks);
    if (sd_event_add_defer(loop(), &asker, ask, NULL) >= 0)
        sd_event_loop(loop());
}
