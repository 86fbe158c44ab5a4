/* `bulkhead ls`, `inspect`, `usage`, `reboot`, `resize` and `rm`, and making a sandbox. */
#include "cli/commands/sandboxes.h"

#include "cli/base/env_file.h"
#include "cli/base/human.h"
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/client/projects.h"
#include "cli/client/root_key.h"
#include "cli/commands/commands.h"
#include "cli/commands/policy.h"
#include "cli/commands/selection.h"
#include "services/common/clock.h"
#include "services/common/quantity.h"

int api_call(const Arguments *arguments, const Request *request, json_object **ret, Error *error) {
    AUTO_API Api api = {0};

    int r = api_open(&api, arguments->values[OPTION_STATE_DIR], error);
    return r < 0 ? r : api_request(&api, request, ret, error);
}

int sandbox_call(const Arguments *arguments, const Request *request, json_object **ret,
                 Error *error) {
    AUTO_FREE char *path = NULL;
    Request whole = *request;

    int r = sandbox_path(arguments->operands.items[0], request->path, &path, error);
    whole.path = path;
    return r < 0 ? r : api_call(arguments, &whole, ret, error);
}

int expiry_pack(const Arguments *arguments, json_object **ret, Error *error) {
    const char *when = arguments->values[OPTION_EXPIRES];
    char text[TIME_TEXT_SIZE];
    uint64_t time = 0;

    if (when && parse_duration(when, &time, error) >= 0)
        time = time_now() + MIN_OF(time, UINT64_C(36500) * 24 * 3600 * SEC);
    else if (when && time_parse(when, &time, error) < 0)
        return ERROR_SET(error, ERR_USAGE, "--expires: %s, nor a duration such as 30d",
                         error->message);
    *ret = when ? json_str(time_format(time, text)) : NULL;
    return 0;
}

int time_pack(const Arguments *arguments, Option option, char **ret, Error *error) {
    const char *given = arguments->values[option];
    char text[TIME_TEXT_SIZE];
    uint64_t time = 0;

    if (given && human_parse_time(given, option == OPTION_UNTIL, &time, error) < 0)
        return ERROR_SET(error, ERR_USAGE, "%s: %s", option_name(option), error->message);
    *ret = given ? must(strdup(time_format(time, text))) : NULL;
    return 0;
}

int pairs_add(const Strings *items, const char *option, json_object *object, Error *error) {
    for (size_t i = 0; i < items->count; i++) {
        const char *item = items->items[i];
        const char *equals = strchr(item, '=');

        if (!equals || equals == item || !text_is_utf8(item, strlen(item)))
            return ERROR_SET(error, ERR_USAGE, "%s takes NAME=VALUE in UTF-8, not \"%.80s\"",
                             option, item);
        AUTO_FREE char *name = must(strndup(item, (size_t)(equals - item)));
        json_object_object_add(object, name, json_str(equals + 1));
    }
    return 0;
}

int environment_pack(const Arguments *arguments, json_object **ret, Error *error) {
    const Strings *files = &arguments->all[OPTION_ENV_FILE];
    AUTO_JSON json_object *variables = json_empty();

    for (size_t i = 0; i < files->count; i++)
        if (env_file_load(files->items[i], variables, error) < 0)
            return -EINVAL;
    if (pairs_add(&arguments->all[OPTION_ENV], "--env", variables, error) < 0)
        return -EINVAL;
    *ret = json_object_object_length(variables) > 0 ? TAKE(variables) : NULL;
    return 0;
}

static int volumes_add(const Strings *given, json_object *wanted, Error *error) {
    if (given->count > 0)
        json_object_object_add(wanted, "volumes", json_array());
    if (given->count == 1 && streq(given->items[0], "none"))
        return 0;
    for (size_t i = 0; i < given->count; i++) {
        AUTO_FREE char *copy = must(strdup(given->items[i]));
        char *mode = copy;
        const char *name = strsep(&mode, ":");
        const char *path = strsep(&mode, ":");

        if (!path || (mode && !streq(mode, "ro") && !streq(mode, "rw")))
            return ERROR_SET(error, ERR_USAGE,
                             "--volume takes NAME:PATH or NAME:PATH:ro, not \"%.80s\"",
                             given->items[i]);
        json_object_array_add(json_member(wanted, "volumes"),
                              JSON_PACK({"name", json_str(name)}, {"path", json_str(path)},
                                        {"read_only", json_boolean(mode && streq(mode, "ro"))}));
    }
    return 0;
}

int sandbox_pack(const Arguments *arguments, json_object **ret, Error *error) {
    AUTO_JSON json_object *labels = json_empty();
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *secrets = NULL;
    json_object *environment = NULL;

    if (pairs_add(&arguments->all[OPTION_LABEL], "--label", labels, error) < 0 ||
        policy_pack(arguments, &policy, error) < 0 ||
        attachments_pack(arguments, &secrets, error) < 0 ||
        environment_pack(arguments, &environment, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *wanted = JSON_PACK({"labels", TAKE(labels)}, {"env", environment},
                                              {"egress", TAKE(policy)}, {"secrets", TAKE(secrets)});
    if (option_values_add(arguments, wanted, error) < 0 ||
        volumes_add(&arguments->all[OPTION_VOLUME], wanted, error) < 0)
        return -EINVAL;
    *ret = TAKE(wanted);
    return 0;
}

int sandbox_create(Api *api, json_object *wanted, uint64_t unattended, json_object **ret,
                   Error *error) {
    AUTO_JSON json_object *sandbox = NULL;
    /* A program that reads our stderr expects the sandboxed command's bytes alone. */
    bool watched = isatty(STDERR_FILENO);

    if (unattended)
        json_object_object_add(wanted, "unattended_timeout_ms",
                               json_int((int64_t)(unattended / MSEC)));

    if (watched)
        progress_begin("creating the sandbox; the first of each size has to boot", 2 * SEC);
    /* The server undoes a create whose client has left, but not one that it has just answered. */
    int r = api_request(api, &(Request){"POST", "/sandboxes", wanted, .interrupt_grace = SEC},
                        &sandbox, error);
    progress_end();
    if (r < 0 || id_check(json_string(sandbox, "id"), error) < 0)
        return -EINVAL;

    if (watched && *json_string(sandbox, "warning"))
        say("warning: %s", json_string(sandbox, "warning"));
    *ret = TAKE(sandbox);
    return 0;
}

int sandbox_request(Api *api, const char *id, const char *method, const char *suffix,
                    json_object *body, json_object **ret, Error *error) {
    AUTO_JSON json_object *owned = body;
    AUTO_FREE char *path = NULL;

    int r = sandbox_path(id, suffix, &path, error);
    return r < 0 ? r : api_request(api, &(Request){method, path, owned}, ret, error);
}

int sandbox_delete(Api *api, const char *id, Error *error) {
    return sandbox_request(api, id, "DELETE", "", NULL, NULL, error);
}

static json_object *join_labels(json_object *labels) {
    AUTO_BUFFER Buffer line = {0};

    if (!json_object_is_type(labels, json_type_object))
        return NULL;
    json_object_object_foreach (labels, name, value) {
        if (!after_prefix(name, OWN_LABELS))
            buffer_printf(&line, "%s%s=%.60s", line.size ? "," : "", name,
                          json_object_get_string(value));
    }
    return json_str(line.size ? buffer_text(&line) : NULL);
}

static int print_sandboxes(const Arguments *arguments, json_object *sandboxes,
                           const Column *columns) {
    for (size_t i = 0; !arguments->values[OPTION_JSON] && i < json_object_array_length(sandboxes);
         i++) {
        json_object *sandbox = json_object_array_get_idx(sandboxes, i);
        json_object_object_add(sandbox, "labels", join_labels(json_member(sandbox, "labels")));
        if (arguments->values[OPTION_QUIET])
            print_line("%s", json_string(sandbox, "id"));
    }
    if (arguments->values[OPTION_JSON] || !arguments->values[OPTION_QUIET])
        print_rows(arguments, sandboxes, columns);
    return EXIT_SUCCESS;
}

typedef struct Search {
    const Arguments *arguments;
    json_object *labels, *found;
} Search;

static int find_in_project(Api *api, json_object *project, void *userdata, Error *error) {
    const Search *search = userdata;
    const char *const *values = search->arguments->values;
    size_t first = json_object_array_length(search->found);

    int r = sandboxes_find(api, search->labels, values[OPTION_STATE], values[OPTION_PERSON],
                           search->found, error);
    for (size_t i = first; i < json_object_array_length(search->found); i++)
        json_merge(json_object_array_get_idx(search->found, i), project);
    return r;
}

static int list_all_projects(const Arguments *arguments, json_object *labels, Error *error) {
    static const Column columns[] = {{"ID", "id"},
                                     {"ORGANISATION", "organisation"},
                                     {"PROJECT", "project"},
                                     {"STATE", "state"},
                                     {"NAME", "name"},
                                     {"TEMPLATE", "template"},
                                     {"CPUS", "cpus"},
                                     {"MEMORY", "memory_mib", true},
                                     {"DISK", "disk_mib", true},
                                     {"AGE", "created_at", true},
                                     {"OWNER", "owner", .is_optional = true},
                                     {0}};
    bool is_root = api_is_local(arguments->values[OPTION_STATE_DIR]);
    AUTO_JSON json_object *sandboxes = is_root ? NULL : json_array();

    int r = is_root
                ? root_list_all(arguments, "sandbox.list",
                                JSON_PACK({"labels", json_object_get(labels)},
                                          {"state", json_str(arguments->values[OPTION_STATE])},
                                          {"owner", json_str(arguments->values[OPTION_PERSON])}),
                                &sandboxes, error)
                : projects_each(arguments, find_in_project, &(Search){arguments, labels, sandboxes},
                                error);
    return r < 0 ? r : print_sandboxes(arguments, sandboxes, columns);
}

int command_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"ID", "id"},
        {"STATE", "state"},
        {"NAME", "name"},
        {"TEMPLATE", "template"},
        {"CPUS", "cpus"},
        {"MEMORY", "memory_mib", true},
        {"ENGINE", "engine"},
        {"AGE", "created_at", true},
        {"OWNER", "owner", .is_optional = true},
        {"LABELS", "labels"},
        {0},
    };
    AUTO_JSON json_object *sandboxes = json_array();
    AUTO_JSON json_object *labels = json_empty();
    AUTO_API Api api = {0};

    if (pairs_add(&arguments->all[OPTION_LABEL], "--label", labels, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_ALL_PROJECTS])
        return list_all_projects(arguments, labels, error);
    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        sandboxes_find(&api, labels, arguments->values[OPTION_STATE],
                       arguments->values[OPTION_PERSON], sandboxes, error) < 0)
        return -EINVAL;
    return print_sandboxes(arguments, sandboxes, columns);
}

static int show(const Arguments *arguments, const char *suffix, Error *error) {
    AUTO_JSON json_object *answer = NULL;

    int r = sandbox_call(arguments, &(Request){"GET", suffix}, &answer, error);
    if (r >= 0)
        print_object(arguments, answer);
    return r;
}

int command_inspect(const Arguments *arguments, Error *error) {
    return show(arguments, "", error);
}

int command_usage(const Arguments *arguments, Error *error) {
    return show(arguments, "/usage", error);
}

int command_reboot(const Arguments *arguments, Error *error) {
    return sandbox_call(arguments, &(Request){"POST", "/reboot"}, NULL, error);
}

int command_resize(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *size = json_empty();

    if (option_values_add(arguments, size, error) < 0)
        return -EINVAL;
    if (json_object_object_length(size) == 0)
        return ERROR_SET(error, ERR_USAGE, "resize needs --cpus, --memory or --disk");
    return sandbox_call(arguments, &(Request){"POST", "/resize", size}, NULL, error);
}

static int delete_one(Api *api, const char *id, const Arguments *arguments, Error *error) {
    return sandbox_delete(api, id, error);
}

int command_rm(const Arguments *arguments, Error *error) {
    return selection_each(arguments, delete_one, error);
}
