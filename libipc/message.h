/* One JSON object and its named descriptors in one SOCK_SEQPACKET datagram.
 *
 *   request  {"id": 7, "method": "vm.start", "params": {...}, "fds": ["disk", "network"]}
 *   reply    {"id": 7, "result": {...}, "fds": [...]}
 *   failure  {"id": 7, "error": {"code": "not_found", "message": "..."}}
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "libipc/fields.h"

#define IPC_MESSAGE_MAX (64 * KIB)
#define IPC_FDS_MAX 8

/* Owns its descriptors: whichever nobody takes is closed with the set. */
typedef struct IpcFds {
    size_t count;
    struct {
        char name[16];
        int fd;
    } items[IPC_FDS_MAX];
} IpcFds;

/* Takes the descriptor, even on failure. A negative one is passed through as the failure. */
int ipc_fds_put(IpcFds *fds, const char *name, int fd);
int ipc_fds_put_copy(IpcFds *fds, const char *name, int fd);
/* Both yield -EBADF for a name that is absent. */
int ipc_fds_get(const IpcFds *fds, const char *name);
int ipc_fds_take(IpcFds *fds, const char *name);
/* Empties the set, which may be NULL, into the result. */
IpcFds ipc_fds_move(IpcFds *fds);
void ipc_fds_done(IpcFds *fds);
#define AUTO_FDS CLEANUP(ipc_fds_done)

typedef struct IpcMessage {
    json_object *body;
    IpcFds fds;
} IpcMessage;

void ipc_message_done(IpcMessage *message);
#define AUTO_MESSAGE CLEANUP(ipc_message_done)

/* These take the JSON and the descriptors. Either may be NULL. */
IpcMessage ipc_request(int64_t id, const char *method, json_object *params, IpcFds *fds);
IpcMessage ipc_result(int64_t id, json_object *result, IpcFds *fds);
IpcMessage ipc_failure(int64_t id, const Error *error);

/* Outputs are borrowed from the message. */
int ipc_parse_request(const IpcMessage *message, int64_t *id, const char **method,
                      json_object **params);
/* A malformed reply counts as a failure. */
int ipc_parse_reply(const IpcMessage *message, json_object **result, Error *error);

int ipc_send(int fd, IpcMessage *message);
/* -ECONNRESET at the end of the stream, -EMSGSIZE for truncated data or descriptors, -EBADMSG for
 * a malformed message. After any failure but -EAGAIN the caller must disconnect. Only the main
 * thread may call it. */
int ipc_receive(int fd, IpcMessage *ret);
/* recvmsg() for SOCK_SEQPACKET, which reports the end only after the peer's last datagram. */
ssize_t ipc_recvmsg(int fd, struct msghdr *header, int flags);

/* Makes a pair of sockets for messages. Returns one end, and puts the other in the set. */
int ipc_pair(IpcFds *fds, const char *name);

int ipc_address(const char *path, struct sockaddr_un *ret);
/* Returns a connected, non-blocking socket of the given type. */
int ipc_connect(const char *path, int type);
/* Returns a non-blocking socket in place of whatever has that path. It listens, if its type can. */
int ipc_listen(const char *path, int type);
