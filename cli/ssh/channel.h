/* One channel of SSH, and the child process that serves it. */
#pragma once

#include <libssh/callbacks.h>
#include <libssh/server.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/queue.h>

#include "cli/base/arguments.h"
#include "cli/client/api.h"

typedef struct Channel {
    ssh_channel channel;
    struct ssh_channel_callbacks_struct callbacks;

    /* What the client has asked for. */
    bool is_ready;
    uint16_t port; /* or else it is a command */
    Strings words;
    Arguments options;
    struct winsize size;

    pid_t pid;
    int input, outputs[2];
    Buffer pending; /* for the input */
    bool client_has_closed, has_ended;
    int status;
    LIST_ENTRY(Channel) link;
} Channel;

Channel *channel_adopt(ssh_channel accepted, const char *user);
void channel_destroy(Channel *channel);

/* Starts the child, in which `leave` first closes what is not its own. */
int channel_start(Channel *channel, const Api *api, const char *id, void (*leave)(void));
void channel_close_fds(Channel *channel);
/* Passes on what it can without waiting. Returns whether anything moved. */
bool channel_exchange(Channel *channel);
/* Adds up to three that it waits for, and returns their number. */
size_t channel_list_fds(const Channel *channel, struct pollfd *fds);
/* Takes what waitpid() says of the child. */
void channel_note_end(Channel *channel, int status);
/* Returns whether it is over, in which case the client has been told. */
bool channel_finish(Channel *channel);
