/* Runs guest-image/tools in a sandbox of api's own. */
#include "services/api/control/lifecycle/workshop.h"

#include "services/api/control/common/attachments.h"
#include "services/api/control/lifecycle/tripwires.h"

#define RESULT_MAX MIB
#define CHECK_INTERVAL (250 * MSEC)
/* For a workshop that nobody checks on. */
#define SILENCE_MAX (600 * SEC)
static void add_drive(json_object *mounts, const char *id, int drive) {
    if (id)
        json_object_array_add(mounts,
                              JSON_PACK({"id", json_str(id)}, {"drive", json_int(drive)},
                                        {"read_only", json_boolean(drive >= DRIVES_OF_EACH_KIND)}));
}

int workshop_open(Workshop *workshop, const SandboxOptions *options, const Drives *drives,
                  Error *error) {
    AUTO_JSON json_object *mounts = json_array();

    for (int i = 0; i < DRIVES_OF_EACH_KIND; i++) {
        add_drive(mounts, drives->writable[i], i);
        add_drive(mounts, drives->read_only[i], DRIVES_OF_EACH_KIND + i);
    }
    AUTO_JSON json_object *columns =
        CHANGES(SET(helper, true), SET(mounts, mounts), SET(idle_timeout_ms, 0));
    json_merge(columns, options->columns);
    return sandbox_create(&(SandboxOptions){options->project_id, .cpus = options->cpus,
                                            .memory_mib = options->memory_mib,
                                            .disk_mib = options->disk_mib,
                                            .egress = options->egress, .secrets = options->secrets,
                                            .columns = columns},
                          &workshop->sandbox, error);
}

void workshop_close(Workshop *workshop) {
    guest_call_done(&workshop->call);
    if (workshop->sandbox)
        sandbox_discard(workshop->sandbox);
    sandbox_unrefp(&workshop->sandbox);
    workshop->sandbox = NULL;
}

int workshop_start(Workshop *workshop, json_object *request, bool input, Error *error) {
    size_t most = workshop->result_max ? workshop->result_max : RESULT_MAX;
    AUTO_JSON json_object *owned = request;
    GuestCall *call = &workshop->call;

    if (strlen(json_text(request)) > FRAME_PAYLOAD_MAX)
        return ERROR_SET(error, ERR_TOO_LARGE, "a step and its settings may come to 128 KiB");
    json_object *env = json_empty();
    attachments_add_variables(workshop->sandbox->row.secrets, env);
    /* The worker writes a result again, perhaps with more escapes, and a part of the log is a
     * frame. */
    call->packet.most = 2 * most + FRAME_PAYLOAD_MAX;
    if (guest_begin(call, &workshop->sandbox->machine, "tool",
                    JSON_PACK({"request", json_str(json_text(request))}, {"env", env},
                              {"input", json_boolean(input)}, {"most", json_int((int64_t)most)}),
                    error) < 0 ||
        guest_next(call, loop_now() + AGENT_PATIENCE, error) < 0)
        return -EIO;
    workshop->pid = json_integer(call->packet.json, "pid");
    return 0;
}

int workshop_end_input(Workshop *workshop, Error *error) {
    return guest_ask(&workshop->sandbox->machine, "close_input",
                     JSON_PACK({"pid", json_int(workshop->pid)}), AGENT_PATIENCE, NULL, error);
}

static int check_tripwires(Sandbox *sandbox, Error *error) {
    if (!sandbox->row.watched)
        return 0;
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = tripwires_collect(sandbox, error);
    sandbox_unlock(sandbox);
    return *sandbox->row.tripped ? ERROR_SET(error, ERR_TOOL_FAILED, "%s", sandbox->row.tripped)
                                 : r;
}

int workshop_result(Workshop *workshop, json_object **ret, Error *error) {
    const Overseer *overseer = &workshop->overseer;
    Packet *packet = &workshop->call.packet;

    for (;;) {
        if (overseer->check && overseer->check(overseer->userdata, error) < 0)
            return -ECANCELED;
        int r = guest_next(&workshop->call,
                           loop_now() + (overseer->check ? CHECK_INTERVAL : SILENCE_MAX), error);
        if (r == -ETIMEDOUT && overseer->check)
            continue;
        if (r < 0)
            return r;
        if (packet->type == PACKET_RESULT)
            break;
        if (workshop->log &&
            workshop->log(overseer->userdata, packet->bytes.data, packet->bytes.size, error) < 0)
            return -EIO;
    }
    if (check_tripwires(workshop->sandbox, error) < 0)
        return -EPERM;
    if (json_member(packet->json, "error")) {
        TEXT_COPY(workshop->error_code, json_string(packet->json, "code"));
        return ERROR_SET(error, ERR_TOOL_FAILED, "%s", json_string(packet->json, "error"));
    }
    if (ret)
        *ret = TAKE(packet->json);
    return 0;
}
