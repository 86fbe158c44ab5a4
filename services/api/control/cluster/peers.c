/* Calls between the hosts' controllers, and requests that are forwarded. */
#include "services/api/control/cluster/peers.h"

#include <fcntl.h>
#include <netinet/in.h>

#include "services/api/control/cluster/lease.h"
#include "services/api/control/common/node.h"
#include "services/api/control/requests/handover.h"
#include "services/api/store/cluster.h"
#include "services/common/dial.h"

#define HANDSHAKE_PATIENCE (30 * SEC)
#define CALLS_AT_ONCE 32

static const PeerMethod *offered[2];
static int front_channel = -EBADF;

void peers_set_channel(int channel) {
    front_channel = channel;
}

/* Takes the parameters. Returns the call's socket. */
static int call_front(const char *method, json_object *params, int socket, Error *error) {
    /* The front may be replaced during a wait. */
    AUTO_CLOSE int channel = fcntl(front_channel, F_DUPFD_CLOEXEC, 0);
    int fd = channel_call(channel, method, params, socket);

    return fd >= 0 ? fd
                   : ERROR_SET(error, ERR_UNAVAILABLE, "the peer front takes no call: %s",
                               strerror(-fd));
}

/* Calling */

static int blame(const char *node, Error *error) {
    return ERROR_SET(error, ERR_UNAVAILABLE, "the host %s does not answer: %.600s", node,
                     error->message);
}

/* Fails once there is no sense in waiting for that host any longer. */
static int check_node(const char *node, Error *error) {
    if (lease_check(error) < 0)
        return -EIO;
    return node_find(node).overdue
               ? ERROR_SET(error, ERR_UNAVAILABLE, "the host %s has been lost", node)
               : 0;
}

/* Takes the greeting. Returns the socket on which the peer front has answered. */
static int greet(const char *node, const char *method, json_object *greeting, uint64_t patience,
                 Packet *ret, Error *error) {
    AUTO_JSON json_object *params = JSON_PACK({"node", json_str(node)}, {"greeting", greeting});
    uint64_t deadline = loop_now() + patience + HANDSHAKE_PATIENCE;
    Endpoint endpoint;
    int r;

    /* It may have joined, or moved, within the last second. */
    if ((!node_find(node).present && lease_renew(error) < 0) || check_node(node, error) < 0)
        return -EIO;
    if (!endpoint_parse(node_find(node).address, NULL, &endpoint))
        return ERROR_SET(error, ERR_NOT_FOUND, "there is no host \"%.64s\" in the cluster", node);
    AUTO_CLOSE int socket = dial(&endpoint, error);
    AUTO_CLOSE int control = socket < 0 ? socket : call_front(method, TAKE(params), socket, error);
    if (control < 0)
        return blame(node, error);
    closep(&socket);
    while ((r = packet_await(control, ret, loop_now() + SEC, error)) == -ETIMEDOUT &&
           loop_now() < deadline && check_node(node, error) >= 0)
        continue;
    return r < 0 ? blame(node, error) : take_fd(&control);
}

int peer_call(const char *node, const char *method, json_object *params, uint64_t patience,
              json_object **ret, Error *error) {
    AUTO_PACKET Packet answer = {.most = JSON_PACKET_MAX};
    AUTO_CLOSE int control =
        greet(node, "call", JSON_PACK({"method", json_str(method)}, {"params", params}), patience,
              &answer, error);
    json_object *refusal = json_member(answer.json, "error");

    if (control < 0)
        return -EIO;
    if (refusal)
        return ERROR_SET(error, error_from_name(json_string(refusal, "code")),
                         "on the host %s: %.680s", node, json_string(refusal, "message"));
    if (ret)
        *ret = json_object_get(json_member(answer.json, "result"));
    return 0;
}

int peer_order(const char *node, const char *method, json_object *params, uint64_t patience,
               json_object **ret, Error *error) {
    AUTO_JSON json_object *owned = params;
    int64_t id = 0;

    if (db_peer_order_insert(node, method, json_text(params), &id, error) < 0)
        return -EIO;
    int r = peer_call(node, method, TAKE(owned), patience, ret, error);
    /* A peer front could have kept the call for later. */
    db_peer_order_delete(id, &(Error){0});
    return r;
}

typedef struct Broadcast {
    NodeRows nodes;
    const char *method;
    uint64_t patience;
    int (*here)(Error *error);
    Error *error;
    int result;
} Broadcast;

/* The index after the last is this host's. One without a lease runs no guest until it has caught
 * up. */
static void tell(size_t index, void *userdata) {
    Broadcast *broadcast = userdata;
    const NodeRow *node = index < broadcast->nodes.count ? &broadcast->nodes.items[index] : NULL;
    Error error;

    if (node && (node_is_this(node->name) || node->overdue))
        return;
    if ((node ? peer_call(node->name, broadcast->method, NULL, broadcast->patience, NULL, &error)
              : broadcast->here(&error)) < 0) {
        broadcast->result = -EIO;
        *broadcast->error = error;
    }
}

int peers_broadcast(const char *method, uint64_t patience, int (*here)(Error *error),
                    Error *error) {
    Broadcast broadcast = {ROW_REF(*nodes_all()), method, patience, here, error};

    task_each(broadcast.nodes.count + (here != NULL), CALLS_AT_ONCE, tell, &broadcast);
    row_done(&broadcast.nodes);
    return broadcast.result;
}

/* Forwarding */

typedef struct Forwarding {
    Request *request;
    const char *node;
} Forwarding;

/* The other host has checked the credential, and may have begun the work. So a request for which
 * the project has no room here goes on, as a stranger's, which is the first to be closed. */
static int on_claim(void *userdata, json_object *params, Answer *ret, Error *error) {
    return request_claim(((Forwarding *)userdata)->request, json_integer(params, "project"),
                         json_flag(params, "has_key"), error);
}

static int check_forwarding(void *userdata, Error *error) {
    return check_node(((Forwarding *)userdata)->node, error);
}

int peer_forward(Request *request, const char *node, Error *error) {
    static const ChildMethod methods[] = {{"claim", on_claim}, {0}};
    const Shown *shown = &request->shown;
    AUTO_HANDOVER Handover handover = {request,          methods, &(Forwarding){request, node},
                                       check_forwarding, NULL,    -EBADF};
    AUTO_JSON json_object *result = NULL;
    AUTO_PACKET Packet answer = {0};

    AUTO_CLOSE int control = greet(
        node, "forward",
        JSON_PACK({"hops", json_int(shown->hops + 1)}, {"awaits_claim", json_boolean(true)},
                  {"secure", json_boolean(shown->secure)}, {"client", json_str(shown->address)}),
        0, &answer, error);
    if (control < 0)
        return -ENOTCONN;
    /* The other host also ends it with its key. */
    request->action.recorded = true;
    *request->caller.key_id = '\0';
    request->caller.expiry = 0;
    if (handover_begin(&handover, JSON_PACK({"forwards", json_boolean(true)}), error) < 0)
        return -EIO;
    packet_send_json(control, PACKET_HANDOVER, NULL, handover.stream);
    return handover_supervise(&handover, control, &result, error) < 0 ? -EIO : 0;
}

/* Serving */

void peers_offer(const PeerMethod *own, const PeerMethod *roots) {
    offered[0] = own;
    offered[1] = roots;
}

int peer_accept(int socket, Error *error) {
    int protocol = 0;

    /* It is from the public front, and anything else could block the peer front, or end it. */
    getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    if (protocol != IPPROTO_TCP || fcntl(socket, F_SETFL, O_NONBLOCK) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "that is not a TCP connection");
    AUTO_CLOSE int control = call_front("accept", NULL, socket, error);
    return MIN_OF(control, 0);
}

static int run(const PeerMethod *method, json_object *params, json_object **ret, Error *error) {
    bool allowed = !method->ordered;

    if (!allowed &&
        db_peer_order_take(node_name(), method->name, json_text(params), &allowed, error) < 0)
        return -EIO;
    return allowed ? method->run(params, ret, error)
                   : ERROR_SET(error, ERR_PERMISSION_DENIED,
                               "the database has no order for %s; if the hosts' releases differ, "
                               "ask the newer one",
                               method->name);
}

int peer_serve(json_object *call, json_object **ret, Error *error) {
    const char *name = json_string(call, "method");

    for (size_t i = 0; i < COUNT(offered); i++)
        for (const PeerMethod *method = offered[i]; method && method->name; method++)
            if (streq(method->name, name))
                return run(method, json_member(call, "params"), ret, error);
    return ERROR_SET(error, ERR_UNKNOWN_METHOD, "its release, %s, has no method %.64s",
                     BULKHEAD_VERSION, name);
}
