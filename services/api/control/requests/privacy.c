/* Keeps a request from what is private to another user. */
#include "services/api/control/requests/privacy.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/audit/trail.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/sandbox/events.h"
#include "services/api/store/owners.h"
#include "services/common/clock.h"

#define REASON_BYTES_MAX 500
#define ENTRY_LIFE (3600 * SEC)
#define NO_PROJECT (-1)

/* Entering */

static int check_reason(const char *reason, const char *kind, const char *owner, Error *error) {
    if (!reason || !reason[strspn(reason, " \t")])
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "the %s is private to %s; an admin may enter it with --reason, or the "
                         "header X-Bulkhead-Reason, which is recorded and shown to the owner",
                         kind, owner);
    return strlen(reason) <= REASON_BYTES_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "a reason may have %d bytes",
                           REASON_BYTES_MAX);
}

static int enter(Request *request, const char *kind, const char *id, const char *owner,
                 Error *error) {
    const Caller *caller = &request->caller;
    bool of_sandbox = streq(kind, "sandbox");
    char reason[REASON_BYTES_MAX + 1];
    bool is_new = false;

    if (check_reason(request->shown.reason, kind, owner, error) < 0)
        return -EPERM;
    text_copy_for_record(reason, sizeof(reason), request->shown.reason);
    /* The row that the owner is borrowed from may be replaced during a wait. */
    TEXT_COPY(request->entered, owner);
    AUTO_FREE char *admin = caller_title(caller);
    if (trail_check(error) < 0 ||
        db_entry_add(caller->project.id, id, caller->key_id, admin, reason, &is_new, error) < 0)
        return -EIO;
    action_note_text(request, "entry_reason", reason);
    if (!is_new)
        return 0;

    AUTO_JSON json_object *details =
        JSON_PACK({"entry_reason", json_str(reason)}, {"owner", json_str(request->entered)},
                  {"snapshot", json_str(of_sandbox ? NULL : id)});
    json_object *record =
        action_describe(request, of_sandbox ? "sandbox.enter" : "snapshot.enter", details);
    CHANGE(record, {"result", json_str("ok")}, {"sandbox", json_str(of_sandbox ? id : NULL)});
    trail_write(record);
    events_announce(caller->project.id);
    return 0;
}

static int admit(Request *request, Standing standing, const char *kind, const char *id,
                 const char *owner, Error *error) {
    if (standing == STANDING_REFUSED)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "the %s belongs to %s, and only its owner or an admin may do this", kind,
                         owner);
    return standing == STANDING_NEEDS_REASON ? enter(request, kind, id, owner, error) : 0;
}

int request_sandbox(Request *request, const char *id, Need need, Sandbox **ret, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    if (sandbox_find(request->caller.project.id, id, &sandbox, error) < 0)
        return -ENOENT;
    Standing standing = ownership_decide(&request->caller, OWNERSHIP(&sandbox->row), need);
    if (standing == STANDING_HIDDEN)
        return sandbox_find(NO_PROJECT, id, ret, error);
    if (admit(request, standing, "sandbox", sandbox->machine.id, sandbox->row.owner, error) < 0)
        return -EPERM;
    *ret = TAKE(sandbox);
    return 0;
}

int request_snapshot(Request *request, const char *title, Need need, Snapshot *ret, Error *error) {
    const Caller *caller = &request->caller;

    if (snapshot_find(caller->project.id, caller->user, title, ret, error) < 0)
        return -ENOENT;
    Standing standing = ownership_decide(caller, OWNERSHIP(&ret->row), need);
    if (standing != STANDING_HIDDEN)
        return admit(request, standing, "snapshot", ret->hold.id, ret->row.owner, error);
    snapshot_done(ret);
    *ret = (Snapshot){0};
    return snapshot_find(NO_PROJECT, "", title, ret, error);
}

int request_token_opens(Request *request, Caller *key, const Sandbox *sandbox, Error *error) {
    Standing standing = ownership_decide(key, OWNERSHIP(&sandbox->row), NEED_USE);
    AUTO_JSON json_object *entry = NULL;

    if (standing != STANDING_NEEDS_REASON)
        return standing == STANDING_ALLOWED;
    if (db_entry_recent(sandbox->machine.id, key->key_id, &entry, error) < 0)
        return -EIO;
    if (!entry)
        return false;
    uint64_t end = (uint64_t)json_integer(entry, "time") * SEC + ENTRY_LIFE;
    key->expiry = key->expiry ? MIN_OF(key->expiry, end) : end;
    TEXT_COPY(request->entered, sandbox->row.owner);
    action_note_text(request, "entry_reason", json_string(entry, "reason"));
    return true;
}

bool request_is_shut_out(const Request *request) {
    const Sandbox *sandbox = request->sandbox;

    return sandbox && request->method->subject == ABOUT_GUEST && *request->caller.key_id &&
           !streq(request->entered, sandbox->row.owner) &&
           ownership_decide(&request->caller, OWNERSHIP(&sandbox->row), NEED_USE) !=
               STANDING_ALLOWED;
}

const char *request_new_owner(const Request *request) {
    return *request->caller.user ? request->caller.user
           : *request->entered   ? request->entered
                                 : NULL;
}

int request_check_repeat(const Request *request, Ownership of, Error *error) {
    return ownership_decide(&request->caller, of, NEED_USE) == STANDING_ALLOWED
               ? 0
               : ERROR_SET(error, ERR_CONFLICT,
                           "this Idempotency-Key made something that is another user's");
}

/* Records */

static const char *owner_at(json_object *known, const char *time) {
    uint64_t then = 0;
    uint64_t until = 0;

    JSON_FOREACH(former, json_member(known, "former")) {
        if (time_parse_exactly(time, &then, &(Error){0}) >= 0 &&
            time_parse_exactly(json_string(former, "until"), &until, &(Error){0}) >= 0 &&
            then < until)
            return json_string(former, "owner");
    }
    return json_string(known, "owner");
}

int rows_keep_visible(const Caller *caller, json_object *rows, const char *member, Error *error) {
    AUTO_JSON json_object *ids = json_empty();
    AUTO_JSON json_object *owners = NULL;

    JSON_FOREACH(each, rows) {
        if (id_is_valid(json_string(each, member)))
            json_object_object_add(ids, json_string(each, member), NULL);
    }
    if (json_object_object_length(ids) > 0 && db_owners_find(ids, &owners, error) < 0)
        return -EIO;
    for (size_t i = json_length(rows); owners && i-- > 0;) {
        json_object *row = json_object_array_get_idx(rows, i);
        json_object *known = json_member(owners, json_string(row, member));
        const Ownership of = {json_string(known, "owner"), json_member(known, "shared_with")};

        if (ownership_decide(caller, of, NEED_SEE) != STANDING_ALLOWED)
            json_object_array_del_idx(rows, i, 1);
        else if (known)
            json_object_object_add(row, "owner",
                                   json_str(owner_at(known, json_string(row, "time"))));
    }
    return 0;
}

int request_project_of(const Request *request, const char *id, int64_t *ret, Error *error) {
    AUTO_JSON json_object *rows = json_array_of(JSON_PACK({"id", json_str(id)}));

    int r = rows_keep_visible(&request->caller, rows, "id", error);
    if (r >= 0)
        *ret = json_length(rows) > 0 ? request->caller.project.id : NO_PROJECT;
    return r;
}

/* Descriptions */

/* To see a private sandbox's variables is to enter it. */
json_object *sandbox_describe_to(const Request *request, const SandboxRow *row) {
    Caller reader = request->caller;

    if (!*request->entered &&
        ownership_decide(&reader, OWNERSHIP(row), NEED_USE) != STANDING_ALLOWED)
        reader.reads_values = false;
    return redact_sandbox(&reader, sandbox_describe(row));
}

json_object *volume_describe_to(const Request *request, const DiskRow *row) {
    json_object *description = volume_describe(row);
    json_object *holders = json_member(description, "sandboxes");

    for (size_t i = json_length(holders); i-- > 0;) {
        const Sandbox *holder =
            sandbox_peek(json_object_get_string(json_object_array_get_idx(holders, i)));
        if (ownership_decide(&request->caller, OWNERSHIP(&holder->row), NEED_SEE) !=
            STANDING_ALLOWED)
            json_object_array_del_idx(holders, i, 1);
    }
    return description;
}

int entries_describe(json_object *description, Error *error) {
    AUTO_JSON json_object *entries = NULL;

    if (json_member(description, "owner") &&
        db_entries_list(json_string(description, "id"), &entries, error) < 0)
        return -EIO;
    if (json_length(entries) > 0)
        json_object_object_add(description, "entries", TAKE(entries));
    return 0;
}
