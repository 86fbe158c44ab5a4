/* The CA that guests trust. The root is in every snapshot, so it stays; an intermediate signs. */
#pragma once

#include "services/common/task.h"

/* Makes what is missing, and keeps the intermediate fresh from then on. For a task. */
int authority_open(Error *error);
/* Makes an intermediate unless there is a fresh one. Each host of a cluster has its own. */
int authority_renew(Error *error);
/* The root's certificate, in PEM. */
const char *authority_root(void);

/* In seconds since 1970. */
int64_t authority_expiry(void);

/* Certifies a P-256 key, {"x", "y"}, for the host. Returns the chain in PEM, allocated. */
int authority_issue(const char *host, json_object *key, char **ret, Error *error);

int authority_rotate(IpcCall *call, Answer *answer, Error *error);
