/* This host's part in a cluster. All of a cluster's credds have one shared key, under which
 * an entry of one store goes to the others. The first puts that key and the roots in a box under
 * the cluster's key, and api keeps the box in the database for the others. */
#pragma once

#include "services/common/task.h"
#include "services/credd/locked.h"

/* Takes in what `bulkhead node join` has left in the directory, if anything. For a task. */
int membership_open(int directory, Error *error);
/* The same again. */
int membership_reload(IpcCall *call, Answer *answer, Error *error);

/* Yields "box", for a cluster of which this host would be the first. */
int membership_found(IpcCall *call, Answer *answer, Error *error);
/* Takes the "box" that the cluster has. Yields "identity", which tells this host from another of
 * the same name. */
int membership_enter(IpcCall *call, Answer *answer, Error *error);

/* Fails unless the host has entered a cluster. */
int membership_check(Error *error);
const char *membership_identity(void);
/* Both of the object store's credentials. The first is borrowed. */
int membership_credentials(const char **ret_id, Locked *ret_secret, Error *error);
