/* Calls to the other daemons. */
#include "services/api/control/common/daemons.h"

#include <sys/socket.h>

#include "services/api/control/common/host_paths.h"
#include "services/common/daemon.h"
#include "services/common/digest.h"
#include "services/common/gate.h"
#include "services/common/log.h"

static struct {
    const char *name;
    uint64_t patience;
    Gate gate; /* of calls under way, which the daemon serves in the order that they came */
    IpcClient *client;
} peers[] = {
    [CREDD] = {"credd", 15 * SEC, {64}},
    [CREDD_AT_LENGTH] = {"credd", 960 * SEC, {1}},
    [CREDD_TRIALS] = {"credd", 240 * SEC, {16}},
    [CREDD_LOGINS] = {"credd", 240 * SEC, {16}},
    [CREDD_RENEWALS] = {"credd", 240 * SEC, {8}},
    [CREDD_EVIDENCE] = {"credd", 15 * SEC, {4}},
    [CREDD_SINKS] = {"credd", 90 * SEC, {64}},
    [GATEWAYD] = {"gatewayd", 60 * SEC, {256}},
    [NETD] = {"netd", 60 * SEC, {256}},
    /* These two may have a whole disk or memory to write. */
    [VMD] = {"vmd", 960 * SEC, {512}},
    [VOLUMED] = {"volumed", 960 * SEC, {512}},
    [VMD_AT_ONCE] = {"vmd", 2 * SEC, {1}},
    [GATEWAYD_AT_ONCE] = {"gatewayd", 2 * SEC, {1}},
    [VOLUMED_AT_ONCE] = {"volumed", 960 * SEC, {1}},
};

static Engine engine;
static bool engine_is_current;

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

/* An error may go to any tenant. The paths in credd's and gatewayd's are those of tenants' URLs. */
static void log_and_hide_paths(Peer peer, Error *error) {
    const Error whole = *error;

    if (!streq(peers[peer].name, "credd") && peer != GATEWAYD && error_hide_paths(error))
        log_warning("%s: %s", peers[peer].name, whole.message);
}

int daemon_call(Peer peer, const char *method, json_object *params, IpcFds *fds, Answer *ret,
                Error *error) {
    if (gate_enter(&peers[peer].gate, loop_now() + peers[peer].patience) < 0) {
        json_object_put(params);
        if (fds)
            ipc_fds_done(fds);
        return ERROR_SET(error, ERR_UNAVAILABLE, "%s is too busy", peers[peer].name);
    }
    int r = task_call(client_of(peer), method, params, fds, peers[peer].patience, ret, error);
    gate_leave(&peers[peer].gate);
    if (r < 0)
        log_and_hide_paths(peer, error);
    return r;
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
    TEXT_COPY(engine.kernel, json_string(status.result, "kernel"));
    TEXT_COPY(engine.versions, json_string(status.result, "versions"));
    TEXT_COPY(engine.fingerprint, json_string(status.result, "fingerprint"));
    TEXT_COPY(engine.trusted_root, json_string(keys.result, "sandbox_root"));
    digest_text(engine.trusted_root, digest);
    snprintf(engine.lineage, sizeof(engine.lineage), "%s-%.16s", engine.fingerprint, digest);
    engine_is_current = true;
    return 0;
}

int engine_identify(Engine *ret, Error *error) {
    if (!engine_is_current && engine_refresh(error) < 0)
        return -EIO;
    *ret = engine;
    return 0;
}

void engine_forget(void) {
    engine_is_current = false;
}

json_object *engine_describe(void) {
    return JSON_PACK({"engine", json_str(engine.name)},
                     {"engine_versions", json_str(engine.versions)}, {"cpu", json_str(engine.cpu)},
                     {"host_kernel", json_str(engine.kernel)});
}

const Engine *engine_known(void) {
    return &engine;
}
