/* bulkhead-credd(8). */
#include <fcntl.h>
#include <sys/utsname.h>

#include "services/common/base64.h"
#include "services/common/cluster.h"
#include "services/common/daemon.h"
#include "services/common/egress/policy_file.h"
#include "services/common/files.h"
#include "services/common/relay/relay.h"
#include "services/common/s3_client.h"
#include "services/common/spawner.h"
#include "services/credd/actions.h"
#include "services/credd/attest.h"
#include "services/credd/authority.h"
#include "services/credd/chain_copy.h"
#include "services/credd/errands.h"
#include "services/credd/evidence.h"
#include "services/credd/evidence_keys.h"
#include "services/credd/held.h"
#include "services/credd/holder.h"
#include "services/credd/issuer.h"
#include "services/credd/ledger.h"
#include "services/credd/listener.h"
#include "services/credd/membership.h"
#include "services/credd/minting.h"
#include "services/credd/node_identity.h"
#include "services/credd/objects.h"
#include "services/credd/proxy_login.h"
#include "services/credd/rates.h"
#include "services/credd/replica.h"
#include "services/credd/sign_on.h"
#include "services/credd/sinks.h"
#include "services/credd/store.h"
#include "services/credd/sweeper.h"
#include "services/credd/trial.h"
#include "services/credd/web_identity.h"
#include "services/credd/worker/errands/errand.h"
#include "services/credd/worker/logins/broker.h"
#include "services/credd/worker/proxy.h"
#include "services/credd/worker/worker.h"

static int listener = -EBADF;
static int directory = -EBADF;
static struct utsname host;

static int status(IpcCall *call, Error *error) {
    json_object *result = daemon_describe();

    json_object_object_add(result, "sandboxes", json_int((int64_t)holders_count()));
    json_object_object_add(result, "audit_writable", json_boolean(ledger_is_writable()));
    json_object_object_add(result, "ca_expires", json_int(authority_expiry()));
    json_object_object_add(result, "api_expires", json_int(listener_expiry()));
    ipc_reply(call, result, NULL);
    return 0;
}

static int public_keys(IpcCall *call, Error *error) {
    ipc_reply(call,
              JSON_PACK({"sandbox_root", json_str(authority_root())},
                        {"api_root", json_str(listener_root())},
                        {"seal_key", secrets_public_key()}),
              NULL);
    return 0;
}

static int rotate_master_key(IpcCall *call, Answer *answer, Error *error) {
    Error reloading;

    store_lock();
    uint64_t generation = store_generation();
    int r = store_rotate_master(json_string(call->params, "keys"), error);
    if (store_generation() != generation && secrets_load(&reloading) < 0)
        daemon_fail(&reloading);
    store_unlock();
    return ledger_announce(JSON_PACK({"event", json_str("master.rotate")},
                                     {"result", json_str(r < 0 ? "failed" : "ok")}),
                           r < 0 ? &(Error){0} : error) < 0
               ? -EIO
               : r;
}

/* For a backup: writes the store to the descriptor "file", under the key that root gives. */
static int copy_store(IpcCall *call, Answer *answer, Error *error) {
    AUTO_LOCKED Locked key = {0};
    AUTO_BUFFER Buffer file = {0};
    const char *text = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("key", &text, REQUIRED, 1, 256)) < 0 ||
        locked_allocate(KEY_SIZE, &key, error) < 0)
        return -EINVAL;
    if (hex_decode(text, key.data, KEY_SIZE) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the key must be 64 hexadecimal digits");
    if (ledger_announce(JSON_PACK({"event", json_str("backup")}, {"result", json_str("ok")}),
                        error) < 0)
        return -EIO;
    store_copy(key.data, &file);
    int r = write_all(ipc_fds_get(&call->fds, "file"), file.data, file.size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write the copy of the store") : 0;
}

TASK_METHOD(store_export, copy_store)
TASK_METHOD(master_rotate, rotate_master_key)
TASK_METHOD(ca_rotate, authority_rotate)
TASK_METHOD(tls_certificate, listener_certificate)
TASK_METHOD(tls_import, listener_import)
TASK_METHOD(set_secret, secret_set)
TASK_METHOD(copy_secrets, secret_copy)
TASK_METHOD(delete_secret, secret_delete)
TASK_METHOD(test_secret, trial_run)
TASK_METHOD(set_sink, sink_set)
TASK_METHOD(delete_sink, sink_delete)
TASK_METHOD(send_to_sink, sink_send)
TASK_METHOD(rotate_issuer, issuer_rotate)
TASK_METHOD(remove_held, held_remove)
TASK_METHOD(hold_all, held_all)
TASK_METHOD(confirm_held, held_confirm)
TASK_METHOD(audit_read, ledger_read)
TASK_METHOD(audit_verify, ledger_verify)
TASK_METHOD(audit_export, chain_copy_export)
TASK_METHOD(audit_import, chain_copy_import)
TASK_METHOD(read_evidence, evidence_read)
TASK_METHOD(rotate_evidence_key, evidence_keys_rotate)
TASK_METHOD(cluster_reload, membership_reload)
TASK_METHOD(cluster_found, membership_found)
TASK_METHOD(cluster_enter, membership_enter)
TASK_METHOD(node_certificate, node_identity_certificate)
TASK_METHOD(apply_replica, replica_apply)
TASK_METHOD(begin_login, sign_on_begin)
TASK_METHOD(finish_login, sign_on_finish)
TASK_METHOD(renew_login, sign_on_renew)
TASK_METHOD(verify_token, sign_on_verify)
TASK_METHOD(s3_renew, web_identity_renew)

static const IpcMethod methods[] = {
    {"status", status},
    {"public.keys", public_keys},
    {"master.rotate", master_rotate},
    {"store.export", store_export},
    {"ca.rotate", ca_rotate},
    {"tls.certificate", tls_certificate},
    {"tls.sign", listener_sign},
    {"tls.import", tls_import},
    {"secret.set", set_secret},
    {"secret.copy", copy_secrets},
    {"secret.delete", delete_secret},
    {"secret.list", secret_list},
    {"secret.owned", secret_list_owned},
    {"secret.test", test_secret},
    {"sink.set", set_sink},
    {"sink.delete", delete_sink},
    {"sink.list", sink_list},
    {"sink.send", send_to_sink},
    {"courier.open", courier_open},
    {"issuer.describe", issuer_describe},
    {"issuer.rotate", rotate_issuer},
    {"oidc.begin", begin_login},
    {"oidc.finish", finish_login},
    {"oidc.renew", renew_login},
    {"oidc.verify", verify_token},
    {"held.list", held_list},
    {"held.remove", remove_held},
    {"held.all", hold_all},
    {"held.confirm", confirm_held},
    {"sandbox.register", holder_register},
    {"sandbox.preview", holder_preview},
    {"selftest.trust", sessions_trust_selftest},
    {"snapshot.sign", attest_sign},
    {"snapshot.verify", attest_verify},
    {"audit.append", actions_append},
    {"audit.read", audit_read},
    {"audit.verify", audit_verify},
    {"audit.export", audit_export},
    {"audit.import", audit_import},
    {"evidence.begin", evidence_begin},
    {"evidence.read", read_evidence},
    {"evidence.text", evidence_text},
    {"evidence.sign", evidence_sign},
    {"evidence.keys", evidence_keys_list},
    {"evidence.rotate", rotate_evidence_key},
    {"cluster.reload", cluster_reload},
    {"cluster.found", cluster_found},
    {"cluster.enter", cluster_enter},
    {"node.certificate", node_certificate},
    {"replica.outbox", replica_outbox},
    {"replica.apply", apply_replica},
    {"s3.sign", objects_sign},
    {"s3.renew", s3_renew},
    {"chunk.keys", objects_chunk_keys},
    {"manifest.key", objects_manifest_key},
    {0},
};

static void prepare_and_serve(void *userdata) {
    Error error;

    if (ledger_open(directory, &error) < 0 || authority_open(&error) < 0 ||
        listener_open(host.nodename, &error) < 0 || secrets_load(&error) < 0 ||
        membership_open(directory, &error) < 0 || held_finish_restore(directory, &error) < 0)
        daemon_fail(&error);
    rates_start(directory);
    sweeper_start(holders_use);
    daemon_ready(listener, methods);
}

static void read_credential(MasterKeys *keys) {
    const char *place = getenv("CREDENTIALS_DIRECTORY");
    AUTO_FREE char *path = place ? text_format("%s/" MASTER_CREDENTIAL, place) : NULL;
    Error error;

    int r = path ? master_read(keys, AT_FDCWD, path, &error) : 0;
    if (r < 0 && r != -ENOENT)
        daemon_fail(&error);
}

static void run_worker(json_object *params, IpcFds *fds) {
    const char *role = json_string(params, "role");

    if (streq(role, "errand"))
        errand_worker_run(fds);
    else if (streq(role, "proxy"))
        proxy_worker_run(params, fds);
    else if (streq(role, KIND_SSH))
        ssh_worker_run(params, fds);
    else if (streq(role, KIND_POSTGRES))
        postgres_worker_run(params, fds);
    else
        worker_run(params, fds);
}

int main(int argc, char **argv) {
    static const SpawnerOptions workers = {&policy_nursery, &policy_injector, .descriptors = 2048,
                                           .memory = 256 * MIB, .run = run_worker};
    char node[NODE_NAME_SIZE] = "";
    MasterKeys keys = {0};
    MasterKeys keys_for_restore = {0};
    Error error;

    daemon_init(&policy_credd, argc, argv);
    listener = daemon_take_socket(SOCK_SEQPACKET);
    AUTO_FREE char *roots = daemon_config_path(UPSTREAM_ROOTS_FILE);
    if (relay_load_tls(roots, &error) < 0)
        daemon_fail(&error);

    if (*this_daemon.settings.s3_role)
        s3_client_load_roots();

    /* Workers descend from a process that has never seen a key or the store. */
    int nursery = spawner_fork(&workers);
    read_credential(&keys);
    read_credential(&keys_for_restore);
    uname(&host);
    if (*this_daemon.settings.cluster_address &&
        cluster_node_name(&this_daemon.settings, node, &error) < 0)
        daemon_fail(&error);
    node_identity_name(node);
    daemon_confine(&policy_credd, NULL);

    AUTO_FREE char *path = text_format("%s/credd", this_daemon.state_dir);
    directory = checked(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0)
        error_format_errno(&error, directory, "cannot open %s", path);
    held_read_restore(directory, &keys_for_restore);
    if (directory < 0 || store_open(directory, &keys, &error) < 0)
        daemon_fail(&error);
    helpers_watch();
    IpcClient *spawner = ipc_client_adopt("credd's nursery", nursery);
    if (proxy_login_start(spawner, &error) < 0 || sign_on_start(&error) < 0)
        daemon_fail(&error);
    sessions_start(spawner);
    brokers_start(spawner);
    errands_start(spawner);
    issuer_start(host.nodename);
    minting_watch(holders_mask_tokens);
    web_identity_start(directory, node);
    chain_copy_start(directory, node);
    evidence_start(node);
    secrets_watch(holders_review);
    task_start(prepare_and_serve, NULL);

    int status = daemon_run();
    rates_save();
    ledger_close();
    return status;
}
