/* Calls to the other daemons. */
#include "services/api/daemons.h"

#include <sys/socket.h>

#include "services/common/daemon.h"
#include "services/common/digest.h"

static struct {
    const char *name;
    uint64_t patience;
    IpcClient *client;
} peers[] = {
    [CREDD] = {"credd", 15 * SEC},
    [CREDD_AT_LENGTH] = {"credd", 960 * SEC},
    [GATEWAYD] = {"gatewayd", 60 * SEC},
    [NETD] = {"netd", 60 * SEC},
    /* These two may have a whole disk or memory to write. */
    [VMD] = {"vmd", 960 * SEC},
    [VOLUMED] = {"volumed", 960 * SEC},
};

static Engine engine;

static IpcClient *client_of(Peer peer) {
    if (!peers[peer].client) {
        AUTO_FREE char *path = daemon_socket_path(this_daemon.runtime_dir, peers[peer].name);
        peers[peer].client = ipc_client_new(peers[peer].name, path);
    }
    return peers[peer].client;
}

const char *daemon_name(Peer peer) {
    return peers[peer].name;
}

json_object *daemon_probe(Peer peer) {
    AUTO_ANSWER Answer answer = {0};
    Error error;

    task_call(client_of(peer), "status", NULL, NULL, SEC, &answer, &error);
    return TAKE(answer.result);
}

int daemon_call(Peer peer, const char *method, json_object *params, IpcFds *fds, Answer *ret,
                Error *error) {
    return task_call(client_of(peer), method, params, fds, peers[peer].patience, ret, error);
}

int daemon_connect(Peer peer) {
    AUTO_FREE char *path = daemon_socket_path(this_daemon.runtime_dir, peers[peer].name);

    return ipc_connect(path, SOCK_SEQPACKET);
}

int daemon_tell(Peer peer, const char *method, const char *id, Error *error) {
    return daemon_call(peer, method, JSON_PACK({"id", json_str(id)}), NULL, NULL, error);
}

int engine_refresh(Error *error) {
    AUTO_ANSWER Answer status = {0};
    AUTO_ANSWER Answer keys = {0};
    char digest[DIGEST_TEXT_SIZE];

    if (daemon_call(VMD, "status", NULL, NULL, &status, error) < 0 ||
        daemon_call(CREDD, "public.keys", NULL, NULL, &keys, error) < 0)
        return -EIO;
    TEXT_COPY(engine.name, json_string(status.result, "engine"));
    TEXT_COPY(engine.cpu, json_string(status.result, "cpu"));
    TEXT_COPY(engine.fingerprint, json_string(status.result, "fingerprint"));
    TEXT_COPY(engine.trusted_root, json_string(keys.result, "sandbox_root"));
    digest_text(engine.trusted_root, digest);
    snprintf(engine.lineage, sizeof(engine.lineage), "%s-%.16s", engine.fingerprint, digest);
    return 0;
}

int engine_identify(Engine *ret, Error *error) {
    if (!*engine.name && engine_refresh(error) < 0)
        return -EIO;
    *ret = engine;
    return 0;
}

void engine_forget(void) {
    engine = (Engine){0};
}
