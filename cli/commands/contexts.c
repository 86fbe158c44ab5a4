/* `bulkhead context`. The file is {"format": 1, "current": NAME, "contexts": {NAME: {VARIABLE:
 * VALUE}}}. */
#include "cli/commands/contexts.h"

#include "cli/base/output.h"
#include "cli/base/spelling.h"
#include "cli/base/user_files.h"
#include "cli/client/api.h"
#include "cli/commands/commands.h"
#include "services/common/files.h"
#include "services/common/id.h"

#define FILE_NAME "contexts.json"
#define FORMAT 1
#define NONE "none"

static const char *const variables[] = {"BULKHEAD_URL", "BULKHEAD_API_KEY", "BULKHEAD_CA_CERT",
                                        "BULKHEAD_SEAL_KEY"};

static int load(json_object **ret, Error *error) {
    AUTO_FREE char *path = user_file_path(FILE_NAME);
    AUTO_JSON json_object *file = NULL;
    AUTO_FREE char *text = NULL;
    json_object *contexts = NULL;
    const char *current = NULL;
    int64_t format = 0;

    /* One who has become another user may still have the first one's HOME. */
    if (!path || access(path, F_OK) < 0) {
        *ret = JSON_PACK({"format", json_int(FORMAT)}, {"contexts", json_empty()});
        return 0;
    }
    int r = file_read(AT_FDCWD, path, &text, NULL);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read %s", path);
    const char *start = text + text_bom_size(text);
    if (json_parse_object(start, strlen(start), &file, error) < 0 ||
        JSON_UNPACK(file, error, FIELD_INTEGER("format", &format, REQUIRED, FORMAT, FORMAT),
                    FIELD_STRING("current", &current, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_OBJECT("contexts", &contexts, REQUIRED, 0, INT32_MAX)) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s: %s", path, error->message);
    *ret = TAKE(file);
    return 0;
}

static int save(json_object *file, Error *error) {
    return user_file_write(FILE_NAME, json_object_to_json_string_ext(file, JSON_C_TO_STRING_PRETTY),
                           error);
}

static int check_known(json_object *file, const char *name, Error *error) {
    Nearest nearest = {name};

    json_object_object_foreach (json_member(file, "contexts"), known, context) {
        if (streq(known, name) && *json_string(context, "BULKHEAD_URL"))
            return 0;
        nearest_offer(&nearest, known);
    }
    return ERROR_SET(error, ERR_NOT_FOUND,
                     "there is no context \"%.64s\"%s; `bulkhead context ls` lists them", name,
                     nearest_hint(&nearest));
}

/* The current one if that has the URL, and otherwise the first. */
static const char *name_with_url(json_object *file, const char *url) {
    const char *found = NULL;
    size_t length = strlen(url);

    while (length > 0 && url[length - 1] == '/')
        length--;
    json_object_object_foreach (json_member(file, "contexts"), name, context) {
        const char *own = json_string(context, "BULKHEAD_URL");
        if (strncmp(own, url, length) == 0 && !own[length + strspn(own + length, "/")] &&
            (!found || streq(name, json_string(file, "current"))))
            found = name;
    }
    return found;
}

static const char *chosen_name(const Arguments *arguments) {
    const char *name = arguments->values[OPTION_CONTEXT];

    return name ? name : getenv_or("BULKHEAD_CONTEXT", NULL);
}

int context_apply(const Arguments *arguments, Error *error) {
    bool logs_in = streq(arguments->command->name, "login");
    const char *url = logs_in && arguments->operands.count > 0 ? arguments->operands.items[0]
                                                               : getenv_or("BULKHEAD_URL", NULL);
    const char *name = chosen_name(arguments);
    AUTO_JSON json_object *file = NULL;

    if (arguments->values[OPTION_CONTEXT] && arguments->values[OPTION_STATE_DIR])
        return ERROR_SET(error, ERR_USAGE, "give one of --context and --state-dir");
    if (arguments->values[OPTION_STATE_DIR] || after_prefix(arguments->command->name, "context") ||
        streq(arguments->command->name, "evidence verify") ||
        (name ? streq(name, NONE)
              : getenv_or("BULKHEAD_API_KEY", NULL) ||
                    (!url && getenv_or("BULKHEAD_STATE_DIR", NULL))))
        return 0;
    if (load(&file, error) < 0)
        return -EINVAL;

    /* A URL without a key takes what it lacks from the login that is saved for it. */
    bool by_url = !name && url;
    name = name ? name : url ? name_with_url(file, url) : json_string(file, "current");
    json_object *context = json_member(json_member(file, "contexts"), name ? name : "");
    if (!name || !*name || (logs_in && !context))
        return 0;
    if (check_known(file, name, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(variables); i++)
        if (!by_url || !getenv_or(variables[i], NULL))
            setenv(variables[i], json_string(context, variables[i]), 1);
    return 0;
}

int context_store_login(const Arguments *arguments, const char *url, const char *key,
                        json_object *public_keys, Error *error) {
    AUTO_JSON json_object *file = NULL;
    const char *named = chosen_name(arguments);

    if (load(&file, error) < 0)
        return -EINVAL;
    json_object *contexts = json_member(file, "contexts");
    /* A key that was saved by hand may be the only copy. */
    for (unsigned i = 1; !named || streq(named, NONE); i++) {
        static char name[32];
        snprintf(name, sizeof(name), i > 1 ? "login-%u" : "login", i);
        if (!json_member(contexts, name) ||
            streq(json_string(json_member(contexts, name), "BULKHEAD_URL"), url))
            named = name;
    }
    if (name_check("context", named, error) < 0)
        return -EINVAL;
    json_object_object_add(
        contexts, named,
        JSON_PACK({variables[0], json_str(url)}, {variables[1], json_str(key)},
                  {variables[2], json_str(json_string(public_keys, "api_root"))},
                  {variables[3], json_str(json_string(public_keys, "seal_key"))}));
    json_object_object_add(file, "current", json_str(named));
    return save(file, error);
}

int context_forget_key(const char *key, Error *error) {
    AUTO_JSON json_object *file = NULL;
    bool found = false;

    if (load(&file, error) < 0)
        return -EINVAL;
    json_object_object_foreach (json_member(file, "contexts"), name, context) {
        if (*name && streq(json_string(context, variables[1]), key)) {
            json_object_object_add(context, variables[1], json_str(""));
            found = true;
        }
    }
    return found ? save(file, error) : 0;
}

int command_context_add(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *file = NULL;
    AUTO_API Api api = {0};

    if (streq(name, NONE))
        return ERROR_SET(error, ERR_USAGE, "the name " NONE " stands for no context");
    if (!getenv_or("BULKHEAD_URL", NULL))
        return ERROR_SET(error, ERR_USAGE,
                         "this saves BULKHEAD_URL and BULKHEAD_API_KEY, so set them first; on the "
                         "host, `bulkhead key create NAME --exports` prints them");
    if (name_check("context", name, error) < 0 || load(&file, error) < 0 ||
        api_open(&api, NULL, error) < 0 ||
        api_request(&api, &(Request){"GET", "/project"}, NULL, error) < 0)
        return -EINVAL;

    json_object *context = json_empty();
    for (size_t i = 0; i < COUNT(variables); i++)
        json_object_object_add(context, variables[i], json_str(getenv_or(variables[i], "")));
    json_object_object_add(json_member(file, "contexts"), name, context);
    if (json_object_object_length(json_member(file, "contexts")) == 1)
        json_object_object_add(file, "current", json_str(name));
    return save(file, error);
}

int command_context_use(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *file = NULL;

    if (load(&file, error) < 0 || (!streq(name, NONE) && check_known(file, name, error) < 0))
        return -EINVAL;
    json_object_object_add(file, "current", json_str(streq(name, NONE) ? NULL : name));
    return save(file, error);
}

int command_context_rm(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *file = NULL;

    if (load(&file, error) < 0 || check_known(file, name, error) < 0)
        return -EINVAL;
    json_object_object_del(json_member(file, "contexts"), name);
    if (streq(json_string(file, "current"), name))
        json_object_object_del(file, "current");
    return save(file, error);
}

int command_context_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"NAME", "name"}, {"CURRENT", "current"}, {"URL", "url"}, {0}};
    AUTO_JSON json_object *rows = json_array();
    AUTO_JSON json_object *file = NULL;

    if (load(&file, error) < 0)
        return -EINVAL;
    json_object_object_foreach (json_member(file, "contexts"), name, context) {
        json_object_array_add(
            rows, JSON_PACK({"name", json_str(name)},
                            {"current", json_boolean(streq(json_string(file, "current"), name))},
                            {"url", json_str(json_string(context, "BULKHEAD_URL"))}));
    }
    print_rows(arguments, rows, columns);
    return EXIT_SUCCESS;
}
