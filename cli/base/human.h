/* Sizes, durations and dates as people read and write them. */
#pragma once

#include "libipc/fields.h"

/* "512M", "1.5G". */
json_object *human_size(int64_t bytes);
/* "45s", "3m", "2h5m", "4d". */
json_object *human_duration(int64_t milliseconds);
/* The duration since that time, or NULL if it is none. */
json_object *human_age(const char *time);
/* For a member whose name ends in a unit, such as _mib: its value for people. NULL for any other.
 */
json_object *human_value(const char *name, json_object *value);

/* Takes a duration before now, RFC 3339, today, yesterday, and a local date with or without a time.
 * A whole day stands for its start, or for its end. */
int human_parse_time(const char *text, bool day_end, uint64_t *ret, Error *error);
