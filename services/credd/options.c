/* The options of each kind of secret. Workers put them into requests as they are. */
#include "services/credd/options.h"

#include "services/common/https_url.h"
#include "services/common/secret.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define TEXT(name, required, most) FIELD_STRING(name, &(const char *){NULL}, required, 1, most)
#define URL(name, required) TEXT(name, required, HTTPS_URL_MAX)
#define REPOSITORIES_MAX 16
#define HOST_KEYS_MAX 8

const char *const options_with_server[] = {"token_url", "api_url", "vault_url", NULL};

static bool has_only(const char *text, const char *letters) {
    return !text[strspn(text, letters)];
}

static int check_letters(json_object *options, const char *name, const char *letters,
                         const char *form, Error *error) {
    return has_only(json_string(options, name), letters)
               ? 0
               : REFUSE(error, "\"%s\" must be %s", name, form);
}

static int check_url(json_object *options, const char *name, Error *error) {
    AUTO_FREE char *what = text_format("\"%s\"", name);

    return json_member(options, name)
               ? https_url_parse(what, json_string(options, name), &(HttpsUrl){0}, error)
               : 0;
}

static const char *text_at(json_object *array, size_t index) {
    json_object *item = json_object_array_get_idx(array, index);

    return json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
}

int options_check_none(json_object *options, Error *error) {
    return json_object_object_length(options) > 0 ? REFUSE(error, "it has no options") : 0;
}

int options_check_aws(json_object *options, Error *error) {
    const char *role = json_string(options, "role_arn");

    if (JSON_UNPACK(options, error, TEXT("access_key_id", !*role, 128),
                    TEXT("role_arn", OPTIONAL, 2048), TEXT("external_id", OPTIONAL, 1224),
                    TEXT("audience", OPTIONAL, 512), URL("token_url", OPTIONAL)) < 0 ||
        check_letters(options, "access_key_id", TAG_LETTERS, "letters and digits", error) < 0)
        return -EINVAL;
    if (*role ? !after_prefix(role, "arn:") : json_object_object_length(options) > 1)
        return REFUSE(error, "\"role_arn\" must be the role to assume, as arn:aws:iam::...");
    return check_url(options, "token_url", error);
}

int options_check_oauth(json_object *options, Error *error) {
    const char *manner = "basic";

    if (JSON_UNPACK(options, error, URL("token_url", REQUIRED), TEXT("client_id", REQUIRED, 512),
                    TEXT("scope", OPTIONAL, 2048), TEXT("audience", OPTIONAL, 512),
                    FIELD_STRING("client_auth", &manner, OPTIONAL, 1, 64)) < 0)
        return -EINVAL;
    return streq(manner, "basic") || streq(manner, "post")
               ? check_url(options, "token_url", error)
               : REFUSE(error, "\"client_auth\" must be basic or post");
}

/* GitHub is told only the names, so a second owner's would stand for the first's repositories. */
static int check_repositories(json_object *repositories, Error *error) {
    const char *first = text_at(repositories, 0);

    for (size_t i = 0; i < json_object_array_length(repositories); i++) {
        const char *path = text_at(repositories, i);
        size_t owner = strspn(path, TAG_LETTERS);
        if (owner == 0 || path[owner] != '/' || !path[owner + 1] ||
            !has_only(path + owner + 1, TAG_LETTERS) || strncasecmp(path, first, owner + 1) != 0)
            return REFUSE(error, "each repository must be OWNER/NAME, all with the same owner");
    }
    return 0;
}

int options_check_github(json_object *options, Error *error) {
    json_object *repositories = NULL;
    json_object *permissions = NULL;

    if (JSON_UNPACK(options, error, TEXT("app_id", REQUIRED, 64),
                    TEXT("installation", REQUIRED, 20), URL("api_url", OPTIONAL),
                    FIELD_ARRAY("repositories", &repositories, REQUIRED, 1, REPOSITORIES_MAX),
                    FIELD_OBJECT("permissions", &permissions, OPTIONAL, 1, 32)) < 0 ||
        check_letters(options, "installation", "0123456789", "a number", error) < 0 ||
        check_repositories(repositories, error) < 0)
        return -EINVAL;
    json_object_object_foreach (permissions ? permissions : options, name, level) {
        const char *text = json_object_get_string(level);
        if (permissions &&
            !(text && (streq(text, "read") || streq(text, "write") || streq(text, "admin"))))
            return REFUSE(error, "the permission %.64s must be read, write or admin", name);
    }
    return check_url(options, "api_url", error);
}

int options_check_gcp(json_object *options, Error *error) {
    if (JSON_UNPACK(options, error, URL("token_url", OPTIONAL), TEXT("scope", OPTIONAL, 2048),
                    TEXT("audience", OPTIONAL, 512)) < 0)
        return -EINVAL;
    return json_member(options, "scope") && json_member(options, "audience")
               ? REFUSE(error, "an access token has a scope, and an ID token an audience; give one")
               : check_url(options, "token_url", error);
}

int options_check_identity(json_object *options, Error *error) {
    return JSON_UNPACK(options, error, TEXT("audience", REQUIRED, 512));
}

int options_check_ssh(json_object *options, Error *error) {
    json_object *keys = NULL;

    if (JSON_UNPACK(options, error, TEXT("user", REQUIRED, 256),
                    FIELD_ARRAY("host_keys", &keys, REQUIRED, 1, HOST_KEYS_MAX)) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(keys); i++)
        if (!after_prefix(text_at(keys, i), "SHA256:") && !strstr(text_at(keys, i), " AAAA"))
            return REFUSE(error, "a host key must be a line as ssh-keyscan prints it, such as "
                                 "\"ssh-ed25519 AAAA...\", or a fingerprint, \"SHA256:...\"");
    return 0;
}

int options_check_postgres(json_object *options, Error *error) {
    return JSON_UNPACK(options, error, TEXT("user", REQUIRED, 63), TEXT("database", OPTIONAL, 63));
}

int options_check_vault(json_object *options, Error *error) {
    const char *path = after_prefix(json_string(options, "from"), FROM_VAULT);
    size_t length = path ? strspn(path, TAG_LETTERS "/") : 0;

    if (JSON_UNPACK(options, error, TEXT("from", REQUIRED, 512), URL("vault_url", REQUIRED)) < 0)
        return -EINVAL;
    if (length == 0 || *path == '/' || path[length] != '#' || !path[length + 1])
        return REFUSE(error, "\"from\" must be " FROM_VAULT "PATH#FIELD, as in " FROM_VAULT
                             "secret/app#token");
    return check_url(options, "vault_url", error);
}
