/* Records what each of a sandbox's VMs runs on. */
#include "services/api/control/sandbox/launches.h"

#include "services/api/control/audit/trail.h"
#include "services/common/daemon.h"

#define NOTE "launch"

void launch_note(const char *id, const Engine *engine, json_object *started) {
    Sandbox *sandbox = sandbox_peek(id);

    if (!sandbox || sandbox->row.helper)
        return;
    AUTO_JSON json_object *details = JSON_PACK(
        {"engine", json_str(engine->name)},
        {"engine_version", json_str(json_string(started, "version"))},
        {"waived", json_str(this_daemon.settings.confinement_waive)},
        {"host_kernel", json_str(engine->kernel)}, {"release", json_str(BULKHEAD_VERSION)});
    JSON_COPY(details, json_member(started, "digests"), "vmm_sha256", "kernel_sha256");
    json_merge(sandbox_notes(sandbox, NOTE, json_empty), details);
    launch_record(id);
}

void launch_record(const char *id) {
    const Sandbox *sandbox = sandbox_peek(id);

    if (!sandbox || !sandbox->project_id || !json_member(sandbox->notes, NOTE))
        return;
    trail_add(JSON_PACK({"fact", json_str("machine")}, {"sandbox", json_str(id)},
                        {"project_id", json_int(sandbox->project_id)},
                        {"details", json_object_get(json_member(sandbox->notes, NOTE))}));
    json_object_object_del(sandbox->notes, NOTE);
}
