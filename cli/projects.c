/* `bulkhead project`. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/policy.h"
#include "cli/sandboxes.h"
#include "services/common/quantity.h"

int command_project_create(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = text_format("/projects/%s", arguments->operands.items[0]);

    int r = name_check("project", arguments->operands.items[0], error);
    return r < 0 ? r : api_call(arguments, &(Request){"PUT", path}, NULL, error);
}

int command_project_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"ORGANISATION", "organisation"}, {"PROJECT", "project"}, {0}};
    AUTO_JSON json_object *page = NULL;

    int r = api_call(arguments, &(Request){"GET", "/projects"}, &page, error);
    if (r >= 0)
        print_rows(arguments, json_member(page, "projects"), columns);
    return r;
}

/* Returns whether the option was given. */
static int amend(json_object *quota, const char *member, const char *value, Error *error) {
    bool is_size = streq(member, "memory_mib");
    uint64_t number = 0;

    if (!value)
        return 0;
    json_object_object_del(quota, member);
    if (streq(value, "none"))
        return 1;
    if ((is_size ? parse_size : parse_count)(value, &number, error) < 0)
        return ERROR_SET(error, "usage", "%s; \"none\" lifts a limit", error->message);
    json_object_object_add(quota, member, json_int((int64_t)(is_size ? number / MIB : number)));
    return 1;
}

int command_project_quota(const Arguments *arguments, Error *error) {
    static const char *const members[] = {"sandboxes", "cpus", "memory_mib"};
    const char *values[] = {arguments->values[OPTION_SANDBOXES], arguments->values[OPTION_CPUS],
                            arguments->values[OPTION_MEMORY]};
    AUTO_FREE char *path = text_format("/projects/%s/quota", arguments->operands.items[0]);
    AUTO_JSON json_object *quota = NULL;
    AUTO_JSON json_object *changed = NULL;
    int changes = 0;

    if (name_check("project", arguments->operands.items[0], error) < 0 ||
        api_call(arguments, &(Request){"GET", path}, &quota, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(members); i++) {
        int r = amend(quota, members[i], values[i], error);
        if (r < 0)
            return r;
        changes += r;
    }
    if (changes > 0) {
        json_object_object_del(quota, "used");
        if (api_call(arguments, &(Request){"PUT", path, quota}, &changed, error) < 0)
            return -EINVAL;
    }
    print_object(arguments, changed ? changed : quota);
    return EXIT_SUCCESS;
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
    if (values_add(arguments, changes, error) < 0)
        return -EINVAL;
    json_merge(defaults, changes);
    if ((resets || json_object_object_length(changes) > 0) &&
        api_call(arguments, &(Request){"PUT", path, defaults}, &changed, error) < 0)
        return -EINVAL;
    print_object(arguments, changed ? changed : defaults);
    return EXIT_SUCCESS;
}
