/* Shares out a process's memory among the requests that it has open, so that neither strangers nor
 * one project can take all. The front and the controller each keep such a budget, and the
 * controller's includes what the workers hold.
 *
 * A connection's memory is charged to a party: a project's requests with a key, its requests with a
 * token, or all strangers together. docs/limits.md has the rules. */
#pragma once

#include "services/api/memory/meter.h"
#include "services/common/buffer.h"

#include <sys/queue.h>

#define CONNECTIONS_MAX 8192
/* Beyond those: connections that have been shut down, and have yet to end. */
#define CONNECTIONS_CLOSING_MAX 1024
/* What the controller may keep for projects between their requests. */
#define KEPT_MAX (512 * MIB)

/* One connection's memory. */
typedef struct ConnectionMemory {
    int fd;
    Buffer *buffers[2]; /* which are released whenever they are found empty; optional */
    struct Party *party;
    Meter *connection, *request;
    bool cut;      /* it has been reset, and has yet to free its memory */
    bool narrowed; /* its socket's buffers may no longer grow */
    TAILQ_ENTRY(ConnectionMemory) link;
} ConnectionMemory;

/* Whose a request is. The organisation is 0 if it is not known. */
typedef struct Owner {
    int64_t project_id, organisation_id;
    bool has_key;
} Owner;

/* `report` is called, at most once a minute, with a project whose connections are being reset. By
 * default that is budget_log_reset(), but a front cannot write to the log. */
void budget_report_resets(void (*report)(int64_t project_id));
void budget_log_reset(int64_t project_id);

/* For a front: also keeps what is queued in the connections' sockets within a budget. */
void budget_watch_sockets(void);

/* The calling task's allocations count for the connection from the first of these to the last. It
 * is a stranger's at first, and again at the start of each request. What the last request has left
 * allocated goes on counting for the heir, which may be NULL. */
void budget_open(ConnectionMemory *memory, int fd, Buffer *in, Buffer *out);
void budget_begin_request(ConnectionMemory *memory);
void budget_assign(ConnectionMemory *memory, Owner owner);
void budget_close(ConnectionMemory *memory, Meter *heir);

/* Fails, with the code ERR_TOO_MANY_REQUESTS, if the request is large and its party has no room. */
int budget_check(const ConnectionMemory *memory, Error *error);
/* Resets connections until every party is within its limit. For wherever a peer's bytes come in, or
 * have to wait. It costs nothing while there is room. */
void budget_enforce(void);

/* As buffer_read(), and the buffer grows only by what has arrived. */
int budget_read(Buffer *buffer, int fd, size_t most);
