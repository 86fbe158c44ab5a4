/* Loaded into QEMU for a restore. QEMU 7.2 opens a memory file for writing even to map it
 * privately, and the base's file is mounted read-only. This asks for less; it grants nothing. */
#undef _FORTIFY_SOURCE /* which would define these two inline */

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "services/common/storage.h"

/* What a fortified build calls when it passes no mode. */
int open_without_mode(const char *path, int flags) __asm__("__open64_2");
int open_with_mode(const char *path, int flags, ...) __asm__("open64");

static int open_less(const char *path, int flags, mode_t mode) {
    if (strcmp(path, "/vm/" FILE_MEMORY) == 0)
        flags = (flags & ~O_ACCMODE) | O_RDONLY;
    return openat(AT_FDCWD, path, flags, mode);
}

int open_without_mode(const char *path, int flags) {
    return open_less(path, flags, 0);
}

int open_with_mode(const char *path, int flags, ...) {
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return open_less(path, flags, mode);
}
