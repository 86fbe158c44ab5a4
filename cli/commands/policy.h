/* Egress policies on the command line. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"

#define POLICY_OPTIONS                                                                             \
    (WITH(ALLOW) | WITH(DENY) | WITH(ASK) | WITH(INTERNET) | WITH(PROFILE) | WITH(POLICY) |        \
     WITH(TRIPWIRE) | WITH(EGRESS_BUDGET) | WITH(NARROW))

/* Each yields NULL if none of its options was given. */
int policy_pack(const Arguments *arguments, json_object **ret, Error *error);
int attachments_pack(const Arguments *arguments, json_object **ret, Error *error);
/* NAME or NAME=VARIABLE. */
int attachment_pack(const char *text, json_object **ret, Error *error);
