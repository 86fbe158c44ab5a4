/* Saves what the API exports as a file. */
#pragma once

#include "cli/base/arguments.h"

/* A request's `consume` whose userdata points at a descriptor. */
int consume_into_file(const char *data, size_t size, void *userdata, Error *error);

/* Only its owner may read the file, and it takes its name only once it is whole. The name "-"
 * stands for standard output. */
int download_save(const Arguments *arguments, const char *name,
                  int (*download)(const Arguments *arguments, int fd, Error *error), Error *error);
