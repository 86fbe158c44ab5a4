/* The lines that point a shell at an installation. */
#include "cli/client/exports.h"

#include <sys/utsname.h>

#include "cli/base/address.h"
#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "services/common/hosts.h"

static void print_export(const char *name, const char *value) {
    AUTO_FREE char *quoted = shell_quote(value);

    if (*value)
        printf("export %s=%s\n", name, quoted);
}

void exports_print(const char *url, const char *key, const char *e2b_key,
                   json_object *public_keys) {
    print_export("BULKHEAD_URL", url);
    print_export("BULKHEAD_API_KEY", key);
    print_export("BULKHEAD_SEAL_KEY", json_string(public_keys, "seal_key"));
    if (after_prefix(url, "https://"))
        print_export("BULKHEAD_CA_CERT", json_string(public_keys, "api_root"));

    /* An address that is left out would be E2B's own. Names below localhost are this host too. */
    const char *authority = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    const char *loopback = after_prefix(authority, "127.0.0.1:");
    AUTO_FREE char *domain =
        text_format("%s%s", loopback ? "localhost:" : "", loopback ? loopback : authority);
    print_export("E2B_API_URL", url);
    print_export("E2B_SANDBOX_URL", url);
    print_export("E2B_VOLUME_API_URL", url);
    print_export("E2B_DOMAIN", domain);
    print_export("E2B_API_KEY", e2b_key);
}

/* E2B's programs need no more than a user's key. The admin's key makes it, so it ends with that. */
int e2b_key_create(Api *admin, char **ret, Error *error) {
    AUTO_JSON json_object *wanted =
        JSON_PACK({"name", json_str("e2b")}, {"role", json_str("user")});
    AUTO_JSON json_object *caller = NULL;
    AUTO_JSON json_object *made = NULL;

    if (api_request(admin, &(Request){"GET", "/project"}, &caller, error) < 0)
        return -EIO;
    JSON_COPY(wanted, caller, "user");
    int r = api_request(admin, &(Request){"POST", "/keys", wanted}, &made, error);
    if (r >= 0)
        *ret = must(strdup(json_string(made, "key")));
    return r;
}

int remote_url(const Api *api, char **ret, Error *error) {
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

    const char *name = *settings.api_names                                  ? settings.api_names
                       : *settings.api_listen && !url_is_loopback(api->url) ? host
                                                                            : system.nodename;
    if (address_is_loopback(settings.api_listen))
        say("the API listens on loopback only; `bulkhead up --listen` changes that");
    *ret = text_format(strchr(name, ':') ? "https://[%s]:%s" : "https://%s:%s", name, port);
    return 0;
}
