/* A connection on the event loop, with a bounded queue of outgoing messages. */
#include "libipc/channel.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "libipc/loop.h"

typedef struct Queued {
    STAILQ_ENTRY(Queued) link;
    IpcMessage message;
} Queued;

struct IpcChannel {
    int fd;
    sd_event_source *source;
    STAILQ_HEAD(, Queued) queue;
    size_t queued;
    bool broken;
    IpcChannelHandler handler;
    void *userdata;
};

static void drop_first(IpcChannel *channel) {
    Queued *first = STAILQ_FIRST(&channel->queue);

    STAILQ_REMOVE_HEAD(&channel->queue, link);
    channel->queued--;
    ipc_message_done(&first->message);
    free(first);
}

static void flush(IpcChannel *channel) {
    while (!STAILQ_EMPTY(&channel->queue)) {
        int r = channel->broken ? -EPIPE
                                : ipc_send(channel->fd, &STAILQ_FIRST(&channel->queue)->message);
        if (r == -EAGAIN && channel->queued <= IPC_CALLS_MAX)
            break;
        if (r < 0) {
            channel->broken = true;
            shutdown(channel->fd, SHUT_RDWR); /* makes the loop report the end */
        }
        drop_first(channel);
    }
    loop_want(channel->source, EPOLLIN | (channel->queued ? EPOLLOUT : 0));
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    IpcChannel *channel = userdata;
    AUTO_MESSAGE IpcMessage message = {0};

    if (events & EPOLLOUT)
        flush(channel);

    int r = channel->broken ? -EPIPE : ipc_receive(fd, &message);
    if (r == -EAGAIN)
        return 0;
    if (r < 0)
        loop_want(source, 0);
    channel->handler(r < 0 ? NULL : &message, channel->userdata);
    return 0;
}

IpcChannel *ipc_channel_new(int fd, IpcChannelHandler handler, void *userdata) {
    IpcChannel *channel = NEW(IpcChannel);

    *channel = (IpcChannel){.fd = fd, .handler = handler, .userdata = userdata};
    STAILQ_INIT(&channel->queue);
    loop_watch(&channel->source, fd, EPOLLIN, on_ready, channel);
    return channel;
}

void ipc_channel_free(IpcChannel *channel) {
    if (!channel)
        return;
    while (!STAILQ_EMPTY(&channel->queue))
        drop_first(channel);
    loop_cancel(&channel->source);
    closep(&channel->fd);
    free(channel);
}

void ipc_channel_send(IpcChannel *channel, IpcMessage message) {
    Queued *queued = NEW(Queued);

    queued->message = message;
    STAILQ_INSERT_TAIL(&channel->queue, queued, link);
    channel->queued++;
    flush(channel);
}
