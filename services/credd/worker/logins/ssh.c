/* The worker for one connection by SSH, which carries one command. */
#include "services/credd/worker/logins/broker.h"
#include "services/credd/worker/logins/ssh_bridge.h"
#include "services/credd/worker/logins/ssh_words.h"

/* ssh's own for a failure that is not the command's. */
#define STATUS_FAILED 255

static json_object *describe_wish(const Bridge *bridge) {
    if (!bridge->command)
        return NULL;

    AUTO_FREE char *subsystem = text_format("subsystem %s", bridge->command);
    AUTO_FREE char *user = must(strndup(bridge->user, 256));
    json_object *wish = ssh_describe_command(bridge->is_subsystem ? subsystem : bridge->command);
    text_sanitize(user);
    json_object_object_add(wish, "user", json_str(user));
    return wish;
}

static int log_in(Bridge *bridge, json_object *params, IpcFds *fds, Error *error) {
    const char *host = json_string(params, "host");
    AUTO_JSON json_object *wish = describe_wish(bridge);
    AUTO_JSON json_object *login = NULL;

    if (broker_check_server(params, error) < 0 ||
        broker_ask(fds, "login", json_object_get(wish), &login, error) < 0)
        return -EACCES;
    bridge->checks_push =
        json_member(login, "repository") && streq(json_string(wish, "git"), "git-receive-pack");
    bridge->patterns = json_object_get(json_member(login, "push"));
    /* A terminal would turn some bytes of a push that has been checked into others. At one, a
     * listed command may also start a pager, and that a shell. */
    if (json_member(wish, "git") || !json_member(login, "terminal"))
        free(TAKE(bridge->terminal));

    if (ssh_log_in(bridge, ipc_fds_get(fds, "server"), host, login, error) < 0 ||
        (wish && ssh_start_command(bridge, error) < 0))
        return ERROR_SET(error, ERR_HANDSHAKE, "cannot log in to %s: %.500s", host, error->message);
    return 0;
}

void ssh_worker_run(json_object *params, IpcFds *fds) {
    static Bridge bridge = {.status = STATUS_FAILED};
    int guest = ipc_fds_get(fds, "client");
    Error error;

    bridge.event = must(ssh_event_new());
    if (guest >= 0 && ssh_meet_guest(&bridge, guest, json_string(params, "key")) < 0)
        return;
    int r = log_in(&bridge, params, fds, &error);
    broker_report(fds, r < 0 ? &error : NULL);
    if (guest < 0)
        return;

    int status = r < 0 ? STATUS_FAILED : ssh_carry(&bridge);
    if (status == -EPROTO)
        r = ERROR_SET(&error, ERR_DENIED, "the secret allows only an ordinary, unsigned push");
    AUTO_FREE char *message = r < 0 ? broker_explain(&error) : NULL;
    ssh_dismiss_guest(&bridge, status == -EACCES ? 0 : r < 0 ? STATUS_FAILED : status, message);
}
