/* Writes records as each type of sink takes them. These are pure.
 *
 * An item is {"version", "id", "kind", "organisation", "project", "record"}, as docs/sinks.md has
 * it. Parts of its record are a guest's or a user's text. */
#pragma once

#include "libipc/fields.h"
#include "services/common/buffer.h"

typedef enum Gravity {
    GRAVITY_PLAIN,
    GRAVITY_WARNING, /* something was refused, or has failed */
    GRAVITY_ALARM,   /* a tripwire has gone off */
} Gravity;

Gravity item_gravity(json_object *item);
/* Such as sandbox.create, egress.request or secret.use. It is allocated. */
char *item_name(json_object *item);
/* In microseconds since 1970. */
uint64_t item_time(json_object *item);

/* ocsf.c */
json_object *item_as_ocsf(json_object *item);

/* Each takes an array of items, and appends one body, or for syslog one frame for each. */
void format_webhook(json_object *items, bool ocsf, Buffer *out);
void format_otlp(json_object *items, bool ocsf, Buffer *out);
void format_syslog(json_object *items, bool ocsf, Buffer *out);
void format_chat(json_object *items, Buffer *out);
