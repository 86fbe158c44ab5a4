/* Where a project's sinks lead, and their tokens. api reads the records and keeps each sink's place
 * among them, but cannot turn a sink or its token to another server.
 *
 * A sink is stored as a secret in a scope of its own, which no sandbox can name. Its entry has the
 * member "sink", as sink_definition.h describes it. Each method takes the project's "scope". */
#pragma once

#include "services/common/task.h"

/* Takes "name", "key", "user", and the definition as "plain" or "sealed". Yields the "sink", its
 * "version", and the definition's "since". */
int sink_set(IpcCall *call, Answer *answer, Error *error);
/* Takes "name", "key" and "user". */
int sink_delete(IpcCall *call, Answer *answer, Error *error);
/* Yields each sink under its name. */
int sink_list(IpcCall *call, Error *error);
/* Takes "name" and the stream "records", which only a worker reads; see worker/errands/sink.h. With
 * a "version", it sends to no other. It answers once the server has them. */
int sink_send(IpcCall *call, Answer *answer, Error *error);
