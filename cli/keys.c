/* `bulkhead key` and `bulkhead env`, which are for root on the host. */
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "services/common/id.h"

/* Takes the parameters. */
static int call(const Arguments *arguments, const char *method, json_object *params,
                json_object **ret, Error *error) {
    AUTO_JSON json_object *owned = params;
    Installation installation;

    if (geteuid() != 0)
        return ERROR_SET(error, "unauthenticated", NEEDS_ROOT);
    if (installation_find(arguments->values[OPTION_STATE_DIR], &installation, error) < 0)
        return -EINVAL;
    return installation_call(&installation, method, TAKE(owned), NULL, 60 * SEC, ret, error);
}

int command_key_create(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    const char *project = arguments->values[OPTION_PROJECT];
    const char *organisation = arguments->values[OPTION_ORGANISATION];
    AUTO_JSON json_object *key = NULL;

    if (name_check("key", name, error) < 0 ||
        (project && name_check("project", project, error) < 0) ||
        (organisation && name_check("organisation", organisation, error) < 0) ||
        call(arguments, "key.create",
             JSON_PACK({"name", json_str(name)}, {"project", json_str(project)},
                       {"organisation", json_str(organisation)}),
             &key, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_JSON])
        print_json(key);
    else
        puts(json_string(key, "key"));
    return EXIT_SUCCESS;
}

int command_key_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"ID", "id"},
        {"NAME", "name"},
        {"ORGANISATION", "organisation"},
        {"PROJECT", "project"},
        {"PREFIX", "prefix"},
        {"CREATED", "created_at"},
        {0},
    };
    AUTO_JSON json_object *keys = json_array();
    char after[ID_SIZE] = "";

    do {
        AUTO_JSON json_object *page = NULL;

        if (call(arguments, "key.list", JSON_PACK({"after", json_str(*after ? after : NULL)}),
                 &page, error) < 0)
            return -EINVAL;
        json_array_extend(keys, json_member(page, "keys"));
        TEXT_COPY(after, json_string(page, "next"));
    } while (*after);

    if (arguments->values[OPTION_JSON])
        print_json(keys);
    else
        print_table(keys, columns);
    return EXIT_SUCCESS;
}

int command_key_revoke(const Arguments *arguments, Error *error) {
    const char *id = arguments->operands.items[0];

    /* The operand is not repeated, since it may be the key itself. */
    if (!id_is_valid(id))
        return ERROR_SET(error, "not_found",
                         "that is not a key's id; `bulkhead key ls` lists them");
    if (call(arguments, "key.revoke", JSON_PACK({"id", json_str(id)}), NULL, error) < 0)
        return -EINVAL;
    return EXIT_SUCCESS;
}

static void print_export(const char *name, const char *value) {
    printf("export %s='", name);
    for (; *value; value++)
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    puts("'");
}

int command_env(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};

    /* The request replaces a key that has been revoked. */
    if (api_open_local(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_request(&api, &(Request){"GET", "/project"}, NULL, error) < 0)
        return -EINVAL;
    print_export("BULKHEAD_URL", api.url);
    print_export("BULKHEAD_API_KEY", api.key);
    return EXIT_SUCCESS;
}
