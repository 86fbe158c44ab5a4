/* Adds rules to a policy, and takes rules from it. It is pure. */
#pragma once

#include "services/common/egress/ruleset.h"

/* The two changes are policies, and may be NULL. Rules are compared in their normal spelling. It is
 * an error to remove what the policy does not have. A "within" is changed too, since E2B's next
 * options replace all the rest. */
int policy_change(json_object *policy, json_object *added, json_object *removed, json_object **ret,
                  Error *error);
