/* What `bulkhead cp` gives up before it reads anything that a guest has sent. */
#pragma once

#include "cli/copy/copy.h"

/* Drops every capability. Root would then be unable to write in a user's directory, so it becomes
 * the owner of the copy, if the directory has one of that name, or else of the directory. */
int copy_drop_privileges(Api *api, int directory, const char *name, Error *error);

/* From now on the process can write only below the directory. It must have one thread. */
int copy_confine(const Copy *copy, int directory, Error *error);
