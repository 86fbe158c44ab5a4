/* `bulkhead secret`. */
#include "cli/client/secrets.h"
#include "cli/base/output.h"
#include "cli/commands/bindings.h"
#include "cli/commands/commands.h"
#include "cli/commands/policy.h"
#include "cli/commands/sandboxes.h"
#include "cli/commands/secret_input.h"
#include "cli/commands/secret_options.h"
#include "services/common/quantity.h"
#include "services/common/secret.h"

static int secret_url(const Arguments *arguments, const char *name, char **ret, Error *error) {
    if (name && name_check("secret", name, error) < 0)
        return -EINVAL;
    *ret = secret_route(name, arguments->values[OPTION_SCOPE], arguments->values[OPTION_SANDBOX]);
    return 0;
}

/* Setting */

static int pack_definition(const Arguments *arguments, json_object *definition, Error *error) {
    const char *rate = arguments->values[OPTION_RATE];
    const char *expires = arguments->values[OPTION_EXPIRES];
    AUTO_JSON json_object *expiry =
        expires && streq(expires, SECRET_NEVER) ? json_str(SECRET_NEVER) : NULL;
    AUTO_BUFFER Buffer value = {0};
    uint64_t count = 0;

    json_object_object_add(definition, "bindings", json_array());
    /* credd says why a decoy cannot have hosts. */
    if ((!arguments->values[OPTION_DECOY] || arguments->values[OPTION_HOST] ||
         arguments->values[OPTION_SERVICE]) &&
        bindings_pack(arguments, definition, error) < 0)
        return -EINVAL;
    if (rate && parse_count(rate, &count, error) < 0)
        return ERROR_SET(error, ERR_USAGE, "--rate: %s", error->message);
    if ((!expiry && expiry_pack(arguments, &expiry, error) < 0) ||
        (!secret_is_keyless(arguments) && secret_read_value("value", &value, error) < 0) ||
        secret_options_pack(arguments, buffer_text(&value), definition, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *rest = JSON_PACK(
        {"value", value.size ? json_str(buffer_text(&value)) : NULL},
        {"kind", json_str(arguments->values[OPTION_KIND])},
        {"narrow", json_str(arguments->values[OPTION_NARROW_TO])},
        {"decoy", arguments->values[OPTION_DECOY] ? json_boolean(true) : NULL},
        {"projects", json_from_strings(&arguments->all[OPTION_GRANT])},
        {"widen", arguments->values[OPTION_WIDEN] ? json_boolean(true) : NULL},
        {"rate_per_minute", rate ? json_int((int64_t)count) : NULL}, {"expires_at", TAKE(expiry)});
    json_merge(definition, rest);
    return 0;
}

int command_secret_set(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *definition = json_empty();
    AUTO_API Api api = {0};

    if (name_check("secret", name, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        pack_definition(arguments, definition, error) < 0)
        return -EINVAL;
    return secret_store(&api, name, arguments->values[OPTION_SCOPE],
                        arguments->values[OPTION_SANDBOX], definition, error);
}

/* The rest */

int command_secret_rm(const Arguments *arguments, Error *error) {
    AUTO_FREE char *path = NULL;

    int r = secret_url(arguments, arguments->operands.items[0], &path, error);
    return r < 0 ? r : api_call(arguments, &(Request){"DELETE", path}, NULL, error);
}

int command_secret_test(const Arguments *arguments, Error *error) {
    const char *name = arguments->operands.items[0];
    AUTO_JSON json_object *body = JSON_PACK({"path", json_str(arguments->values[OPTION_TRY_PATH])});
    AUTO_FREE char *below = text_format("%s/test", name);
    AUTO_FREE char *path =
        secret_route(below, arguments->values[OPTION_SCOPE], arguments->values[OPTION_SANDBOX]);
    AUTO_JSON json_object *result = NULL;

    if (name_check("secret", name, error) < 0 ||
        api_call(arguments, &(Request){"POST", path, body}, &result, error) < 0)
        return -EINVAL;
    json_object *steps = json_member(result, "steps");
    for (size_t i = 0; steps && i < json_object_array_length(steps); i++)
        print_line("%s", json_object_get_string(json_object_array_get_idx(steps, i)));
    return EXIT_SUCCESS;
}

static json_object *join(json_object *texts, const char *otherwise) {
    AUTO_BUFFER Buffer joined = {0};

    for (size_t i = 0; texts && i < json_object_array_length(texts); i++)
        buffer_printf(&joined, "%s%s", i ? "," : "",
                      json_object_get_string(json_object_array_get_idx(texts, i)));
    return json_str(texts ? buffer_text(&joined) : otherwise);
}

/* Allocated. */
static char *describe_place(json_object *secret, json_object *binding) {
    static const char *const places[] = {"query", "form", "json"};
    const char *kind = json_string(secret, "kind");

    if (streq(kind, KIND_SSH) || streq(kind, KIND_POSTGRES))
        return text_format("(as %s)", json_string(json_member(secret, "options"), "user"));
    if (streq(kind, KIND_AWS) || streq(kind, KIND_CERTIFICATE))
        return text_format("(%s)", kind);
    for (size_t i = 0; i < COUNT(places); i++)
        if (json_member(binding, places[i]))
            return text_format("(%s %s)", places[i], json_string(binding, places[i]));
    return text_format("%s", json_member(binding, "header") ? json_string(binding, "header")
                                                            : SECRET_DEFAULT_HEADER);
}

static json_object *describe_binding(json_object *secret, json_object *binding) {
    AUTO_JSON json_object *branches = join(json_member(binding, "push"), "nothing");
    AUTO_FREE char *git = text_format("git, push %s", json_object_get_string(branches));
    AUTO_FREE char *place = describe_place(secret, binding);
    const char *repository = json_string(binding, "repository");
    AUTO_JSON json_object *commands = join(json_member(binding, "commands"), "");
    AUTO_FREE char *ssh =
        text_format("%s%s%s", *repository ? git : "git",
                    json_member(binding, "commands") ? "," : "", json_object_get_string(commands));
    bool is_ssh = streq(json_string(secret, "kind"), KIND_SSH);

    return JSON_PACK(
        {"host", json_str(json_string(binding, "host"))},
        {"methods", join(json_member(binding, "methods"), is_ssh        ? ssh
                                                          : *repository ? git
                                                                        : "any")},
        {"paths", join(json_member(binding, "paths"), *repository ? repository : "any")},
        {"asks", join(json_member(binding, "ask"), NULL)}, {"header", json_str(place)});
}

/* A row for each binding. */
static void add_rows(json_object *rows, json_object *secret) {
    json_object *bindings = json_member(secret, "bindings");
    size_t count = bindings ? json_object_array_length(bindings) : 0;

    for (size_t i = 0; i == 0 || i < count; i++) {
        json_object *binding = count ? json_object_array_get_idx(bindings, i) : NULL;
        json_object *row =
            binding ? describe_binding(secret, binding)
                    : JSON_PACK({"host",
                                 json_str(json_member(secret, "decoy") ? "(decoy)" : "(unbound)")});
        json_object_object_add(row, "kind", json_str(KIND_HEADER));
        json_merge(row, secret);
        json_object_array_add(rows, row);
    }
}

int command_secret_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"NAME", "name"},
                                     {"SCOPE", "scope"},
                                     {"HOST", "host"},
                                     {"METHODS", "methods"},
                                     {"PATHS", "paths"},
                                     {"HEADER", "header"},
                                     {"RATE", "rate_per_minute"},
                                     {"EXPIRES", "expires_at"},
                                     {"UPDATED", "updated_at"},
                                     {"KIND", "kind"},
                                     {"ASKS", "asks", .is_optional = true},
                                     {"NARROWS", "narrow", .is_optional = true},
                                     {"OWNER", "owner", .is_optional = true},
                                     {0}};
    AUTO_JSON json_object *rows = json_array();
    AUTO_JSON json_object *secrets = json_array();
    AUTO_FREE char *path = NULL;
    AUTO_API Api api = {0};

    if (secret_url(arguments, NULL, &path, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_list(&api, path, "secrets", secrets, error) < 0 ||
        (!strchr(path, '?') && secrets_list_wider(&api, secrets, error) < 0))
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(secrets); i++)
        add_rows(rows, json_object_array_get_idx(secrets, i));
    print_rows(arguments, arguments->values[OPTION_JSON] ? secrets : rows, columns);
    return EXIT_SUCCESS;
}

static int change_attachment(const Arguments *arguments, bool attach, Error *error) {
    AUTO_JSON json_object *body = NULL;

    if (attachment_pack(arguments->operands.items[1], &body, error) < 0)
        return -EINVAL;
    AUTO_FREE char *path = text_format("/secrets/%s", json_string(body, "name"));
    json_object_object_del(body, "name");
    return sandbox_call(
        arguments, &(Request){attach ? "PUT" : "DELETE", path, attach ? body : NULL}, NULL, error);
}

int command_secret_attach(const Arguments *arguments, Error *error) {
    return change_attachment(arguments, true, error);
}

int command_secret_detach(const Arguments *arguments, Error *error) {
    return change_attachment(arguments, false, error);
}
