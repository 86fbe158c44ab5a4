/* All kinds of a project's records, merged by their times. For use in tasks.
 *
 * A cursor is NAME~POSITION~ for each feed that has been read, after since~TIME~ if the reading
 * began at a time. A feed's name is its kind, followed in a cluster by a dot and its host. */
#pragma once

#include "services/api/control/native/record_feeds.h"
#include "services/api/control/requests/request.h"
#include "services/api/store/cluster.h"
#include "services/common/clock.h"

#define MERGE_CURSOR_MAX (24 * KIB)

/* A query's parameters. Each may be NULL. */
typedef struct MergeOptions {
    const char *kinds, *sandbox, *since, *cursor;
    bool backward;
} MergeOptions;
#define FIELDS_MERGE(options)                                                                      \
    FIELD_STRING("kinds", &(options).kinds, OPTIONAL, 1, 64),                                      \
        FIELD_STRING("sandbox", &(options).sandbox, OPTIONAL, 1, 64),                              \
        FIELD_STRING("since", &(options).since, OPTIONAL, 1, 64),                                  \
        FIELD_STRING("cursor", &(options).cursor, OPTIONAL, 1, MERGE_CURSOR_MAX)

typedef struct Merge {
    Request *request; /* or NULL */
    RecordQuery query;
    char since[TIME_TEXT_SIZE];
    bool kinds[RECORD_KINDS];
    json_object *positions; /* by the feeds' names */

    NodeRows hosts;
    struct Feed *feeds;
    size_t count;
    uint64_t called_at; /* of merge_next() */
} Merge;

void merge_done(Merge *merge);
#define AUTO_MERGE CLEANUP(merge_done)

/* Borrows the sandbox's id. */
int merge_open(Merge *merge, Request *request, const MergeOptions *options, Error *error);
/* As merge_open(), for a reading that no client waits for. It borrows the caller too. */
int merge_open_for(Merge *merge, const Caller *caller, const MergeOptions *options, Error *error);
/* Asks each feed what it has now. Going backward, a feed without a position takes its end for one.
 */
int merge_begin_round(Merge *merge, Error *error);
/* Returns 1 and moves past a record, which is borrowed until the next call, or returns 0 at the end
 * of the round. Fails with -ECANCELED if the client has left, and with -EAGAIN after some seconds
 * in which it has only moved on: the caller may then tell its client, and call again. */
int merge_next(Merge *merge, RecordKind *ret_kind, json_object **ret, Error *error);
/* Allocated. */
char *merge_cursor(const Merge *merge);
/* The names of the hosts that have not answered in this round. */
json_object *merge_missing(const Merge *merge);
