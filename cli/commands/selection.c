/* Which sandboxes a command line means. */
#include "cli/commands/selection.h"

#include "cli/base/terminal.h"
#include "cli/client/root_key.h"
#include "cli/commands/sandboxes.h"

static const Option sandbox_options[] = {OPTION_SANDBOX, OPTION_FROM_SANDBOX};

static const char *synopsis_of(const Arguments *arguments) {
    return arguments->command && arguments->command->synopsis ? arguments->command->synopsis : "";
}

void selection_shorten(Arguments *arguments) {
    const char *synopsis = synopsis_of(arguments);
    char *host = arguments->values[OPTION_STDIO] && arguments->operands.count > 0
                     ? strrchr(arguments->operands.items[0], '.')
                     : NULL;

    if (host && streq(host, SSH_DOMAIN))
        *host = '\0';
    for (size_t i = 0; i < arguments->operands.count; i++) {
        char *operand = arguments->operands.items[i];
        if (after_prefix(synopsis, "[ID:]")
                ? long_id_token(operand) && operand[LONG_ID_LENGTH] == ':'
                : after_prefix(synopsis, i == 0 ? "ID" : "ID...") != NULL)
            id_shorten(operand);
    }
    for (size_t i = 0; i < COUNT(sandbox_options); i++) {
        const Strings *given = &arguments->all[sandbox_options[i]];
        if (given->count > 0)
            id_shorten(given->items[given->count - 1]);
    }
}

static int resolve(const Arguments *arguments, const char *text, char id[static ID_SIZE],
                   Error *error) {
    AUTO_API Api api = {0};

    if (!id_is_valid(text) && api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    return sandbox_resolve(&api, text, id, error);
}

int selection_resolve(Arguments *arguments, Error *error) {
    const char *synopsis = synopsis_of(arguments);
    char id[ID_SIZE];

    if (after_prefix(synopsis, "ID") && !after_prefix(synopsis, "ID...") &&
        !(arguments->command->by_label && arguments->values[OPTION_LABEL])) {
        if (resolve(arguments, arguments->operands.items[0], id, error) < 0)
            return -EINVAL;
        free(arguments->operands.items[0]);
        arguments->operands.items[0] = must(strdup(id));
    }
    for (size_t i = 0; i < COUNT(sandbox_options); i++) {
        const char *given = arguments->values[sandbox_options[i]];
        if (given && resolve(arguments, given, id, error) < 0)
            return -EINVAL;
        if (given)
            arguments_add(arguments, sandbox_options[i], id);
    }
    return 0;
}

static int find_labelled(const Arguments *arguments, Strings *ids, Error *error) {
    AUTO_JSON json_object *labels = json_empty();
    AUTO_JSON json_object *found = json_array();
    AUTO_API Api api = {0};

    if (pairs_add(&arguments->all[OPTION_LABEL], "--label", labels, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        sandboxes_find(&api, labels, NULL, NULL, found, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(found); i++)
        STRINGS_ADD(ids, json_string(json_object_array_get_idx(found, i), "id"));
    if (ids->count == 0 && arguments->command->runs_command)
        return ERROR_SET(error, ERR_NOT_FOUND, "no sandbox has those labels");
    if (ids->count == 0)
        say("no sandbox has those labels");
    return 0;
}

int selection_each(const Arguments *arguments, SandboxAction action, Error *error) {
    bool by_label = arguments->values[OPTION_LABEL];
    AUTO_STRINGS Strings labelled = {0};
    const Strings *given = by_label ? &labelled : &arguments->operands;
    int status = EXIT_SUCCESS;
    char id[ID_SIZE];

    if (by_label && find_labelled(arguments, &labelled, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < given->count && !interrupted; i++) {
        AUTO_API Api api = {0};

        root_select_sandbox(given->items[i]);
        if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
            return -EINVAL;
        int r = sandbox_resolve(&api, given->items[i], id, error);
        r = r < 0 ? r : action(&api, id, arguments, error);
        if (r < 0)
            say("%s", error->message);
        status = r > 0                              ? r
                 : r == 0                           ? status
                 : arguments->command->runs_command ? EXIT_OWN_FAILURE
                                                    : EXIT_FAILURE;
    }
    return status;
}
