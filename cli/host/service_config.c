/* RUNTIME/services/NAME/bulkhead.conf: the settings as one service may see them. */
#include "cli/host/services.h"
#include "cli/host/setup.h"
#include "cli/host/tree.h"
#include "services/common/files.h"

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

    int r = directory_provide(home, 0750, "root", service->user, error);
    if (r < 0)
        return r;
    r = file_replace(AT_FDCWD, path, buffer_text(&text), 0644);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write %s", path) : 0;
}

int setup_configure(const Installation *installation, const Settings *settings, Error *error) {
    int r = 0;

    if (*settings->api_listen)
        return ERROR_SET(error, "invalid_argument",
                         "api.listen is for `bulkhead up`; under systemd, remove it and set "
                         "ListenStream= with `systemctl edit bulkhead-http.socket`");
    for (size_t i = 0; r >= 0 && i < SERVICE_COUNT; i++)
        r = service_configure(installation, &services[i], settings, error);
    return r;
}
