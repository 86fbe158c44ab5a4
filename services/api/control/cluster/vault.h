/* Carries changes between this host's credd and the database, as boxes that only a credd opens.
 * For use in tasks. */
#pragma once

#include "services/common/task.h"

/* Stores what credd has changed, and gives it what the others have. */
int vault_exchange(Error *error);

/* As vault_change(). */
int vault_change_everywhere(const char *method, json_object *params, Answer *ret, Error *error);
/* As minting_turn(). */
int vault_minting_turn(const char *name, bool takes, Error *error);
