/* The projects' ceilings on egress and their tripwires, of which each host keeps a copy. For use in
 * tasks. */
#pragma once

#include "libipc/fields.h"

/* Of one ceiling's JSON. */
#define CEILING_BYTES_MAX (8 * KIB)

/* For before any sandbox is told its policy. */
int ceilings_start(Error *error);
/* Borrowed until the caller next waits. NULL if the project has none. */
json_object *ceiling_of(int64_t project_id);
/* The same for {"tripwires", "budget_bytes", "decoys"}, where the last are attachments. */
json_object *tripwires_of(int64_t project_id);
/* Reads them again, and returns once this host's sandboxes go by them. */
int ceilings_reload(Error *error);
