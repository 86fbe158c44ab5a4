/* A VM with its disk and its network. */
#include "services/api/machine.h"

#include "services/api/agent.h"

void machine_init(Machine *machine, const char *id) {
    *machine = (Machine){.network = -EBADF, .process = -EBADF};
    TEXT_COPY(machine->id, id);
}

/* Each descriptor that stayed open would keep the network namespace alive. */
static void detach(Machine *machine) {
    machine->running = false;
    loop_cancel(&machine->watch);
    closep(&machine->process);
    closep(&machine->network);
    agents_cut_off(machine);
    event_raise(&machine->ended);
}

static int on_process_ended(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Machine *machine = userdata;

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
        return ERROR_SET(error, "internal", "vmd passed no descriptors");

    machine->process = ipc_fds_take(&answer.fds, "process");
    machine->network = ipc_fds_take(&answer.fds, "network");
    machine->running = true;
    loop_watch(&machine->watch, machine->process, EPOLLIN, on_process_ended, machine);
    return 0;
}

static int launch(Machine *machine, const Shape *shape, const char *base, bool reboots,
                  Error *error) {
    AUTO_ANSWER Answer network = {0};

    int r = daemon_call(NETD, "network.create", NULL, NULL, &network, error);
    if (r >= 0)
        r = daemon_call(VMD, "vm.start",
                        JSON_PACK({"id", json_str(machine->id)}, {"base", json_str(base)},
                                  {"cpus", json_int(shape->cpus)},
                                  {"memory_mib", json_int(shape->memory_mib)},
                                  {"reboots", json_boolean(reboots)},
                                  {"fingerprint", json_str(shape->engine.fingerprint)}),
                        &network.fds, NULL, error);
    if (r < 0 && error_is(error, "stale"))
        engine_forget();
    if (r < 0)
        return r;

    r = machine_attach(machine, error);
    return r < 0 && error_is(error, "not_found")
               ? ERROR_SET(error, "guest_failed", "the VM ended as soon as it had started")
               : r;
}

int machine_start(Machine *machine, const Shape *shape, const char *base, Error *error) {
    int r = daemon_call(VOLUMED, "sandbox.create",
                        JSON_PACK({"id", json_str(machine->id)}, {"base", json_str(base)},
                                  {"template", json_str(base ? NULL : shape->template)},
                                  {"disk_mib", base ? NULL : json_int(shape->disk_mib)}),
                        NULL, NULL, error);

    return r < 0 ? r : launch(machine, shape, base, false, error);
}

int machine_restart(Machine *machine, const Shape *shape, Error *error) {
    return launch(machine, shape, NULL, true, error);
}

int machine_stop(Machine *machine, json_object **ret_ending, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    detach(machine);
    int r =
        daemon_call(VMD, "vm.stop", JSON_PACK({"id", json_str(machine->id)}), NULL, &answer, error);
    if (r >= 0 && ret_ending)
        *ret_ending = TAKE(answer.result);
    return r;
}

int machine_remove(Machine *machine, Error *error) {
    int r = machine_stop(machine, NULL, error);
    return r < 0 ? r : daemon_tell(VOLUMED, "sandbox.delete", machine->id, error);
}
