/* Lifecycle events. The database's triggers write them, and clients follow them. */
#pragma once

#include "libipc/text.h"

/* Wakes the followers, after a change that may have made an event. */
void events_announce(void);
/* Deletes those that are older than audit.days. For a task. */
int events_prune(Error *error);
