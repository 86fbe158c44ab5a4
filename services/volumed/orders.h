/* Runs calls on threads: in parallel, except that those about one id keep their order. A delete
 * therefore never overtakes the create that it undoes. */
#pragma once

#include "libipc/server.h"
#include "services/volumed/store.h"

typedef enum Action {
    ACTION_IMPORT,
    ACTION_SNAPSHOT,
    ACTION_DELETE,
} Action;

/* Answers the call when the action is over. Only a snapshot has a source. */
void order_place(IpcCall *call, Action action, const Volume *volume, const Volume *source);
