/* The secrets that are attached to a sandbox, as its row lists them: [{"name", "env"}], and once
 * egress_pin() has pinned them "id", "scope" and perhaps "reserved", "variables" and "known_hosts";
 * see credd/pins.h. */
#pragma once

#include "libipc/fields.h"
#include "services/common/buffer.h"
#include "services/common/secret.h"

#define FIELD_SECRETS(out) FIELD_ARRAY("secrets", out, OPTIONAL, 0, SECRETS_ATTACHED_MAX)

/* Takes what a request gave, in which a name may stand alone. Both may be NULL. */
int attachments_parse(json_object *given, json_object **ret, Error *error);
/* A copy in which that name is as given, or is absent if the attachment is NULL. */
json_object *attachments_with(json_object *attachments, const char *name, json_object *attachment);
/* The one with the same name and id, borrowed, or NULL. */
json_object *attachments_find_same(json_object *attachments, json_object *attachment);
/* Sets each one's variables to a placeholder. */
void attachments_add_variables(json_object *attachments, json_object *env);
/* A new object that has each one's placeholder, under its name and under its variable. */
json_object *attachments_placeholders(json_object *attachments);
/* A new array without the secrets of other users than that owner, who may be "". Without
 * `keeps_own`, it also lacks those that were set for the sandbox alone. */
json_object *attachments_for_owner(json_object *attachments, const char *owner, bool keeps_own);
