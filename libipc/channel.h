/* A connection on the event loop, with a bounded queue of outgoing messages. Private to libipc. */
#pragma once

#include "libipc/message.h"

/* The most calls that one connection may have open at once. */
#define IPC_CALLS_MAX 1024

typedef struct IpcChannel IpcChannel;

/* Called with each message, then once with NULL when the connection has ended. The handler may
 * free the channel. */
typedef void (*IpcChannelHandler)(IpcMessage *message, void *userdata);

/* Takes the descriptor. */
IpcChannel *ipc_channel_new(int fd, IpcChannelHandler handler, void *userdata);
void ipc_channel_free(IpcChannel *channel);

/* Takes the message. A failure ends the connection, which the handler hears from the loop. */
void ipc_channel_send(IpcChannel *channel, IpcMessage message);
