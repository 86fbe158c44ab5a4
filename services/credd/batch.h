/* Changes to secrets that are recorded and made together, or not at all. For a task that holds the
 * store's lock. */
#pragma once

#include "services/credd/secrets.h"

typedef struct Batch {
    json_object *entries; /* as store_change() takes them */
    json_object *records; /* one for each entry */
} Batch;

void batch_done(Batch *batch);
#define AUTO_BATCH CLEANUP(batch_done)

/* Takes the entry, or NULL to delete. */
void batch_add(Batch *batch, const Change *change, json_object *entry);
/* Adds the change that was asked for in the same way, and makes them all. If that one reaches
 * copies in forks too, their number is added to the result as "forks". */
int batch_commit(Batch *batch, const Change *change, json_object *entry, json_object *result,
                 Error *error);
/* Whether the project of the secret at that path has room for the changes, and so many more bytes.
 * Its sandboxes count with it, and an organisation's own secrets as one more project. */
int batch_check_room(const char *path, json_object *changes, size_t more, Error *error);
