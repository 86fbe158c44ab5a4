/* The sandboxes of this host: each one's row in the database, and its machine. */
#pragma once

#include "services/api/control/common/capacity.h"
#include "services/api/control/sandbox/activity.h"
#include "services/api/control/sandbox/machine.h"
#include "services/api/control/sandbox/state.h"
#include "services/api/store/sandboxes.h"

typedef struct Sandbox {
    Machine machine;    /* which has the id */
    SandboxRow row;     /* as last read; another task may replace it during any wait */
    int64_t project_id; /* 0 for a member of a pool */
    Load size;
    State state;

    Lock lock;      /* held throughout each change of state */
    bool admitted;  /* it is about to get a VM, and counts against the host's limits already */
    bool counted;   /* in the load */
    bool doubtful;  /* a write to its row may or may not have taken effect */
    bool unsettled; /* the daemons may hold something other than its row says */
    bool settling;  /* a task is seeing to that */

    const char *lacks_storage; /* why its VM has been paused, until its row says so */
    bool guard_busy;           /* a task is letting it go on */

    unsigned pins;         /* requests that this host has undertaken to serve */
    bool leaving;          /* it is about to move to another host, and new requests wait for that */
    bool departed;         /* it is another host's, and only what it had here is being deleted */
    char *arrival_failure; /* why it did not go on when it came from another host */

    const struct Sandboxes *siblings; /* while they start: the copies that one fork makes */

    uint64_t refused_at; /* when it last got no room */

    Activity activity;
    struct {
        int64_t newest;              /* the time of the last one stored, in seconds, or 0 */
        uint64_t began_at, asked_at; /* the first and the last collection by the clock, or 0 */
        int64_t launches;            /* the machine's, at the last */
    } samples;                       /* see history.h */
    json_object *registration; /* credd's last answer about its secrets, or NULL if not known */
    bool egress_queued;        /* a task is about to tell the gateway of it again */
    json_object *notes;        /* what E2B and launches.h remember, while this api runs */
    bool removed;
    Event gone; /* also raised when it is no longer leaving */
    unsigned references;
} Sandbox;

/* Lists a sandbox, from its row, until sandbox_remove(). Returns a reference. */
Sandbox *sandbox_add(const SandboxRow *row, State state);
void sandbox_remove(Sandbox *sandbox);

Sandbox *sandbox_ref(Sandbox *sandbox);
void sandbox_unrefp(Sandbox **sandbox);
#define AUTO_SANDBOX CLEANUP(sandbox_unrefp)

/* In any project, and without a reference. NULL if there is none. */
Sandbox *sandbox_peek(const char *id);
/* Returns a reference. Another project's sandbox is not found, and nor is a workshop. */
int sandbox_find(int64_t project_id, const char *id, Sandbox **ret, Error *error);

#define FIELD_NAME(out) FIELD_STRING("name", out, OPTIONAL, 1, NAME_LENGTH_MAX)
/* Fails unless the name is well formed, and free among the sandboxes of that owner, which may be
 * "". `own` is the id of a sandbox that may have it. */
int sandbox_check_name(int64_t project_id, const char *owner, const char *name, const char *own,
                       Error *error);

/* A member of its notes, which is made blank on first use. */
json_object *sandbox_notes(Sandbox *sandbox, const char *name, json_object *(*blank)(void));

/* Changes the state in memory only. The row, if any, is taken. */
void sandbox_assume(Sandbox *sandbox, State state, SandboxRow *taken);
void sandbox_set_admitted(Sandbox *sandbox, bool admitted);
/* Whether it counts against the host's limits. */
bool sandbox_occupies(const Sandbox *sandbox);
/* See lifecycle/quarantine.h. The second fails for one that is. */
#define IN_QUARANTINE "the sandbox %s is in quarantine, until an admin runs `bulkhead release`"
bool sandbox_is_quarantined(const Sandbox *sandbox);
int sandbox_check_free(const Sandbox *sandbox, Error *error);
/* It is in quarantine, or its owner has been offboarded. It has no egress then, and no timer
 * deletes it. */
bool sandbox_is_cut_off(const Sandbox *sandbox);
/* Fails while its disk or its volumes are on a host that has been lost. */
int sandbox_check_here(const Sandbox *sandbox, Error *error);
/* The error for one that has departed. */
int sandbox_has_moved(const Sandbox *sandbox, Error *error);
/* Without the engine. */
Shape sandbox_shape(const Sandbox *sandbox);

/* These write or read the row, for a caller that holds the lock. Each takes its CHANGES(). */

/* Stores the row that it has in memory. */
int sandbox_insert(Sandbox *sandbox, Error *error);
int sandbox_amend(Sandbox *sandbox, json_object *columns, Error *error);
/* Changes the state once the database has it. The columns may be NULL. */
int sandbox_transition(Sandbox *sandbox, State state, json_object *columns, Error *error);
/* Puts its new state in the log and the audit record. sandbox_transition() does so itself. */
void sandbox_announce(const Sandbox *sandbox);
/* Reads the row again if it is in doubt. */
int sandbox_refresh(Sandbox *sandbox, Error *error);

/* A reference to each. */
typedef struct Sandboxes {
    Sandbox **items;
    size_t count;
} Sandboxes;

Sandboxes sandboxes_all(void);
void sandboxes_done(Sandboxes *sandboxes);
#define AUTO_SANDBOXES CLEANUP(sandboxes_done)

const Load *sandboxes_load(void);
/* For a VM that is no sandbox's. */
void sandboxes_add_load(Load more, int64_t times);
/* Raised when that has fallen. */
Event *sandboxes_room(void);
/* What the sandbox of that row adds to it. */
Load sandbox_size(const SandboxRow *row);

/* A row as the API shows it. */
json_object *sandbox_describe(const SandboxRow *row);
/* The same for its column "mounts", which may be NULL. */
json_object *mounts_describe(json_object *mounts);
