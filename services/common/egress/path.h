/* Matches a request's path against a rule's, given that servers differ in how they read one. */
#pragma once

#include "libipc/text.h"

typedef enum PathMatch {
    PATH_DIFFERS,
    PATH_MAY_MATCH, /* as some server might read it: enough to deny, not to allow */
    PATH_MATCHES,
} PathMatch;

/* A * at the end of a pattern stands for any rest, and elsewhere for part of one segment. */
int path_check_pattern(const char *pattern, Error *error);
/* The target's query is ignored. */
PathMatch path_match(const char *pattern, const char *target);
