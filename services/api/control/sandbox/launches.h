/* Records what each of a sandbox's VMs runs on, as the fact "machine" of its evidence. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"

/* Takes note of vmd's answer to a start. A member of a pool has no project yet, so the note waits
 * for launch_record(). The id need not be a sandbox's. */
void launch_note(const char *id, const Engine *engine, json_object *started);
/* Records the note, if there is one and the sandbox has a project. */
void launch_record(const char *id);
