/* A worker, and the table of its jobs. */
#include "services/api/worker/worker.h"

#include "services/api/worker/envd/envd.h"
#include "services/api/worker/jobs.h"
#include "services/api/worker/native/native.h"

#define STACK_SIZE (128 * KIB)

/* Clients' requests, by the names of the controller's methods. */
static const struct {
    const char *method;
    int (*run)(Job *job, Error *error);
    int (*rpc)(Rpc *rpc, Error *error);
} requests[] = {
    {"command.run", serve_command_run},
    {"command.capture", serve_command_capture},
    {"command.list", serve_command_list},
    {"command.get", serve_command_list},
    {"command.kill", serve_command_kill},
    {"command.events", serve_command_events},
    {"command.wait", serve_command_wait},
    {"command.input", serve_command_input},
    {"command.signal", serve_command_signal},
    {"command.resize", serve_command_resize},
    {"file.read", serve_file_read},
    {"file.write", serve_file_write},
    {"archive.read", serve_archive_read},
    {"archive.write", serve_archive_write},
    {"file.remove", serve_file_remove},
    {"file.stat", serve_file_stat},
    {"file.list", serve_file_list},
    {"file.watch", serve_file_watch},
    {"file.mkdir", serve_file_mkdir},
    {"file.move", serve_file_move},
    {"file.symlink", serve_file_symlink},
    {"file.chmod", serve_file_chmod},
    {"port.connect", serve_port_connection},
    {"port.request", serve_port_request},
    {"e2b.port.request", serve_port_request},
    {"e2b.content", envd_volume_content},
    {"envd.download", envd_download},
    {"envd.upload", envd_upload},
    {"envd.compose", envd_compose},
    {"envd.start", .rpc = envd_start},
    {"envd.connect", .rpc = envd_connect},
    {"envd.list", .rpc = envd_list},
    {"envd.resize", .rpc = envd_resize},
    {"envd.input", .rpc = envd_input},
    {"envd.stream_input", .rpc = envd_stream_input},
    {"envd.signal", .rpc = envd_signal},
    {"envd.close_input", .rpc = envd_close_input},
    {"envd.stat", .rpc = envd_stat},
    {"envd.make_dir", .rpc = envd_make_dir},
    {"envd.move", .rpc = envd_move},
    {"envd.remove", .rpc = envd_remove},
    {"envd.list_dir", .rpc = envd_list_dir},
    {"envd.watch", .rpc = envd_watch},
    {"envd.watcher_create", .rpc = envd_watcher_create},
    {"envd.watcher_poll", .rpc = envd_watcher_poll},
    {"envd.watcher_remove", .rpc = envd_watcher_remove},
};

static int serve_request(Job *job, size_t index, Error *error) {
    int r = stream_accept(&job->stream, error);

    if (r >= 0)
        r = requests[index].rpc ? rpc_serve(job, requests[index].rpc, error)
                                : requests[index].run(job, error);
    if (r >= 0 && job->stream.answered && job->stream.owed > 0)
        packet_send(job->stream.fd, PACKET_END, NULL, 0);
    return r;
}

void worker_serve(int control) {
    AUTO_PACKET Packet call = {.most = JSON_PACKET_MAX, .takes_socket = true};
    Job job = {control, .stream.fd = -EBADF, .meter = meter_new(NULL)};
    size_t index = 0;
    Error error;

    task_set_meter(job.meter);
    int r = packet_receive(control, &call, NEVER);
    const char *method = json_string(call.json, "method");
    job.params = json_member(call.json, "params");
    while (index < COUNT(requests) && !streq(requests[index].method, method))
        index++;
    if (r >= 0 && index < COUNT(requests)) {
        job.stream.fd = packet_socket(&call);
        r = serve_request(&job, index, &error);
        packet_answer(control, r, JSON_PACK({"stays", json_boolean(watchers_exist())}), -EBADF,
                      &error);
    } else if (r >= 0 && operation_run(&job, method, packet_socket(&call), &error) < 0) {
        packet_answer(control, -1, NULL, -EBADF, &error);
    }
    closep(&job.stream.fd);
    stream_done(&job.stream);
    task_set_meter(NULL);
    meter_close(job.meter, NULL);
}

static void serve_controller(void *userdata) {
    channel_serve(*(int *)userdata, SIZE_MAX, worker_serve);
    _exit(EXIT_SUCCESS);
}

void worker_run(json_object *params, IpcFds *fds) {
    int channel = ipc_fds_take(fds, "channel");

    task_limit_stacks(STACK_SIZE);
    task_start(serve_controller, &channel);
    sd_event_loop(loop());
}
