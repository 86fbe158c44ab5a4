/* The one session that a worker for SSH carries from a guest to a server. */
#pragma once

#include <libssh/callbacks.h>
#include <libssh/server.h>

#include "libipc/fields.h"
#include "services/common/buffer.h"

typedef struct Side {
    ssh_session session;
    ssh_channel channel;
    bool has_closed; /* its channel */
} Side;

typedef struct Bridge {
    Side guest, server;
    ssh_event event; /* which has the guest's session and, once it is ready, the server's */

    /* What the guest asks for. The command is NULL until then, and empty for a shell. */
    char *user, *command, *terminal, *git_protocol;
    bool is_subsystem, resized;
    int columns, rows;

    int status; /* the command's */
    struct ssh_counter_struct traffic;

    /* For a push that is limited to those patterns, which may be NULL for none. */
    bool checks_push;
    json_object *patterns;
} Bridge;

/* ssh_guest.c */
/* Takes the socket and the host key in PEM. Returns once the guest has asked for a command. */
int ssh_meet_guest(Bridge *bridge, int fd, const char *key);
/* Ends the guest's session with that status, and with the message, if any, on its stderr. */
void ssh_dismiss_guest(Bridge *bridge, int status, const char *message);

/* ssh_server.c */
/* Takes the socket, and the parent's answer to "login". */
int ssh_log_in(Bridge *bridge, int fd, const char *host, json_object *login, Error *error);
int ssh_start_command(Bridge *bridge, Error *error);

/* ssh_bridge.c */
/* Passes the session's bytes until it ends, and returns its status. -EACCES for a push that it has
 * refused in git's own words, and -EPROTO for one that it cannot read. */
int ssh_carry(Bridge *bridge);
