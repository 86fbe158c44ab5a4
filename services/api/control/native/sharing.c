/* Shares a user's sandboxes and snapshots, and hands them over to another user. */
#include "services/api/control/access/users.h"
#include "services/api/control/common/attachments.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/lifecycle/timers.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/sandbox/egress.h"

/* Sharing */

typedef struct Sharing {
    char name[NAME_LENGTH_MAX + 1]; /* or EVERYONE */
    bool adds;
} Sharing;

static int read_sharing(Request *request, Sharing *ret, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW UserRow found = {0};
    const char *user = NULL;
    bool everyone = false;

    ret->adds = true;
    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_USER("user", &user, OPTIONAL),
                    FIELD_BOOLEAN("project", &everyone, OPTIONAL),
                    FIELD_BOOLEAN("shared", &ret->adds, OPTIONAL)) < 0)
        return -EINVAL;
    if (!user != everyone)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "give either \"user\" or \"project\": true");
    TEXT_COPY(ret->name, user ? user : EVERYONE);
    action_note_text(request, "with", ret->name);
    action_note(request, "shared", json_boolean(ret->adds));
    return user && ret->adds ? user_find_member(&request->caller.project, user, &found, error) : 0;
}

/* An admin may close something to others, but never opens it. */
static int check_sharing(const Caller *caller, Ownership of, const Sharing *sharing, Error *error) {
    if (!*of.owner)
        return ERROR_SET(error, ERR_CONFLICT,
                         "a service account has made it, so it is the whole project's already");
    if (sharing->adds && !streq(of.owner, caller->user))
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "only its owner, %s, may share it",
                         of.owner);
    if (!sharing->adds && !json_lists(of.shared_with, sharing->name))
        return ERROR_SET(error, ERR_NOT_FOUND, "it is not shared with %s",
                         streq(sharing->name, EVERYONE) ? "the project" : sharing->name);
    return !sharing->adds || json_length(of.shared_with) < SHARES_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT,
                           "it may be shared with %d users; share it with the project instead",
                           SHARES_MAX);
}

/* A new array without the secrets of those who can no longer detach them. */
static json_object *attachments_of_members(const SandboxRow *row, json_object *names) {
    json_object *kept = json_array();

    JSON_FOREACH(each, row->secrets) {
        const char *user = json_string(each, "user");
        if (!*user || streq(user, row->owner) || json_lists(names, user) ||
            json_lists(names, EVERYONE))
            json_object_array_add(kept, json_object_get(each));
    }
    return kept;
}

static int share_locked(const Caller *caller, Sandbox *sandbox, const Sharing *sharing,
                        Error *error) {
    AUTO_JSON json_object *names = json_array();

    if (check_sharing(caller, OWNERSHIP(&sandbox->row), sharing, error) < 0)
        return -EPERM;
    JSON_FOREACH(name, sandbox->row.shared_with) {
        if (!streq(json_object_get_string(name), sharing->name))
            json_object_array_add(names, json_object_get(name));
    }
    if (sharing->adds)
        json_object_array_add(names, json_str(sharing->name));
    AUTO_JSON json_object *secrets = attachments_of_members(&sandbox->row, names);
    bool detaches = json_length(secrets) < json_length(sandbox->row.secrets);
    int r =
        sandbox_amend(sandbox,
                      json_length(names) ? CHANGES(SET(shared_with, names), SET(secrets, secrets))
                                         : CHANGES(CLEAR(shared_with), SET(secrets, secrets)),
                      error);
    return r >= 0 && detaches ? egress_enforce(sandbox, error) : r;
}

int route_sandbox_share(Request *request, Error *error) {
    Sharing sharing;

    if (read_sharing(request, &sharing, error) < 0 ||
        sandbox_lock_for_change(request->sandbox, error) < 0)
        return -EINVAL;
    int r = share_locked(&request->caller, request->sandbox, &sharing, error);
    sandbox_unlock(request->sandbox);
    revocation_enforce();
    return respond_sandbox(request, r);
}

int route_snapshot_share(Request *request, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_ROW SnapshotRow row = {0};
    Sharing sharing;

    if (request_snapshot(request, request->ids[0], NEED_DELETE, &snapshot, error) < 0 ||
        read_sharing(request, &sharing, error) < 0 ||
        check_sharing(&request->caller, OWNERSHIP(&snapshot.row), &sharing, error) < 0 ||
        db_snapshot_share(snapshot.hold.id, sharing.name, sharing.adds, &row, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, snapshot_describe(&row));
}

/* Handing over */

/* Yields the new owner, and returns whether the old one is still there. To take from such a user is
 * to enter. */
static int read_handover(Request *request, const char *owner, UserRow *ret, Error *error) {
    AUTO_FREE char *old_name = must(strdup(owner));
    const Project *project = &request->caller.project;
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW UserRow old = {0};
    const char *name = "";

    if (!*old_name)
        return ERROR_SET(error, ERR_CONFLICT,
                         "a service account has made it, so it stays the whole project's");
    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_USER("owner", &name, REQUIRED)) < 0 ||
        user_find_member(project, name, ret, error) < 0 ||
        user_find(project, old_name, &old, error) < 0)
        return -EINVAL;
    action_note_text(request, "from", old_name);
    action_note_text(request, "to", name);
    return !*old.offboarded_at;
}

static int hand_over_locked(Sandbox *sandbox, const char *owner, Error *error) {
    const char *id = sandbox->machine.id;
    AUTO_FREE char *name = *sandbox->row.name ? must(strdup(sandbox->row.name)) : NULL;
    AUTO_FREE char *other = text_format("%.56s-%.6s", sandbox->row.name, id);

    if (streq(sandbox->row.orphaned, "cut_off"))
        return ERROR_SET(error, ERR_CONFLICT,
                         "its owner's offboarding is not finished; run that again first");
    bool taken = name && sandbox_check_name(sandbox->project_id, owner, name, id, error) < 0;
    if ((taken && !error_is(error, ERR_ALREADY_EXISTS)) ||
        (*sandbox->row.orphaned && timers_postpone_deletion(sandbox, error) < 0))
        return -EIO;
    AUTO_JSON json_object *secrets = attachments_for_owner(sandbox->row.secrets, owner, true);
    sandbox->activity.last = loop_now();
    int r = sandbox_amend(sandbox,
                          CHANGES(SET(owner, owner), SET(name, taken ? other : NULL),
                                  SET(secrets, secrets), CLEAR(orphaned)),
                          error);
    return r < 0 ? r : egress_enforce(sandbox, error);
}

int route_sandbox_handover(Request *request, Error *error) {
    AUTO_SANDBOX Sandbox *entered = NULL;
    Sandbox *sandbox = request->sandbox;
    AUTO_ROW UserRow owner = {0};

    int r = read_handover(request, sandbox->row.owner, &owner, error);
    if (r < 0 || (r && request_sandbox(request, request->ids[0], NEED_USE, &entered, error) < 0) ||
        sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    r = hand_over_locked(sandbox, owner.name, error);
    sandbox_unlock(sandbox);
    revocation_enforce();
    return respond_sandbox(request, r);
}

int route_snapshot_handover(Request *request, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_SNAPSHOT Snapshot entered = {0};
    AUTO_ROW SnapshotRow row = {0};
    AUTO_ROW UserRow owner = {0};

    if (request_snapshot(request, request->ids[0], NEED_STOP, &snapshot, error) < 0)
        return -ENOENT;
    int r = read_handover(request, snapshot.row.owner, &owner, error);
    if (r < 0 ||
        (r && request_snapshot(request, snapshot.hold.id, NEED_USE, &entered, error) < 0) ||
        db_snapshot_hand_over(snapshot.hold.id, owner.name, &row, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, snapshot_describe(&row));
}
