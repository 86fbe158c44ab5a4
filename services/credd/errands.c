/* Conversations with a server that no guest takes part in. */
#include "services/credd/errands.h"

#include "services/common/daemon.h"
#include "services/credd/proxy_login.h"

#define SPAWN_PATIENCE (10 * SEC)
/* Less than api waits for s3.renew. */
#define WORKER_PATIENCE (12 * SEC)
#define CONNECT_PATIENCE (45 * SEC)
/* A little more than api waits. */
#define TURN_PATIENCE (100 * SEC)
/* For api to come back after a restart of either. */
#define COURIER_PATIENCE (5 * SEC)

static IpcClient *spawner, *courier;
static Event courier_came;

void errands_start(IpcClient *nursery) {
    spawner = nursery;
    courier = ipc_client_new("api", NULL);
}

/* The courier */

int courier_open(IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};

    int fd = ipc_pair(&fds, "channel");
    if (fd < 0)
        return ERROR_ERRNO(error, fd, "cannot make a channel");
    ipc_client_attach(courier, fd);
    event_raise(&courier_came);
    ipc_reply(call, NULL, &fds);
    return 0;
}

static void await_courier(void) {
    for (uint64_t deadline = loop_now() + COURIER_PATIENCE;
         !ipc_client_is_connected(courier) && task_wait(NULL, 0, &courier_came, deadline) >= 0;)
        continue;
}

int courier_connect(const char *host, uint16_t port, const char *method, const char *target,
                    Error *error) {
    static const IpcMethod methods[] = {{"proxy.tunnel", proxy_login_tunnel}, {0}};
    AUTO_ANSWER Answer answer = {0};
    AUTO_FDS IpcFds fds = {0};

    int fd = *this_daemon.settings.egress_proxy_credentials_file ? ipc_pair(&fds, "credd") : -1;
    IpcServer *for_proxy = fd >= 0 ? ipc_server_adopt(fd, methods, NULL, NULL) : NULL;
    await_courier();
    int r = task_call(courier, "connect",
                      JSON_PACK({"host", json_str(host)}, {"port", json_int(port)},
                                {"method", json_str(method)}, {"target", json_str(target)}),
                      &fds, CONNECT_PATIENCE, &answer, error);
    ipc_server_free(for_proxy);
    return r < 0 ? r : ipc_fds_take(&answer.fds, "socket");
}

int courier_take_turn(const char *name, Error *error) {
    await_courier();
    return task_call(courier, "turn.take", JSON_PACK({"name", json_str(name)}), NULL, TURN_PATIENCE,
                     NULL, error);
}

/* If this fails the turn lapses, by when api has carried the change in its usual round. */
void courier_end_turn(const char *name) {
    task_call(courier, "turn.end", JSON_PACK({"name", json_str(name)}), NULL, TURN_PATIENCE, NULL,
              &(Error){0});
}

int courier_ask_approval(json_object *params, Answer *ret, Error *error) {
    return task_call(courier, "approval.ask", params, NULL, CONNECT_PATIENCE, ret, error);
}

/* The worker */

/* The parameters go to the worker itself, so that the nursery never has a secret to pass on. */
int errand_run_with(const char *method, json_object *params, IpcFds *sockets, Answer *ret,
                    Error *error) {
    AUTO_JSON json_object *owned = params;
    AUTO_ANSWER Answer process = {0};
    AUTO_FDS IpcFds fds = {0};

    AUTO_CLOSE int orders = ipc_pair(&fds, "orders");
    if (orders < 0)
        return ERROR_ERRNO(error, orders, "cannot start a worker");
    if (task_call(spawner, "spawn", JSON_PACK({"role", json_str("errand")}), &fds, SPAWN_PATIENCE,
                  &process, error) < 0)
        return -EIO;

    IpcClient *worker = ipc_client_adopt("the server", take_fd(&orders));
    int r = task_call(worker, method, TAKE(owned), sockets, WORKER_PATIENCE, ret, error);
    ipc_client_free(worker);
    task_call(spawner, "kill", NULL, &process.fds, SPAWN_PATIENCE, NULL, &(Error){0});
    return r;
}

int errand_run(const char *method, json_object *params, int server, Answer *ret, Error *error) {
    AUTO_FDS IpcFds sockets = {0};

    ipc_fds_put(&sockets, "server", server);
    return errand_run_with(method, params, &sockets, ret, error);
}

int errand_send(const char *method, const char *verb, json_object *params, Answer *ret,
                Error *error) {
    AUTO_JSON json_object *owned = params;
    uint16_t port = 0;
    HttpsUrl url;

    if (https_url_parse("its address", json_string(params, "url"), &url, error) < 0 ||
        !port_parse(url.endpoint.port, &port))
        return -EINVAL;
    int server =
        courier_connect(url.endpoint.host, port, verb, *url.target ? url.target : "/", error);
    if (server >= 0 && errand_run(method, TAKE(owned), server, ret, error) >= 0)
        return 0;
    return ERROR_SET(error, error->code, "%.300s: %.400s", url.endpoint.authority, error->message);
}
