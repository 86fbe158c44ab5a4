/* What shipping and fetching share. For use in tasks. */
#pragma once

#include "services/api/objects/manifest.h"
#include "services/api/objects/s3.h"

#define LANES 4

/* Several connections to the object store, which work through one list together. */
typedef struct Lanes {
    Link links[LANES];
} Lanes;

typedef int (*LaneWork)(Link *link, size_t index, void *userdata, Error *error);

/* Calls the function for each index below the count, and stops at the first failure. */
int lanes_run(Lanes *lanes, size_t count, LaneWork work, void *userdata, Error *error);
void lanes_done(Lanes *lanes);
#define AUTO_LANES CLEANUP(lanes_done)

/* Runs the function on another thread. It returns a negative errno, which the action explains. */
int run_blocking(int (*work)(void *userdata), void *userdata, const char *action, Error *error);

/* Has credd unwrap a manifest's key or, if `wrapped` is NULL, make one and yield its wrapping. */
int manifest_key(const char *id, const char *wrapped, uint8_t ret[static KEY_SIZE],
                 json_object **ret_wrapped, Error *error);
