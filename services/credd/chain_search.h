/* Finds one project's records in the chain without reading the others'.
 *
 * The index is in memory alone, and is made from the files after each start. So there is nothing
 * beside the chain whose edit could hide a record. These calls block, and one thread at a time may
 * make them. */
#pragma once

#include "services/credd/chain.h"

typedef struct Place {
    uint64_t segment, offset;
} Place;

/* As a client's cursor. */
json_object *place_describe(Place place);

/* Forgets the segments before `first`, and reads a bounded amount of what has been written up to
 * `end`. Returns 1 if there is more to read. */
int index_update(const Chain *chain, uint64_t first, Place end);

typedef struct Search {
    const char *organisation, *project; /* a record about none is for all to see */
    const char *sandbox, *since;        /* may be NULL */
    bool actions;                       /* api's records, and not credd's own */
    bool marks;                         /* gives each record the "cursor" that follows it */
    bool backward;                      /* newest first */
    size_t limit;
    Place cursor;         /* where to go on, which this moves */
    json_object *records; /* an array to add to */
    bool more;
} Search;

/* Searches what the index covers. It reads a bounded amount, so it may find nothing and have more
 * to do. */
int index_search(const Chain *chain, Search *search);
