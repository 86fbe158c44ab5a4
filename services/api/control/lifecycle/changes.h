/* Which of a sandbox's files differ from its template's or a snapshot's. A workshop reads copies of
 * both disks, so neither the host nor the sandbox's own guest does. For use in tasks. */
#pragma once

#include "services/api/control/lifecycle/snapshots.h"
#include "services/api/control/sandbox/image.h"

typedef struct Comparison {
    const Snapshot *snapshot; /* or NULL for the template */
    const char *path;         /* only this, and what is below it */
    bool patch;
    int64_t skip; /* how many changes to leave out at the start */
    Overseer overseer;
} Comparison;

/* Yields the API's FileChanges. The sandbox is left in its state, and may be in quarantine. */
int sandbox_compare(Sandbox *sandbox, const Comparison *comparison, json_object **ret,
                    Error *error);
