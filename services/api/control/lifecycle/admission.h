/* Whether the host and the project have room for another VM. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"
#include "services/api/control/space/quota.h"

const Hardware *admission_host(void);
/* Of a sandbox that asks for none. */
Load default_size(void);
/* Asks volumed for the size of the storage. */
int admission_measure_storage(Error *error);

/* Waits in the queue if the host is full. The caller has the sandboxes counted before it next waits
 * for anything, and so before any other is checked. */
int admission_await(int64_t project_id, Load wanted, Error *error);
/* Does not wait, and passes the queue. */
int admission_check(Load wanted, Error *error);
/* For a sandbox without a VM, which is counted from now until it is unlocked. */
int admission_readmit(Sandbox *sandbox, Reservation *quota, Error *error);

/* For a sandbox that is about to boot at another size. It does not wait. Yields what it holds
 * beyond the sandbox's present load, for admission_release(). */
int admission_resize(const Sandbox *sandbox, Load size, Reservation *quota, Load *ret,
                     Error *error);

/* Room for the boot of a template, from when it has been admitted until the end of a block. */
Load admission_hold(Load admitted);
void admission_release(const Load *held);
#define AUTO_ROOM CLEANUP(admission_release)

/* Admits nothing until that time of loop_now(). */
void admission_close(uint64_t until);
bool admission_is_closed(void);

size_t admission_waiting(void);
uint64_t admission_refusals(void);
