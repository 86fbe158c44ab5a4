/* The entries that all of a cluster's stores have: secrets, their shared tokens, the keys for
 * identity tokens, and the operator's certificate.
 *
 * Each change gets a stamp, and travels through api and the database as {"name", "stamp", "box"}.
 * The box opens only in a credd, for that name and stamp, and of two changes the later stamp wins.
 * So whoever carries them can hold a change back, and can neither read, forge nor undo one. */
#pragma once

#include "services/common/task.h"

/* Before the name of a shared entry, it names the time of its last change. */
#define STAMPS "stamp/"

/* Adds their stamps to changes that are about to be made here, if the host is in a cluster. */
void replica_stamp(json_object *changes);

/* Yields a page of "changes" that have not come back from the database yet. */
int replica_outbox(IpcCall *call, Error *error);
/* Takes a page of "changes". Yields the "names" of the entries that are different now. */
int replica_apply(IpcCall *call, Answer *answer, Error *error);
