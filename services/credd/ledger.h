/* The audit record of each use, refusal and change, which chain.h lays out. */
#pragma once

#include "services/common/task.h"
#include "services/credd/chain_search.h"

/* For a task, once the store is open. */
int ledger_open(int parent, Error *error);
/* Anchors the last second's records, so that they cannot be cut off unnoticed while credd is down.
 * The process must end next. */
void ledger_close(void);

/* Takes a record, and stamps it. It counts for nothing before ledger_commit(). */
void ledger_add(json_object *record);
/* Writes what was added, all or none. It survives the end of this process at once, and a loss of
 * power from about a second later. */
int ledger_commit(Error *error);

/* Whether the last write and the last flush worked. */
bool ledger_is_writable(void);

/* Records an act and waits for the disk, before the act is done. Takes the record. For a task. */
int ledger_announce(json_object *record, Error *error);
/* The same, and then does store_change(). If that fails, another record says so. */
int ledger_change(json_object *record, json_object *changes, Error *error);

/* Waits until all that has been committed is on the disk, and yields where that ends. For a task.
 */
int ledger_flush(Place *ret, Error *error);
const Chain *ledger_chain(void);
/* The ends of what is on the disk. */
const Anchor *ledger_anchor(void);

int ledger_read(IpcCall *call, Answer *answer, Error *error);
int ledger_verify(IpcCall *call, Answer *answer, Error *error);
