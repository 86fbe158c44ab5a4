/* `bulkhead sink`. */
#include "cli/base/output.h"
#include "cli/client/secrets.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/commands/secret_input.h"
#include "cli/work/project_file.h"
#include "services/common/sink.h"

static int sink_route(const Arguments *arguments, const char *below, char **ret, Error *error) {
    if (name_check("sink", arguments->operands.items[0], error) < 0)
        return -EINVAL;
    *ret = text_format("/sinks/%s%s", arguments->operands.items[0], below);
    return 0;
}

/* Adding */

static int take_from_file(const char *path, const char *name, json_object *definition,
                          Error *error) {
    CLEANUP(project_file_done) ProjectFile file = {0};

    if (project_file_read(path, &file, error) < 0)
        return -EINVAL;
    json_merge(definition, json_member(file.sinks, name));
    return json_member(file.sinks, name)
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s has no sink \"%s\"", path, name);
}

static json_object *split_kinds(const Strings *given) {
    AUTO_STRINGS Strings kinds = {0};

    for (size_t i = 0; i < given->count; i++) {
        AUTO_FREE char *copy = must(strdup(given->items[i]));
        for (char *rest = copy, *kind; (kind = strsep(&rest, ", "));)
            if (*kind)
                STRINGS_ADD(&kinds, kind);
    }
    return json_from_strings(&kinds);
}

static int pack_definition(const Arguments *arguments, json_object *definition, Error *error) {
    const char *const *values = arguments->values;
    const Strings *operands = &arguments->operands;
    AUTO_BUFFER Buffer token = {0};
    AUTO_FREE char *since = NULL;

    if (!values[OPTION_SINK_FILE] && operands->count < 2)
        return ERROR_SET(error, ERR_USAGE, "give its type: webhook, otlp, syslog or chat");
    if (time_pack(arguments, OPTION_SINCE, &since, error) < 0 ||
        (values[OPTION_SINK_FILE] &&
         take_from_file(values[OPTION_SINK_FILE], operands->items[0], definition, error) < 0))
        return -EINVAL;
    AUTO_JSON json_object *given =
        JSON_PACK({"type", json_str(operands->count > 1 ? operands->items[1] : NULL)},
                  {"url", json_str(operands->count > 2 ? operands->items[2] : NULL)},
                  {"format", json_str(values[OPTION_SINK_FORMAT])},
                  {"kinds", split_kinds(&arguments->all[OPTION_SINK_KINDS])},
                  {"header", json_str(values[OPTION_SINK_HEADER])}, {"since", json_str(since)});
    json_merge(definition, given);

    const char *type = json_string(definition, "type");
    bool is_chat = streq(type, SINK_CHAT);
    if (is_chat && json_member(definition, "url"))
        return ERROR_SET(error, ERR_USAGE,
                         "a chat's URL is a secret, so give it on standard input");
    if (!is_chat && !streq(type, SINK_WEBHOOK) && !values[OPTION_SINK_TOKEN] &&
        !json_member(definition, "header"))
        return 0;
    if (secret_read_value(is_chat ? "URL" : "token", &token, error) < 0)
        return -EINVAL;
    json_object_object_add(definition, "token", json_str(buffer_text(&token)));
    return 0;
}

int command_sink_add(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *definition = json_empty();
    AUTO_JSON json_object *sealed = NULL;
    AUTO_JSON json_object *sink = NULL;
    AUTO_FREE char *path = NULL;
    AUTO_API Api api = {0};

    if (sink_route(arguments, "", &path, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        pack_definition(arguments, definition, error) < 0 ||
        (json_member(definition, "token") &&
         sink_seal(&api, name, definition, &sealed, error) < 0) ||
        api_request(&api, &(Request){"PUT", path, sealed ? sealed : definition}, &sink, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_JSON])
        print_json(sink);
    else
        print_line("%s sends to %s; `bulkhead sink test %s` tries that", name,
                   json_string(sink, "url"), name);
    return EXIT_SUCCESS;
}

/* The rest */

int command_sink_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"NAME", "name"},
                                     {"TYPE", "type"},
                                     {"URL", "url"},
                                     {"FORMAT", "format"},
                                     {"DELIVERED", "delivered"},
                                     {"REJECTED", "rejected", .is_optional = true},
                                     {"LAST", "delivered_at"},
                                     {"FAILURE", "failure", .is_optional = true},
                                     {0}};
    AUTO_JSON json_object *answer = NULL;

    if (api_call(arguments, &(Request){"GET", "/sinks"}, &answer, error) < 0)
        return -EIO;
    print_rows(arguments, json_member(answer, "sinks"), columns);
    return EXIT_SUCCESS;
}

int command_sink_test(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = NULL;

    if (sink_route(arguments, "/test", &path, error) < 0 ||
        api_call(arguments, &(Request){"POST", path}, NULL, error) < 0)
        return -EINVAL;
    print_line("the server has taken a test record");
    return EXIT_SUCCESS;
}

int command_sink_rm(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = NULL;

    int r = sink_route(arguments, "", &path, error);
    return r < 0 ? r : api_call(arguments, &(Request){"DELETE", path}, NULL, error);
}
