/* Snapshots: a sandbox's disk and memory at one instant, read-only. A listed one has its volumes
 * too. A suspended sandbox is one that has nothing but a snapshot, and a fork is a sandbox restored
 * from one. For use in tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"
#include "services/api/control/space/garbage.h"
#include "services/api/store/snapshots.h"

#define BOOT_ADVICE "with --boot, or \"boot\": true, the sandbox is booted from its disk instead"

/* While it is held, its storage is not collected. */
typedef struct Snapshot {
    GcHold hold; /* which has the id */
    SnapshotRow row;
} Snapshot;

void snapshot_done(Snapshot *snapshot);
#define AUTO_SNAPSHOT CLEANUP(snapshot_done)

/* What a snapshot takes of its sandbox. */
typedef enum Keeping {
    KEEP_MEMORY,
    KEEP_HEALTHY_MEMORY, /* it fails with ERR_UNAVAILABLE if a running guest does not answer */
    KEEP_DISK,           /* the same, and there is no memory in it */
} Keeping;

/* What a snapshot has that a user asked for. */
typedef struct ListedOptions {
    const char *name;    /* or NULL */
    uint64_t expiry;     /* a time of day, or 0 */
    bool exempt;         /* from limits.snapshots, and from its project's bounds of storage */
    const char *made_by; /* see repeat_mark() */
    Keeping keeping;
    const char *owner; /* or NULL */
} ListedOptions;

/* The rows: snapshots.c */

/* A listed one, by its id, or by a name among those that are open to the user, who may be "". */
int snapshot_find(int64_t project_id, const char *user, const char *title, Snapshot *ret,
                  Error *error);
/* The one that a sandbox is suspended in. It comes without its memory if that needs volumes which
 * the sandbox is not to get. */
int snapshot_behind(const Sandbox *sandbox, Snapshot *ret, Error *error);
/* The strings may be NULL. With a viewer, it leaves out what is private to others. Yields
 * {"snapshots", "next_cursor"}. */
int snapshots_list(int64_t project_id, const char *viewer, const char *sandbox, const char *cursor,
                   const char *size, json_object **ret, Error *error);
/* Its storage goes once no sandbox needs it. */
int snapshot_unlist(const Snapshot *snapshot, Error *error);
int snapshots_expire(Error *error);
/* Gives it the name, and unlists any of its owner's that had it. */
int snapshot_rename(Snapshot *snapshot, const char *name, Error *error);

/* Gives a new one its id. `listed` is NULL for one that only Bulkhead will refer to. */
int snapshot_begin(int64_t project_id, const ListedOptions *listed, Snapshot *ret, Error *error);
/* Has volumed make it from the "sandbox" or "snapshot" that is the origin, and then records it. The
 * caller has added the other columns to its row. */
int snapshot_finish(Snapshot *snapshot, const Origin *origin, Error *error);

/* In a cluster, sends it to the object store. The second unlists it if that fails. */
int snapshot_ship(const Snapshot *snapshot, Error *error);
int snapshot_publish(const Snapshot *snapshot, Error *error);

/* Its name, or else its id. */
const char *snapshot_title(const Snapshot *snapshot);
bool snapshot_has_memory(const Snapshot *snapshot);
/* A row as the API shows it. */
json_object *snapshot_describe(const SnapshotRow *row);

/* Taking and restoring: capture.c */

/* Has a running guest flush its disk and freeze its processes, and returns whether it has
 * frozen them. The caller holds the lock. The sandbox is left unsettled. */
bool sandbox_quiesce(Sandbox *sandbox, uint64_t sync_patience);
/* The caller holds the sandbox's lock. Any VM is left paused, and the sandbox unsettled. */
int snapshot_capture(Sandbox *sandbox, const ListedOptions *listed, Keeping keeping, Snapshot *ret,
                     Error *error);
/* That takes the room which is kept for a suspend. This is for a sandbox that goes on, and so needs
 * more of its project's. */
int snapshot_capture_extra(Sandbox *sandbox, const ListedOptions *listed, Snapshot *ret,
                           Error *error);

/* Fetches it if need be. The error has the code ERR_SNAPSHOT_DAMAGED. */
int snapshot_verify(const Snapshot *snapshot, Error *error);
/* The same, and "memory_unusable" if it has memory that this host cannot restore. */
int snapshot_check(const Snapshot *snapshot, Error *error);
/* Fails with "memory_unusable" if its memory may only be resumed, and not copied or gone back to.
 */
int snapshot_check_frozen(const Snapshot *snapshot, Error *error);
/* Sizes that the shape leaves at 0 are not compared. */
int snapshot_check_shape(const Snapshot *snapshot, const Shape *shape, Error *error);
/* Adds what to do to an error with one of those two codes. */
void snapshot_advise(Error *error, const char *advice);

/* Each includes those before it. */
typedef enum Preflight {
    PREFLIGHT_FETCH,    /* this host has the snapshot */
    PREFLIGHT_CHECK,    /* snapshot_check() */
    PREFLIGHT_REHEARSE, /* a VMM loads it, without running it */
} Preflight;

/* Does what has to succeed before a sandbox starts from a snapshot. It can take minutes, so it runs
 * on a task of its own, and a sandbox that is being deleted stops waiting for it. */
int snapshot_preflight(const Snapshot *snapshot, Sandbox *sandbox, Preflight depth, Error *error);

/* The first gives a sandbox that has neither its files and a paused VM, and the second lets that go
 * on. Both leave its row alone. */
int snapshot_load(const Snapshot *snapshot, Sandbox *sandbox, Error *error);
int snapshot_continue(const Snapshot *snapshot, Sandbox *sandbox, Error *error);
