/* What the workers that log in have in common. */
#include "services/credd/worker/logins/broker.h"

#include <poll.h>

int broker_ask(const IpcFds *fds, const char *method, json_object *params, json_object **ret,
               Error *error) {
    AUTO_MESSAGE IpcMessage request = ipc_request(1, method, params, NULL);
    AUTO_MESSAGE IpcMessage reply = {0};
    int parent = ipc_fds_get(fds, "parent");
    json_object *result = NULL;

    /* The parent ends a worker that takes too long. A guest may give up on an approval. */
    struct pollfd ends[] = {
        {parent, POLLIN},
        {streq(method, "login") ? ipc_fds_get(fds, "client") : -EBADF, POLLRDHUP}};
    if (ipc_send(parent, &request) < 0 || poll(ends, COUNT(ends), -1) < 0 || !ends[0].revents ||
        ipc_receive(parent, &reply) < 0)
        _exit(EXIT_SUCCESS);
    if (ipc_parse_reply(&reply, &result, error) < 0)
        return -EACCES;
    if (ret)
        *ret = json_object_get(result);
    return 0;
}

void broker_report(const IpcFds *fds, const Error *error) {
    broker_ask(fds, "outcome", JSON_PACK({"failure", error ? json_str(error->message) : NULL}),
               NULL, &(Error){0});
}

int broker_check_server(json_object *params, Error *error) {
    return json_member(params, "failure")
               ? ERROR_SET(error, ERR_UNREACHABLE, "%s", json_string(params, "failure"))
               : 0;
}

char *broker_explain(const Error *error) {
    return text_format("egress %s: %s", error_is(error, ERR_DENIED) ? "denied" : "failed",
                       error->message);
}
