/* `bulkhead key` and `bulkhead env`. Root on the host manages every organisation's keys, through
 * api's own socket. With BULKHEAD_URL, an admin manages those of one. */
#include <sys/utsname.h>

#include "cli/commands.h"
#include "cli/host/address.h"
#include "cli/host/plan.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "cli/terminal.h"
#include "services/common/egress/host.h"

int call_as_root(const Arguments *arguments, const char *method, json_object *params,
                 json_object **ret, Error *error) {
    AUTO_JSON json_object *owned = params;
    Installation installation;

    if (geteuid() != 0)
        return ERROR_SET(error, "unauthenticated", NEEDS_ROOT);
    if (installation_find(arguments->values[OPTION_STATE_DIR], &installation, error) < 0)
        return -EINVAL;
    return installation_call(&installation, method, TAKE(owned), NULL, 960 * SEC, ret, error);
}

static void print_export(const char *name, const char *value) {
    AUTO_FREE char *quoted = shell_quote(value);

    if (*value)
        printf("export %s=%s\n", name, quoted);
}

static void print_exports(const char *url, const char *key, json_object *pins) {
    print_export("BULKHEAD_URL", url);
    print_export("BULKHEAD_API_KEY", key);
    print_export("BULKHEAD_SEAL_KEY", json_string(pins, "seal_key"));
    if (after_prefix(url, "https://"))
        print_export("BULKHEAD_CA_CERT", json_string(pins, "api_root"));

    /* An address that is left out would be E2B's own. Names below localhost are this host too. */
    const char *authority = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    const char *loopback = after_prefix(authority, "127.0.0.1:");
    AUTO_FREE char *domain =
        text_format("%s%s", loopback ? "localhost:" : "", loopback ? loopback : authority);
    print_export("E2B_API_URL", url);
    print_export("E2B_SANDBOX_URL", url);
    print_export("E2B_VOLUME_API_URL", url);
    print_export("E2B_DOMAIN", domain);
    print_export("E2B_API_KEY", key);
}

/* Where another machine finds this one's API. */
static int remote_url(const Api *api, char **ret, Error *error) {
    AUTO_FREE char *listen = must(strdup(api->url + strlen("http://")));
    struct utsname system;
    Settings settings;
    char *host = NULL;
    char *port = NULL;

    if (settings_in_effect(&api->installation, &settings, error) < 0)
        return -EINVAL;
    uname(&system);
    authority_split(listen, &host, &port);
    settings.api_names[strcspn(settings.api_names, ", \t")] = '\0';

    const char *name = *settings.api_names                                 ? settings.api_names
                       : *settings.api_listen && !api_is_on_this_host(api) ? host
                                                                           : system.nodename;
    if (address_is_loopback(settings.api_listen))
        say("the API listens on loopback only; `bulkhead up --listen` changes that");
    *ret = text_format(strchr(name, ':') ? "https://[%s]:%s" : "https://%s:%s", name, port);
    return 0;
}

int command_key_create(const Arguments *arguments, Error *error) {
    const char *state_dir = arguments->values[OPTION_STATE_DIR];
    AUTO_JSON json_object *key = NULL;
    AUTO_JSON json_object *pins = NULL;
    AUTO_FREE char *url = NULL;
    AUTO_API Api api = {0};
    json_object *expiry = NULL;

    if (name_check("key", arguments->operands.items[0], error) < 0 ||
        (arguments->values[OPTION_EXPORTS] &&
         (api_open(&api, state_dir, error) < 0 || api_pins(&api, &pins, error) < 0 ||
          (*api.installation.state_dir && remote_url(&api, &url, error) < 0))) ||
        expiry_pack(arguments, &expiry, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *wanted =
        JSON_PACK({"name", json_str(arguments->operands.items[0])},
                  {"project", json_str(arguments->values[OPTION_PROJECT])},
                  {"organisation", json_str(arguments->values[OPTION_ORGANISATION])},
                  {"role", json_str(arguments->values[OPTION_ROLE])}, {"expires_at", expiry});
    if ((api_is_local(state_dir)
             ? call_as_root(arguments, "key.create", TAKE(wanted), &key, error)
             : api_call(arguments, &(Request){"POST", "/keys", wanted}, &key, error)) < 0)
        return -EINVAL;

    if (api.url) /* it was opened for --exports */
        print_exports(url ? url : api.url, json_string(key, "key"), pins);
    else if (arguments->values[OPTION_JSON])
        print_json(key);
    else
        print_line("%s", json_string(key, "key"));
    return EXIT_SUCCESS;
}

static int list_as_root(const Arguments *arguments, json_object *keys, Error *error) {
    char cursor[ID_SIZE] = "";

    do {
        AUTO_JSON json_object *page = NULL;
        if (call_as_root(arguments, "key.list", JSON_PACK({"cursor", json_str(cursor)}), &page,
                         error) < 0)
            return -EINVAL;
        json_array_extend(keys, json_member(page, "keys"));
        TEXT_COPY(cursor, json_string(page, "next_cursor"));
    } while (*cursor);
    return 0;
}

int command_key_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {{"ID", "id"},
                                     {"NAME", "name"},
                                     {"ORGANISATION", "organisation"},
                                     {"PROJECT", "project"},
                                     {"ROLE", "role"},
                                     {"PREFIX", "prefix"},
                                     {"EXPIRES", "expires_at"},
                                     {0}};
    const char *state_dir = arguments->values[OPTION_STATE_DIR];
    AUTO_JSON json_object *keys = json_array();
    AUTO_API Api api = {0};

    if (api_is_local(state_dir) ? list_as_root(arguments, keys, error) < 0
                                : api_open(&api, state_dir, error) < 0 ||
                                      api_list(&api, "/keys", "keys", keys, error) < 0)
        return -EINVAL;
    print_rows(arguments, keys, columns);
    return EXIT_SUCCESS;
}

int command_key_revoke(const Arguments *arguments, Error *error) {
    const char *id = arguments->operands.items[0];
    AUTO_FREE char *path = text_format("/keys/%s", id);

    /* The operand is not repeated, since it may be the key itself. */
    if (!id_is_valid(id))
        return ERROR_SET(error, "not_found",
                         "that is not a key's id; `bulkhead key ls` lists them");
    return api_is_local(arguments->values[OPTION_STATE_DIR])
               ? call_as_root(arguments, "key.revoke", JSON_PACK({"id", json_str(id)}), NULL, error)
               : api_call(arguments, &(Request){"DELETE", path}, NULL, error);
}

int command_env(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *pins = NULL;
    AUTO_API Api api = {0};

    /* The request replaces a key that has been revoked. */
    if (api_open_local(&api, arguments->values[OPTION_STATE_DIR], error) < 0 ||
        api_request(&api, &(Request){"GET", "/project"}, NULL, error) < 0 ||
        api_pins(&api, &pins, error) < 0)
        return -EINVAL;
    print_exports(api.url, api.key, pins);
    return EXIT_SUCCESS;
}
