/* The places for a secret other than a header: a query, a form and a JSON object. All of it is
 * pure.
 *
 * The secret's member always comes first, so nothing that the guest writes decides how a server
 * reads it. The guest's own members of that name are removed. */
#pragma once

#include "services/common/buffer.h"

#define FORM_TYPE "application/x-www-form-urlencoded"

/* Each appends the text with that member set or, if the value is NULL, without it. It returns
 * whether a member that it has removed had a placeholder. */
bool form_set(const char *text, size_t size, const char *name, const char *value, Buffer *out);
/* The text must be one for which json_begins_as_object() is true. */
bool json_set(const char *text, size_t size, const char *name, const char *value, Buffer *out);
bool json_begins_as_object(const char *text, size_t size);

/* Escapes all but letters, digits, -._~ and the characters that are to be kept. */
void percent_encode(const char *text, size_t size, const char *kept, Buffer *out);
