/* The upstream proxy's password, and the worker that uses it. */
#include "services/credd/proxy_login.h"

#include "services/common/daemon.h"
#include "services/common/egress/proxy.h"
#include "services/common/files.h"
#include "services/common/hosts.h"
#include "services/common/id.h"
#include "services/credd/ledger.h"
#include "services/credd/locked.h"

#define SPAWN_PATIENCE (10 * SEC)

static IpcClient *spawner, *worker;
static Locked credentials;

int proxy_login_start(IpcClient *nursery, Error *error) {
    AUTO_FREE char *path = daemon_config_path(PROXY_CREDENTIALS_FILE);
    AUTO_FREE char *text = NULL;

    spawner = nursery;
    worker = ipc_client_new("credd's worker for the proxy", NULL);
    if (!*this_daemon.settings.egress_proxy_credentials_file)
        return 0;

    int r = file_read(AT_FDCWD, path, &text, NULL);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot read %s", path)
                 : locked_copy(text, strcspn(text, "\r\n"), &credentials, error);
}

/* It ends when its socket is closed. Like any worker, it gets a secret only after a record. */
static int start_worker(Error *error) {
    AUTO_FDS IpcFds fds = {0};

    AUTO_CLOSE int channel = ipc_pair(&fds, "orders");
    if (channel < 0)
        return ERROR_ERRNO(error, channel, "cannot start a worker");
    if (ledger_announce(JSON_PACK({"event", json_str("proxy.login")}, {"result", json_str("ok")}),
                        error) < 0 ||
        task_call(spawner, "spawn", JSON_PACK({"role", json_str("proxy")}), &fds, SPAWN_PATIENCE,
                  NULL, error) < 0)
        return -EIO;
    ipc_client_attach(worker, take_fd(&channel));
    return 0;
}

static int open_tunnel(IpcCall *call, Answer *answer, Error *error) {
    static Lock starting;
    const char *target = "";

    if (JSON_UNPACK(call->params, error,
                    FIELD_STRING("target", &target, REQUIRED, 1, HOST_SIZE + sizeof(":65535"))) < 0)
        return -EINVAL;
    if (target[strspn(target, TAG_LETTERS ":[]")])
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the target must be HOST:PORT");
    if (!credentials.data)
        return ERROR_SET(error, ERR_CONFLICT, "credd has no password for the proxy; restart it");

    lock_acquire(&starting, NEVER); /* its holder waits only for the disk and the nursery */
    int r = ipc_client_is_connected(worker) ? 0 : start_worker(error);
    lock_release(&starting);
    return r < 0 ? r
                 : task_call(worker, "tunnel",
                             JSON_PACK({"target", json_str(target)},
                                       {"credentials", json_str(credentials.data)}),
                             &call->fds, PROXY_PATIENCE + SEC, NULL, error);
}

int proxy_login_tunnel(IpcCall *call, Error *error) {
    return task_serve(call, open_tunnel);
}
