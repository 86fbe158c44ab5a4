/* Pages of a project's sandboxes, in the order of their creation. */
#pragma once

#include "libipc/fields.h"

/* All but the project are optional. */
typedef struct Listing {
    int64_t project_id;
    const char *limit, *cursor; /* as the client wrote them */
    json_object *labels;
    const char *states; /* an array of SQL's */
    const char *template;
    const char *created_after;
    bool newest_first;
} Listing;

/* Yields the rows, and the allocated cursor of the next page or NULL. */
int sandboxes_list(const Listing *listing, json_object **ret, char **ret_next, Error *error);
