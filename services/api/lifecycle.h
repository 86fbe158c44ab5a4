/* Moves sandboxes from state to state. For use in tasks.
 *
 * A sandbox's row is written before anything else of it exists and deleted after all else has gone,
 * so the rows tell a restarted api what there is to adopt or to clear away. */
#pragma once

#include "services/api/sandbox.h"

typedef struct SandboxOptions {
    int64_t project_id;
    const char *template;
    int64_t cpus, memory_mib, disk_mib;
    json_object *env, *labels;
    json_object *egress, *secrets; /* each in its normal form, or NULL */
    int64_t secret_rate;
    const char *idempotency_key, *request_sha256;
} SandboxOptions;

/* Returns once the sandbox can run a command. A failure leaves nothing. */
int sandbox_create(const SandboxOptions *options, Sandbox **ret, Error *error);

/* Returns once nothing is left. If that takes too long, it goes on in the background. */
int sandbox_delete(Sandbox *sandbox, Error *error);
/* Deletes a sandbox that nobody has been told of, even while the database is down. */
void sandbox_discard(Sandbox *sandbox);

/* Boots a running or failed sandbox afresh from its disk. Returns once it can run a command. */
int sandbox_reboot(Sandbox *sandbox, Error *error);

/* Takes the lock of a sandbox that is not being deleted. */
int sandbox_lock_for_change(Sandbox *sandbox, Error *error);

/* Waits for any change of state to end, and fails unless the sandbox is then running. */
int sandbox_await_running(Sandbox *sandbox, Error *error);

/* Reads the rows at start-up, and takes up whatever the last api left undone. */
int sandboxes_recover(Error *error);
