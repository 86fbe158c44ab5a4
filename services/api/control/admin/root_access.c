/* How root finds and reaches what belongs to any project. */
#include "services/api/control/admin/root_access.h"

#include "services/api/control/audit/trail.h"
#include "services/api/control/common/labels.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/sandbox/listing.h"
#include "services/api/control/sandbox/sandbox.h"
#include "services/api/store/projects.h"

/* So many rows fit in a message, since each of their columns is short. */
#define PAGE_SIZE 50

/* Returns whether there is such a sandbox. Its events outlive it, and still name its project. */
static int find_owner(const char *id, Project *ret, Error *error) {
    const Sandbox *here = sandbox_peek(id);
    int64_t project_id = here ? here->project_id : 0;

    if (!here && db_sandbox_owner(id, &project_id, error) < 0)
        return -EIO;
    if (project_id == 0)
        return false;
    return project_find(project_id, ret, error) < 0 ? -EIO : true;
}

int root_enter(IpcCall *call, Answer *answer, Error *error) {
    const char *organisation = ROOT_ORGANISATION;
    const char *name = ROOT_PROJECT;
    const char *sandbox = NULL;
    const char *command = "";
    Project project;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("command", &command, REQUIRED, 1, 64),
                    FIELD_STRING("sandbox", &sandbox, OPTIONAL, ID_LENGTH, ID_LENGTH),
                    FIELD_STRING("organisation", &organisation, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("project", &name, OPTIONAL, 1, NAME_LENGTH_MAX)) < 0)
        return -EINVAL;

    int r = sandbox ? find_owner(sandbox, &project, error)
                    : project_find_for_root(organisation, name, &project, error);
    if (r < 0 || (sandbox && r == 0) || project_is_roots(&project))
        return MIN_OF(r, 0);
    if (trail_check(error) < 0 || key_lend(project.id, &answer->result, error) < 0)
        return -EIO;
    /* credd's own records have the key's id, which this one explains. */
    trail_write(
        JSON_PACK({"action", json_str("project.enter")}, {"result", json_str("ok")},
                  {"key", json_str("root")}, {"project_id", json_int(project.id)},
                  {"sandbox", json_str(sandbox)},
                  {"details", JSON_PACK({"command", json_str(command)},
                                        {"key_id", json_str(json_string(answer->result, "id"))})}));
    return 0;
}

int root_leave(IpcCall *call, Answer *answer, Error *error) {
    const char *id = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id)) < 0)
        return -EINVAL;
    int r = key_return(id, error);
    revocation_enforce();
    return r;
}

/* Takes the rows. Each has its "cursor", which is taken out. */
static int make_page(json_object *rows, json_object **ret) {
    json_object *last = json_object_array_get_idx(rows, PAGE_SIZE - 1);
    *ret = JSON_PACK({"rows", rows}, {"next_cursor", json_object_get(json_member(last, "cursor"))});
    for (size_t i = 0; i < json_length(rows); i++)
        json_object_object_del(json_object_array_get_idx(rows, i), "cursor");
    return 0;
}

int root_list_sandboxes(IpcCall *call, Answer *answer, Error *error) {
    AUTO_FREE char *states = NULL;
    json_object *labels = NULL;
    const char *cursor = NULL;
    const char *state = NULL;
    const char *owner = NULL;
    const char *id = "";
    int64_t time = 0;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 64),
                    FIELD_STRING("state", &state, OPTIONAL, 1, 256),
                    FIELD_USER("owner", &owner, OPTIONAL), FIELD_LABELS("labels", &labels)) < 0 ||
        labels_check(labels, error) < 0 ||
        (state && listing_parse_states(state, &states, error) < 0) ||
        (cursor && listing_parse_cursor(cursor, &time, &id, error) < 0))
        return -EINVAL;
    json_object *rows = NULL;
    int r = db_sandboxes_page_for_root((PageSpan){time, id, PAGE_SIZE}, labels, states, owner,
                                       &rows, error);
    return r < 0 ? r : make_page(rows, &answer->result);
}

int root_list_projects(IpcCall *call, Answer *answer, Error *error) {
    const char *cursor = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 256)) < 0)
        return -EINVAL;
    json_object *rows = NULL;
    int r = db_projects_page_for_root(PAGE_SIZE, cursor, &rows, error);
    return r < 0 ? r : make_page(rows, &answer->result);
}
