/* Makes bases afresh in the background. Pools follow by themselves. */
#include "services/api/templates/renewal.h"

#include "services/api/database.h"
#include "services/api/lifecycle/admission.h"
#include "services/api/templates/bases.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

#define INTERVAL (10 * SEC)

/* One that fails is left to the next create, which reports why. Returns false if it has to
 * wait for room, which users' requests get first. */
static bool renew(json_object *version, const Engine *engine) {
    Shape shape = {.cpus = json_integer(version, "cpus"),
                   .memory_mib = json_integer(version, "memory_mib"),
                   .disk_mib = json_integer(version, "disk_mib"),
                   .engine = *engine};
    char base[ID_SIZE];
    Error error;

    if (admission_waiting() > 0 || admission_check(sandbox_size(version), &error) < 0)
        return false;
    AUTO_ROOM Load room = admission_hold(sandbox_size(version));
    TEXT_COPY(shape.template, json_string(version, "id"));
    if (base_provide(&shape, &(Overseer){0}, base, &error) < 0)
        log_warning("cannot renew the base of the template %s: %s", json_string(version, "name"),
                    error.message);
    return true;
}

/* `done` names the engine and the kernel that this has last been through. */
static void review(char **done) {
    static Statement kernel = {"SELECT newest_base() AS id"};
    static Statement wanted = {
        "SELECT id, name, coalesce(cpus, $1) AS cpus, coalesce(memory_mib, $2) AS memory_mib, "
        "    coalesce(disk_mib, $3) AS disk_mib FROM templates t "
        "WHERE (id = newest_base() OR EXISTS (SELECT FROM tags WHERE template_id = t.id) "
        "    AND (this_node() = '' OR this_node() = (SELECT node FROM disks WHERE id = disk_id))) "
        "AND NOT EXISTS (SELECT FROM bases WHERE template_id = t.id AND node = this_node() "
        "    AND fingerprint = base_fingerprint(t.id, $4)) "
        "ORDER BY project_id IS NOT NULL, version DESC"};
    const Settings *settings = &this_daemon.settings;
    AUTO_JSON json_object *newest = NULL;
    AUTO_JSON json_object *versions = NULL;
    Engine engine;
    Error error;

    if (engine_refresh(&error) < 0 || engine_identify(&engine, &error) < 0 ||
        database_get(&kernel, NO_PARAMS, &newest, &error) < 0)
        return;
    AUTO_FREE char *present = text_format("%s %s", engine.lineage, json_string(newest, "id"));
    if ((*done && streq(*done, present)) ||
        database_run(&wanted,
                     PARAMS(NUMBER((int64_t)settings->sandbox_cpus),
                            NUMBER((int64_t)(settings->sandbox_memory / MIB)),
                            NUMBER((int64_t)(settings->sandbox_disk / MIB)), engine.lineage),
                     &versions, &error) < 0)
        return;
    bool whole = true;
    for (size_t i = 0; i < json_object_array_length(versions); i++)
        whole &= renew(json_object_array_get_idx(versions, i), &engine);
    free(*done);
    *done = whole ? TAKE(present) : NULL;
}

static void keep_renewing(void *userdata) {
    for (char *done = NULL;; review(&done))
        task_sleep(INTERVAL);
}

void renewal_start(void) {
    task_start(keep_renewing, NULL);
}
