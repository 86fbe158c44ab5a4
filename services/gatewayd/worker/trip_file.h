/* The file in which a sandbox's worker counts what it sends, and notes a trip before it acts on
 * one. Both therefore survive a kill of any process. */
#pragma once

#include "services/common/id.h"

#define TRIP_FILE_MAGIC "bulkhead trips 1"
#define TRIP_REASON_SIZE 464

typedef struct TripFile {
    char magic[sizeof(TRIP_FILE_MAGIC) - 1];
    int64_t sent;                  /* bytes, while there was a budget */
    char id[24];                   /* the trip's, which the parent gives it */
    char reason[TRIP_REASON_SIZE]; /* empty unless it has tripped */
} TripFile;
