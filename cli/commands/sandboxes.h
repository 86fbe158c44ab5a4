/* What the commands on sandboxes share. */
#pragma once

#include "cli/base/arguments.h"
#include "cli/base/option_values.h"
#include "cli/client/api.h"
#include "services/common/id.h"

/* Labels that the client keeps for itself begin so. */
#define OWN_LABELS "bulkhead."

/* Adds each NAME=VALUE that an option was given to the object. */
int pairs_add(const Strings *items, const char *option, json_object *object, Error *error);
/* The --env-file and --env options as an object, which is NULL if there are none. */
int environment_pack(const Arguments *arguments, json_object **ret, Error *error);

/* The body of a request for the sandbox that the options describe. */
int sandbox_pack(const Arguments *arguments, json_object **ret, Error *error);
/* Creates that sandbox. Unless `unattended` is 0, the sandbox is deleted once no request has been
 * open on it for so long.
 */
int sandbox_create(Api *api, json_object *wanted, uint64_t unattended, json_object **ret,
                   Error *error);
int sandbox_delete(Api *api, const char *id, Error *error);
/* Takes the body, which may be NULL. The suffix follows the sandbox's path. */
int sandbox_request(Api *api, const char *id, const char *method, const char *suffix,
                    json_object *body, json_object **ret, Error *error);

/* One request, to the API that the arguments and the environment name. */
int api_call(const Arguments *arguments, const Request *request, json_object **ret, Error *error);
/* The same, with a path below the sandbox that is the first operand. */
int sandbox_call(const Arguments *arguments, const Request *request, json_object **ret,
                 Error *error);
/* --since or --until as a time, allocated, or NULL. */
int time_pack(const Arguments *arguments, Option option, char **ret, Error *error);
/* --expires as a time, or NULL. */
int expiry_pack(const Arguments *arguments, json_object **ret, Error *error);
