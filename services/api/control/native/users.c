/* Serves an organisation's users: their roles, their quotas and their offboarding. */
#include "services/api/control/access/users.h"
#include "services/api/control/native/native.h"
#include "services/api/control/people/offboarding.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/space/quota.h"

#define PAGE_SIZE 100

static int respond_user(Request *request, int status, const char *name, Error *error) {
    const Caller *caller = &request->caller;
    AUTO_JSON json_object *users = NULL;

    if (db_users_page(caller->project.id, caller->rights.wide, "", name, 1, &users, error) < 0)
        return -EIO;
    json_object *user = json_object_array_get_idx(users, 0);
    return user ? respond_json(request, status, json_object_get(user))
                : ERROR_SET(error, ERR_CONFLICT, "%s has just been offboarded", name);
}

int route_user_list(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    json_object *users = NULL;
    const char *after = "";

    if (QUERY_UNPACK(request, error, FIELD_USER("cursor", &after, OPTIONAL)) < 0 ||
        db_users_page(caller->project.id, caller->rights.wide, after, NULL, PAGE_SIZE, &users,
                      error) < 0)
        return -EINVAL;
    json_object *last = json_object_array_get_idx(users, PAGE_SIZE - 1);
    return respond_json(
        request, 200,
        JSON_PACK({"users", users}, {"next_cursor", json_object_get(json_member(last, "name"))}));
}

int route_user_add(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW UserRow other = {0};
    const char *project_name = request->caller.project.name;
    const char *role = "user";
    const char *name = "";
    bool restores = false;
    int64_t id = 0;
    Project project;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_USER("name", &name, REQUIRED), FIELD_ROLE(&role, OPTIONAL),
                    FIELD_STRING("project", &project_name, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_BOOLEAN("restore", &restores, OPTIONAL)) < 0 ||
        user_name_check(name, error) < 0 || rights_parse(role, &(Rights){0}, error) < 0 ||
        request_project(request, project_name, &project, error) < 0 ||
        users_check_hosts(error) < 0 ||
        db_user_insert(project.id, name, role, restores, &id, error) < 0)
        return -EINVAL;
    action_note(request, "user", json_object_get(body));
    if (id)
        return respond_user(request, 201, name, error);
    return user_find_present(&project, name, &other, error) < 0
               ? -EINVAL
               : ERROR_SET(error, ERR_ALREADY_EXISTS,
                           "there is a user %s already; `bulkhead user grant` gives a role", name);
}

/* The role is NULL to take the grant away. */
static int change_grant(Request *request, const char *role, Error *error) {
    Rights admin = request->caller.rights;
    AUTO_ROW UserRow user = {0};
    Rights wanted = {0};
    Rights old = {0};
    Project project;

    if ((role && rights_parse(role, &wanted, error) < 0) ||
        request_project(request, request->ids[1], &project, error) < 0 ||
        user_find_present(&project, request->ids[0], &user, error) < 0 ||
        (*user.own_role && rights_parse(user.own_role, &old, error) < 0) ||
        (!role && *user.group_role && rights_parse(user.group_role, &wanted, error) < 0))
        return -EINVAL;
    if (!rights_cover(admin, wanted) || !rights_cover(admin, old))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only an admin of the organisation gives or takes a role that holds in "
                         "every project");
    if (!role && user.from_groups)
        return ERROR_SET(
            error, ERR_CONFLICT,
            "a group gives %s that role; change it at the provider, or with `bulkhead group map`",
            user.name);
    if (!role && !*user.own_role)
        return ERROR_SET(error, ERR_NOT_FOUND, "%s has been granted nothing in the project %s",
                         user.name, project.name);
    action_note_text(request, "role", role);
    request->revokes = true;
    int r = role ? db_grant_set(user.id, project.id, role, error)
                 : db_grant_delete(user.id, project.id, error);
    keys_note_revocation();
    revocation_enforce();
    return r;
}

int route_user_grant(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    const char *role = "";

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_ROLE(&role, REQUIRED)) < 0 ||
        change_grant(request, role, error) < 0)
        return -EINVAL;
    return respond_user(request, 200, request->ids[0], error);
}

int route_user_ungrant(Request *request, Error *error) {
    return respond_done(request, change_grant(request, NULL, error));
}

int route_user_quota_get(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    AUTO_ROW UserRow user = {0};
    json_object *quota = NULL;

    if (!caller->rights.wide && !streq(request->ids[0], caller->user))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only an admin or an auditor of the organisation sees another's quota");
    if (user_find(&caller->project, request->ids[0], &user, error) < 0 ||
        quota_describe_user(caller->project.id, user.name, &quota, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, quota);
}

int route_user_quota_set(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW UserRow user = {0};

    if (request_json(request, &body, error) < 0 ||
        user_find(project, request->ids[0], &user, error) < 0 ||
        quota_set_user(project->id, user.name, body, error) < 0)
        return -EINVAL;
    action_note(request, "quota", json_object_get(body));
    return route_user_quota_get(request, error);
}

int route_user_holdings(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    AUTO_ROW UserRow user = {0};
    json_object *holdings = NULL;

    if (user_find(project, request->ids[0], &user, error) < 0 ||
        offboarding_describe(project->organisation, &user, &holdings, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, holdings);
}

int route_user_offboard(Request *request, Error *error) {
    static const char *const kinds[] = {"keys", "sandboxes", "secrets"};
    const Project *project = &request->caller.project;
    AUTO_JSON json_object *holdings = NULL;
    AUTO_ROW UserRow user = {0};

    if (user_find(project, request->ids[0], &user, error) < 0)
        return -ENOENT;
    /* The keys must end even while credd cannot list the secrets. */
    int listed = offboarding_describe(project->organisation, &user, &holdings, &(Error){0});
    for (size_t i = 0; listed >= 0 && i < COUNT(kinds); i++)
        action_note(request, kinds[i],
                    json_int((int64_t)json_length(json_member(holdings, kinds[i]))));
    request->revokes = true;
    action_record_beginning(request);
    if (user_offboard(&user, error) < 0 ||
        (listed < 0 && offboarding_describe(project->organisation, &user, &holdings, error) < 0))
        return -EIO;
    return respond_json(request, 200, TAKE(holdings));
}
