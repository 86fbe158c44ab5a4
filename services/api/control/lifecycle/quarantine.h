/* A sandbox in quarantine has no egress and no secrets. It does not wake or expire, only a key
 * opens it, and nothing that would destroy or copy it is allowed. For use in tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"

/* Also takes a snapshot. It may be repeated, and then does whatever is still to do. */
int sandbox_quarantine(Sandbox *sandbox, Error *error);
/* Takes the snapshot however much the project stores. */
int sandbox_quarantine_by_root(Sandbox *sandbox, Error *error);
/* The same, unless it has been released meanwhile. */
int sandbox_finish_quarantine(Sandbox *sandbox, Error *error);
int sandbox_release(Sandbox *sandbox, Error *error);
