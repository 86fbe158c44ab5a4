/* Snapshots, which E2B treats as templates: NAME:default, or ID:default without a name. */
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/repeats.h"

#define TAG ":default"

char *e2b_bare_name(const char *id) {
    const char *name = strrchr(id, '/') ? strrchr(id, '/') + 1 : id;
    const char *tag = strrchr(name, ':');

    return must(strndup(name, tag && streq(tag, TAG) ? (size_t)(tag - name) : strlen(name)));
}

/* Takes a row, or our own description of one. */
static json_object *describe(json_object *snapshot) {
    bool named = json_member(snapshot, "name");
    AUTO_FREE char *id = text_format("%s" TAG, json_string(snapshot, named ? "name" : "id"));

    return JSON_PACK({"snapshotID", json_str(id)},
                     {"names", json_array_of(named ? json_str(id) : NULL)});
}

/* A name that is in use passes to the new snapshot. */
int e2b_snapshot_create(Request *request, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_JSON json_object *body = NULL;
    AUTO_SNAPSHOT Snapshot snapshot = {0};
    AUTO_REPEAT Repeat repeat = {request};
    const char *given = NULL;
    bool keeps_memory = true;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("name", &given, OPTIONAL, 1, 256),
                    FIELD_BOOLEAN("memory", &keeps_memory, OPTIONAL)) < 0)
        return -EINVAL;
    AUTO_FREE char *name = given ? e2b_bare_name(given) : NULL;
    if (name && strchr(name, ':'))
        return UNSUPPORTED(error, "a tag other than " TAG " in a snapshot's name");
    if ((name && name_check("snapshot", name, error) < 0) ||
        repeat_begin(&repeat, json_text(body), error) < 0 ||
        repeat_find_snapshot(&repeat, &snapshot, error) < 0)
        return -EINVAL;
    if (!snapshot.row.json &&
        (request_sandbox(request, request->ids[0], NEED_USE, &sandbox, error) < 0 ||
         e2b_check(sandbox, error) < 0 ||
         sandbox_take_snapshot(sandbox,
                               &(ListedOptions){.made_by = repeat_mark(&repeat),
                                                .owner = request_new_owner(request),
                                                .keeping = keeps_memory ? KEEP_MEMORY : KEEP_DISK},
                               &snapshot, error) < 0))
        return -EINVAL;
    /* A request that is being repeated may have been cut short before this. */
    if (name && !*snapshot.row.name && snapshot_rename(&snapshot, name, error) < 0)
        return -EINVAL;
    return respond_json(request, 201, describe(snapshot.row.json));
}

static int list_named(Request *request, const char *given, const char *sandbox, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(given);
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (request_snapshot(request, name, NEED_SEE, &snapshot, error) < 0 &&
        !error_is(error, ERR_SNAPSHOT_NOT_FOUND))
        return -EIO;
    json_object *list = json_array();
    if (snapshot.row.json && (!sandbox || streq(snapshot.row.sandbox_id, sandbox)))
        json_object_array_add(list, describe(snapshot.row.json));
    return respond_json(request, 200, list);
}

int e2b_snapshot_list(Request *request, Error *error) {
    AUTO_JSON json_object *page = NULL;
    const char *sandbox = NULL;
    const char *name = NULL;
    const char *cursor = NULL;
    const char *limit = NULL;

    if (QUERY_UNPACK(request, error, FIELD_STRING("sandboxID", &sandbox, OPTIONAL, 1, 64),
                     FIELD_STRING("name", &name, OPTIONAL, 1, 256),
                     FIELD_STRING("nextToken", &cursor, OPTIONAL, 1, 64),
                     FIELD_STRING("limit", &limit, OPTIONAL, 1, 20)) < 0)
        return -EINVAL;
    if (name)
        return list_named(request, name, sandbox, error);
    if (snapshots_list(request->caller.project.id, request->caller.user, sandbox, cursor, limit,
                       &page, error) < 0)
        return -EINVAL;

    json_object *snapshots = json_member(page, "snapshots");
    json_object *list = json_array();
    for (size_t i = 0; i < json_length(snapshots); i++)
        json_object_array_add(list, describe(json_object_array_get_idx(snapshots, i)));
    e2b_continue_at(request, json_string(page, "next_cursor"));
    return respond_json(request, 200, list);
}

int e2b_snapshot_delete(Request *request, Error *error) {
    AUTO_FREE char *name = e2b_bare_name(request->ids[0]);
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    int r = request_snapshot(request, name, NEED_DELETE, &snapshot, error);
    if (r >= 0)
        r = snapshot_unlist(&snapshot, error);
    else if (error_is(error, ERR_SNAPSHOT_NOT_FOUND) &&
             name_check("template", name, &(Error){0}) >= 0)
        r = template_delete(request->caller.project.id, name, error);
    return respond_done(request, r);
}
