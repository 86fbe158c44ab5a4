/* `bulkhead project`. */
#include "cli/base/output.h"
#include "cli/client/root_key.h"
#include "cli/commands/commands.h"
#include "cli/commands/policy.h"
#include "cli/commands/sandboxes.h"

int command_project_create(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s", arguments->operands.items[0]);

    int r = name_check("project", arguments->operands.items[0], error);
    return r < 0 ? r : api_call(arguments, &(Request){"PUT", path}, NULL, error);
}

static int list_all(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"ORGANISATION", "organisation"}, {"PROJECT", "project"}, {"REMOVED", "removed_at"}, {0}};
    AUTO_JSON json_object *projects = NULL;

    int r = root_list_all(arguments, "project.list", json_empty(), &projects, error);
    if (r >= 0)
        print_rows(arguments, projects, columns);
    return r;
}

int command_project_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"ORGANISATION", "organisation"}, {"PROJECT", "project"}, {0}};
    AUTO_JSON json_object *page = NULL;

    if (arguments->values[OPTION_ALL_PROJECTS])
        return list_all(arguments, error);
    int r = api_call(arguments, &(Request){"GET", "/projects"}, &page, error);
    if (r >= 0)
        print_rows(arguments, json_member(page, "projects"), columns);
    return r;
}

int command_project_e2b(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s/e2b", arguments->operands.items[0]);
    bool resets = arguments->values[OPTION_RESET];
    AUTO_JSON json_object *defaults = resets ? json_empty() : NULL;
    AUTO_JSON json_object *aliases = json_empty();
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *secrets = NULL;
    AUTO_JSON json_object *changed = NULL;

    if (name_check("project", arguments->operands.items[0], error) < 0 ||
        policy_pack(arguments, &policy, error) < 0 ||
        attachments_pack(arguments, &secrets, error) < 0 ||
        (!resets && api_call(arguments, &(Request){"GET", path}, &defaults, error) < 0))
        return -EINVAL;
    if (json_object_is_type(json_member(defaults, "aliases"), json_type_object))
        json_merge(aliases, json_member(defaults, "aliases"));
    if (pairs_add(&arguments->all[OPTION_ALIAS], "--alias", aliases, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *changes =
        JSON_PACK({"egress", TAKE(policy)}, {"secrets", TAKE(secrets)},
                  {"aliases", arguments->values[OPTION_ALIAS] ? TAKE(aliases) : NULL});
    if (option_values_add(arguments, changes, error) < 0)
        return -EINVAL;
    json_merge(defaults, changes);
    if ((resets || json_object_object_length(changes) > 0) &&
        api_call(arguments, &(Request){"PUT", path, defaults}, &changed, error) < 0)
        return -EINVAL;
    print_object(arguments, changed ? changed : defaults);
    return EXIT_SUCCESS;
}

int command_project_quota(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s/quota", arguments->operands.items[0]);
    AUTO_JSON json_object *quota = NULL;
    AUTO_JSON json_object *changed = NULL;

    if (name_check("project", arguments->operands.items[0], error) < 0 ||
        api_call(arguments, &(Request){"GET", path}, &quota, error) < 0)
        return -EINVAL;
    int r = limits_update(arguments, quota, error);
    if (r < 0 || (r && api_call(arguments, &(Request){"PUT", path, quota}, &changed, error) < 0))
        return -EINVAL;
    print_object(arguments, changed ? changed : quota);
    return EXIT_SUCCESS;
}

int command_project_ceiling(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s/ceiling", arguments->operands.items[0]);
    AUTO_JSON json_object *answer = NULL;
    json_object *ceiling = NULL;

    if (name_check("project", arguments->operands.items[0], error) < 0 ||
        policy_pack(arguments, &ceiling, error) < 0)
        return -EINVAL;
    bool changes = ceiling || arguments->values[OPTION_RESET];
    AUTO_JSON json_object *body = changes ? JSON_PACK({"ceiling", ceiling}) : NULL;
    if (api_call(arguments, &(Request){changes ? "PUT" : "GET", path, body}, &answer, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_JSON] || json_member(answer, "ceiling"))
        print_json(arguments->values[OPTION_JSON] ? answer : json_member(answer, "ceiling"));
    else
        print_line("the project has no ceiling of its own");
    return EXIT_SUCCESS;
}

int command_project_tripwires(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s/tripwires", arguments->operands.items[0]);
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *answer = NULL;
    json_object *decoys = NULL;

    if (name_check("project", arguments->operands.items[0], error) < 0 ||
        policy_pack(arguments, &policy, error) < 0 ||
        attachments_pack(arguments, &decoys, error) < 0)
        return -EINVAL;
    bool changes = policy || decoys || arguments->values[OPTION_RESET];
    AUTO_JSON json_object *body = JSON_PACK({"decoys", decoys});
    JSON_COPY(body, policy, "tripwires", "budget_bytes");
    if (api_call(arguments, &(Request){changes ? "PUT" : "GET", path, changes ? body : NULL},
                 &answer, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_JSON] || json_object_object_length(answer) > 0)
        print_json(answer);
    else
        print_line("the project has no tripwires");
    return EXIT_SUCCESS;
}

int command_project_approvals(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s/approvals", arguments->operands.items[0]);
    bool changes = arguments->values[OPTION_OWNERS];
    AUTO_JSON json_object *body = json_empty();
    AUTO_JSON json_object *answer = NULL;

    if (name_check("project", arguments->operands.items[0], error) < 0 ||
        option_values_add(arguments, body, error) < 0 ||
        api_call(arguments, &(Request){changes ? "PUT" : "GET", path, changes ? body : NULL},
                 &answer, error) < 0)
        return -EINVAL;
    print_object(arguments, answer);
    return EXIT_SUCCESS;
}
