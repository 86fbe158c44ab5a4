/* Calls to the other daemons. */
#include "services/api/daemons.h"

#include "services/common/daemon.h"

static struct {
    const char *name;
    uint64_t patience;
    IpcClient *client;
} peers[] = {
    [CREDD] = {"credd", 15 * SEC},
    [NETD] = {"netd", 60 * SEC},
    /* These two may have a whole disk or memory to write. */
    [VMD] = {"vmd", 960 * SEC},
    [VOLUMED] = {"volumed", 960 * SEC},
};

static Engine engine;

int daemon_call(Peer peer, const char *method, json_object *params, IpcFds *fds, Answer *ret,
                Error *error) {
    if (!peers[peer].client) {
        AUTO_FREE char *path = daemon_socket_path(this_daemon.runtime_dir, peers[peer].name);
        peers[peer].client = ipc_client_new(peers[peer].name, path);
    }
    return task_call(peers[peer].client, method, params, fds, peers[peer].patience, ret, error);
}

int daemon_tell(Peer peer, const char *method, const char *id, Error *error) {
    return daemon_call(peer, method, JSON_PACK({"id", json_str(id)}), NULL, NULL, error);
}

int engine_identify(Engine *ret, Error *error) {
    if (!*engine.name) {
        AUTO_ANSWER Answer status = {0};
        int r = daemon_call(VMD, "status", NULL, NULL, &status, error);
        if (r < 0)
            return r;
        TEXT_COPY(engine.name, json_string(status.result, "engine"));
        TEXT_COPY(engine.fingerprint, json_string(status.result, "fingerprint"));
    }
    *ret = engine;
    return 0;
}

void engine_forget(void) {
    engine = (Engine){0};
}
