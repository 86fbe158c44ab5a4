/* Keeps the fronts running, and serves their calls. */
#include "services/api/control/fronts.h"

#include "services/api/control/cluster/peers.h"
#include "services/api/control/common/children.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/common/node.h"
#include "services/api/control/dispatch.h"
#include "services/api/memory/budget.h"
#include "services/api/wire/stream.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

#define START_PATIENCE (60 * SEC)
/* The owner of a task until its request has shown whose it is. */
#define STRANGER (-1)

typedef struct Front {
    ChildKind kind;
    void (*serve)(int fd);
    const char *certificate; /* credd's method */
    char identity[ID_SIZE];  /* the only one that it may sign with */
    int listener;
    bool ready;
    Event changed;
} Front;

/* What a front needs for itself, without a client's credential */

static int get_certificate(Front *front, Answer *ret, Error *error) {
    int r = daemon_call(CREDD, front->certificate, NULL, NULL, ret, error);

    if (r >= 0)
        TEXT_COPY(front->identity, json_string(ret->result, "id"));
    return r;
}

static int sign(const Front *front, json_object *params, Answer *ret, Error *error) {
    const char *id = "";

    /* credd hangs up on a message that is too large, and all tasks share that connection. */
    if (JSON_UNPACK(params, error, FIELD_ID("id", &id),
                    FIELD_STRING("algorithm", &(const char *){0}, OPTIONAL, 1, 64),
                    FIELD_STRING("hash", &(const char *){0}, REQUIRED, 1, 128)) < 0)
        return -EINVAL;
    if (!streq(front->identity, id))
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "that is not this front's certificate");
    json_object *checked = json_empty();
    JSON_COPY(checked, params, "id", "algorithm", "hash");
    return daemon_call(CREDD, "tls.sign", checked, NULL, ret, error);
}

/* -ENOENT if it is none of those. */
static int serve_own(Front *front, Packet *call, Answer *ret, Error *error) {
    const char *method = json_string(call->json, "method");
    json_object *params = json_member(call->json, "params");
    AUTO_CLOSE int socket = packet_socket(call);
    int r = 0;

    if (streq(method, "ready")) {
        front->ready = true;
        event_raise(&front->changed);
    } else if (streq(method, "memory.reset")) {
        budget_log_reset(json_integer(params, "project"));
    } else if (streq(method, "tls.certificate") || streq(method, "tls.sign")) {
        r = streq(method, "tls.sign") ? sign(front, params, ret, error)
                                      : get_certificate(front, ret, error);
        if (r < 0)
            log_warning("cannot offer TLS: %s", error->message);
    } else if (streq(method, "peer.accept") && front->kind == CHILD_FRONT) {
        r = peer_accept(socket, error);
    } else if (streq(method, "peer.call") && front->kind == CHILD_PEER_FRONT) {
        task_set_owner(0);
        task_set_meter(NULL);
        r = peer_serve(params, &ret->result, error);
    } else {
        return -ENOENT;
    }
    return r < 0 ? -EIO : 0;
}

static void serve(Front *front, int fd) {
    AUTO_REQUEST Request request;
    request_open(&request, fd);
    AUTO_PACKET Packet call = {.most =
                                   front->kind == CHILD_FRONT ? 2 * PACKET_MAX : JSON_PACKET_MAX,
                               .takes_socket = true};
    AUTO_ANSWER Answer answer = {0};
    Error error;

    task_set_owner(STRANGER);
    if (packet_receive(fd, &call, loop_now() + REQUEST_DEADLINE) < 0 ||
        !json_object_is_type(json_member(call.json, "params"), json_type_object))
        return;
    budget_enforce();
    int r = serve_own(front, &call, &answer, &error);
    if (r == -ENOENT)
        dispatch(&request, json_string(call.json, "method"), json_member(call.json, "params"),
                 front->kind == CHILD_PEER_FRONT);
    else
        packet_answer(fd, r, TAKE(answer.result), -EBADF, &error);
}

static void serve_public(int fd);
static void serve_peer(int fd);
static Front public = {CHILD_FRONT, serve_public, "tls.certificate"};
static Front peer = {CHILD_PEER_FRONT, serve_peer, "node.certificate", .listener = -EBADF};

static void serve_public(int fd) {
    serve(&public, fd);
}

static void serve_peer(int fd) {
    serve(&peer, fd);
}

/* Running them */

static void keep_running(void *userdata) {
    Front *front = userdata;

    for (unsigned attempts = 0;; task_back_off(&attempts)) {
        uint64_t began = loop_now();
        AUTO_FDS IpcFds fds = {0};
        Child child;
        Error error;

        ipc_fds_put_copy(&fds, "listener", front->listener);
        json_object *params =
            JSON_PACK({"node", json_str(node_name())},
                      {"plain_anywhere",
                       json_boolean(streq(this_daemon.settings.api_plain_http, "anywhere"))});
        if (child_start(front->kind, params, &fds, &child, &error) < 0) {
            log_warning("%s", error.message);
            continue;
        }
        if (front == &peer)
            peers_set_channel(child.channel);
        channel_serve(child.channel, 3 * (size_t)CONNECTIONS_MAX, front->serve);
        if (front == &peer)
            peers_set_channel(-EBADF);
        log_warning("a front has ended; starting another");
        child_end(&child);
        attempts = loop_now() > began + START_PATIENCE ? 0 : attempts;
    }
}

static int start(Front *front, Error *error) {
    task_start(keep_running, front);
    task_wait(NULL, 0, &front->changed, loop_now() + START_PATIENCE);
    return front->ready ? 0
                        : ERROR_SET(error, ERR_INTERNAL,
                                    "the front does not start, or cannot confine itself");
}

int fronts_start_public(int listener, Error *error) {
    public.listener = listener;
    return start(&public, error);
}

int fronts_start_peer(Error *error) {
    return in_cluster() ? start(&peer, error) : 0;
}
