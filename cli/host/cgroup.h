/* The cgroup that `bulkhead up` makes for an installation's VMs. */
#pragma once

#include "cli/host/installation.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Whether the directory is a cgroup of version 2 that has cpu, memory and pids. */
bool cgroup_is_usable(const char *path);

/* Returns the allocated path. */
int cgroup_create(const Installation *installation, char **ret, Error *error);
/* Its VMs must have been stopped. One that is absent is no failure. */
int cgroup_remove(const Installation *installation, Error *error);
