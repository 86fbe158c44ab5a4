/* Finds the users of a project's organisation. */
#pragma once

#include "services/api/control/access/projects.h"
#include "services/api/store/users.h"

/* It may have been offboarded, and need not have a role in the project. */
int user_find(const Project *project, const char *name, UserRow *ret, Error *error);
/* Fails for one who has been offboarded. */
int user_find_present(const Project *project, const char *name, UserRow *ret, Error *error);
/* Also fails for one who has no role in the project. */
int user_find_member(const Project *project, const char *name, UserRow *ret, Error *error);
/* Fails while a host of the cluster has a release that would not keep users apart. */
int users_check_hosts(Error *error);
