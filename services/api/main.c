/* bulkhead-api(8). */
#include <netdb.h>
#include <sys/socket.h>

#include "services/api/audit.h"
#include "services/api/database.h"
#include "services/api/egress.h"
#include "services/api/lifecycle/lifecycle.h"
#include "services/api/lifecycle/pools.h"
#include "services/api/lifecycle/reconcile.h"
#include "services/api/routes.h"
#include "services/api/templates/system.h"
#include "services/common/daemon.h"

static int admin_listener = -EBADF;
static int http_listener = -EBADF;

static int run_key_create(IpcCall *call, Answer *answer, Error *error) {
    return key_create(NULL, call->params, &answer->result, error);
}

static int run_key_list(IpcCall *call, Answer *answer, Error *error) {
    return key_list(NULL, call->params, &answer->result, error);
}

static int run_key_revoke(IpcCall *call, Answer *answer, Error *error) {
    return key_revoke(NULL, json_string(call->params, "id"), error);
}

static int run_template_import(IpcCall *call, Answer *answer, Error *error) {
    return template_import(call->params, &call->fds, &answer->result, error);
}

static int run_pool_set(IpcCall *call, Answer *answer, Error *error) {
    return pool_set(call->params, error);
}

static int run_host_suspend(IpcCall *call, Answer *answer, Error *error) {
    return sandboxes_suspend_all(&answer->result, error);
}

TASK_METHOD(create_key, run_key_create)
TASK_METHOD(list_keys, run_key_list)
TASK_METHOD(revoke_key, run_key_revoke)
TASK_METHOD(import_template, run_template_import)
TASK_METHOD(set_pool, run_pool_set)
TASK_METHOD(suspend_host, run_host_suspend)

static json_object *listening_address(void) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];

    if (getsockname(http_listener, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return json_str("");

    AUTO_FREE char *text =
        text_format(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return json_str(text);
}

static int status(IpcCall *call, Error *error) {
    json_object *result = daemon_describe();

    json_object_object_add(result, "listen", listening_address());
    json_object_object_add(result, "sandboxes", json_int((int64_t)sandboxes_load()->sandboxes));
    ipc_reply(call, result, NULL);
    return 0;
}

static const IpcMethod methods[] = {
    {"status", status},
    {"key.create", create_key},
    {"key.list", list_keys},
    {"key.revoke", revoke_key},
    {"template.import", import_template},
    {"pool.set", set_pool},
    {"host.suspend", suspend_host},
    {0},
};

/* In libpq's syntax. */
static char *private_database(void) {
    Buffer text = {0};

    buffer_printf(&text, "dbname=bulkhead user=%s port=5432 host=", policy_api.user);
    for (const char *at = this_daemon.runtime_dir; *at; at++)
        buffer_printf(&text, "\\%c", *at);
    buffer_printf(&text, "/db");
    return buffer_text(&text);
}

static void recover_and_serve(void *userdata) {
    Error error;

    if (sandboxes_recover(&error) < 0)
        daemon_fail(&error);
    egress_start();
    audit_start();
    server_start(http_listener, routes_dispatch);
    daemon_ready(admin_listener, methods);
}

int main(int argc, char **argv) {
    Error error;

    daemon_init(&policy_api, argc, argv);
    admin_listener = daemon_take_socket(SOCK_SEQPACKET);
    http_listener = daemon_take_socket(SOCK_STREAM);
    daemon_confine(&policy_api, NULL);

    const char *url = this_daemon.settings.database_url;
    AUTO_FREE char *private = private_database();
    if (database_open(*url ? url : private, &error) < 0)
        daemon_fail(&error);
    task_start(recover_and_serve, NULL);
    return daemon_run();
}
