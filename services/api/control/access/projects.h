/* Finds and makes projects, and names them to credd. None is ever renamed, and one that is removed
 * keeps its name, so the names stand for it in credd too. */
#pragma once

#include "services/api/store/projects.h"

#define ROOT_ORGANISATION "default"
#define ROOT_PROJECT "default"

#define PROJECT_IS_REMOVED                                                                         \
    "the project \"%s\" has been removed, and its name stays with its records"

/* Of these, only the first finds a project that has been removed. */
int project_find(int64_t id, Project *ret, Error *error);
int project_find_by_name(const char *organisation, const char *name, Project *ret, Error *error);
/* Makes the organisation too, if need be. One that exists is left as it is. */
int project_provide(const char *organisation, const char *name, Project *ret, Error *error);

/* For root: any organisation's, even if it has been removed. Returns whether it has. */
int project_find_for_root(const char *organisation, const char *name, Project *ret, Error *error);
bool project_is_roots(const Project *project);

/* As credd takes it. The sandbox may be NULL. */
json_object *project_scope(const Project *project, const char *sandbox);
/* The same, in which that user's own secrets count too. The user may be NULL. */
json_object *user_scope(const Project *project, const char *sandbox, const char *user);
/* The parameters of a call to credd about the project's secrets. The name and the id of the key
 * that asks may be NULL. */
json_object *project_secret(const Project *project, const char *name, const char *key_id);
