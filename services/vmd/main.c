/* bulkhead-vmd(8). */
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "libipc/client.h"
#include "libipc/loop.h"
#include "services/common/daemon.h"
#include "services/common/log.h"
#include "services/common/quotes.h"
#include "services/vmd/brake.h"
#include "services/vmd/failures.h"
#include "services/vmd/launcher/launcher.h"
#include "services/vmd/lease.h"
#include "services/vmd/monitor.h"

#define LAUNCHER_DEADLINE (60 * SEC)
#define STOP_INTERVAL (2 * MSEC)

static IpcClient *launcher;
static pid_t launcher_pid;

/* A call in progress. It names its VM by id, since another call may stop that VM meanwhile. */
typedef struct Work {
    IpcCall *call;
    VmSpec spec;
    uint64_t deadline;
    Operation operation; /* that waits for the launcher */
    Motion outcome;
    bool starts;          /* the VMM */
    json_object *digests; /* of what it has started */
    sd_event_source *timer;
} Work;

static Work *work_new(IpcCall *call, const VmSpec *spec) {
    Work *work = NEW(Work);

    *work = (Work){call, *spec, loop_now() + LAUNCHER_DEADLINE};
    return work;
}

static void work_end(Work *work, const Error *error, json_object *result, IpcFds *fds) {
    if (error)
        ipc_reply_error(work->call, error);
    else
        ipc_reply(work->call, result, fds);
    loop_cancel(&work->timer);
    json_object_put(work->digests);
    free(work);
}

static int read_id(IpcCall *call, VmSpec *ret, Error *error) {
    const char *id = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id)) < 0 || id_check(id, error) < 0)
        return -EINVAL;
    *ret = (VmSpec){0};
    TEXT_COPY(ret->id, id);
    return 0;
}

static int read_vm(IpcCall *call, Vm **ret, Error *error) {
    VmSpec spec;

    if (read_id(call, &spec, error) < 0)
        return -EINVAL;
    Vm *vm = vm_find(spec.id);
    if (!vm)
        return ERROR_SET(error, ERR_NOT_FOUND, "its VM is not running");
    *ret = vm;
    return 0;
}

static void on_played(const Error *error, const char *version, void *userdata) {
    Work *work = userdata;
    Vm *vm = vm_find(work->spec.id);
    Error explained;

    if (vm && error && work->operation == OPERATION_SAVE)
        vm_mark_save_failed(vm);
    if (vm)
        vm->motion = error ? MOTION_UNKNOWN : work->outcome;
    /* A VMM is believed about its version only at its start. */
    if (work->starts && version_is_valid(version))
        TEXT_COPY(vmm.version, version);
    if (!error) {
        work_end(work, NULL,
                 JSON_PACK({"version", json_str(version)}, {"digests", TAKE(work->digests)}), NULL);
        return;
    }
    AUTO_FREE char *words = vm_last_words(vm);
    /* One that was killed, or is only slow, has said nothing against what it was asked. */
    ErrorCode code = error_is(error, ERR_VMM_SILENT) && !*words ? ERR_VMM_SILENT
                     : work->starts ? failure_classify(vmm.engine, error->message, words)
                                    : ERR_VMM_FAILED;
    error_format(&explained, code, "%s%s%s", error->message, *words ? QUOTE_CONSOLE : "", words);
    work_end(work, &explained, NULL, NULL);
}

static void play(Vm *vm, Operation operation, Work *work) {
    bool pauses = operation == OPERATION_PAUSE || operation == OPERATION_SAVE ||
                  (operation == OPERATION_RESTORE && vm->spec.from_snapshot);

    vm->motion = MOTION_UNKNOWN;
    work->starts = operation == OPERATION_BOOT || operation == OPERATION_RESTORE;
    work->outcome = pauses ? MOTION_PAUSED : MOTION_RUNNING;
    monitor_run(vm, operation, on_played, work);
}

static void ignore_answer(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
}

static void kill_vm(const char *id) {
    ipc_call(launcher, "stop", JSON_PACK({"id", json_str(id)}), NULL, LAUNCHER_DEADLINE,
             ignore_answer, NULL);
}

static void on_halt(const char *id) {
    log_about(LOG_INFO, id, "the guest has halted");
    kill_vm(id);
}

static void on_launched(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    Work *work = userdata;

    if (error) {
        work_end(work, error, NULL, NULL);
        return;
    }
    log_about(LOG_INFO, work->spec.id, "started %s as pid %d", vmm.engine->name,
              (int)json_integer(result, "pid"));
    work->digests = json_object_get(json_member(result, "digests"));
    play(vm_add(&work->spec, fds, on_halt), *work->spec.origin ? OPERATION_RESTORE : OPERATION_BOOT,
         work);
}

/* Boots the sandbox's own kernel or, given a base or a snapshot, restores from that. */
static int vm_start(IpcCall *call, Error *error) {
    VmSpec spec;

    vmm_review();
    if (!streq(json_string(call->params, "fingerprint"), vmm.fingerprint))
        return ERROR_SET(error, ERR_STALE, "the engine has changed; try again");
    json_object_object_del(call->params, "fingerprint");
    if (spec_parse(call->params, &spec, error) < 0 || lease_check(error) < 0)
        return -EINVAL;
    if (vm_find(spec.id))
        return ERROR_SET(error, ERR_CONFLICT, "the VM %s exists already", spec.id);
    ipc_call(launcher, "start", spec_describe(&spec), &call->fds, LAUNCHER_DEADLINE, on_launched,
             work_new(call, &spec));
    return 0;
}

static void on_continued(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    Work *work = userdata;
    Vm *vm = vm_find(work->spec.id);
    Error own;

    if (!error && !vm)
        error_format(&own, ERR_NOT_FOUND, "its VM is not running");
    if (error || !vm || lease_check(&own) < 0) {
        work_end(work, error ? error : &own, NULL, NULL);
        return;
    }
    vm->stopped = false;
    play(vm, work->operation, work);
}

static int operate(IpcCall *call, Operation operation, Error *error) {
    Vm *vm = NULL;

    if (read_vm(call, &vm, error) < 0)
        return -EINVAL;
    if (operation == OPERATION_SAVE && vm->motion != MOTION_PAUSED)
        return ERROR_SET(error, ERR_CONFLICT, "only a paused VM can be saved");
    if (vm->stopped && lease_check(error) < 0)
        return -EINVAL;

    Work *work = work_new(call, &vm->spec);
    work->operation = operation;
    if (vm->stopped)
        ipc_call(launcher, "continue", JSON_PACK({"id", json_str(vm->spec.id)}), NULL,
                 LAUNCHER_DEADLINE, on_continued, work);
    else
        play(vm, operation, work);
    return 0;
}

static int vm_pause(IpcCall *call, Error *error) {
    return operate(call, OPERATION_PAUSE, error);
}

static int vm_resume(IpcCall *call, Error *error) {
    return lease_check(error) < 0 ? -EINVAL : operate(call, OPERATION_RESUME, error);
}

/* With "again", api has had no answer to the last one, perhaps because vmd died during it. */
static int vm_save(IpcCall *call, Error *error) {
    const Vm *vm = vm_find(json_string(call->params, "id"));

    if (vm && json_member(call->params, "again"))
        vm_mark_save_failed(vm);
    json_object_object_del(call->params, "again");
    return operate(call, OPERATION_SAVE, error);
}

/* Hands out a pidfd to watch the VMM with, and its network namespace. */
static int vm_attach(IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};
    Vm *vm = NULL;

    if (read_vm(call, &vm, error) < 0)
        return -EINVAL;
    int r = ipc_fds_put_copy(&fds, "process", vm->process);
    if (r >= 0)
        r = ipc_fds_put_copy(&fds, "network", vm->network);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot copy a descriptor");
    ipc_reply(call, NULL, &fds);
    return 0;
}

static int ask_to_stop(sd_event_source *source, uint64_t now, void *userdata);

static void on_stopping(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    Work *work = userdata;

    if (error_is(error, ERR_BUSY) && loop_now() < work->deadline) {
        loop_timer(&work->timer, STOP_INTERVAL, ask_to_stop, work);
    } else if (error) {
        work_end(work, error, NULL, NULL);
    } else {
        Vm *vm = vm_find(work->spec.id);
        AUTO_FREE char *words = vm_last_words(vm);
        json_object *ending =
            JSON_PACK({"console", json_str(words)}, {"cause", json_str(vm ? vm->cause : NULL)},
                      {"panic", json_str(vm ? vm->panic : NULL)});
        if (vm)
            log_about(LOG_INFO, work->spec.id, "stopped");
        vm_remove(vm);
        work_end(work, NULL, ending, NULL);
    }
}

static int ask_to_stop(sd_event_source *source, uint64_t now, void *userdata) {
    Work *work = userdata;

    ipc_call(launcher, "stop", JSON_PACK({"id", json_str(work->spec.id)}), NULL, LAUNCHER_DEADLINE,
             on_stopping, work);
    return 0;
}

/* Answers once nothing of the VM is left, whether or not there was anything. */
static int vm_stop(IpcCall *call, Error *error) {
    VmSpec spec;

    return read_id(call, &spec, error) < 0 ? -EINVAL : ask_to_stop(NULL, 0, work_new(call, &spec));
}

/* Yields a page of "ids", and "motions": "running" or "paused" for each that is known. */
static int vm_list(IpcCall *call, Error *error) {
    AUTO_STRINGS Strings ids = {0};
    const char *after = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("after", &after, OPTIONAL, 0, ID_LENGTH)) < 0)
        return -EINVAL;
    vms_list(&ids);

    json_object *page = ids_page(&ids, after);
    json_object *motions = json_empty();
    for (size_t i = 0; i < json_object_array_length(page); i++) {
        const Vm *vm = vm_find(json_object_get_string(json_object_array_get_idx(page, i)));
        if (vm->motion != MOTION_UNKNOWN)
            json_object_object_add(motions, vm->spec.id,
                                   json_str(vm->motion == MOTION_PAUSED ? "paused" : "running"));
    }
    ipc_reply(call, JSON_PACK({"ids", page}, {"motions", motions}), NULL);
    return 0;
}

static int status(IpcCall *call, Error *error) {
    json_object *result = daemon_describe();
    AUTO_FREE char *versions = vmm_versions();

    vmm_review();
    json_object_object_add(result, "versions", json_str(versions));
    json_object_object_add(result, "kernel", json_str(vmm.kernel));
    json_object_object_add(result, "engine", json_str(vmm.engine->name));
    json_object_object_add(result, "binary", json_str(vmm.program));
    json_object_object_add(result, "fingerprint", json_str(vmm.fingerprint));
    json_object_object_add(result, "cpu", json_str(vmm.cpu));
    json_object_object_add(result, "launcher", json_int(launcher_pid));
    json_object_object_add(result, "cgroups",
                           json_boolean(!settings_waives(&this_daemon.settings, "cgroups")));
    ipc_reply(call, result, NULL);
    return 0;
}

static const IpcMethod methods[] = {
    {"status", status},
    {"vm.start", vm_start},
    {"vm.pause", vm_pause},
    {"vm.resume", vm_resume},
    {"vm.save", vm_save},
    {"vm.attach", vm_attach},
    {"vm.stop", vm_stop},
    {"vm.list", vm_list},
    {"lease.renew", lease_renew},
    {"storage.watched", brake_release},
    {0},
};

/* The launcher begins by reporting each VMM that outlived the last vmd, and then an empty result,
 * which in a cluster has the watchdog's pidfd. */
static int adopt_survivors(int channel, int *ret_watchdog, Error *error) {
    for (;;) {
        AUTO_MESSAGE IpcMessage message = {0};
        json_object *result = NULL;
        VmSpec spec = {0};

        poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, LAUNCHER_DEADLINE / MSEC);
        int r = ipc_receive(channel, &message);
        if (r < 0)
            return ERROR_ERRNO(error, r, "the launcher did not start");
        r = ipc_parse_reply(&message, &result, error);
        if (r < 0 || !json_member(result, "id")) {
            *ret_watchdog = ipc_fds_take(&message.fds, "watchdog");
            return r;
        }
        TEXT_COPY(spec.id, json_string(result, "id"));
        vm_add(&spec, &message.fds, on_halt);
    }
}

static int on_child_ended(sd_event_source *source, int fd, uint32_t events, void *name) {
    log_error("the %s has ended", (const char *)name);
    return sd_event_exit(loop(), EXIT_FAILURE);
}

int main(int argc, char **argv) {
    sd_event_source *watches[2] = {0};
    int watchdog = -EBADF;
    Error error;

    daemon_init(&policy_vmd, argc, argv);
    int listener = daemon_take_socket(SOCK_SEQPACKET);
    if (vmm_select(&this_daemon.settings, &error) < 0 || lease_open(&error) < 0)
        daemon_fail(&error);
    if (!vmm.engine->kvm)
        log_warning("guests are emulated, which is no security boundary");

    int channel = launcher_fork(listener, &launcher_pid, &error);
    if (channel < 0)
        daemon_fail(&error);
    int process = pidfd_open(launcher_pid, 0);
    daemon_confine(&policy_vmd, NULL);

    if (adopt_survivors(channel, &watchdog, &error) < 0)
        daemon_fail(&error);
    launcher = ipc_client_adopt("vmd's launcher", channel);
    loop_watch(&watches[0], process, EPOLLIN, on_child_ended, (char *)"launcher");
    if (watchdog >= 0)
        loop_watch(&watches[1], watchdog, EPOLLIN, on_child_ended, (char *)"watchdog");
    lease_start(kill_vm);
    brake_start();
    daemon_ready(listener, methods);
    return daemon_run();
}
