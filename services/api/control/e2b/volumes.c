/* /volumes, and /volumecontent. The host never mounts a volume, so each request about its files
 * gets a workshop. */
#include <limits.h>

#include "services/api/control/access/tokens.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/lifecycle/workshop.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/delegation.h"

/* With the token of that caller, if there is one. */
static json_object *describe(const DiskRow *record, const Caller *opener) {
    char token[TOKEN_SIZE];

    return JSON_PACK(
        {"volumeID", json_str(record->id)}, {"name", json_str(record->name)},
        {"token",
         json_str(opener ? token_derive(opener, volume_token_subject(record), token) : NULL)});
}

int e2b_volume_create(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_DISK Disk volume = {0};
    const char *name = "";

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("name", &name, REQUIRED, 1, 256)) < 0 ||
        volume_create(request->caller.project.id, name, 0, &volume, error) < 0)
        return -EINVAL;
    return respond_json(request, 201, describe(&volume.row, &request->caller));
}

int e2b_volume_get(Request *request, Error *error) {
    AUTO_DISK Disk volume = {0};
    const Caller *opener = request->caller.rights.role >= ROLE_USER ? &request->caller : NULL;

    if (volume_find(request->caller.project.id, request->ids[0], &volume, error) < 0 ||
        (opener && action_begin(request, "volume.token", error) < 0))
        return -EINVAL;
    return respond_json(request, 200, describe(&volume.row, opener));
}

int e2b_volume_list(Request *request, Error *error) {
    AUTO_ROW DiskRows rows = {0};

    if (db_volumes_list(request->caller.project.id, &rows, error) < 0)
        return -EIO;
    json_object *list = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_object_array_add(list, describe(&rows.items[i], NULL));
    return respond_json(request, 200, list);
}

/* Their files */

static int read_arguments(Request *request, json_object *order, Error *error) {
    static const char *const numbers[] = {"uid", "gid", "mode", "depth"};
    const char *texts[COUNT(numbers)] = {0};
    AUTO_JSON json_object *query = NULL;
    AUTO_JSON json_object *body = NULL;
    const char *force = NULL;
    const char *path = "";
    bool forces = false;
    int64_t unused = 0;

    if (request_query(request, &query, error) < 0 ||
        JSON_UNPACK(query, error, FIELD_STRING("path", &path, REQUIRED, 1, PATH_MAX - 1),
                    FIELD_STRING("force", &force, OPTIONAL, 1, 8),
                    FIELD_STRING("uid", &texts[0], OPTIONAL, 1, 20),
                    FIELD_STRING("gid", &texts[1], OPTIONAL, 1, 20),
                    FIELD_STRING("mode", &texts[2], OPTIONAL, 1, 20),
                    FIELD_STRING("depth", &texts[3], OPTIONAL, 1, 20)) < 0 ||
        query_flag("force", force, &forces, error) < 0 ||
        (streq(json_string(order, "verb"), "update") &&
         (request_json(request, &body, error) < 0 ||
          JSON_UNPACK(body, error, FIELD_INTEGER("uid", &unused, OPTIONAL, 0, INT32_MAX),
                      FIELD_INTEGER("gid", &unused, OPTIONAL, 0, INT32_MAX),
                      FIELD_INTEGER("mode", &unused, OPTIONAL, 0, INT32_MAX)) < 0)))
        return -EINVAL;
    for (size_t i = 0; i < COUNT(numbers); i++) {
        uint64_t number = 0;
        if (query_number(numbers[i], texts[i], INT32_MAX, &number, error) < 0)
            return -EINVAL;
        if (texts[i])
            json_object_object_add(order, numbers[i], json_from_count(number));
    }
    JSON_COPY(order, body, "uid", "gid", "mode");
    JSON_COPY(order, query, "path");
    if (force)
        json_object_object_add(order, "force", json_boolean(forces));
    return 0;
}

int e2b_volume_content(Request *request, Error *error) {
    const char *verb = strrchr(request->method->name, '.') + 1;
    bool writes = !streq(verb, "read") && !streq(verb, "list") && !streq(verb, "stat");
    int64_t project_id = request->caller.project.id;
    const char *id = request->ids[0];
    AUTO_JSON json_object *order = JSON_PACK({"job", json_str("volume")}, {"verb", json_str(verb)});
    AUTO_JSON json_object *wanted = json_array();
    AUTO_CLAIM Claim claim = {0};
    AUTO_WORKSHOP Workshop workshop = {0};

    action_note_text(request, "part", verb);
    json_object_array_add(wanted, JSON_PACK({"name", json_str(id)}, {"path", json_str("/volume")},
                                            {"read_only", json_boolean(!writes)}));
    if (read_arguments(request, order, error) < 0 ||
        volumes_claim(project_id, wanted, &claim, error) < 0 ||
        workshop_open(&workshop, &(SandboxOptions){project_id},
                      &(Drives){{writes ? id : NULL}, {writes ? NULL : id}}, error) < 0)
        return -EINVAL;
    request->sandbox = sandbox_ref(workshop.sandbox);
    return delegate(
        request,
        (Terms){"e2b.content", JSON_PACK({"order", TAKE(order)}), .volume = writes ? id : NULL},
        error);
}
