/* `bulkhead template` and `bulkhead volume`: listing, tagging and deleting. */
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"

/* The path of /KINDs/NAME, once the name is known to be safe in a URL. */
static int path_of(const char *kind, const char *name, size_t length, char **ret, Error *error) {
    AUTO_FREE char *bare = must(strndup(name, length));

    int r = name_check(kind, bare, error);
    if (r >= 0)
        *ret = text_format("/%ss/%s", kind, bare);
    return r;
}

static int list(const Arguments *arguments, const char *path, const char *member,
                const Column *columns, Error *error) {
    AUTO_JSON json_object *page = NULL;

    int r = api_call(arguments, &(Request){"GET", path}, &page, error);
    if (r >= 0)
        print_rows(arguments, json_member(page, member), columns);
    return r;
}

int command_template_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"NAME", "name"},
                                     {"VERSION", "version"},
                                     {"TAGS", "tags"},
                                     {"CPUS", "cpus"},
                                     {"MEMORY", "memory_mib", true},
                                     {"CREATED", "created_at"},
                                     {0}};
    const char *name = arguments->operands.count ? arguments->operands.items[0] : NULL;
    AUTO_FREE char *path = NULL;

    if (name && path_of("template", name, strlen(name), &path, error) < 0)
        return -EINVAL;
    return list(arguments, path ? path : "/templates", "versions", columns, error);
}

int command_template_builds(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"ID", "id"},         {"TEMPLATE", "template"},
                                     {"STATE", "state"},   {"CREATED", "created_at"},
                                     {"REASON", "reason"}, {0}};
    AUTO_FREE char *path = must(strdup("/builds"));

    query_add(&path, "template", arguments->operands.count ? arguments->operands.items[0] : NULL);
    return list(arguments, path, "builds", columns, error);
}

static int call_on_tag(const Arguments *arguments, const char *name, const char *tag,
                       const Request *request, Error *error) {
    AUTO_FREE char *template = NULL;

    if (path_of("template", name, strcspn(name, ":"), &template, error) < 0)
        return -EINVAL;
    if (!*tag || *tag == '.' || tag[strspn(tag, TAG_LETTERS)])
        return ERROR_SET(error, ERR_USAGE,
                         "the tag \"%.80s\" may have letters, digits, dots, dashes and underscores",
                         tag);
    AUTO_FREE char *path = text_format("%s/tags/%s", template, tag);
    return api_call(arguments, &(Request){request->method, path, request->body}, NULL, error);
}

int command_template_tag(const Arguments *arguments, Error *error) {
    const char *source = arguments->operands.items[0];
    AUTO_JSON json_object *body =
        JSON_PACK({"version", json_str(strchr(source, ':') ? strchr(source, ':') + 1 : NULL)});

    return call_on_tag(arguments, source, arguments->operands.items[1],
                       &(Request){"PUT", NULL, body}, error);
}

static int remove_one(const Arguments *arguments, const char *kind, const char *name,
                      Error *error) {
    AUTO_FREE char *path = NULL;

    if (streq(kind, "template") && strchr(name, ':'))
        return call_on_tag(arguments, name, strchr(name, ':') + 1, &(Request){"DELETE"}, error);
    int r = path_of(kind, name, strlen(name), &path, error);
    return r < 0 ? r : api_call(arguments, &(Request){"DELETE", path}, NULL, error);
}

static int remove_each(const Arguments *arguments, const char *kind, Error *error) {
    int status = EXIT_SUCCESS;

    for (size_t i = 0; i < arguments->operands.count; i++)
        if (remove_one(arguments, kind, arguments->operands.items[i], error) < 0) {
            say("%s", error->message);
            status = EXIT_FAILURE;
        }
    return status;
}

int command_template_rm(const Arguments *arguments, Error *error) {
    return remove_each(arguments, "template", error);
}

int command_volume_create(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *volume = JSON_PACK({"name", json_str(arguments->operands.items[0])});

    int r = option_values_add(arguments, volume, error);
    return r < 0 ? r : api_call(arguments, &(Request){"POST", "/volumes", volume}, NULL, error);
}

int command_volume_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"NAME", "name"},
                                     {"SIZE", "size_mib", true},
                                     {"CREATED", "created_at"},
                                     {"SANDBOXES", "sandboxes"},
                                     {0}};

    return list(arguments, "/volumes", "volumes", columns, error);
}

/* Without a profile, it lifts the volume's marks. */
int command_volume_narrow(const Arguments *arguments, Error *error) {
    char *const *words = arguments->operands.items;
    AUTO_FREE char *path = text_format("/volumes/%s/narrowing", words[0]);
    AUTO_JSON json_object *body = words[1] ? JSON_PACK({"profile", json_str(words[1])}) : NULL;

    int r = name_check("volume", words[0], error);
    return r < 0
               ? r
               : api_call(arguments, &(Request){body ? "PUT" : "DELETE", path, body}, NULL, error);
}

int command_volume_rm(const Arguments *arguments, Error *error) {
    return remove_each(arguments, "volume", error);
}
