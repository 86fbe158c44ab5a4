/* The route that lists a sandbox's changed files. */
#include "services/api/control/native/changes.h"

#include <limits.h>

#include "services/api/control/lifecycle/changes.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/respond.h"

#define MINUTES_MAX 15

typedef struct Wait {
    const Request *request;
    uint64_t deadline;
} Wait;

static int check_wanted(void *userdata, Error *error) {
    const Wait *wait = userdata;

    if (wait->request->revoked_at || stream_abandoned(&wait->request->stream))
        return ERROR_SET(error, ERR_CONFLICT, "the client has left");
    return loop_now() < wait->deadline
               ? 0
               : ERROR_SET(error, ERR_TOO_LARGE,
                           "the disks could not be compared in %d minutes; name a path in them",
                           MINUTES_MAX);
}

int route_sandbox_changes(Request *request, Error *error) {
    Wait wait = {request, loop_now() + MINUTES_MAX * (60 * SEC)};
    Comparison comparison = {.path = "/", .overseer = {check_wanted, &wait}};
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_JSON json_object *body = NULL;
    json_object *answer = NULL;
    const char *title = NULL;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("snapshot", &title, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("path", &comparison.path, OPTIONAL, 1, PATH_MAX - 1),
                    FIELD_BOOLEAN("patch", &comparison.patch, OPTIONAL),
                    FIELD_INTEGER("skip", &comparison.skip, OPTIONAL, 0, INT32_MAX)) < 0)
        return -EINVAL;
    if (*comparison.path != '/')
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"path\" must begin with /");
    if (title && request_snapshot(request, title, NEED_USE, &snapshot, error) < 0)
        return -EINVAL;
    comparison.snapshot = title ? &snapshot : NULL;
    action_note_text(request, "snapshot", title ? snapshot.hold.id : NULL);
    action_note_text(request, "path", comparison.path);
    action_note(request, "patch", json_boolean(comparison.patch));

    int r = sandbox_compare(request->sandbox, &comparison, &answer, error);
    return r < 0 ? r : respond_json(request, 200, answer);
}
