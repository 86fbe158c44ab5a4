/* Shows and changes a project's tripwires, which each host keeps with the project's ceiling. */
#include "services/api/control/common/attachments.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/watching.h"
#include "services/api/store/approvals.h"
#include "services/common/egress/ruleset.h"

int route_tripwires_get(Request *request, Error *error) {
    json_object *tripwires = NULL;
    Project project;

    if (request_project(request, request->ids[0], &project, error) < 0 ||
        db_tripwires_get(project.id, &tripwires, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, tripwires);
}

/* Each has its value from then on, so no change to the secret takes it away. One that is given
 * back with its id keeps that value. */
static int add_decoys(int64_t project_id, json_object *given, json_object *tripwires,
                      Error *error) {
    AUTO_JSON json_object *fresh = json_array();
    AUTO_JSON json_object *stored = NULL;
    AUTO_JSON json_object *decoys = NULL;

    if (json_length(given) == 0)
        return 0;
    if (attachments_parse(given, &decoys, error) < 0 ||
        db_tripwires_get(project_id, &stored, error) < 0)
        return -EINVAL;
    JSON_FOREACH(wanted, decoys) {
        if (!attachments_find_same(json_member(stored, "decoys"), wanted))
            json_object_array_add(fresh, json_object_get(wanted));
    }
    if (egress_pin(&(Access){project_id, .secrets = decoys, .required = fresh}, error) < 0)
        return -EINVAL;
    JSON_FOREACH(each, decoys) {
        if (!json_find(fresh, "name", json_string(each, "name")))
            JSON_COPY(each, attachments_find_same(json_member(stored, "decoys"), each), "decoy");
        if (!json_member(each, "decoy"))
            return ERROR_SET(
                error, ERR_INVALID_ARGUMENT,
                "the secret \"%s\" is no decoy; `bulkhead secret set --decoy` makes one",
                json_string(each, "name"));
    }
    json_object_object_add(tripwires, "decoys", TAKE(decoys));
    return 0;
}

static int parse_tripwires(int64_t project_id, json_object *body, json_object *tripwires,
                           Error *error) {
    AUTO_JSON json_object *rules = json_empty();
    AUTO_JSON json_object *normal = NULL;
    json_object *decoys = NULL;

    JSON_COPY(rules, body, "tripwires", "budget_bytes");
    if (JSON_UNPACK(body, error,
                    FIELD_ARRAY("tripwires", &(json_object *){NULL}, OPTIONAL, 0, TRIPWIRES_MAX),
                    FIELD_INTEGER("budget_bytes", &(int64_t){0}, OPTIONAL, 1, BUDGET_BYTES_MAX),
                    FIELD_ARRAY("decoys", &decoys, OPTIONAL, 0, SECRETS_ATTACHED_MAX)) < 0 ||
        policy_normalize(rules, &normal, error) < 0 ||
        add_decoys(project_id, decoys, tripwires, error) < 0)
        return -EINVAL;
    JSON_COPY(tripwires, normal, "tripwires", "budget_bytes");
    if (strlen(json_text(tripwires)) > CEILING_BYTES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a project's tripwires may have %d KiB",
                         (int)(CEILING_BYTES_MAX / KIB));
    return json_object_object_length(tripwires) > 0 ? watching_check_hosts(error) : 0;
}

int route_tripwires_set(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *tripwires = json_empty();
    Project project;

    if (request_json(request, &body, error) < 0 ||
        request_project(request, request->ids[0], &project, error) < 0 ||
        parse_tripwires(project.id, body, tripwires, error) < 0 ||
        db_tripwires_set(project.id, tripwires, error) < 0)
        return -EINVAL;
    action_note_policy(request, tripwires);
    return ceilings_reload_everywhere(error) < 0 ? -EIO
                                                 : respond_json(request, 200, TAKE(tripwires));
}
