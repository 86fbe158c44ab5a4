/* Tries a secret without a sandbox, by the same steps and with the same records as a guest's use.
 */
#pragma once

#include "services/common/task.h"

/* Takes what holder_register() does, with one secret, and perhaps the "path" to ask for. Yields
 * "steps", a line for each thing that has worked. */
int trial_run(IpcCall *call, Answer *answer, Error *error);
