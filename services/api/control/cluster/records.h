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

/* Yields what the "evidence.read" of that host's credd does. Before the `first` page, the host adds
 * its waiting facts to its chain. The second serves that for another host. */
int evidence_read_host(const char *name, json_object *state, bool first, json_object **ret,
                       Error *error);
int evidence_read_here(json_object *params, json_object **ret, Error *error);
