/* The places that keep a project's records, each read a page at a time as the caller may see it.
 * For use in tasks. */
#pragma once

#include "services/api/control/access/keys.h"

typedef enum RecordKind {
    RECORD_ACTION,
    RECORD_LIFECYCLE,
    RECORD_EGRESS,
    RECORD_SECRET,
    RECORD_KINDS,
} RecordKind;

extern const char *const record_kinds[RECORD_KINDS];

typedef struct RecordQuery {
    const Caller *caller;
    const char *sandbox, *since; /* may be NULL */
    bool backward;               /* newest first, from the cursor or else from the end */
} RecordQuery;

/* Yields the "records", each with the "cursor" that follows it, the page's own "cursor", and
 * whether there are "more". In a cluster each host has its own actions and uses of secrets. The
 * host is NULL otherwise, and so is the cursor at the start. Going backward it yields the "end"
 * too, from which a reading forward would find only what is newer. */
int record_feed_read(const RecordQuery *query, RecordKind kind, const char *host,
                     const char *cursor, json_object **ret, Error *error);

/* Each takes out of the array what the caller may not see. */
int chain_records_show(const Caller *caller, json_object *records, Error *error);
int lifecycle_events_show(const Caller *caller, json_object *events, Error *error);
