/* The launcher's three verbs, start, continue and stop, which it serves one at a time. */
#include "services/vmd/launcher/launcher.h"

#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "libipc/message.h"
#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/common/log.h"
#include "services/common/record.h"
#include "services/common/storage.h"
#include "services/vmd/launcher/digests.h"
#include "services/vmd/launcher/watchdog.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS)

static int records = -EBADF;

/* No two live processes share a pid, so no two VMMs share a uid, and nothing has to be stored. */
static uid_t uid_for(pid_t pid) {
    return (uid_t)this_daemon.settings.vm_uid_base + (uid_t)pid;
}

/* A named pipe can be opened again by a later vmd. The VMM's end is open for reading too, so that
 * it never breaks. */
static int open_console(int root, int flags) {
    return checked(openat(root, &JAIL_CONSOLE[1], flags | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
}

static int open_next_state(const VmSpec *spec, IpcFds *fds) {
    return ipc_fds_put(fds, "next_state", storage_open(spec, FILE_STATE, false, O_WRONLY));
}

/* The child goes on only once it has a record, so none can be lost. */
static _Noreturn void become_vmm(const VmSpec *spec, const IpcFds *fds, const int gate[2]) {
    int root = ipc_fds_get(fds, "jail");
    pid_t pid = 0;
    Error error;

    close(gate[1]);
    close(records);
    int console = open_console(root, O_RDWR);
    if (read(gate[0], &pid, sizeof(pid)) != sizeof(pid) || dup2(console, STDOUT_FILENO) < 0 ||
        dup2(console, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    if (cgroup_enter(spec, &error) >= 0)
        jail_enter(spec, root, ipc_fds_get(fds, "network"), uid_for(pid), &error);
    fprintf(stderr, "%s\n", error.message);
    _exit(EXIT_FAILURE);
}

static int spawn(const VmSpec *spec, IpcFds *fds, Error *error) {
    int process = -EBADF;
    int gate[2];

    if (pipe2(gate, O_CLOEXEC) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a pipe");
    AUTO_CLOSE int reader = gate[0];
    AUTO_CLOSE int writer = gate[1];

    pid_t pid = checked(syscall(SYS_clone, NAMESPACES | CLONE_PIDFD | SIGCHLD, 0, &process, 0, 0));
    if (pid == 0)
        become_vmm(spec, fds, (int[]){reader, writer});
    if (pid < 0)
        return ERROR_ERRNO(error, pid, "cannot start a process for the VMM");
    ipc_fds_put(fds, "process", process);

    int r = record_write(records, spec->id, pid);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot record the VMM");
    r = write_all(writer, &pid, sizeof(pid));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot release the VMM") : pid;
}

/* Returns the VMM's pid. What fails in the child is printed on its console. */
static int start(json_object *params, int network, IpcFds *fds, json_object **ret_digests,
                 Error *error) {
    VmSpec spec;

    if (spec_parse(params, &spec, error) < 0)
        return -EINVAL;
    watchdog_await();
    AUTO_CLOSE int existing = record_open(records, spec.id, NULL);
    if (existing >= 0)
        return ERROR_SET(error, ERR_CONFLICT, "the VM %s exists already", spec.id);
    if (ipc_fds_put_copy(fds, "network", network) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a VM needs a network namespace");

    int r = open_next_state(&spec, fds);
    if (r >= 0 && *spec.origin)
        r = ipc_fds_put(fds, "state", storage_open(&spec, FILE_STATE, true, O_RDONLY));
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot open the VM's state file");
    r = ipc_fds_put(fds, "jail", tmpfs_create());
    if (r >= 0)
        r = checked(mknodat(ipc_fds_get(fds, "jail"), &JAIL_CONSOLE[1], S_IFIFO | 0600, 0));
    if (r >= 0)
        r = ipc_fds_put(fds, "console", open_console(ipc_fds_get(fds, "jail"), O_RDWR));
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot make the VM's jail");
    r = spawn(&spec, fds, error);
    if (r >= 0)
        *ret_digests = digests_describe(&spec);
    return r;
}

/* Undoes what the watchdog may have done. */
static int continue_vmm(json_object *params, Error *error) {
    const char *id = "";

    if (JSON_UNPACK(params, error, FIELD_ID("id", &id)) < 0 || id_check(id, error) < 0)
        return -EINVAL;
    watchdog_await();
    AUTO_CLOSE int process = record_open(records, id, NULL);
    int r = process < 0 ? process : checked(pidfd_send_signal(process, SIGCONT, NULL, 0));
    return r < 0 && r != -ESRCH ? ERROR_ERRNO(error, r, "cannot let the VMM go on") : 0;
}

/* Does not wait: it fails with "busy" until the VMM has gone. */
static int stop(json_object *params, Error *error) {
    const char *id = "";

    if (JSON_UNPACK(params, error, FIELD_ID("id", &id)) < 0 || id_check(id, error) < 0)
        return -EINVAL;

    AUTO_CLOSE int process = record_open(records, id, NULL);
    if (process < 0 && process != -ENOENT && process != -ESRCH)
        return ERROR_ERRNO(error, process, "cannot find the VMM");
    if (process >= 0)
        pidfd_send_signal(process, SIGKILL, NULL, 0);

    int r = process >= 0 ? -EBUSY : cgroup_remove(id);
    if (r == -EBUSY)
        return ERROR_SET(error, ERR_BUSY, "the VMM was killed, and has not ended yet");
    if (r >= 0 && unlinkat(records, id, 0) < 0 && errno != ENOENT)
        r = negative_errno();
    return r < 0 ? ERROR_ERRNO(error, r, "cannot clean up after the VMM") : 0;
}

static int answer(int channel, IpcMessage message) {
    int r = ipc_send(channel, &message);

    ipc_message_done(&message);
    return r;
}

static int serve_one(int channel) {
    AUTO_MESSAGE IpcMessage request = {0};
    AUTO_FDS IpcFds fds = {0};
    json_object *digests = NULL;
    json_object *params = NULL;
    const char *verb = "";
    int64_t id = 0;
    Error error;

    if (ipc_receive(channel, &request) < 0 || ipc_parse_request(&request, &id, &verb, &params) < 0)
        return -EBADMSG;

    int r = streq(verb, "start")
                ? start(params, ipc_fds_get(&request.fds, "network"), &fds, &digests, &error)
            : streq(verb, "continue") ? continue_vmm(params, &error)
            : streq(verb, "stop")     ? stop(params, &error)
                                      : ERROR_SET(&error, ERR_UNKNOWN_METHOD, "no such verb");
    return answer(
        channel, r < 0
                     ? ipc_failure(id, &error)
                     : ipc_result(id, JSON_PACK({"pid", json_int(r)}, {"digests", digests}), &fds));
}

/* /proc shows a process's root and namespaces to its own uid, which spares us CAP_SYS_PTRACE. */
static int open_as_vmm(pid_t pid, const char *name, int flags) {
    AUTO_FREE char *path = text_format("/proc/%d/%s", pid, name);

    setfsgid(uid_for(pid));
    setfsuid(uid_for(pid));
    int fd = checked(open(path, flags | O_CLOEXEC));
    setfsuid(getuid());
    setfsgid(getgid());
    return fd;
}

static int report_survivor(const char *id, void *channel) {
    AUTO_FDS IpcFds fds = {0};
    VmSpec spec = {0};
    pid_t pid = 0;

    if (!id_is_valid(id) || ipc_fds_put(&fds, "process", record_open(records, id, &pid)) < 0)
        return 0;

    int r = ipc_fds_put(&fds, "network", open_as_vmm(pid, "ns/net", O_RDONLY));
    if (r >= 0)
        r = ipc_fds_put(&fds, "jail", open_as_vmm(pid, "root", O_PATH));
    if (r >= 0)
        r = ipc_fds_put(&fds, "console", open_console(ipc_fds_get(&fds, "jail"), O_RDWR));
    if (r < 0) {
        log_about(LOG_WARNING, id, "cannot adopt the VMM with pid %d: %s", pid, strerror(-r));
        return 0;
    }
    /* Without it, the VM only cannot be saved. */
    TEXT_COPY(spec.id, id);
    open_next_state(&spec, &fds);
    return answer(*(int *)channel, ipc_result(0, JSON_PACK({"id", json_str(id)}), &fds));
}

static int prepare(int channel, IpcFds *fds, Error *error) {
    AUTO_FREE char *path = text_format("%s/" RECORDS_DIRECTORY, this_daemon.runtime_dir);

    /* The lock waits for the last launcher, which may still be starting a VMM. */
    records = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (records < 0 || flock(records, LOCK_EX) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot use %s", path);
    if (cgroup_prepare(error) < 0 ||
        (watchdog_lease_end() &&
         ipc_fds_put(fds, "watchdog", watchdog_fork(channel, records, error)) < 0) ||
        policy_apply(&policy_launcher, &(PolicyContext){0}, error) < 0)
        return -EINVAL;

    int r = directory_each(records, ".", report_survivor, &channel);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot list %s", path) : 0;
}

static _Noreturn void run(int channel) {
    IpcFds fds = {0};
    Error error;

    prctl(PR_SET_NAME, "vmd-launcher");
    signal(SIGCHLD, SIG_IGN); /* the kernel reaps; others watch by pidfd */

    int r = prepare(channel, &fds, &error);
    answer(channel, r < 0 ? ipc_failure(0, &error) : ipc_result(0, NULL, &fds));
    while (r >= 0)
        r = serve_one(channel);
    _exit(EXIT_SUCCESS);
}

int launcher_fork(int listener, pid_t *ret_pid, Error *error) {
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a socket pair");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];

    pid_t pid = fork();
    if (pid == 0) {
        close(listener);
        close(ours);
        run(theirs);
    }
    if (pid < 0 || fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot start the launcher");
    *ret_pid = pid;
    return take_fd(&ours);
}
