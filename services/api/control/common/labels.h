/* Labels: a user's own names and values on a sandbox, by which lists are filtered. */
#pragma once

#include "libipc/fields.h"

#define LABELS_MAX 64
#define FIELD_LABELS(name, out) FIELD_OBJECT(name, out, OPTIONAL, 0, LABELS_MAX)

/* Accepts NULL. */
int labels_check(json_object *labels, Error *error);
/* Yields the labels with the changes, in which a null removes one. */
int labels_change(json_object *labels, json_object *changes, json_object **ret, Error *error);
/* Moves each "label.NAME" out of a query, into a new object of labels. */
json_object *labels_from_query(json_object *query);
