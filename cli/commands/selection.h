/* Which sandboxes a command line means. */
#pragma once

#include "cli/base/arguments.h"
#include "cli/client/names.h"

/* To ssh, a sandbox's name has this after it. */
#define SSH_DOMAIN ".bulkhead"

/* Both change the operands and options that name one sandbox. The first takes the token out of a
 * long id, as E2B's SDKs show it. The second puts the id in the place of a name. */
void selection_shorten(Arguments *arguments);
int selection_resolve(Arguments *arguments, Error *error);

/* Returns an exit status, or fails. */
typedef int (*SandboxAction)(Api *api, const char *id, const Arguments *arguments, Error *error);
/* Does it to each sandbox that has the labels, or else to each operand. A failure is reported, and
 * does not stop the rest. Returns the last exit status that was not 0. */
int selection_each(const Arguments *arguments, SandboxAction action, Error *error);
