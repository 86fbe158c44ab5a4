/* The coding agents that `work` knows, and the secrets that they need. */
#pragma once

#include "cli/client/api.h"

/* Whether the recipe `agents` has that program. It may be NULL. */
bool agent_is_known(const char *program);

/* The sandbox is as the API or a create describes it. Yields the name of the secret to attach for
 * the program, or NULL if it needs none or may have one. Fails with the `secret set` to run. */
int agent_choose_secret(Api *api, const char *program, json_object *sandbox, const char **ret,
                        Error *error);
/* If the error is that the sandbox names a missing secret of a known service, says how to set it.
 */
void agent_explain_missing(Api *api, json_object *sandbox, Error *error);
