/* This host's place in a cluster, and all that the code for a single host asks of one. On a host
 * that is in no cluster, nothing in cluster/ is ever called. For use in tasks. */
#pragma once

#include "services/api/store/cluster.h"
#include "services/common/storage.h"
#include "services/common/task.h"

struct Sandbox;

/* What cluster/ does for the functions at the end of this file. */
typedef struct ClusterCalls {
    int (*check_lease)(Error *error);
    bool (*is_closing)(void);
    int (*change_secret)(const char *method, json_object *params, Answer *ret, Error *error);
    int (*minting_turn)(const char *name, bool takes, Error *error);
    int (*ship)(const char *kind, const char *id, int64_t project_id, Error *error);
    int (*fetch)(const char *kind, const char *id, Error *error);
    bool (*move_would_help)(const struct Sandbox *sandbox);
} ClusterCalls;

/* For a host of a cluster, before api serves. Any other has the name "". */
void node_join(const char *name, const ClusterCalls *calls);
const char *node_name(void);

static inline bool in_cluster(void) {
    return *node_name();
}

static inline bool node_is_this(const char *name) {
    return streq(name, node_name());
}

/* Sorted by name, and borrowed until the caller next waits. An unknown name finds an empty row. */
const NodeRows *nodes_all(void);
NodeRow node_find(const char *name);
/* Takes the rows. */
void nodes_assume(NodeRows rows);

/* Fails while what this host remembers of its sandboxes may be out of date. */
int lease_check(Error *error);
/* A host that is being drained or shut down is given no sandbox. */
bool node_is_closing(void);
/* Calls a method of credd's that changes secrets, and takes the parameters. In a cluster it returns
 * once every host that could use them has the change. */
int vault_change(const char *method, json_object *params, Answer *ret, Error *error);
/* Takes or ends this host's turn to mint the token of that name. A host that takes it has all that
 * the last one stored. */
int minting_turn(const char *name, bool takes, Error *error);
/* Returns once the object store has all of a snapshot, a template or a layer. The kind is a
 * directory of the storage, and the project is 0 for `base`. */
int object_ship(const char *kind, const char *id, int64_t project_id, Error *error);
/* Returns once this host has a copy. The error has the code ERR_SNAPSHOT_DAMAGED if the store's is.
 */
int object_fetch(const char *kind, const char *id, Error *error);
/* Whether another host could restore the memory that this one cannot. */
bool move_would_help(const struct Sandbox *sandbox);
