/* A worker of credd's for one connection in a protocol other than HTTP. It is a server to the
 * guest, and a client to the real server, where it logs in. It blocks.
 *
 * It takes "host", and the sockets "parent", "server" and "client". In place of "server" it may
 * take the "failure" to tell the guest. Without "client" it only logs in. It asks its parent:
 *
 *   login        once, with what the guest wants. The answer has the secret's "value", its
 *                "options", the members of its binding's manner, and "terminal" if it allows one.
 *   certificate  for PostgreSQL, once, with a "key". The answer has the "chain".
 *   outcome      once the server has taken the login, or else with the "failure" */
#pragma once

#include "libipc/message.h"

/* "login" has the guest's "user", and a "git" command with its "repository" or any other "command",
 * which is empty for a shell. This also takes the "key" to show to the guest. */
void ssh_worker_run(json_object *params, IpcFds *fds);
/* "login" has the guest's "user" and "database". */
void postgres_worker_run(json_object *params, IpcFds *fds);

/* Takes the parameters. The answer is for the rest of the worker's life. */
int broker_ask(const IpcFds *fds, const char *method, json_object *params, json_object **ret,
               Error *error);
/* The error is NULL after a login. */
void broker_report(const IpcFds *fds, const Error *error);
/* Fails, with the cause, unless there is a socket to the server. */
int broker_check_server(json_object *params, Error *error);
/* What the guest is told of a failure, allocated. */
char *broker_explain(const Error *error);
