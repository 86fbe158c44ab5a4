/* Carries changes between this host's credd and the database, as boxes that only a credd opens.
 * For use in tasks. */
#pragma once

#include "services/common/task.h"

/* Stores what credd has changed, and gives it what the others have. */
int vault_exchange(Error *error);

/* Calls a method of credd's that changes secrets, and takes the parameters. In a cluster it returns
 * once every host that could use them has the change. */
int vault_change(const char *method, json_object *params, Answer *ret, Error *error);
