/* Snapshots, templates and layers in the object store, for any of a cluster's hosts to use.
 *
 * Each is a manifest, which lists the chunks of its files. A chunk that the store has already, for
 * the same project or for `base`, is not sent again. The kind is a directory of the storage.
 *  For use in tasks. */
#pragma once

#include "services/api/control/cluster/objects/lanes.h"
#include "services/api/control/common/node.h"
#include "services/common/cluster.h"

/* ship.c. Returns once the store has all of it. The project is 0 for `base`. */
int object_send(const char *kind, const char *id, int64_t project_id, Error *error);

/* fetch.c */

/* Returns whether this host has a copy. */
int object_is_here(const char *kind, const char *id, Error *error);
/* Returns once it has one. The error has the code ERR_SNAPSHOT_DAMAGED if the store's is. */
int object_receive(const char *kind, const char *id, Error *error);
/* Gets a manifest from the store, and calls the mover's method that reads it, as lane_call(). */
int manifest_read(Lane *lane, const char *id, const char *method, json_object *params, IpcFds *fds,
                  Error *error);

/* upkeep.c */

/* That is what the host had before it joined, and what it made while the store was away. */
int objects_ship_missed(Error *error);
/* Ships whatever has been missed, and deletes from the store what nothing needs. */
void objects_start(void);
