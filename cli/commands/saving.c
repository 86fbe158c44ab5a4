/* Saves what the API exports as a file. */
#include "cli/commands/saving.h"

#include "cli/base/terminal.h"
#include "services/common/files.h"

int consume_into_file(const char *data, size_t size, void *userdata, Error *error) {
    int r = write_all(*(int *)userdata, data, size);

    return r < 0 ? ERROR_ERRNO(error, r, "cannot write the export") : 0;
}

int download_save(const Arguments *arguments, const char *name,
                  int (*download)(const Arguments *arguments, int fd, Error *error), Error *error) {
    AUTO_FREE char *temporary = text_format("%s.XXXXXX", name);
    struct stat status;

    if (streq(name, "-"))
        return isatty(STDOUT_FILENO)
                   ? ERROR_SET(error, ERR_USAGE, "an export is not for a terminal")
                   : download(arguments, STDOUT_FILENO, error);
    if ((stat(name, &status) == 0 && !S_ISREG(status.st_mode)) || after_prefix(name, "/dev/std"))
        return ERROR_SET(error, ERR_USAGE, "%s is not a plain file; - stands for standard output",
                         name);

    interrupts_catch();
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot write %s", name);
    int r = download(arguments, fd, error);
    if (r >= 0 && (fsync(fd) < 0 || rename(temporary, name) < 0))
        r = ERROR_ERRNO(error, negative_errno(), "cannot write %s", name);
    if (r < 0)
        unlink(temporary);
    return r;
}
