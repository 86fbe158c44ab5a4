/* Quarantines a sandbox that has tripped. gatewayd has cut it off by then, and keeps it so until
 * the row has the trip. For use in tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"

/* Finishes the quarantines that the last api began. */
void tripwires_start(void);

/* gatewayd's method "tripwire.report". It takes what its own "tripwire.read" yields. */
int tripwires_take_report(IpcCall *call, Error *error);
/* Asks gatewayd for that now, before something is done that a trip would forbid or that needs the
 * count of bytes. The caller holds the lock. */
int tripwires_collect(Sandbox *sandbox, Error *error);
/* As sandbox_check_free(), after a try at that. */
int tripwires_check_free(Sandbox *sandbox, Error *error);
