/* Values under a data key. Each unwraps only in the context that it was wrapped in. */
#pragma once

#include "libipc/fields.h"
#include "services/credd/locked.h"

/* Returns a JSON string. */
json_object *wrap_under(const void *data_key, const char *context, const void *data, size_t size);
int unwrap_under(const void *data_key, const char *context, const char *wrapped, Locked *ret,
                 Error *error);

/* Yields the store's entry of that name, with what is wrapped in it under another key. The entry
 * may be NULL. */
int entry_rewrap(const char *name, json_object *entry, const void *from, const void *to,
                 json_object **ret, Error *error);
/* The same for an object of entries. */
int entries_rewrap(json_object *entries, const void *from, const void *to, json_object **ret,
                   Error *error);
