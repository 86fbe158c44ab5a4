/* The options of a secret's kind. credd says which kind has which. */
#include "cli/commands/secret_options.h"

#include "cli/base/output.h"
#include "services/common/buffer.h"
#include "services/common/client_certificate.h"
#include "services/common/secret.h"

static bool has_kind(const Arguments *arguments, const char *kind) {
    return arguments->values[OPTION_KIND] && streq(arguments->values[OPTION_KIND], kind);
}

bool secret_is_keyless(const Arguments *arguments) {
    return has_kind(arguments, KIND_IDENTITY) ||
           (has_kind(arguments, KIND_AWS) && arguments->values[OPTION_ROLE_ARN] &&
            !arguments->values[OPTION_ACCESS_KEY_ID]);
}

static json_object *pack_scope(const Strings *scopes) {
    AUTO_BUFFER Buffer text = {0};

    for (size_t i = 0; i < scopes->count; i++)
        buffer_printf(&text, "%s%s", i ? " " : "", scopes->items[i]);
    return scopes->count ? json_str(buffer_text(&text)) : NULL;
}

/* One option may hold all that ssh-keyscan has printed. */
static json_object *pack_host_keys(const Strings *given) {
    AUTO_STRINGS Strings lines = {0};

    for (size_t i = 0; i < given->count; i++) {
        AUTO_FREE char *copy = must(strdup(given->items[i]));
        for (char *rest = copy + text_bom_size(copy), *line; (line = strsep(&rest, "\r\n"));)
            if (*line && *line != '#')
                STRINGS_ADD(&lines, line);
    }
    return json_from_strings(&lines);
}

static int add_permissions(const Strings *given, json_object *options, Error *error) {
    if (given->count > 0)
        json_object_object_add(options, "permissions", json_empty());
    for (size_t i = 0; i < given->count; i++) {
        AUTO_FREE char *name = must(strndup(given->items[i], strcspn(given->items[i], "=:")));
        const char *level = given->items[i] + strlen(name);
        if (!*name || !*level)
            return ERROR_SET(error, ERR_USAGE, "--permission is NAME=LEVEL, as in contents=write");
        json_object_object_add(json_member(options, "permissions"), name, json_str(level + 1));
    }
    return 0;
}

/* credd's parent parses no value, and so does not know which server this one names. */
static int read_account(const char *value, json_object *options, Error *error) {
    AUTO_JSON json_object *account = NULL;

    if (json_parse_bounded(value, strlen(value), &account, error) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the value must be the JSON file of a service account's key");
    const char *url = json_string(account, "token_uri");
    if (!json_member(options, "token_url") && *url && !streq(url, GOOGLE_TOKEN_URL))
        json_object_object_add(options, "token_url", json_str(url));
    return 0;
}

static int read_value(const Arguments *arguments, const char *value, json_object *options,
                      Error *error) {
    CLEANUP(client_certificate_done) ClientCertificate certificate = {0};

    if (arguments->values[OPTION_FROM])
        return 0;
    return has_kind(arguments, KIND_CERTIFICATE)
               ? client_certificate_parse(value, &certificate, error)
           : has_kind(arguments, KIND_GCP) ? read_account(value, options, error)
                                           : 0;
}

int secret_options_pack(const Arguments *arguments, const char *value, json_object *definition,
                        Error *error) {
    const char *const *values = arguments->values;
    const char *vault = values[OPTION_VAULT_URL] || !values[OPTION_FROM] ? values[OPTION_VAULT_URL]
                                                                         : getenv("VAULT_ADDR");
    AUTO_JSON json_object *options = JSON_PACK(
        {"access_key_id", json_str(values[OPTION_ACCESS_KEY_ID])},
        {"role_arn", json_str(values[OPTION_ROLE_ARN])},
        {"external_id", json_str(values[OPTION_EXTERNAL_ID])},
        {"token_url", json_str(values[OPTION_TOKEN_URL])},
        {"client_id", json_str(values[OPTION_CLIENT_ID])},
        {"client_auth", json_str(values[OPTION_CLIENT_AUTH])},
        {"scope", pack_scope(&arguments->all[OPTION_OAUTH_SCOPE])},
        {"audience", json_str(values[OPTION_AUDIENCE])},
        {"app_id", json_str(values[OPTION_APP_ID])},
        {"installation", json_str(values[OPTION_INSTALLATION])},
        {"api_url", json_str(values[OPTION_API_URL])},
        {"repositories", has_kind(arguments, KIND_GITHUB_APP)
                             ? json_from_strings(&arguments->all[OPTION_REPOSITORY])
                             : NULL},
        {"user", json_str(values[OPTION_LOGIN])}, {"database", json_str(values[OPTION_DATABASE])},
        {"host_keys", pack_host_keys(&arguments->all[OPTION_HOST_KEY])},
        {"from", json_str(values[OPTION_FROM])}, {"vault_url", json_str(vault)});

    if (values[OPTION_FROM] && !vault)
        return ERROR_SET(error, ERR_USAGE, "--from needs --vault-url, or the variable VAULT_ADDR");
    if (add_permissions(&arguments->all[OPTION_PERMISSION], options, error) < 0 ||
        read_value(arguments, value, options, error) < 0)
        return -EINVAL;
    if (json_object_object_length(options) > 0)
        json_object_object_add(definition, "options", TAKE(options));
    return 0;
}
