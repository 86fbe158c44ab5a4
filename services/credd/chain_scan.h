/* Reads one sandbox's records out of the chain, and checks every record on the way. An index would
 * be faster, but could not show that none has been removed. These calls block, and any thread may
 * make them. */
#pragma once

#include "services/common/clock.h"
#include "services/credd/chain_search.h"

typedef struct Scan {
    const char *organisation, *project, *sandbox;
    Anchor anchor; /* the ends to read between */

    /* Where to go on. Both are zero at first. */
    Place place;
    Mark mark;

    bool damaged;                /* a record, of whichever sandbox, is altered or missing */
    bool more;                   /* the scan has not reached its end */
    char oldest[TIME_TEXT_SIZE]; /* the time of the first record, if this call has read that */
    json_object *records;        /* an array, to which the authentic ones are added */
} Scan;

/* Reads a bounded amount, and finds no more than fits in a message. */
int chain_scan(const Chain *chain, Scan *scan);
