/* Gathers one sandbox's decisions into batches of bounded size, which bounds its rate of records.
 *
 * Equal decisions in a batch share a record. Once a batch is half full, records leave the path out.
 * Once it is full, a refusal is only counted, and whatever was to be allowed must be refused. */
#pragma once

#include "libipc/fields.h"
#include "libipc/loop.h"

#define TALLY_INTERVAL (200 * MSEC)
#define TALLY_RECORDS 100

typedef struct Decision {
    const char *kind; /* "lookup", "connection", "request" or "upstream" */
    bool allowed;
    const char *reason;
    const char *host, *scheme, *method, *target, *address, *rule; /* each may be NULL */
    int64_t port, count;                                          /* each may be 0 */
} Decision;

typedef struct Tally {
    /* Takes an array of records. There is no other call until tally_resume(). */
    void (*deliver)(json_object *records, void *userdata);
    void *userdata;
    size_t scale; /* how many times the usual size a batch may be */

    struct TallyEntry *entries;
    size_t count, bytes;
    int64_t uncounted;
    uint64_t delivered_at;
    bool delivering;
    sd_event_source *timer;
} Tally;

/* Returns false if there is no room. */
bool tally_add(Tally *tally, const Decision *decision);
/* Reads a record back, trusting nothing. The result borrows from it. */
int decision_parse(json_object *record, Decision *ret, Error *error);

void tally_resume(Tally *tally);
/* Empties it into an array of records. */
json_object *tally_take(Tally *tally);
void tally_done(Tally *tally);
