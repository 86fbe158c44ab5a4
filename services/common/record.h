/* A file that names a running process, so that it can be found after its parent has gone. The
 * record holds the pid and the start time: a pid alone might by then be a stranger's. */
#pragma once

#include <sys/types.h>

int record_write(int directory, const char *name, pid_t pid);

/* Returns a pidfd. -ENOENT without a record, -ESRCH if its process has ended. The pid is optional.
 */
int record_open(int directory, const char *name, pid_t *ret_pid);
