/* Which API the CLI talks to, and with which key. */
#include "cli/client/api.h"
#include <sys/mman.h>

#include "cli/base/address.h"
#include "cli/client/root_key.h"
#include "services/common/id.h"

#define ENV_HINT "`eval \"$(sudo bulkhead env)\"`"

int api_find_local(Api *api, const char *state_dir, Error *error) {
    AUTO_JSON json_object *status = NULL;

    if (geteuid() != 0)
        return ERROR_SET(error, ERR_UNAUTHENTICATED,
                         "only root can use the local installation directly; run " ENV_HINT
                         " first, or set BULKHEAD_URL and BULKHEAD_API_KEY");
    if (installation_find(state_dir, &api->installation, error) < 0 ||
        installation_call(&api->installation, "status", NULL, NULL, 60 * SEC, &status, error) < 0)
        return -EINVAL;
    api->url = address_url(json_string(status, "listen"));
    return 0;
}

int api_open_local(Api *api, const char *state_dir, Error *error) {
    int r = api_find_local(api, state_dir, error);

    api->renewable = true;
    return r < 0 ? r : installation_key(&api->installation, false, &api->key, error);
}

/* With GnuTLS, libcurl takes roots only from a file. This one lasts as long as the process. */
static int load_ca_roots(Api *api, const char *pem, Error *error) {
    if (!strstr(pem, "-----BEGIN CERTIFICATE-----"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "BULKHEAD_CA_CERT must hold a certificate in PEM, not a path");

    int fd = memfd_create("roots", MFD_CLOEXEC);
    if (fd < 0 || dprintf(fd, "%s\n", pem) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot use BULKHEAD_CA_CERT");
    api->roots = text_format("/proc/self/fd/%d", fd);
    return 0;
}

static int use_url(Api *api, const char *url, Error *error) {
    size_t length = strlen(url);

    if (!after_prefix(url, "http://") && !after_prefix(url, "https://"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "BULKHEAD_URL must start with http:// or https://, unlike \"%s\"", url);
    while (url[length - 1] == '/')
        length--;
    api->url = must(strndup(url, length));
    return getenv_or("BULKHEAD_CA_CERT", NULL)
               ? load_ca_roots(api, getenv_or("BULKHEAD_CA_CERT", NULL), error)
               : 0;
}

bool api_is_local(const char *state_dir) {
    return getenv_or("BULKHEAD_URL", NULL) ? state_dir != NULL
                                           : !getenv_or("BULKHEAD_API_KEY", NULL);
}

int api_public_keys(const Api *api, json_object **ret, Error *error) {
    if (*api->installation.state_dir)
        return installation_call_credd(&api->installation, "public.keys", NULL, ret, error);
    *ret = JSON_PACK({"seal_key", json_str(getenv_or("BULKHEAD_SEAL_KEY", NULL))},
                     {"api_root", json_str(getenv_or("BULKHEAD_CA_CERT", NULL))});
    return 0;
}

int api_open(Api *api, const char *state_dir, Error *error) {
    const char *url = getenv_or("BULKHEAD_URL", NULL);
    const char *key = getenv_or("BULKHEAD_API_KEY", NULL);

    /* A key that was set for one installation is never sent to another. */
    if (api_is_local(state_dir))
        return api_open_local(api, state_dir, error) < 0 ? -EINVAL : root_key_acquire(api, error);
    if (!key)
        return ERROR_SET(error, ERR_UNAUTHENTICATED,
                         "BULKHEAD_URL is set but BULKHEAD_API_KEY is not; run `bulkhead login`, "
                         "or on the host " ENV_HINT);
    for (const char *at = key; *at; at++)
        if (*at <= ' ' || *at > '~')
            return ERROR_SET(error, ERR_UNAUTHENTICATED,
                             "BULKHEAD_API_KEY holds a space or a character that no key has");

    api->key = must(strdup(key));
    api->project = getenv_or("BULKHEAD_PROJECT", NULL);
    if (api->project && name_check("project", api->project, error) < 0)
        return -EINVAL;
    return url ? use_url(api, url, error) : api_find_local(api, state_dir, error);
}

int api_open_anonymous(Api *api, const char *state_dir, Error *error) {
    const char *url = getenv_or("BULKHEAD_URL", NULL);

    return url && !state_dir ? use_url(api, url, error) : api_find_local(api, state_dir, error);
}

Api api_share(const Api *api, const atomic_bool *cancelled) {
    Api copy = *api;

    copy.key = must(strdup(api->key));
    copy.curl = NULL;
    copy.renewable = false;
    copy.shared = true;
    copy.cancelled = cancelled;
    return copy;
}

void api_done(Api *api) {
    curl_easy_cleanup(api->curl);
    free(api->key);
    if (api->shared)
        return;
    free(api->url);
    free(api->roots);
}

void api_use_key(Api *api, const char *key) {
    free(api->key);
    api->key = must(strdup(key));
    api->renewable = false;
}
