/* Memory for keys and values: never swapped out, never in a core dump, wiped when released. */
#pragma once

#include "libipc/text.h"

typedef struct Locked {
    char *data; /* followed by a NUL */
    size_t size;
} Locked;

/* The memory is zeroed. */
int locked_allocate(size_t size, Locked *ret, Error *error);
int locked_copy(const void *data, size_t size, Locked *ret, Error *error);

void locked_done(Locked *locked);
#define AUTO_LOCKED CLEANUP(locked_done)
