/* Offboards a user. One statement marks the row and ends the keys. Every host then puts away its
 * own sandboxes of the user's, and goes on doing so after a crash. For use in tasks. */
#pragma once

#include "services/api/store/users.h"

void offboarding_start(void);

/* Yields the "keys" and "secrets" that an offboarding ends, the "sandboxes" that it suspends, and
 * the "snapshots" and "shared_secrets" that it leaves. */
int offboarding_describe(const char *organisation, const UserRow *user, json_object **ret,
                         Error *error);
/* Returns once it is done on every host. It may be repeated. */
int user_offboard(const UserRow *user, Error *error);
/* Does this host's part. */
int users_clear(Error *error);
