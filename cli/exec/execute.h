/* Runs a command in a sandbox, as a command line describes it. */
#pragma once

#include "cli/base/arguments.h"
#include "cli/exec/session.h"

/* If a client is killed, the server deletes the sandbox that it is making or using, but not while
 * the client might still come back. */
#define UNATTENDED_TIMEOUT (RECONNECT_TIMEOUT + 5 * SEC)

/* The session's follower says where. Without words, it is a login shell. Returns the exit status. A
 * command in the background has only its pid filled in. */
int execute(const Arguments *arguments, Session *session, char *const *words, Error *error);
/* Only checks the options and the words. */
int execute_check(const Arguments *arguments, char *const *words, Error *error);
