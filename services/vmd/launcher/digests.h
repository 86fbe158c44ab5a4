/* Says which programs a VM runs, for its sandbox's evidence. */
#pragma once

#include "services/vmd/engines/engine.h"

/* {"vmm_sha256", "kernel_sha256"}, without one whose file cannot be read. */
json_object *digests_describe(const VmSpec *spec);
