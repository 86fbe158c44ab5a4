/* bulkhead-gatewayd(8). */
#include "libipc/channel.h"
#include "services/common/allowance.h"
#include "services/common/daemon.h"
#include "services/common/egress/policy_file.h"
#include "services/common/files.h"
#include "services/common/relay/relay.h"
#include "services/common/spawner.h"
#include "services/gatewayd/dialer.h"
#include "services/gatewayd/dialers.h"
#include "services/gatewayd/errands.h"
#include "services/gatewayd/journal.h"
#include "services/gatewayd/lease.h"
#include "services/gatewayd/outbound.h"
#include "services/gatewayd/questions.h"
#include "services/gatewayd/recording.h"
#include "services/gatewayd/tenant.h"
#include "services/gatewayd/worker/worker.h"

static json_object *operator_file;

static int policy_expand(IpcCall *call, Error *error) {
    json_object *policy = NULL;
    json_object *result = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_OBJECT("policy", &policy, OPTIONAL, 0, 16)) < 0 ||
        operator_expand(operator_file, policy, &result, error) < 0)
        return -EINVAL;
    ipc_reply(call, result, NULL);
    return 0;
}

static const IpcMethod methods[] = {
    {"status", daemon_status},          {"sandbox.attach", tenant_attach},
    {"sandbox.update", tenant_update},  {"selftest.connect", tenant_connect_selftest},
    {"policy.expand", policy_expand},   {"audit.read", journal_read},
    {"lease.renew", lease_renew},       {"address.check", outbound_check_address},
    {"errand.connect", errand_connect}, {"questions.open", questions_open},
    {"tripwire.read", watch_read},      {0},
};

static int open_records(Error *error) {
    AUTO_FREE char *path = text_format("%s/gatewayd", this_daemon.state_dir);
    int directory = directory_open(AT_FDCWD, path);

    int r = directory < 0 ? directory : journal_open(directory);
    if (r < 0 || (r = recordings_start(directory)) < 0 ||
        (r = watches_start(directory, tenants_cut_off)) < 0)
        return ERROR_ERRNO(error, r, "cannot open the records in %s", path);
    allowances_start_in(directory);
    return 0;
}

int main(int argc, char **argv) {
    static const SpawnerOptions workers = {
        &policy_zygote,      &policy_worker,       .descriptors = UINT64_C(4) * CONNECTIONS_MAX,
        .memory = 256 * MIB, .file_size = 4 * MIB, .run = worker_run};
    static const SpawnerOptions dialers = {&policy_forker, &policy_dialer,
                                           .descriptors = UINT64_C(4) * IPC_CALLS_MAX,
                                           .memory = 256 * MIB, .run = dialer_run};
    Routing routing;
    Error error;

    daemon_init(&policy_gatewayd, argc, argv);
    int listener = daemon_take_socket(SOCK_SEQPACKET);
    AUTO_FREE char *roots = daemon_config_path(UPSTREAM_ROOTS_FILE);
    AUTO_FREE char *operators = daemon_config_path(OPERATOR_POLICY_FILE);
    if (routing_parse(&this_daemon.settings, &routing, &error) < 0)
        daemon_fail(&error);

    /* Both children are forked before the loop exists, and before any sandbox is known. */
    int forker = spawner_fork(&dialers);
    if (relay_load_tls(roots, &error) < 0)
        daemon_fail(&error);
    int zygote = spawner_fork(&workers);
    daemon_confine(&policy_gatewayd, NULL);

    if (*this_daemon.settings.egress_policy_file &&
        operator_file_load(operators, &operator_file, &error) < 0)
        daemon_fail(&error);
    if (open_records(&error) < 0)
        daemon_fail(&error);
    helpers_watch();
    dialers_start(forker);
    outbound_start(&routing);
    errands_start(json_member(operator_file, "ceiling"));
    tenants_start(ipc_client_adopt("the zygote", zygote), json_member(operator_file, "ceiling"));
    daemon_ready(listener, methods);
    return daemon_run();
}
