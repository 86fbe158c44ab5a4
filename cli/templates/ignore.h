/* The patterns of a .dockerignore file. All of it is pure. */
#pragma once

#include "services/common/string_list.h"

/* Adds each line's, in its normal spelling. */
void ignore_parse(const char *text, Strings *patterns);
/* The path is relative to the context. A pattern that matches a directory matches all in it, and
 * the last that matches decides. */
bool ignore_excludes(const Strings *patterns, const char *path);
/* Whether something within an excluded directory may be wanted after all. */
bool ignore_has_exceptions(const Strings *patterns);
