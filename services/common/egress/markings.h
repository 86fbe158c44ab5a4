/* Reads what narrows a sandbox, and what it has been narrowed to. For ruleset.c. */
#pragma once

#include "services/common/egress/ruleset.h"

/* Adds an array of "PROFILE=RULE", which may be NULL. */
int markings_add(Markings *markings, json_object *texts, Error *error);
/* In that form, or NULL if there are none. */
json_object *markings_describe(const Markings *markings);
void markings_done(Markings *markings);

/* Fills in the regime's marks and markings, from what regime_parse() takes. */
int regime_add_marks(Regime *regime, json_object *object, Error *error);
void regime_free_marks(Regime *regime);
