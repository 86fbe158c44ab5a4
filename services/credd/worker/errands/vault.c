/* Reads one field of a secret from OpenBao or Vault. The value is the token to read it with. */
#include "services/common/secret.h"
#include "services/credd/worker/errands/errand.h"

static const char *cause_of(int status) {
    switch (status) {
    case 403:
        return "its token has expired, is wrong, or may not read that path";
    case 404:
        return "it has nothing at that path";
    case 503:
        return "it is sealed, or is not ready";
    default:
        return NULL;
    }
}

static int get(Errand *errand, const char *prefix, const char *path, Error *error) {
    AUTO_FREE char *below = text_format("/v1/%s%s", prefix, path);
    AUTO_FREE char *target = https_url_below(&errand->url, below);
    AUTO_FREE char *fields = text_format("X-Vault-Token: %s\r\n", errand->value);

    return errand_ask(errand, &(ErrandRequest){"GET", target, fields}, error);
}

/* Version 2 of the key-value engine has "data/" after its mount, which `vault kv get` leaves out.
 * Like that command, this asks the server. Returns the size of the mount, or 0 for another engine.
 */
static int find_versioned_mount(Errand *errand, const char *path, Error *error) {
    int status = get(errand, "sys/internal/ui/mounts/", path, error);
    json_object *mount = json_member(errand->json, "data");
    const char *start = strstr(path, json_string(mount, "path"));

    if (status != 200 || !start ||
        !streq(json_string(json_member(mount, "options"), "version"), "2"))
        return MIN_OF(status, 0);
    /* A namespace may come first. */
    return (int)(start - path) + (int)strlen(json_string(mount, "path"));
}

int vault_read(Errand *errand, Error *error) {
    const char *from = json_string(errand->options, "from") + strlen(FROM_VAULT);
    AUTO_FREE char *path = must(strndup(from, strcspn(from, "#")));
    const char *field = from + strlen(path) + 1;

    int mount = find_versioned_mount(errand, path, error);
    if (mount < 0)
        return mount;
    AUTO_FREE char *prefix = text_format(
        "%.*s%s", mount, path, mount && !after_prefix(path + mount, "data/") ? "data/" : "");
    int status = get(errand, prefix, path + mount, error);
    if (status != 200)
        return status < 0 ? status : errand_refused(status, cause_of(status), error);

    json_object *data = json_member(errand->json, "data");
    json_object *value = json_member(mount ? json_member(data, "data") : data, field);
    if (!json_object_is_type(value, json_type_string))
        return ERROR_SET(error, ERR_NOT_FOUND, "that path has no text in a field \"%s\"", field);

    /* As `vault kv put FIELD=@FILE` leaves it. */
    const char *text = json_object_get_string(value);
    size_t length = strlen(text);
    while (length > 0 && strchr("\r\n\t ", text[length - 1]))
        length--;
    if (length > SECRET_TEXT_MAX)
        return ERROR_SET(error, ERR_TOO_LARGE, "the field has more than %d KiB",
                         (int)(SECRET_TEXT_MAX / KIB));
    json_object_object_add(errand->result, "token",
                           must(json_object_new_string_len(text, (int)length)));
    return 0;
}
