/* Marks, as the column "narrowed" has them. Triggers pass them on from row to row. For use in
 * tasks. */
#pragma once

#include "libipc/fields.h"

/* Yields an array of one. It has the profile's rules, so no later change to those widens it. */
int marks_make(const char *profile, const char *by, json_object **ret, Error *error);
/* Fails if an expanded policy or a "marked" of credd's names a profile that could not be a mark. */
int marks_check_profiles(json_object *policy, json_object *marked, Error *error);
/* Takes those of an imported file, or NULL. Unless that is this installation's own, only their
 * profiles' names are believed. */
int marks_import(json_object *given, bool is_authentic, json_object **ret, Error *error);
