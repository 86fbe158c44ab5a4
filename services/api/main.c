/* bulkhead-api(8). */
#include <sys/socket.h>

#include "services/api/control/admin/methods.h"
#include "services/api/control/admin/pinning.h"
#include "services/api/control/admin/project_removal.h"
#include "services/api/control/admin/reconcile.h"
#include "services/api/control/audit/egress_records.h"
#include "services/api/control/audit/trail.h"
#include "services/api/control/cluster/cluster.h"
#include "services/api/control/cluster/lease.h"
#include "services/api/control/common/children.h"
#include "services/api/control/common/node.h"
#include "services/api/control/dispatch.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/fronts.h"
#include "services/api/control/lifecycle/tripwires.h"
#include "services/api/control/native/narrowing.h"
#include "services/api/control/native/sink_delivery.h"
#include "services/api/control/people/offboarding.h"
#include "services/api/control/people/sessions.h"
#include "services/api/control/requests/command_exits.h"
#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/questions.h"
#include "services/api/front/front.h"
#include "services/api/methods.h"
#include "services/api/store/database.h"
#include "services/api/worker/worker.h"
#include "services/common/cluster.h"
#include "services/common/daemon.h"
#include "services/common/resolver.h"
#include "services/common/spawner.h"

static const IpcMethod for_gatewayd[] = {
    {"approval.ask", question_answer},
    {"sandbox.narrow", narrowing_take_request},
    {"tripwire.report", tripwires_take_report},
    {0},
};

static int admin_listener = -EBADF;
static int http_listener = -EBADF;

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
    const char *url = this_daemon.settings.database_url;
    AUTO_FREE char *private = private_database();
    Error error;

    if (database_open(*url ? url : private, node_name(), &error) < 0)
        daemon_fail(&error);
    trail_start();
    if (fronts_start_peer(&error) < 0 || lease_start(&error) < 0 || pinning_upgrade(&error) < 0 ||
        ceilings_start(&error) < 0 || sandboxes_recover(&error) < 0 ||
        exit_watches_start(&error) < 0)
        daemon_fail(&error);
    egress_start(for_gatewayd);
    tripwires_start();
    audit_start();
    cluster_start(admin_peer_methods);
    project_removal_start();
    offboarding_start();
    sessions_start();
    sinks_start();
    e2b_metrics_start();
    dispatch_start(methods);
    if (fronts_start_public(http_listener, &error) < 0)
        daemon_fail(&error);
    daemon_ready(admin_listener, admin_methods(http_listener));
}

/* A child has no use for the settings, of which some say where the database is. */
static void forget_settings(void) {
    explicit_bzero(&this_daemon.settings, sizeof(this_daemon.settings));
}

static void run_front(json_object *params, IpcFds *fds) {
    forget_settings();
    (ipc_fds_get(fds, "listener") >= 0 ? front_run : peer_front_run)(params, fds);
}

static void run_worker(json_object *params, IpcFds *fds) {
    forget_settings();
    worker_run(params, fds);
}

/* A limit on memory counts the whole of each task's stack. memory/budget.h has the closer bounds.
 */
static void prepare_children(void) {
    SpawnerOptions front = {&policy_forkserver, &policy_front, 4 * (uint64_t)CONNECTIONS_MAX,
                            4 * GIB, .run = run_front};
    const SpawnerOptions worker = {&policy_forkserver, &policy_guestworker,
                                   3 * CONNECTIONS_MAX / 2 + 512, GIB, .run = run_worker};

    children_prepare(CHILD_WORKER, &worker);
    children_prepare(CHILD_FRONT, &front);
    front.worker_policy = &policy_peerfront;
    if (in_cluster())
        children_prepare(CHILD_PEER_FRONT, &front);
}

int main(int argc, char **argv) {
    const Settings *settings = &this_daemon.settings;
    char node[NODE_NAME_SIZE] = "";
    Error error;

    daemon_init(&policy_api, argc, argv);
    admin_listener = daemon_take_socket(SOCK_SEQPACKET);
    http_listener = daemon_take_socket(SOCK_STREAM);
    if (cluster_settings_check(settings, &error) < 0 ||
        (*settings->cluster_address && cluster_node_name(settings, node, &error) < 0))
        daemon_fail(&error);
    if (*node)
        node_join(node, &cluster_calls);
    /* With the private database, there is no name to look up. */
    if (*settings->database_url)
        resolver_fork();
    prepare_children();
    daemon_confine(&policy_api, NULL);

    helpers_watch();
    task_start(recover_and_serve, NULL);
    return daemon_run();
}
