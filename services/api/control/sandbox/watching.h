/* What the gateway watches a sandbox for, beyond what its policy says. For use in tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"

/* Adds the project's tripwires, all decoys and the row's marks to an expanded policy. The row may
 * be all zero. */
void watching_add(int64_t project_id, const SandboxRow *row, json_object *policy);
/* Has the row say what the gateway is about to be told in that policy. The caller holds the lock.
 */
int watching_store(Sandbox *sandbox, json_object *policy, Error *error);
/* Fails if any host of the cluster would not enforce it, even one that is lost and may return. */
int watching_check_hosts(Error *error);
