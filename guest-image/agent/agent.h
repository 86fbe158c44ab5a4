/* The agent: PID 1 of every guest. It works for the host, and is not trusted by it. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "services/common/frame.h"
#include "services/common/string_list.h"

/* boot.c: from the initramfs to the sandbox's own root file system. */
void boot(void);
_Noreturn void die(const char *action);
int put_file(const char *path, const char *text);

/* network.c: returns the listening socket of the control channel. */
int network_start(void);

/* identity.c: what sets one clone of a snapshot apart from the others. */
int identity_prepare(void);
int identity_assume(Frame *frame);
int identity_set_clock(Frame *frame);

/* trust.c: makes the usual toolchains trust the gateway's CA. */
int trust_install(const Frame *frame);
/* Sets the variables for those that look at no system file. */
void trust_set_environment(void);

/* spawn.c */
typedef struct Command {
    Strings arguments;
    Strings variables;
    char *user;
    char *directory;
} Command;

typedef struct Child {
    pid_t pid;
    int report; /* yields a SpawnFailure, or ends once the program runs */
    int output[2];
} Child;

typedef struct SpawnFailure {
    uint32_t step;
    uint32_t code;
} SpawnFailure;

void command_done(Command *command);
int spawn(const Command *command, Child *ret);

/* session.c: one connection from the host, and the command that it may have started. */
typedef struct Session Session;
#define SESSION_FDS 4

Session *session_new(int fd);
/* Fills in what to wait for, and returns the most milliseconds to wait, or -1. */
int session_prepare(const Session *session, struct pollfd fds[static SESSION_FDS]);
/* Returns false once the session is over and has been freed. */
bool session_dispatch(Session *session, const struct pollfd fds[static SESSION_FDS]);
void session_reap(Session *session, pid_t pid, int status);
