/* Policies in files: JSON, which may have a byte-order mark, CRLF, and comments from # or // to the
 * end of the line. An error names the file and the line. */
#pragma once

#include "services/common/egress/ruleset.h"

/* The copies of egress.policy_file and egress.ca_file, beside a daemon's settings. */
#define OPERATOR_POLICY_FILE "egress-policy.json"
#define UPSTREAM_ROOTS_FILE "egress-roots.pem"

/* One policy. */
int policy_file_load(const char *path, json_object **ret, Error *error);

/* The operator's file: {"ceiling": POLICY, "profiles": {NAME: POLICY}}. */
int operator_file_load(const char *path, json_object **ret, Error *error);
/* One that Bulkhead ships, or NULL. The operator's of the same name takes its place. */
json_object *profile_built_in(const char *name);
/* Yields {"policy", "ceiling"}, with the profiles that the policy names merged into it. */
int operator_expand(json_object *file, json_object *policy, json_object **ret, Error *error);
