/* What users do to a sandbox that exists. For use in tasks. */
#pragma once

#include "services/api/control/lifecycle/settle.h"
#include "services/api/control/lifecycle/snapshots.h"

/* Pauses, suspends, resumes or deletes, by the state that is wanted. One that it has already is no
 * failure. The reason may be NULL. */
int sandbox_move(Sandbox *sandbox, State wanted, const char *reason, Error *error);
/* The same, for a caller that holds the lock. A deletion is only begun. */
int sandbox_move_locked(Sandbox *sandbox, State wanted, const char *reason, Error *error);
int sandbox_suspend_locked(Sandbox *sandbox, Keeping keeping, const char *reason, Error *error);

/* Takes CHANGES() to its row. */
int sandbox_update(Sandbox *sandbox, json_object *columns, Error *error);
int sandbox_take_snapshot(Sandbox *sandbox, const ListedOptions *listed, Snapshot *ret,
                          Error *error);

/* Returns once nothing is left. If that takes too long, it goes on in the background. */
int sandbox_delete(Sandbox *sandbox, Error *error);
/* Deletes a sandbox that nobody has been told of, even while the database is down. */
void sandbox_discard(Sandbox *sandbox);

typedef struct Rollback {
    bool boots;   /* from the snapshot's disk, without its memory */
    bool volumes; /* the project's volumes that the sandbox writes go back too */
} Rollback;

/* Each returns once it can run a command. A reboot boots it afresh from its disk. */
int sandbox_reboot(Sandbox *sandbox, Error *error);
int sandbox_reboot_locked(Sandbox *sandbox, Error *error);
/* Reboots it at that size, unless it has it. What is 0 there stays as it is. */
int sandbox_resize(Sandbox *sandbox, Load size, Error *error);
int sandbox_roll_back(Sandbox *sandbox, const Snapshot *snapshot, Rollback how, Error *error);

/* Waits for any change of state to end, and fails unless the sandbox is then running. It may wake
 * one that allows that. */
int sandbox_await_running(Sandbox *sandbox, bool wakes, Error *error);

/* Suspends every sandbox that has a VM, and leaves admission closed. Yields "suspended", a
 * number. A method of the administration socket. */
int sandboxes_suspend_all(json_object **ret, Error *error);
