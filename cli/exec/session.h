/* Connects this process's streams, terminal and signals to a command in a sandbox. */
#pragma once

#include <pthread.h>

#include "cli/client/follow.h"

/* A thread that makes requests for a session. */
typedef struct Helper {
    struct Session *session;
    Api api;
    pthread_t thread;
    bool running;
} Helper;

typedef struct Session {
    Follower follower;
    bool input;    /* pass standard input on */
    bool terminal; /* the command has one */
    /* The command is ours: it gets our signals and the end of our input, and does not outlive us.
     */
    bool owner;
    bool no_escape; /* the keys come from a program that has an escape of its own */

    pthread_t thread;
    Helper input_helper, signal_helper;
    int stop; /* an eventfd, which is readable once the helpers should end */
    atomic_bool stopping;
    atomic_bool left; /* the person typed the escape */
    atomic_int forwarded;
    Error input_error; /* why some input was lost, if it was */
} Session;

/* Runs the command or, given none, attaches to the follower's pid. Returns the exit status. */
int session_run(Session *session, json_object *command, Error *error);

/* The exit status for a command's end, whose cause it names on stderr unless that is plain. */
int exit_status(json_object *ending);
/* The same for a command that could not start. Other failures are passed through. */
int refusal_status(Error *error);

/* The helpers' functions, which take the Helper. */
void *input_forward(void *userdata);
void *signals_forward(void *userdata);
/* Hands this process's signals to signals_forward(), and takes them back. */
int signals_claim(const Session *session, Error *error);
void signals_release(void);
