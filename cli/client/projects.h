/* Runs part of a command in each project that the caller can reach. */
#pragma once

#include "cli/base/arguments.h"
#include "cli/client/api.h"

/* The Api acts in the project, which is an object with "organisation" and "project". */
typedef int (*ProjectAction)(Api *api, json_object *project, void *userdata, Error *error);

/* For root on the host, that is every organisation's. It stops at the first failure. */
int projects_each(const Arguments *arguments, ProjectAction action, void *userdata, Error *error);
/* Only those that the key opens, even for root. */
int projects_each_of_key(Api *api, ProjectAction action, void *userdata, Error *error);
