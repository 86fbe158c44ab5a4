/* The records of decisions, until api has stored them. */
#pragma once

#include "libipc/server.h"

/* Stamps the records, and takes them. */
void journal_add(const char *sandbox, int64_t project, json_object *records);
/* While it is, nothing more may be allowed, since it could not be recorded. */
bool journal_is_full(void);

/* Forgets the records up to the "origin" given as "after", and answers with the next ones, as soon
 * as there are any. A record that is read twice has the same origin. */
int journal_read(IpcCall *call, Error *error);
