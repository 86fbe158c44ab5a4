/* Ownership and allocation: the vocabulary that every other file uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Times are microseconds, as in sd-event. */
#define MSEC UINT64_C(1000)
#define SEC (1000 * MSEC)

/* Moves a pointer out of a variable, so that the variable's cleanup does nothing. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken = (pointer);                                                     \
        (pointer) = NULL;                                                                          \
        taken;                                                                                     \
    })

static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -EBADF;
    return taken;
}

static inline void closep(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

static inline void freep(void *pointer) {
    free(*(void **)pointer);
}

static inline void fclosep(FILE **file) {
    if (*file)
        fclose(*file);
}

#define AUTO_CLOSE CLEANUP(closep)
#define AUTO_FREE CLEANUP(freep)
#define AUTO_FCLOSE CLEANUP(fclosep)

/* The failure of the last libc call, as a value that is certain to be negative. */
static inline int negative_errno(void) {
    int code = errno;
    return code > 0 ? -code : -EIO;
}

/* Turns libc's "-1 and errno" into a negative errno. */
static inline int checked(long result) {
    return result < 0 ? negative_errno() : (int)result;
}

/* Whatever a peer can grow is bounded, so a failed allocation means that the host is exhausted.
 * Every daemon survives being killed, which makes ending it safer than limping on. */
static inline void *must(void *allocation) {
    if (!allocation) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return allocation;
}

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL. */
static inline const char *after_prefix(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}
