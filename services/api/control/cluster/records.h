/* Reads the audit records of all of a cluster's credds as one. For use in tasks. */
#pragma once

#include "libipc/fields.h"

#define RECORDS_CURSOR_MAX (12 * KIB)

/* Takes and yields what credd's "audit.read" does. The cursor has one for each host, as
 * NAME~CURSOR~..., so a host that does not answer is caught up with later. "missing" names those.
 */
int records_read(json_object *params, json_object **ret, Error *error);
/* Asks the credd of one host, or with NULL of this one. Takes the parameters. */
int records_read_host(const char *name, json_object *params, json_object **ret, Error *error);
