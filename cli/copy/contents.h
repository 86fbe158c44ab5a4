/* Writes one file's contents as they arrive from a sandbox, with a hole wherever it has zeroes. */
#pragma once

#include "cli/copy/placing.h"
#include "services/common/tree_archive.h"

/* For an entry as the API describes it, whose contents take a request of their own. Without a
 * "size", it is the one that the download begins with. It borrows both arguments. */
Arrival contents_arrival(json_object *entry, const char *target);

typedef struct Member {
    struct archive *archive;
    struct archive_entry *entry;
} Member;

/* An Arrival's `fill`, whose source is a Member. */
int contents_unpack(Copy *copy, void *source, int fd, Error *error);
