/* RUNTIME/services/NAME/bulkhead.conf: the settings as one service may see them. */
#include "host/base/paths.h"
#include "host/setup/database_files.h"
#include "host/setup/services.h"
#include "host/setup/setup.h"
#include "services/common/cluster.h"
#include "services/common/egress/policy_file.h"
#include "services/common/egress/proxy.h"
#include "services/common/egress/routing.h"
#include "services/common/files.h"
#include "services/common/https_url.h"
#include "services/common/id.h"
#include "services/common/secret.h"

#define PROXY_CREDENTIALS_MAX 4096

static int check_proxy_credentials(const char *path, Error *error) {
    AUTO_FREE char *text = NULL;
    struct stat status;
    size_t size = 0;

    int r = file_read(AT_FDCWD, path, &text, &size);
    if (r < 0 || (r = checked(stat(path, &status))) < 0)
        return ERROR_ERRNO(error, r, "egress.proxy_credentials_file: cannot read %s", path);

    size_t line = strcspn(text, "\r\n");
    bool sound = memchr(text, ':', line) && line + strspn(text + line, "\r\n") == size &&
                 line <= PROXY_CREDENTIALS_MAX && text_is_utf8(text, size);
    explicit_bzero(text, size);
    if (status.st_mode & S_IRWXO)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "egress.proxy_credentials_file: every user can open %s; run chmod 600",
                         path);
    if (!sound)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "egress.proxy_credentials_file: %s must hold one line, USER:PASSWORD, of "
                         "up to %d bytes of UTF-8",
                         path, PROXY_CREDENTIALS_MAX);
    return 0;
}

static int check_oidc(const Settings *settings, Error *error) {
    const char *path = settings->oidc_client_secret_file;
    struct stat status;

    if (!*settings->oidc_issuer != !*settings->oidc_client_id || (*path && !*settings->oidc_issuer))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "to log people in, set both oidc.issuer and oidc.client_id");
    if ((*settings->oidc_issuer &&
         https_url_parse("oidc.issuer", settings->oidc_issuer, &(HttpsUrl){0}, error) < 0) ||
        name_check("oidc.organisation", settings->oidc_organisation, error) < 0)
        return -EINVAL;
    if (*path && stat(path, &status) < 0)
        return ERROR_ERRNO(error, negative_errno(), "oidc.client_secret_file: cannot read %s",
                           path);
    if (*path && (status.st_mode & S_IRWXO))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "oidc.client_secret_file: every user can open %s; run chmod 600", path);
    return 0;
}

int egress_settings_check(const Settings *settings, Error *error) {
    AUTO_JSON json_object *profiles = NULL;
    AUTO_FREE char *roots = NULL;
    Routing routing;

    if (check_oidc(settings, error) < 0 || routing_parse(settings, &routing, error) < 0)
        return -EINVAL;
    rules_done(&routing.internal);
    if (*settings->egress_policy_file &&
        operator_file_load(settings->egress_policy_file, &profiles, error) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "egress.policy_file: %s", error->message);
    if (*settings->egress_proxy_credentials_file &&
        check_proxy_credentials(settings->egress_proxy_credentials_file, error) < 0)
        return -EINVAL;
    if (!*settings->egress_ca_file)
        return 0;

    int r = file_read(AT_FDCWD, settings->egress_ca_file, &roots, NULL);
    if (r < 0)
        return ERROR_ERRNO(error, r, "egress.ca_file: cannot read %s", settings->egress_ca_file);
    if (!strstr(roots, "-----BEGIN CERTIFICATE-----") || strstr(roots, "PRIVATE KEY-----"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "egress.ca_file: %s must hold certificates in PEM, and no private key",
                         settings->egress_ca_file);
    return 0;
}

/* The original may be root's alone, and lies outside what the daemon can open. */
static int copy_in(const char *home, const char *name, const char *source, Error *error) {
    AUTO_FREE char *path = text_format("%s/%s", home, name);
    AUTO_FREE char *text = NULL;

    if (!*source) {
        unlink(path);
        return 0;
    }
    int r = file_read(AT_FDCWD, source, &text, NULL);
    if (r >= 0)
        r = file_replace(AT_FDCWD, path, text, 0644);
    if (text)
        explicit_bzero(text, strlen(text));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot copy %s", source) : 0;
}

int service_configure(const Installation *installation, const Service *service,
                      const Settings *settings, Error *error) {
    AUTO_FREE char *home = text_format("%s/services/%s", installation->runtime_dir, service->name);
    AUTO_FREE char *path = text_format("%s/" RUNTIME_CONFIG, home);
    AUTO_BUFFER Buffer text = {0};
    Settings own = *settings;

    /* It may hold a password. Only api connects; the others need to know at most that it is set. */
    if (!service->serves_http && *own.database_url)
        TEXT_COPY(own.database_url, "withheld");
    settings_format(&own, &text);

    int r = directory_ensure(home, 0750, "root", service->user, error);
    if (r < 0)
        return r;
    if (service->makes_tls &&
        (egress_settings_check(settings, error) < 0 ||
         copy_in(home, UPSTREAM_ROOTS_FILE, settings->egress_ca_file, error) < 0 ||
         copy_in(home, OPERATOR_POLICY_FILE, settings->egress_policy_file, error) < 0))
        return -EINVAL;
    if ((streq(service->name, "volumed") || streq(service->name, "credd")) &&
        copy_in(home, S3_ROOTS_FILE, settings->s3_ca_file, error) < 0)
        return -EINVAL;
    if (streq(service->name, "credd") &&
        (copy_in(home, PROXY_CREDENTIALS_FILE, settings->egress_proxy_credentials_file, error) <
             0 ||
         copy_in(home, OIDC_SECRET_FILE, settings->oidc_client_secret_file, error) < 0))
        return -EINVAL;
    if (service->serves_http && database_files_copy(settings->database_url, home, error) < 0)
        return -EINVAL;
    r = file_replace(AT_FDCWD, path, buffer_text(&text), 0644);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write %s", path) : 0;
}

int setup_configure(const Installation *installation, const Settings *settings, Error *error) {
    int r = cluster_settings_check(settings, error);

    if (*settings->api_listen)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "api.listen is for `bulkhead up`; under systemd, remove it and set "
                         "ListenStream= with `systemctl edit bulkhead-http.socket`");
    for (size_t i = 0; r >= 0 && i < SERVICE_COUNT; i++)
        r = service_configure(installation, service_at(i), settings, error);
    return r;
}
