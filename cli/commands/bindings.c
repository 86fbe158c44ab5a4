/* A secret's bindings. The client makes them, since they are sealed with the value. */
#include "cli/commands/bindings.h"

#include "cli/base/output.h"
#include "services/common/buffer.h"
#include "services/common/files.h"
#include "services/common/https_url.h"
#include "services/common/secret.h"

#define OWN_SERVICES "/etc/bulkhead/services.json"

extern const char *const known_services[];

/* Services */

static int add_own_services(json_object *services, Error *error) {
    const char *named = getenv("BULKHEAD_SERVICES");
    const char *path = named && *named ? named : OWN_SERVICES;
    AUTO_JSON json_object *own = NULL;
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    int r = file_read(AT_FDCWD, path, &text, &size);
    if (r < 0)
        return r == -ENOENT && path != named ? 0 : ERROR_ERRNO(error, r, "cannot read %s", path);
    if (json_parse_object(text + text_bom_size(text), size - text_bom_size(text), &own, error) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s: %s", path, error->message);
    json_merge(services, own);
    return 0;
}

static int check_service(const char *name, json_object *service, Error *error) {
    json_object *bindings = NULL;
    json_object *other = NULL;

    if (!json_object_is_type(service, json_type_object))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the service %s must be an object", name);
    if (JSON_UNPACK(service, error, FIELD_ARRAY("bindings", &bindings, OPTIONAL, 0, 16),
                    FIELD_OBJECT("git", &other, OPTIONAL, 0, 8),
                    FIELD_ARRAY("variables", &other, OPTIONAL, 1, 8),
                    FIELD_ARRAY("remove", &other, OPTIONAL, 1, 16)) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the service %s: %s", name, error->message);
    for (size_t i = 0; bindings && i < json_object_array_length(bindings); i++)
        if (!json_object_is_type(json_object_array_get_idx(bindings, i), json_type_object))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "each binding of the service %s must be an object", name);
    return 0;
}

static int find_service(const char *name, json_object **ret, Error *error) {
    AUTO_JSON json_object *services = must(json_tokener_parse(known_services[0]));
    AUTO_BUFFER Buffer names = {0};

    if (add_own_services(services, error) < 0)
        return -EINVAL;
    if (json_member(services, name)) {
        *ret = json_object_get(json_member(services, name));
        return check_service(name, *ret, error);
    }
    json_object_object_foreach (services, each, service)
        if (service)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", each);
    return ERROR_SET(error, ERR_USAGE, "there is no service \"%s\"; there are %s", name,
                     buffer_text(&names));
}

/* Returns what the bindings begin as. Only git's own can be held to a repository. */
static json_object *models_of(json_object *service, bool for_git) {
    json_object *bindings = for_git ? NULL : json_member(service, "bindings");
    json_object *models = json_array();

    for (size_t i = 0; bindings && i < json_object_array_length(bindings); i++)
        json_object_array_add(models, json_object_get(json_object_array_get_idx(bindings, i)));
    if (json_member(service, "git"))
        json_object_array_add(models, json_object_get(json_member(service, "git")));
    if (!service)
        json_object_array_add(models, json_empty());
    return models;
}

/* Bindings */

static json_object *pack_options(const Arguments *arguments) {
    const char *const *values = arguments->values;

    return JSON_PACK(
        {"methods", json_from_strings(&arguments->all[OPTION_METHOD])},
        {"paths", json_from_strings(&arguments->all[OPTION_PATH])},
        {"query", json_str(values[OPTION_QUERY])}, {"form", json_str(values[OPTION_FORM])},
        {"json", json_str(values[OPTION_JSON_FIELD])},
        {"only_placeholder", values[OPTION_ONLY_PLACEHOLDER] ? json_boolean(true) : NULL},
        {"ask", json_from_strings(&arguments->all[OPTION_ASK_USE])},
        {"push", json_from_strings(&arguments->all[OPTION_PUSH])},
        {"commands", json_from_strings(&arguments->all[OPTION_COMMAND])});
}

/* One for each repository, if there are any. */
static void add_binding(json_object *bindings, json_object *binding, const Strings *repositories) {
    for (size_t i = 0; i == 0 || i < repositories->count; i++) {
        json_object *copy = json_empty();
        json_merge(copy, binding);
        if (repositories->count > 0)
            json_object_object_add(copy, "repository", json_str(repositories->items[i]));
        json_object_array_add(bindings, copy);
    }
}

static int add_model(const Arguments *arguments, json_object *service, json_object *model,
                     json_object *bindings, Error *error) {
    const Strings *hosts = &arguments->all[OPTION_HOST];
    const Strings *headers = &arguments->all[OPTION_HEADER];
    AUTO_JSON json_object *options = pack_options(arguments);
    AUTO_JSON json_object *binding = json_empty();

    JSON_COPY(binding, service, "remove");
    json_merge(binding, model);
    json_merge(binding, options);
    if (hosts->count == 0 && !json_member(model, "host"))
        return ERROR_SET(error, ERR_USAGE, "%s",
                         service ? "that service is at many hosts, so name yours with --host"
                                 : "secret set needs --host or --service; with only --host, a "
                                   "secret that exists keeps its methods, paths and header there");
    for (size_t i = 0; i == 0 || i < hosts->count; i++) {
        if (hosts->count > 0)
            json_object_object_add(binding, "host", json_str(hosts->items[i]));
        if (headers->count > 0)
            json_object_object_add(binding, "header", json_str(headers->items[i % headers->count]));
        add_binding(bindings, binding, &arguments->all[OPTION_REPOSITORY]);
    }
    return 0;
}

/* A GitHub App */

/* Each repository's path, between each prefix and suffix. */
static json_object *paths_of(const Strings *repositories, const char *prefix,
                             const char *const suffixes[static 2]) {
    json_object *paths = json_array();

    for (size_t i = 0; i < 2 * repositories->count; i++) {
        AUTO_FREE char *path =
            text_format("%s/%s%s", prefix, repositories->items[i / 2], suffixes[i % 2]);
        json_object_array_add(paths, json_str(path));
    }
    return paths;
}

static json_object *one(const char *text) {
    json_object *array = json_array();

    json_object_array_add(array, json_str(text));
    return array;
}

/* The API could move any ref. So beside --push it only reads, and opens pull requests and issues.
 */
static void add_api(const Arguments *arguments, const HttpsUrl *url, json_object *bindings) {
    AUTO_FREE char *repos = https_url_below(url, "/repos");
    bool limited = arguments->values[OPTION_PUSH];

    json_object_array_add(bindings, JSON_PACK({"host", json_str(url->endpoint.authority)},
                                              {"methods", limited ? one("GET") : NULL}));
    if (limited)
        json_object_array_add(
            bindings,
            JSON_PACK({"host", json_str(url->endpoint.authority)}, {"methods", one("POST")},
                      {"paths", paths_of(&arguments->all[OPTION_REPOSITORY], repos,
                                         (const char *const[]){"/pulls", "/issues"})}));
}

/* git is at github.com for api.github.com, and otherwise shares its host with the API. */
static int add_app(const Arguments *arguments, json_object *bindings, Error *error) {
    const char *const *values = arguments->values;
    const Strings *repositories = &arguments->all[OPTION_REPOSITORY];
    HttpsUrl url;

    if (values[OPTION_HEADER] || values[OPTION_METHOD] || values[OPTION_PATH] ||
        values[OPTION_SERVICE])
        return ERROR_SET(error, ERR_USAGE,
                         "a github-app is bound to its API and to git, so it takes no --header, "
                         "--method, --path or --service; narrow it with --permission or --push");
    if (https_url_parse("--api-url",
                        values[OPTION_API_URL] ? values[OPTION_API_URL] : GITHUB_API_URL, &url,
                        error) < 0)
        return -EINVAL;
    const char *parent = after_prefix(url.endpoint.authority, "api.");
    const char *host = values[OPTION_HOST]             ? values[OPTION_HOST]
                       : parent && strchr(parent, '.') ? parent
                                                       : url.endpoint.authority;
    AUTO_JSON json_object *git = JSON_PACK(
        {"host", json_str(host)}, {"header", json_str("Authorization: Basic x-access-token:{}")},
        {"push", json_from_strings(&arguments->all[OPTION_PUSH])},
        {"paths", !values[OPTION_PUSH] && streq(host, url.endpoint.authority)
                      ? paths_of(repositories, "", (const char *const[]){"/", ".git/"})
                      : NULL});
    add_binding(bindings, git, values[OPTION_PUSH] ? repositories : &(Strings){0});
    add_api(arguments, &url, bindings);
    for (size_t i = 0; values[OPTION_ASK_USE] && i < json_object_array_length(bindings); i++)
        json_object_object_add(json_object_array_get_idx(bindings, i), "ask",
                               json_from_strings(&arguments->all[OPTION_ASK_USE]));
    return 0;
}

/* Any secret */

int bindings_pack(const Arguments *arguments, json_object *definition, Error *error) {
    const char *name = arguments->values[OPTION_SERVICE];
    size_t headers = arguments->all[OPTION_HEADER].count;
    AUTO_JSON json_object *bindings = json_array();
    AUTO_JSON json_object *service = NULL;

    if (arguments->values[OPTION_KIND] && streq(arguments->values[OPTION_KIND], KIND_GITHUB_APP)) {
        json_object_object_add(definition, "bindings", json_object_get(bindings));
        return arguments->values[OPTION_REPOSITORY]
                   ? add_app(arguments, bindings, error)
                   : ERROR_SET(error, ERR_USAGE, "a github-app needs --repository OWNER/NAME");
    }
    if (headers > 1 && headers != arguments->all[OPTION_HOST].count)
        return ERROR_SET(error, ERR_USAGE, "give one --header for all hosts, or one for each");
    if (name && find_service(name, &service, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *models = models_of(service, arguments->values[OPTION_REPOSITORY]);
    if (json_object_array_length(models) == 0)
        return ERROR_SET(error, ERR_USAGE, "the service %s has no %s", name,
                         arguments->values[OPTION_REPOSITORY] ? "repositories" : "bindings");
    for (size_t i = 0; i < json_object_array_length(models); i++)
        if (add_model(arguments, service, json_object_array_get_idx(models, i), bindings, error) <
            0)
            return -EINVAL;
    json_object_object_add(definition, "bindings", TAKE(bindings));
    JSON_COPY(definition, service, "variables");
    return 0;
}
