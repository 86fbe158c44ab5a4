/* Finds the name that someone may have meant. It is pure. */
#pragma once

#include "libipc/text.h"

typedef struct Nearest {
    const char *given;
    const char *name; /* the best so far, or NULL */
    size_t distance;
    char hint[128];
} Nearest;

void nearest_offer(Nearest *nearest, const char *name);
/* " (did you mean NAME?)", or "" if none is near. */
const char *nearest_hint(Nearest *nearest);
