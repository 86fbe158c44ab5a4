/* What a project's creates through the E2B API get, so that a program need not be changed. */
#include "services/api/control/common/attachments.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/sandbox/egress.h"
#include "services/common/egress/ruleset.h"

int route_e2b_defaults_get(Request *request, Error *error) {
    json_object *defaults = NULL;
    Project project;

    if (request_project(request, request->ids[0], &project, error) < 0 ||
        db_project_e2b_defaults(project.id, &defaults, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, defaults);
}

static int check_aliases(json_object *aliases, Error *error) {
    if (!aliases)
        return 0;
    json_object_object_foreach (aliases, old, target) {
        if (!json_object_is_type(target, json_type_string) || strlen(old) > 256)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "the alias \"%.64s\" must be short, and stand for a string", old);
        if (reference_parse(json_object_get_string(target), &(Reference){0}, error) < 0)
            return -EINVAL;
    }
    return 0;
}

int route_e2b_defaults_set(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *secrets = NULL;
    json_object *aliases = NULL;
    Access given = {0};
    int64_t size = 0;
    Project project;

    if (request_json(request, &body, error) < 0 ||
        request_project(request, request->ids[0], &project, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_OBJECT("egress", &given.policy, OPTIONAL, 0, 16),
                    FIELD_SECRETS(&given.secrets), FIELD_SIZES(&size, &size, &size),
                    FIELD_OBJECT("aliases", &aliases, OPTIONAL, 0, 1000),
                    FIELD_BOOLEAN("public_ports", &(bool){false}, OPTIONAL)) < 0 ||
        check_aliases(aliases, error) < 0 ||
        (given.policy && policy_normalize(given.policy, &policy, error) < 0) ||
        attachments_parse(given.secrets, &secrets, error) < 0 ||
        egress_pin(&(Access){project.id, NULL, policy, secrets, secrets}, error) < 0)
        return -EINVAL;
    action_note_policy(request, policy);
    json_object_object_add(body, "egress", TAKE(policy));
    json_object_object_add(body, "secrets", TAKE(secrets));
    int r = db_project_set_e2b_defaults(project.id, body, error);
    return r < 0 ? r : route_e2b_defaults_get(request, error);
}
