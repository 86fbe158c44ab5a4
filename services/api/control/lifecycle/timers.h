/* Acts on sandboxes that have been idle for too long, or have reached the end of their lifetime. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"

void timers_start(void);
/* If only a quarantine keeps its timers from deleting the sandbox, suspends it and gives it a new
 * lifetime. The caller holds the lock. */
int timers_postpone_deletion(Sandbox *sandbox, Error *error);

/* Moves the members of a request that are about these things into a new object of columns. */
int timers_take_columns(json_object *body, json_object **ret, Error *error);
/* What that takes, for whoever unpacks the rest. */
#define FIELDS_TIMERS                                                                              \
    FIELD_TAKEN("idle_timeout_ms"), FIELD_TAKEN("idle_action"), FIELD_TAKEN("auto_wake"),          \
        FIELD_TAKEN("max_lifetime_ms"), FIELD_TAKEN("lifetime_action"),                            \
        FIELD_TAKEN("unattended_timeout_ms")
