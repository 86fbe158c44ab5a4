/* The template `base`, whose kernel and initramfs every other boots with. */
#include "services/api/templates/system.h"

#include "services/api/cluster/nodes.h"
#include "services/api/database.h"
#include "services/api/garbage.h"
#include "services/api/lifecycle/pools.h"
#include "services/api/objects/objects.h"
#include "services/api/templates/bases.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

static int store(const char *name, const char *digest, IpcFds *fds, json_object **ret,
                 Error *error) {
    static Statement record = {"WITH done AS (DELETE FROM garbage WHERE id = $1 RETURNING id) "
                               "INSERT INTO templates (id, name, digest) "
                               "SELECT id, $2, $3 FROM done RETURNING id"};
    AUTO_DRAFT Draft draft = {0};

    int r = draft_begin(&draft, "template", error);
    if (r >= 0)
        r = daemon_call(VOLUMED, "template.create", JSON_PACK({"id", json_str(draft.id)}), fds,
                        NULL, error);
    if (r >= 0)
        r = object_ship(STORAGE_TEMPLATES, draft.id, 0, error);
    if (r >= 0)
        r = database_get(&record, PARAMS(draft.id, name, digest), ret, error);
    pools_renew("");
    if (r >= 0)
        log_info("stored the template %s as %s", name, draft.id);
    return r;
}

static int prepare_default_base(const char *template, Error *error) {
    Shape shape = {.cpus = (int64_t)this_daemon.settings.sandbox_cpus,
                   .memory_mib = (int64_t)(this_daemon.settings.sandbox_memory / MIB),
                   .disk_mib = (int64_t)(this_daemon.settings.sandbox_disk / MIB)};
    char base[ID_SIZE];

    TEXT_COPY(shape.template, template);
    engine_forget();
    int r = engine_identify(&shape.engine, error);
    return r < 0 ? r : base_provide(&shape, &(Overseer){0}, base, error);
}

/* Each host builds an image of its own. So that they do not take turns, a host's counts only where
 * the cluster has none, or if it is not the one that the host offered before. */
int template_import(json_object *params, IpcFds *fds, json_object **ret, Error *error) {
    static Statement find = {
        "SELECT id FROM (SELECT * FROM templates WHERE name = $1 AND project_id IS NULL "
        "ORDER BY version DESC LIMIT 1) newest "
        "WHERE digest = $2 OR (SELECT coalesce(base_digest, $2) = $2 FROM nodes WHERE name = "
        "this_node())"};
    static Statement note = {"UPDATE nodes SET base_digest = $1 WHERE name = this_node()"};
    AUTO_JSON json_object *row = NULL;
    const char *name = "";
    const char *digest = "";

    if (JSON_UNPACK(params, error, FIELD_STRING("name", &name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("digest", &digest, REQUIRED, 1, 128)) < 0 ||
        name_check("template", name, error) < 0)
        return -EINVAL;

    int r = database_get(&find, PARAMS(name, digest), &row, error);
    if (r >= 0 && !row)
        r = store(name, digest, fds, &row, error);
    /* The first host's may be from before the cluster, and the others cannot start without it. */
    if (r >= 0 && object_ship(STORAGE_TEMPLATES, json_string(row, "id"), 0, error) < 0 &&
        !error_is(error, "not_found"))
        return -EIO;
    if (r >= 0 && in_cluster())
        r = database_run(&note, PARAMS(digest), NULL, error);
    if (r >= 0)
        r = prepare_default_base(json_string(row, "id"), error);
    if (r >= 0)
        *ret = TAKE(row);
    return r;
}
