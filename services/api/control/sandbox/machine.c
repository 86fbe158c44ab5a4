/* A VM with its disk and its network. */
#include "services/api/control/sandbox/machine.h"

#include "services/api/control/common/node.h"
#include "services/api/control/common/workers.h"
#include "services/api/control/sandbox/launches.h"

/* btrfs refuses writes while it still reports a little room. */
#define EXHAUSTED_BYTES (16 * MIB)
#define START_ATTEMPTS 3

void machine_init(Machine *machine, const char *id) {
    *machine = (Machine){.network = -EBADF, .process = -EBADF};
    TEXT_COPY(machine->id, id);
}

void machine_done(Machine *machine) {
    json_object_put(TAKE(machine->ending));
    worker_retire(&machine->worker);
}

int machine_check_wanted(const Machine *machine, Error *error) {
    return machine->cancelled
               ? ERROR_SET(error, ERR_CONFLICT, "the sandbox %s is being deleted", machine->id)
               : 0;
}

int machine_begin_start(Machine *machine, Error *error) {
    machine->starting = true;
    return machine_check_wanted(machine, error);
}

void machine_cancel(Machine *machine, bool kills) {
    machine->cancelled = true;
    event_raise(&machine->ended);
    if (kills)
        daemon_tell(VMD, "vm.stop", machine->id, &(Error){0});
}

void machine_cut_off(Machine *machine) {
    worker_retire(&machine->worker);
    workers_kill_retired(&machine->worker);
    machine->endings++;
    event_raise(&machine->ended);
}

int storage_check_writable(Error *error) {
    AUTO_ANSWER Answer status = {0};

    if (daemon_call(VOLUMED, "status", NULL, NULL, &status, &(Error){0}) < 0 ||
        json_integer(status.result, "available_bytes") >= (int64_t)EXHAUSTED_BYTES)
        return 0;
    return ERROR_SET(error, ERR_DISK_FULL,
                     "the host's storage is full, so the guest cannot write to its disk");
}

/* Each descriptor that stayed open would keep the network namespace alive. */
static void detach(Machine *machine) {
    /* Whatever this VM has done to its worker ends with it. */
    if (machine->running)
        worker_retire(&machine->worker);
    machine->endings += machine->running;
    machine->running = false;
    loop_cancel(&machine->watch);
    closep(&machine->process);
    closep(&machine->network);
    event_raise(&machine->ended);
}

static int on_process_ended(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Machine *machine = userdata;

    machine->lost = true;
    detach(machine);
    if (machine->on_end)
        machine->on_end(machine->userdata);
    return 0;
}

int machine_attach(Machine *machine, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    int r = daemon_call(VMD, "vm.attach", JSON_PACK({"id", json_str(machine->id)}), NULL, &answer,
                        error);
    if (r < 0)
        return r;
    if (ipc_fds_get(&answer.fds, "process") < 0 || ipc_fds_get(&answer.fds, "network") < 0)
        return ERROR_SET(error, ERR_INTERNAL, "vmd passed no descriptors");

    machine->process = ipc_fds_take(&answer.fds, "process");
    machine->network = ipc_fds_take(&answer.fds, "network");
    machine->running = true;
    machine->frozen = true;
    machine->farewell = NULL;
    loop_watch(&machine->watch, machine->process, EPOLLIN, on_process_ended, machine);
    return 0;
}

int origin_fetch(const Origin *origin, Error *error) {
    const char *kind = streq(origin->kind, "template")   ? STORAGE_TEMPLATES
                       : streq(origin->kind, "snapshot") ? STORAGE_SNAPSHOTS
                                                         : NULL;

    if (kind && object_fetch(kind, origin->id, error) < 0)
        return -EIO;
    return origin->disk ? object_fetch(STORAGE_DISKS, origin->disk, error) : 0;
}

int machine_create(Machine *machine, const Shape *shape, const Origin *origin, Error *error) {
    bool grows = streq(origin->kind, "template");

    if (origin_fetch(origin, error) < 0)
        return -EIO;
    return daemon_call(VOLUMED, "sandbox.create",
                       JSON_PACK({"id", json_str(machine->id)},
                                 {origin->kind, json_str(origin->id)},
                                 {"disk", json_str(origin->disk)},
                                 {"disk_mib", grows ? json_int(shape->disk_mib) : NULL}),
                       NULL, NULL, error);
}

static bool is_from_vmm(const Error *error) {
    return error_is(error, ERR_VMM_FAILED) || error_is(error, ERR_VMM_INTERRUPTED) ||
           error_is(error, ERR_VMM_REFUSED) || error_is(error, ERR_VMM_SILENT);
}

/* Gives a failure of the VMM itself that code. */
static int blame(int result, ErrorCode code, Error *error) {
    if (result < 0 && is_from_vmm(error))
        error->code = error_is(error, ERR_VMM_SILENT) ? ERR_GUEST_FAILED : code;
    return result;
}

/* Only a refusal says anything against the snapshot. */
static int blame_restore(int result, Error *error) {
    if (!is_from_vmm(error) || error_is(error, ERR_VMM_REFUSED))
        return blame(result, ERR_MEMORY_UNUSABLE, error);
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the VMM has failed to restore it, and the snapshot is as it was; try again: "
                     "%.640s",
                     error->message);
}

static json_object *drives_of(const Shape *shape) {
    json_object *drives = json_array();

    for (size_t i = 0; i < DRIVES; i++)
        json_object_array_add(drives, json_str(shape->drives[i]));
    return drives;
}

static int check_unbarred(const Machine *machine, Error *error) {
    return machine->barred
               ? ERROR_SET(error, ERR_UNAVAILABLE, "the host has been without its lease; try again")
               : machine_check_wanted(machine, error);
}

static int start_vmm(const Machine *machine, const Shape *shape, const Origin *origin,
                     Error *error) {
    AUTO_ANSWER Answer network = {0};
    AUTO_ANSWER Answer started = {0};

    int r = daemon_call(NETD, "network.create", NULL, NULL, &network, error);
    if (r >= 0 && (r = check_unbarred(machine, error)) >= 0)
        r = daemon_call(
            VMD, "vm.start",
            JSON_PACK({"id", json_str(machine->id)}, {"cpus", json_int(shape->cpus)},
                      {"memory_mib", json_int(shape->memory_mib)}, {"drives", drives_of(shape)},
                      {"fingerprint", json_str(shape->engine.fingerprint)},
                      {"version", json_str(origin ? origin->version : NULL)},
                      {origin ? origin->kind : NULL, json_str(origin ? origin->id : NULL)}),
            &network.fds, &started, error);
    if (r >= 0)
        launch_note(machine->id, &shape->engine, started.result);
    return r;
}

/* The origin is NULL for a boot. */
static int launch(Machine *machine, const Shape *shape, const Origin *origin, Error *error) {
    json_object_put(TAKE(machine->ending));
    machine->lost = machine->save_failed = false;
    machine->farewell = NULL;
    machine->launches++;
    TEXT_COPY(machine->mapped, origin ? origin->id : "");

    int r = start_vmm(machine, shape, origin, error);
    for (int i = 1; r < 0 && error_is(error, ERR_VMM_INTERRUPTED) && i < START_ATTEMPTS; i++)
        if (daemon_tell(VMD, "vm.stop", machine->id, error) >= 0)
            r = start_vmm(machine, shape, origin, error);
    if (machine_check_wanted(machine, error) < 0)
        return -ECANCELED;
    if (r < 0 && error_is(error, ERR_STALE))
        engine_forget();
    if (r < 0)
        return origin && origin->version ? blame_restore(r, error) : blame(r, ERR_INTERNAL, error);

    r = machine_attach(machine, error);
    return r < 0 && error_is(error, ERR_NOT_FOUND)
               ? ERROR_SET(error, ERR_GUEST_FAILED, "the VM ended as soon as it had started")
               : r;
}

int machine_boot(Machine *machine, const Shape *shape, Error *error) {
    int r = daemon_call(VOLUMED, "sandbox.clear",
                        JSON_PACK({"id", json_str(machine->id)},
                                  {"memory_mib", json_int(shape->memory_mib)},
                                  {"disk_mib", json_int(shape->disk_mib)}),
                        NULL, NULL, error);

    return r < 0 ? r : launch(machine, shape, NULL, error);
}

int machine_restore(Machine *machine, const Shape *shape, const Origin *origin, Error *error) {
    return launch(machine, shape, origin, error);
}

static int operate(Machine *machine, const char *method, Answer *ret, Error *error) {
    bool saves = streq(method, "vm.save");
    json_object *again = saves && machine->save_failed ? json_boolean(true) : NULL;

    int r = daemon_call(VMD, method, JSON_PACK({"id", json_str(machine->id)}, {"again", again}),
                        NULL, ret, error);
    machine->save_failed = saves ? r < 0 : machine->save_failed;

    if (r < 0 && machine_check_wanted(machine, error) < 0)
        return -ECANCELED;
    if (r < 0 && error_is(error, ERR_NOT_FOUND))
        error->code = ERR_GUEST_FAILED;
    return blame(r, ERR_GUEST_FAILED, error);
}

int machine_pause(Machine *machine, Error *error) {
    return operate(machine, "vm.pause", NULL, error);
}

int machine_resume(Machine *machine, Error *error) {
    return check_unbarred(machine, error) < 0 ? -EIO : operate(machine, "vm.resume", NULL, error);
}

int machine_save(Machine *machine, json_object **ret_version, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    if (machine_pause(machine, error) < 0 || operate(machine, "vm.save", &answer, error) < 0)
        return -EIO;
    if (ret_version)
        *ret_version = json_str(json_string(answer.result, "version"));
    return 0;
}

int machine_stop(Machine *machine, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    detach(machine);
    int r =
        daemon_call(VMD, "vm.stop", JSON_PACK({"id", json_str(machine->id)}), NULL, &answer, error);
    /* vmd says it only once. */
    if (r >= 0 && !machine->ending)
        machine->ending = TAKE(answer.result);
    return r;
}

int machine_remove(Machine *machine, Error *error) {
    int r = machine_stop(machine, error);
    return r < 0 ? r : daemon_tell(VOLUMED, "sandbox.delete", machine->id, error);
}
