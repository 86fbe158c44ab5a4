/* The parent's side of each trip_file.h. A watch lasts until api has stored what its file says,
 * which may be after the sandbox's VM or this gatewayd has ended. */
#pragma once

#include "services/gatewayd/journal.h"

typedef struct Watch Watch;

/* Takes over the files that are there. The directory must stay open. The function is called as soon
 * as a watch is found to have tripped. */
int watches_start(int place, void (*tripped)(const Watch *watch));

/* Yields NULL if the sandbox has none, and none is to be made. */
int watch_acquire(const Owner *owner, bool makes, Watch **ret);
/* This and the next two take NULL. */
void watch_release(Watch *watch);
/* Reads the file, which a worker may have written. */
bool watch_has_tripped(Watch *watch);
/* Takes what the sandbox's row has: the id of its last trip, and its count of bytes. A trip is over
 * only then, since any orders that come with its id were given in the knowledge of it. */
void watch_catch_up(Watch *watch, const char *trip, int64_t sent);

void watch_trip(Watch *watch, const char *reason);
/* For a worker. It stays the watch's. */
int watch_file(const Watch *watch);

/* api's method. It takes "id", and yields what a report would: "sandbox", "project", "sent", and
 * perhaps a "trip" and its "reason". Without a watch it yields nothing. */
int watch_read(IpcCall *call, Error *error);
