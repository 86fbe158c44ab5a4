/* Whether the host and the project have room for another VM. */
#pragma once

#include "services/api/quota.h"
#include "services/api/sandbox.h"

const Hardware *admission_host(void);

/* Does not wait, so the caller can have the sandbox counted before any other is checked. */
int admission_check(int64_t cpus, int64_t memory_mib, Error *error);
/* For a sandbox without a VM, which is counted from now until it is unlocked. */
int admission_readmit(Sandbox *sandbox, Reservation *quota, Error *error);

/* Admits nothing until that time of loop_now(). */
void admission_close(uint64_t until);
