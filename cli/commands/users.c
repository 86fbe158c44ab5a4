/* `bulkhead user` and `group`. */
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"

static int user_call(const Arguments *arguments, const Request *request, json_object **ret,
                     Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_FREE char *path = text_format("/users/%s%s", name, request->path);
    Request whole = *request;

    whole.path = path;
    return user_name_check(name, error) < 0 ? -EINVAL : api_call(arguments, &whole, ret, error);
}

/* Users */

int command_user_add(const Arguments *arguments, Error *error) {
    const char *const *values = arguments->values;
    AUTO_JSON json_object *wanted = JSON_PACK(
        {"name", json_str(arguments->operands.items[0])},
        {"project", json_str(values[OPTION_PROJECT])}, {"role", json_str(values[OPTION_ROLE])},
        {"restore", values[OPTION_RESTORE] ? json_boolean(true) : NULL});

    return user_name_check(arguments->operands.items[0], error) < 0
               ? -EINVAL
               : api_call(arguments, &(Request){"POST", "/users", wanted}, NULL, error);
}

static json_object *join_grants(json_object *grants) {
    AUTO_BUFFER Buffer line = {0};

    for (size_t i = 0;
         json_object_is_type(grants, json_type_array) && i < json_object_array_length(grants);
         i++) {
        json_object *grant = json_object_array_get_idx(grants, i);
        buffer_printf(&line, "%s%s=%s%s", i ? "," : "", json_string(grant, "project"),
                      json_string(grant, "role"),
                      json_member(grant, "from_groups") ? "(group)" : "");
    }
    return json_str(line.size ? buffer_text(&line) : NULL);
}

int command_user_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"NAME", "name"},
                                     {"ROLES", "grants"},
                                     {"OFFBOARDED", "offboarded_at", .is_optional = true},
                                     {0}};
    AUTO_JSON json_object *users = json_array();
    AUTO_API Api api = {0};

    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_list(&api, "/users", "users", users, error) < 0)
        return -EINVAL;
    for (size_t i = 0; !arguments->values[OPTION_JSON] && i < json_object_array_length(users);
         i++) {
        json_object *user = json_object_array_get_idx(users, i);
        json_object_object_add(user, "grants", join_grants(json_member(user, "grants")));
    }
    print_rows(arguments, users, columns);
    return EXIT_SUCCESS;
}

/* Yields NULL with --remove. */
static int role_pack(const Arguments *arguments, json_object **ret, Error *error) {
    const char *role = arguments->values[OPTION_ROLE];

    if (role && arguments->values[OPTION_REMOVE])
        return ERROR_SET(error, ERR_USAGE, "give one of --role and --remove");
    *ret = arguments->values[OPTION_REMOVE] ? NULL
                                            : JSON_PACK({"role", json_str(role ? role : "user")});
    return 0;
}

int command_user_grant(const Arguments *arguments, Error *error) {
    const char *project = arguments->values[OPTION_PROJECT];
    AUTO_JSON json_object *caller = NULL;
    AUTO_JSON json_object *role = NULL;

    if (role_pack(arguments, &role, error) < 0 ||
        (!project && api_call(arguments, &(Request){"GET", "/project"}, &caller, error) < 0))
        return -EINVAL;
    project = project ? project : json_string(caller, "project");
    AUTO_FREE char *path = text_format("/grants/%s", project);
    return name_check("project", project, error) < 0
               ? -EINVAL
               : user_call(arguments, &(Request){role ? "PUT" : "DELETE", path, role}, NULL, error);
}

int command_user_quota(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *quota = NULL;
    AUTO_JSON json_object *changed = NULL;

    if (user_call(arguments, &(Request){"GET", "/quota"}, &quota, error) < 0)
        return -EINVAL;
    int r = limits_update(arguments, quota, error);
    if (r < 0 ||
        (r && user_call(arguments, &(Request){"PUT", "/quota", quota}, &changed, error) < 0))
        return -EINVAL;
    print_object(arguments, changed ? changed : quota);
    return EXIT_SUCCESS;
}

/* Offboarding */

static void print_plan(json_object *holdings) {
    static const char *const steps[][3] = {
        {"keys", "end", "the key or login, with its tokens, links and streams"},
        {"sandboxes", "suspend", "the sandbox, and take its secrets from it"},
        {"secrets", "revoke", "the user's own secret"},
        {"snapshots", "keep", "the snapshot"},
        {"shared_secrets", "keep", "the shared secret, whose value the user knows: rotate it"}};
    static const Column columns[] = {{"ACTION", "action"}, {"PROJECT", "project"}, {"ID", "id"},
                                     {"NAME", "name"},     {"WHAT", "what"},       {0}};
    AUTO_JSON json_object *rows = json_array();

    for (size_t s = 0; s < COUNT(steps); s++) {
        json_object *items = json_member(holdings, steps[s][0]);
        for (size_t i = 0; i < json_length(items); i++) {
            json_object *item = json_object_array_get_idx(items, i);
            bool is_others =
                s == 0 && !streq(json_string(item, "user"), json_string(holdings, "user"));
            json_object *row =
                JSON_PACK({"action", json_str(steps[s][1])},
                          {"what", json_str(is_others ? "a key that the user has made for another"
                                                      : steps[s][2])});
            JSON_COPY(row, item, "project", "id", "name");
            json_object_array_add(rows, row);
        }
    }
    print_table(rows, columns);
    fflush(stdout);
}

int command_user_offboard(const Arguments *arguments, Error *error) {
    const char *const *values = arguments->values;
    const char *name = arguments->operands.items[0];
    bool asks = terminal_can_ask() && !values[OPTION_YES];
    AUTO_JSON json_object *plan = NULL;
    AUTO_JSON json_object *done = NULL;

    /* One who needs no plan is not held up by a daemon that is down. */
    int r = user_call(arguments, &(Request){"GET", "/holdings"}, &plan, error);
    if (r < 0 && (asks || values[OPTION_DRY_RUN] || !error_is(error, ERR_UNAVAILABLE)))
        return r;
    if (r >= 0 && (!values[OPTION_JSON] || asks || values[OPTION_DRY_RUN]))
        (values[OPTION_JSON] ? print_json : print_plan)(plan);
    if (values[OPTION_DRY_RUN])
        return EXIT_SUCCESS;
    if (asks && terminal_ask("The user loses every role too. Go on? [y/N] ") != 'y')
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "nothing was changed");
    if (user_call(arguments, &(Request){"POST", "/offboard"}, &done, error) < 0)
        return -EIO;
    if (values[OPTION_JSON] && !asks)
        print_json(done);
    if (json_length(json_member(done, "sandboxes")) + json_length(json_member(done, "snapshots")) >
        0)
        say("%s is offboarded; `bulkhead user handover %s --to USER` passes on what is left", name,
            name);
    else
        say("%s is offboarded", name);
    return EXIT_SUCCESS;
}

int command_user_handover(const Arguments *arguments, Error *error) {
    static const char *const kinds[] = {"sandboxes", "snapshots"};
    AUTO_JSON json_object *owner = JSON_PACK({"owner", json_str(arguments->values[OPTION_TO])});
    AUTO_JSON json_object *holdings = NULL;
    AUTO_API Api api = {0};
    int status = EXIT_SUCCESS;

    if (!arguments->values[OPTION_TO])
        return ERROR_SET(error, ERR_USAGE, "user handover needs --to USER");
    if (user_call(arguments, &(Request){"GET", "/holdings"}, &holdings, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    for (size_t k = 0; k < COUNT(kinds); k++)
        for (size_t i = 0; i < json_length(json_member(holdings, kinds[k])); i++) {
            json_object *item = json_object_array_get_idx(json_member(holdings, kinds[k]), i);
            const char *id = json_string(item, "id");
            AUTO_FREE char *path = text_format("/%s/%s/owner", kinds[k], id);

            api.project = json_string(item, "project");
            if (id_check(id, error) >= 0 && name_check("project", api.project, error) >= 0 &&
                api_request(&api, &(Request){"PUT", path, owner}, NULL, error) >= 0) {
                print_line("%s", id);
                continue;
            }
            say("%s: %s", id, error->message);
            status = EXIT_FAILURE;
        }
    return status;
}

/* Groups */

int command_group_map(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *mapping =
        JSON_PACK({"group", json_str(arguments->operands.items[0])},
                  {"project", json_str(arguments->values[OPTION_PROJECT])});
    AUTO_JSON json_object *role = NULL;

    if (role_pack(arguments, &role, error) < 0)
        return -EINVAL;
    json_merge(mapping, role);
    return api_call(arguments, &(Request){"PATCH", "/groups", mapping}, NULL, error);
}

int command_group_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"GROUP", "group"}, {"PROJECT", "project"}, {"ROLE", "role"}, {0}};
    AUTO_JSON json_object *answer = NULL;

    int r = api_call(arguments, &(Request){"GET", "/groups"}, &answer, error);
    if (r >= 0)
        print_rows(arguments, json_member(answer, "groups"), columns);
    return r;
}
