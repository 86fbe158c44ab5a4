/* Starts a front: the public one, which accepts clients, or the peer front, for other hosts. */
#include "services/api/front/front.h"

#include "services/api/front/controller.h"
#include "services/api/front/peers.h"
#include "services/api/front/server.h"

#define STACK_SIZE (128 * KIB)

int controller_channel = -EBADF;

static void tell_of_reset(void *params) {
    AUTO_PACKET Packet answer = {0};

    controller_call("memory.reset", params, -EBADF, &answer, &(Error){0});
}

/* In a task of its own, since the budget's caller must not wait. */
static void report_reset(int64_t project_id) {
    task_start(tell_of_reset, JSON_PACK({"project", json_int(project_id)}));
}

static void serve_controller(void *userdata) {
    AUTO_PACKET Packet answer = {0};

    budget_report_resets(report_reset);
    budget_watch_sockets();
    if (controller_call("ready", NULL, -EBADF, &answer, &(Error){0}) >= 0)
        channel_serve(controller_channel, 2 * (size_t)CONNECTIONS_MAX, peers_serve_call);
    _exit(EXIT_SUCCESS);
}

void peer_front_run(json_object *params, IpcFds *fds) {
    controller_channel = ipc_fds_take(fds, "channel");
    task_limit_stacks(STACK_SIZE);
    task_start(serve_controller, NULL);
    sd_event_loop(loop());
}

void front_run(json_object *params, IpcFds *fds) {
    task_limit_stacks(STACK_SIZE);
    server_start(ipc_fds_take(fds, "listener"), json_string(params, "node"),
                 json_object_get_boolean(json_member(params, "plain_anywhere")));
    peer_front_run(params, fds);
}
