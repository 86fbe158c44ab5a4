/* Reads a secret from standard input. */
#pragma once

#include "services/common/buffer.h"

/* On a terminal it asks for the noun, and shows nothing of what is typed. */
int secret_read_value(const char *noun, Buffer *value, Error *error);
