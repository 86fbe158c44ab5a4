/* Has a workshop compare a sandbox's disk with an earlier one. */
#include "services/api/control/lifecycle/changes.h"

#include <limits.h>

#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/lifecycle/workshop.h"
#include "services/api/control/space/disks.h"
#include "services/api/control/space/space.h"

#define FLUSH_PATIENCE (10 * SEC)
/* Each has up to four objects and arrays, of the 4096 that a worker accepts. */
#define CHANGES_MAX 1000
/* A byte of a name may take four characters, and a path one name more than the kernel allows. */
#define ESCAPED_MAX (4L * (PATH_MAX + NAME_MAX + 1))
#define PATCH_MAX (128L * 1024)

/* The disks */

/* A guest that fills its project's storage must not escape examination by that. */
static int copy_disk(const Sandbox *sandbox, const Origin *origin, Disk *ret, Error *error) {
    if (space_check(sandbox->project_id, (SpaceNeeded){.beyond_share = true}, error) < 0 ||
        origin_fetch(origin, error) < 0)
        return -EIO;
    return disk_create(ret, sandbox->project_id, JSON_PACK({origin->kind, json_str(origin->id)}),
                       NULL, error);
}

/* An imported snapshot has only its template's name, and another's version may have been deleted.
 */
static int copy_template(const Sandbox *sandbox, Disk *ret, json_object *answer, Error *error) {
    AUTO_ROW SandboxRow row = ROW_REF(sandbox->row);
    const char *own = *row.origin_version ? row.origin_version : row.template_id;
    AUTO_ROW VersionRow version = {0};

    int r = *own ? db_version_for_base(own, "", &version, error) : 0;
    bool known = version.json;
    if (r >= 0 && !known)
        r = version_find(sandbox->project_id, row.template, &version, error);
    if (r < 0 && !error_is(error, ERR_TEMPLATE_NOT_FOUND))
        return r;
    if (!version.json)
        return ERROR_SET(error, ERR_TEMPLATE_NOT_FOUND,
                         "the sandbox's template %s has gone; compare it with a snapshot instead",
                         row.template);
    const char *id = known ? own : version.id;
    const Origin origin =
        *version.disk_id ? (Origin){"disk", version.disk_id} : (Origin){"template", id};
    AUTO_DISK Disk layer = {0};

    CHANGE(answer, {"template", json_str(known ? version.name : row.template)},
           {"version", json_str(id)}, {"version_assumed", json_boolean(!known)});
    if (*version.disk_id && disk_hold(version.disk_id, &layer, error) < 0)
        return -EIO;
    return copy_disk(sandbox, &origin, ret, error);
}

static int copy_snapshot(const Sandbox *sandbox, const char *id, Disk *ret, Error *error) {
    return copy_disk(sandbox, &(Origin){"snapshot", id}, ret, error);
}

/* Holds a snapshot with the disk as a power cut would leave it. The caller holds the lock. */
static int hold_files(Sandbox *sandbox, GcHold *ret, Error *error) {
    if (sandbox_check_here(sandbox, error) < 0 || sandbox_settle(sandbox, error) < 0)
        return -EIO;
    if (sandbox->state == STATE_SUSPENDED) {
        gc_hold(ret, sandbox->row.snapshot_id);
        return 0;
    }
    if (gc_hold_new(ret, "snapshot", error) < 0)
        return -EIO;
    return daemon_call(
        VOLUMED, "snapshot.create",
        JSON_PACK({"id", json_str(ret->id)}, {"sandbox", json_str(sandbox->machine.id)}), NULL,
        NULL, error);
}

/* Whether a guest's memory may hold writes that the disk lacks. The caller holds the lock. */
static bool may_have_cache(const Sandbox *sandbox) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    return sandbox->state != STATE_SUSPENDED ||
           snapshot_behind(sandbox, &snapshot, &(Error){0}) < 0 || snapshot_has_memory(&snapshot);
}

static int copy_sandbox(Sandbox *sandbox, Disk *ret, json_object *answer, Error *error) {
    AUTO_GC_HOLD GcHold files = {0};

    /* Without the lock, so that a guest which does not answer cannot delay its quarantine. */
    bool flushed = sandbox->state == STATE_RUNNING &&
                   guest_sync(&sandbox->machine, FLUSH_PATIENCE, &(Error){0}) >= 0;
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = hold_files(sandbox, &files, error);
    if (r >= 0)
        CHANGE(answer, {"unflushed", json_boolean(!flushed && may_have_cache(sandbox))});
    sandbox_unlock(sandbox);
    return r < 0 ? r : copy_snapshot(sandbox, files.id, ret, error);
}

/* The result. A disk may have taken the workshop over, so its form is checked. */

static int check_file(json_object *file, Error *error) {
    const char *text = NULL;
    int64_t number = 0;

    return !file ? 0
                 : JSON_UNPACK(file, error, FIELD_STRING("type", &text, REQUIRED, 1, 16),
                               FIELD_STRING("mode", &text, REQUIRED, 4, 4),
                               FIELD_INTEGER("uid", &number, REQUIRED, 0, UINT32_MAX),
                               FIELD_INTEGER("gid", &number, REQUIRED, 0, UINT32_MAX),
                               FIELD_INTEGER("size", &number, OPTIONAL, 0, INT64_MAX),
                               FIELD_STRING("target", &text, OPTIONAL, 0, ESCAPED_MAX));
}

static int check_change(json_object *change, Error *error) {
    json_object *differs = NULL;
    json_object *before = NULL;
    json_object *after = NULL;
    const char *text = NULL;

    if (!json_object_is_type(change, json_type_object) ||
        JSON_UNPACK(change, error, FIELD_STRING("path", &text, REQUIRED, 1, ESCAPED_MAX),
                    FIELD_STRING("change", &text, REQUIRED, 1, 16),
                    FIELD_ARRAY("differs", &differs, OPTIONAL, 1, 4),
                    FIELD_OBJECT("before", &before, OPTIONAL, 0, 8),
                    FIELD_OBJECT("after", &after, OPTIONAL, 0, 8),
                    FIELD_STRING("patch", &text, OPTIONAL, 1, PATCH_MAX),
                    FIELD_STRING("no_patch", &text, OPTIONAL, 1, 16),
                    FIELD_STRING("problem", &text, OPTIONAL, 1, 256)) < 0)
        return -EINVAL;
    JSON_FOREACH(each, differs) {
        if (!json_object_is_type(each, json_type_string))
            return -EINVAL;
    }
    return check_file(before, error) < 0 ? -EINVAL : check_file(after, error);
}

static int take_result(json_object *result, int64_t skip, json_object *answer, Error *error) {
    json_object *changes = NULL;
    bool more = false;
    bool damaged = false;

    int r = JSON_UNPACK(result, error, FIELD_ARRAY("changes", &changes, REQUIRED, 0, CHANGES_MAX),
                        FIELD_BOOLEAN("more", &more, REQUIRED),
                        FIELD_BOOLEAN("damaged", &damaged, REQUIRED));
    for (size_t i = 0; r >= 0 && i < json_length(changes); i++)
        r = check_change(json_object_array_get_idx(changes, i), error);
    if (r < 0)
        return ERROR_SET(error, ERR_GUEST_FAILED, "the list of changes is malformed");
    CHANGE(answer, {"changes", json_object_get(changes)}, {"damaged", json_boolean(damaged)},
           {"next_skip", more ? json_int(skip + (int64_t)json_length(changes)) : NULL});
    return 0;
}

/* The workshop gets no policy and no secrets, so nothing leaves it but its result. */
static int run_tool(int64_t project_id, const Comparison *comparison, const Drives *drives,
                    json_object **ret, Error *error) {
    AUTO_WORKSHOP Workshop workshop = {comparison->overseer};
    AUTO_JSON json_object *columns = CHANGES(SET(examines, true));

    if (workshop_open(&workshop, &(SandboxOptions){project_id, .columns = columns}, drives, error) <
            0 ||
        workshop_start(&workshop,
                       JSON_PACK({"job", json_str("changes")}, {"path", json_str(comparison->path)},
                                 {"patch", json_boolean(comparison->patch)},
                                 {"skip", json_int(comparison->skip)},
                                 {"most", json_int(CHANGES_MAX)}),
                       false, error) < 0)
        return -EIO;
    int r = workshop_result(&workshop, ret, error);
    if (r < 0 && error_is(error, ERR_TOOL_FAILED))
        error->code = streq(workshop.error_code, "missing") || streq(workshop.error_code, "invalid")
                          ? ERR_INVALID_ARGUMENT
                          : ERR_GUEST_FAILED;
    return r;
}

int sandbox_compare(Sandbox *sandbox, const Comparison *comparison, json_object **ret,
                    Error *error) {
    const char *snapshot = comparison->snapshot ? comparison->snapshot->hold.id : NULL;
    AUTO_JSON json_object *answer = JSON_PACK({"snapshot", json_str(snapshot)});
    AUTO_JSON json_object *result = NULL;
    /* Neither gets a row, so both are garbage once they are let go, or api is killed. */
    AUTO_DISK Disk before = {0};
    AUTO_DISK Disk after = {0};

    if ((snapshot ? copy_snapshot(sandbox, snapshot, &before, error)
                  : copy_template(sandbox, &before, answer, error)) < 0 ||
        copy_sandbox(sandbox, &after, answer, error) < 0 ||
        run_tool(sandbox->project_id, comparison, &(Drives){{before.hold.id, after.hold.id}},
                 &result, error) < 0 ||
        take_result(result, comparison->skip, answer, error) < 0)
        return -EIO;
    *ret = TAKE(answer);
    return 0;
}
