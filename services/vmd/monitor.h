/* Plays an engine's script on a VMM's monitor socket, on a connection of its own. */
#pragma once

#include "services/vmd/vm.h"

/* Runs once, from the loop. The error is NULL on success. The version is the VMM's, after a save.
 */
typedef void (*MonitorCallback)(const Error *error, const char *version, void *userdata);

/* Needs nothing of the VM afterwards, so the VM may be stopped meanwhile. */
void monitor_run(const Vm *vm, Operation operation, MonitorCallback callback, void *userdata);
