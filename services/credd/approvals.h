/* Approvals for the uses that a binding asks about. api keeps them, and is asked at each use. The
 * answer comes later, so whoever wants one asks again until it has. */
#pragma once

#include "services/credd/use.h"

/* Whether the binding asks about a request, or about a login with that git command, or none. */
bool binding_asks_request(const Binding *binding, const Attempt *attempt);
bool binding_asks_login(const Binding *binding, const char *git);

/* Returns 0 if the use is approved, and -EINPROGRESS while that is not known or not decided. The
 * command may be NULL. */
int approval_check(const Use *use, const Secret *secret, const char *command, Error *error);
/* For when the use is recorded: it spends what was approved only once. */
void approval_spend(const Use *use, const Secret *secret, const char *command);
