/* Shows and changes a project's ceiling on egress. */
#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/access/users.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/common/node.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/marks.h"
#include "services/api/control/sandbox/watching.h"
#include "services/api/store/approvals.h"
#include "services/common/egress/ruleset.h"

#define PEER_PATIENCE (60 * SEC)

int route_ceiling_get(Request *request, Error *error) {
    json_object *ceiling = NULL;
    Project project;

    if (request_project(request, request->ids[0], &project, error) < 0 ||
        db_ceiling_get(project.id, &ceiling, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, JSON_PACK({"ceiling", ceiling}));
}

int ceilings_reload_everywhere(Error *error) {
    int r = in_cluster() ? peers_broadcast("ceilings.reload", PEER_PATIENCE, ceilings_reload, error)
                         : ceilings_reload(error);

    return r >= 0 ? 0
                  : ERROR_SET(error, ERR_UNAVAILABLE,
                              "the change is stored, and is not yet in effect everywhere: %.600s",
                              error->message);
}

/* Its profiles are merged into it now, so that it is the same on every host. */
static int parse_ceiling(json_object *given, json_object **ret, Error *error) {
    if (policy_normalize(given, NULL, error) < 0 || users_check_hosts(error) < 0 ||
        egress_expand(given, ret, error) < 0 || marks_check_profiles(*ret, NULL, error) < 0 ||
        ((policy_has_tripwires(*ret) || policy_has_narrowing(*ret)) &&
         watching_check_hosts(error) < 0))
        return -EINVAL;
    return strlen(json_text(*ret)) <= CEILING_BYTES_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT,
                           "a project's ceiling may have %d KiB of rules",
                           (int)(CEILING_BYTES_MAX / KIB));
}

int route_ceiling_set(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *ceiling = NULL;
    json_object *given = NULL;
    Project project;

    if (request_json(request, &body, error) < 0 ||
        request_project(request, request->ids[0], &project, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_OBJECT("ceiling", &given, OPTIONAL, 0, 16)) < 0 ||
        (given && parse_ceiling(given, &ceiling, error) < 0) ||
        db_ceiling_set(project.id, ceiling, error) < 0)
        return -EINVAL;
    action_note_policy(request, ceiling);
    return ceilings_reload_everywhere(error) < 0
               ? -EIO
               : respond_json(request, 200, JSON_PACK({"ceiling", TAKE(ceiling)}));
}
