/* The header or trailer fields of an HTTP message, in their order and letter case. */
#pragma once

#include "services/common/buffer.h"

/* Each name and each value, with its terminator. */
typedef Buffer Fields;

/* Both may be changed in place, to text of the same length. */
typedef struct Field {
    char *name, *value;
} Field;

/* Steps to the next field, or from a zeroed one to the first. */
bool fields_next(const Fields *fields, Field *field);
#define FIELDS_EACH(field, fields) for (Field field = {0}; fields_next(fields, &(field));)

void fields_add(Fields *fields, const char *name, const char *value);
/* The first value, or NULL. */
const char *fields_get(const Fields *fields, const char *name);
/* Counts _ as -, since servers behind CGI do. */
void fields_remove(Fields *fields, const char *name);

/* Whether a comma-separated list, which may be NULL, has the word. */
bool field_lists(const char *value, const char *word);

/* Removes what concerns only one connection, or the framing. */
void fields_strip_hop(Fields *fields);
/* Removes what makes a CDN or a framework take a request for one to another host, method or path.
 */
void fields_strip_rerouting(Fields *fields);
