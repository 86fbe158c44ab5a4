/* The user's own files: those in ~/.config/bulkhead. */
#pragma once

#include "libipc/text.h"

/* Allocated, or NULL without a home. */
char *user_file_path(const char *name);
/* Replaces it, and makes its directories. Only the user can read either. */
int user_file_write(const char *name, const char *text, Error *error);
