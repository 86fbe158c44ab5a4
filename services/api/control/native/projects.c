/* Serves the projects, quotas and keys of an admin's own organisation. */
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/space/quota.h"

int route_project(Request *request, Error *error) {
    const Caller *caller = &request->caller;

    return respond_json(request, 200,
                        JSON_PACK({"organisation", json_str(caller->project.organisation)},
                                  {"project", json_str(caller->project.name)},
                                  {"user", json_str(caller_user(caller))},
                                  {"role", json_str(rights_name(caller->rights))}));
}

int route_whoami(Request *request, Error *error) {
    json_object *description = NULL;

    int r = key_describe(&request->caller, &description, error);
    return r < 0 ? r : respond_json(request, 200, description);
}

int route_project_list(Request *request, Error *error) {
    json_object *projects = NULL;

    int r = db_projects_list(request->caller.project.organisation, &projects, error);
    if (r >= 0)
        respond_json(request, 200, JSON_PACK({"projects", projects}));
    return r;
}

int route_project_create(Request *request, Error *error) {
    Project project;

    int r = project_provide(request->caller.project.organisation, request->ids[0], &project, error);
    if (r >= 0)
        respond_json(request, 200,
                     JSON_PACK({"organisation", json_str(project.organisation)},
                               {"project", json_str(project.name)}));
    return r;
}

int route_quota_get(Request *request, Error *error) {
    json_object *quota = NULL;
    Project project;

    if (request_project(request, request->ids[0], &project, error) < 0 ||
        quota_describe(false, project.id, &quota, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, quota);
}

int route_quota_set(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    Project project;

    if (request_json(request, &body, error) < 0 ||
        project_find_by_name(request->caller.project.organisation, request->ids[0], &project,
                             error) < 0 ||
        quota_set(false, project.id, body, error) < 0)
        return -EINVAL;
    action_note(request, "quota", json_object_get(body));
    return route_quota_get(request, error);
}

int route_key_create(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    json_object *key = NULL;

    if (request_json(request, &body, error) < 0 ||
        key_create(&request->caller, body, &key, error) < 0)
        return -EINVAL;
    action_note(request, "key", key_summary(key));
    /* The key outlives it, so whoever ends a stolen session has to find the key. */
    if (*request->caller.session_of)
        action_note_text(request, "session", request->caller.key_id);
    return respond_json(request, 201, key);
}

int route_key_list(Request *request, Error *error) {
    AUTO_JSON json_object *query = NULL;
    json_object *page = NULL;

    if (request_query(request, &query, error) < 0 ||
        key_list(&request->caller, query, &page, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, page);
}

int route_key_revoke(Request *request, Error *error) {
    AUTO_JSON json_object *details = NULL;
    const char *flag = NULL;
    bool keeps = false;

    if (QUERY_UNPACK(request, error, FIELD_STRING("keep_children", &flag, OPTIONAL, 0, 8)) < 0 ||
        query_flag("keep_children", flag, &keeps, error) < 0)
        return -EINVAL;
    request->revokes = true;
    int r = key_revoke(&request->caller, request->ids[0], keeps, &details, error);
    revocation_enforce();
    if (r < 0)
        return r;
    json_object_object_foreach (details, name, value)
        action_note(request, name, json_object_get(value));
    return respond_done(request, 0);
}
