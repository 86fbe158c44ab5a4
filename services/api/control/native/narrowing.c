/* Narrows a sandbox when gatewayd asks, marks volumes, and lifts marks. */
#include "services/api/control/native/narrowing.h"

#include "services/api/control/lifecycle/settle.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/marks.h"

/* Adds the marks, or with NULL lifts all. */
static int change_marks(Sandbox *sandbox, json_object *more, Error *error) {
    AUTO_JSON json_object *marks = json_array();

    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    json_extend(marks, sandbox->row.narrowed);
    json_extend(marks, more);
    int r = sandbox_amend(sandbox, more ? CHANGES(SET(narrowed, marks)) : CHANGES(CLEAR(narrowed)),
                          error);
    if (r >= 0)
        r = egress_enforce(sandbox, error);
    sandbox_unlock(sandbox);
    return r;
}

static int narrow(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *marks = NULL;
    const char *id = "";
    const char *profile = "";
    const char *by = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("sandbox", &id),
                    FIELD_STRING("profile", &profile, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("by", &by, REQUIRED, 1, 4 * KIB)) < 0 ||
        marks_make(profile, by, &marks, error) < 0)
        return -EINVAL;
    Sandbox *known = sandbox_peek(id);
    if (!known || !known->project_id)
        return ERROR_SET(error, ERR_NOT_FOUND, "the sandbox has gone");
    AUTO_SANDBOX Sandbox *sandbox = sandbox_ref(known);
    return change_marks(sandbox, marks, error);
}

int narrowing_take_request(IpcCall *call, Error *error) {
    return task_serve(call, narrow);
}

int route_sandbox_widen(Request *request, Error *error) {
    return respond_sandbox(request, change_marks(request->sandbox, NULL, error));
}

/* Volumes */

/* A sandbox gets a volume's marks when it is created, so none may have the volume now. */
static int change_volume(Request *request, const char *profile, Error *error) {
    AUTO_JSON json_object *marks = NULL;
    AUTO_DISK Disk volume = {0};
    AUTO_CLAIM Claim claim = {0};
    AUTO_ROW DiskRow row = {0};

    if (volume_find(request->caller.project.id, request->ids[0], &volume, error) < 0)
        return -ENOENT;
    AUTO_FREE char *by = text_format("the volume %s", volume.row.name);
    if ((profile && marks_make(profile, by, &marks, error) < 0) ||
        volume_claim_alone(&volume, &claim, error) < 0 ||
        db_volume_set_marks(volume.hold.id, marks, &row, error) < 0)
        return -EINVAL;
    if (!row.json)
        return ERROR_SET(error, ERR_VOLUME_NOT_FOUND, "the volume has just been deleted");
    return respond_json(request, 200, volume_describe_to(request, &row));
}

int route_volume_narrow(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    const char *profile = "";

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("profile", &profile, REQUIRED, 1, NAME_LENGTH_MAX)) <
            0)
        return -EINVAL;
    action_note_text(request, "profile", profile);
    return change_volume(request, profile, error);
}

int route_volume_widen(Request *request, Error *error) {
    return change_volume(request, NULL, error);
}
