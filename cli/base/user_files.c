/* The user's own files. */
#include "cli/base/user_files.h"

#include "cli/base/installation.h"
#include "services/common/files.h"

char *user_file_path(const char *name) {
    const char *config = getenv_or("XDG_CONFIG_HOME", NULL);
    const char *home = getenv_or("HOME", NULL);

    return config ? text_format("%s/bulkhead/%s", config, name)
           : home ? text_format("%s/.config/bulkhead/%s", home, name)
                  : NULL;
}

int user_file_write(const char *name, const char *text, Error *error) {
    AUTO_FREE char *path = user_file_path(name);

    if (!path)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "neither HOME nor XDG_CONFIG_HOME is set");
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    int r = file_replace(AT_FDCWD, path, text, 0600);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot write %s", path) : 0;
}
