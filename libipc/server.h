/* Serves methods to peers that the kernel identifies and the caller's policy authorises. */
#pragma once

#include <sys/types.h>

#include "libipc/message.h"

typedef struct IpcServer IpcServer;
typedef struct IpcPeer IpcPeer;

/* Lives until it is answered, even if the peer has gone. */
typedef struct IpcCall {
    json_object *params;
    IpcFds fds;

    int64_t id;
    IpcPeer *peer;
} IpcCall;

/* Either fails, leaving the answer to the server, or succeeds and answers now or later. */
typedef int (*IpcHandler)(IpcCall *call, Error *error);

typedef struct IpcMethod {
    const char *name;
    IpcHandler handler;
} IpcMethod;

/* Asked for each call, and with a NULL method for each connection. */
typedef bool (*IpcAuthorizer)(uid_t peer, const char *method);

/* Takes the listening socket. The table ends with an empty entry. */
IpcServer *ipc_server_new(int fd, const IpcMethod *methods, IpcAuthorizer authorize);
/* Takes a connected socket, whose one peer may call every method. `on_end` runs once that peer has
 * gone, and may free the server. */
IpcServer *ipc_server_adopt(int fd, const IpcMethod *methods, void (*on_end)(void *userdata),
                            void *userdata);
/* For a handler of an adopted server. */
void *ipc_call_userdata(const IpcCall *call);

/* Disconnects the peers. Calls that are still open must be answered, though nobody hears it. */
void ipc_server_free(IpcServer *server);

/* These end the call. The result and the descriptors are taken, and may be NULL. */
void ipc_reply(IpcCall *call, json_object *result, IpcFds *fds);
void ipc_reply_error(IpcCall *call, const Error *error);
