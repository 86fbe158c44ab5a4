/* `bulkhead share` and `handover`, for a sandbox or a snapshot. */
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"

/* Takes the body. */
static int call(const Arguments *arguments, const char *method, const char *suffix,
                json_object *body, json_object **ret, Error *error) {
    const char *title = arguments->operands.items[0];
    AUTO_FREE char *path = text_format("/snapshots/%s%s", title, suffix);
    AUTO_JSON json_object *owned = body;

    if (!command_is_in_group(arguments->command, "snapshot"))
        return sandbox_call(arguments, &(Request){method, suffix, body}, ret, error);
    return name_check("snapshot", title, error) < 0
               ? -EINVAL
               : api_call(arguments, &(Request){method, path, body}, ret, error);
}

static void warn_of_secrets(json_object *shared) {
    json_object *secrets = json_member(shared, "secrets");

    for (size_t i = 0;
         json_object_is_type(secrets, json_type_array) && i < json_object_array_length(secrets);
         i++) {
        json_object *secret = json_object_array_get_idx(secrets, i);
        if (json_member(secret, "user"))
            say("in this sandbox they can use the secret %s, which is private to %s",
                json_string(secret, "name"), json_string(secret, "user"));
    }
}

int command_share(const Arguments *arguments, Error *error) {
    const Strings *users = &arguments->all[OPTION_WITH];
    size_t count = users->count + (arguments->values[OPTION_WHOLE_PROJECT] != NULL);
    bool adds = !arguments->values[OPTION_REMOVE];

    if (count == 0)
        return ERROR_SET(error, ERR_USAGE, "%s needs --with USER or --project",
                         arguments->command->name);
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON json_object *shared = NULL;
        json_object *body = i < users->count ? JSON_PACK({"user", json_str(users->items[i])})
                                             : JSON_PACK({"project", json_boolean(true)});

        json_object_object_add(body, "shared", json_boolean(adds));
        if (call(arguments, "POST", "/share", body, &shared, error) < 0)
            return -EINVAL;
        if (adds && i + 1 == count)
            warn_of_secrets(shared);
    }
    return EXIT_SUCCESS;
}

int command_handover(const Arguments *arguments, Error *error) {
    const char *owner = arguments->values[OPTION_TO];

    return owner ? call(arguments, "PUT", "/owner", JSON_PACK({"owner", json_str(owner)}), NULL,
                        error)
                 : ERROR_SET(error, ERR_USAGE, "%s needs --to USER", arguments->command->name);
}
