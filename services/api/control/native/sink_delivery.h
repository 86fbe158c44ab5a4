/* Sends each sink the records of its project, in order, and moves its cursor once it has them. In a
 * cluster one host does that for each sink. For use in tasks. */
#pragma once

#include "services/api/control/access/projects.h"
#include "services/api/control/native/record_feeds.h"

void sinks_start(void);
/* For after a sink has been added or changed. */
void sinks_review(void);
/* How many of those that this host sends to are failing. */
size_t sinks_failing(void);

/* A record as a sink gets it. Takes the record. The place tells it from the others of its kind. */
json_object *sink_item(const Project *project, RecordKind kind, json_object *record, int64_t place);
/* Returns once the server has the array of items, with the number that it has rejected for good.
 * The version may be NULL for any. */
int sink_send(const Project *project, const char *name, const char *version, json_object *items,
              Error *error);
/* Has credd delete it, and then deletes its row. Takes the parameters that say who asks. */
int sink_remove(const Project *project, const char *name, json_object *params, Error *error);
/* Each that credd has, whether or not it has a row. */
int sinks_remove_all(int64_t project_id, Error *error);
