/* The route that lists a sandbox's changed files. */
#include "services/api/control/native/changes.h"

#include <limits.h>

#include "services/api/control/lifecycle/changes.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/respond.h"

#define MINUTES_MAX 15
/* Of one project at once, on this host. */
#define COMPARISONS_MAX 3

typedef struct Wait {
    const Request *request;
    uint64_t deadline;
    /* The request's "entered" for the sandbox, which entering a snapshot replaces. */
    char entered[NAME_LENGTH_MAX + 1];
} Wait;

static bool is_open_to(const Request *request, Ownership of) {
    return ownership_decide(&request->caller, of, NEED_USE) == STANDING_ALLOWED;
}

static int check_sandbox_open(const Wait *wait, Error *error) {
    const SandboxRow *row = &wait->request->sandbox->row;

    return streq(wait->entered, row->owner) || is_open_to(wait->request, OWNERSHIP(row))
               ? 0
               : ERROR_SET(error, ERR_PERMISSION_DENIED, "the sandbox is no longer open to you");
}

/* Its row is a copy, so it is looked up again, unless an admin has entered it for a reason. */
static int check_snapshot_open(Request *request, const Snapshot *snapshot, Error *error) {
    AUTO_SNAPSHOT Snapshot now = {0};

    return snapshot && is_open_to(request, OWNERSHIP(&snapshot->row))
               ? request_snapshot(request, snapshot->hold.id, NEED_USE, &now, error)
               : 0;
}

static int check_wanted(void *userdata, Error *error) {
    const Wait *wait = userdata;

    if (wait->request->revoked_at || stream_abandoned(&wait->request->stream))
        return ERROR_SET(error, ERR_CONFLICT, "the client has left");
    if (check_sandbox_open(wait, error) < 0)
        return -EPERM;
    return loop_now() < wait->deadline
               ? 0
               : ERROR_SET(error, ERR_TOO_LARGE,
                           "the disks could not be compared in %d minutes; name a path in them",
                           MINUTES_MAX);
}

static int check_path(const char *path, Error *error) {
    if (*path != '/')
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"path\" must begin with /");
    for (size_t length = 0; *path; path += length + strspn(path + length, "/"))
        if ((length = strcspn(path, "/")) > NAME_MAX)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a name in \"path\" may have %d bytes",
                             NAME_MAX);
    return 0;
}

int route_sandbox_changes(Request *request, Error *error) {
    AUTO_SLOT Slot slot = {0};
    Wait wait = {request, loop_now() + MINUTES_MAX * (60 * SEC)};
    Comparison comparison = {.path = "/", .overseer = {check_wanted, &wait}};
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *answer = NULL;
    const char *title = NULL;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("snapshot", &title, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("path", &comparison.path, OPTIONAL, 1, PATH_MAX - 1),
                    FIELD_BOOLEAN("patch", &comparison.patch, OPTIONAL),
                    FIELD_INTEGER("skip", &comparison.skip, OPTIONAL, 0, INT32_MAX)) < 0 ||
        check_path(comparison.path, error) < 0)
        return -EINVAL;
    if (slot_take(&slot, request->sandbox->project_id, "comparisons of disks", COMPARISONS_MAX,
                  error) < 0)
        return -EBUSY;
    TEXT_COPY(wait.entered, request->entered);
    if (title && request_snapshot(request, title, NEED_USE, &snapshot, error) < 0)
        return -EINVAL;
    comparison.snapshot = title ? &snapshot : NULL;
    action_note_text(request, "snapshot", title ? snapshot.hold.id : NULL);
    action_note_text(request, "path", comparison.path);
    action_note(request, "patch", json_boolean(comparison.patch));

    if (sandbox_compare(request->sandbox, &comparison, &answer, error) < 0)
        return -EIO;
    if (check_snapshot_open(request, comparison.snapshot, error) < 0 ||
        check_sandbox_open(&wait, error) < 0)
        return -EPERM;
    return respond_json(request, 200, TAKE(answer));
}
