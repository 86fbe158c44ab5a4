/* The typed client of the agent, for commands. Each request is written here and nowhere else. */
#pragma once

#include "services/api/worker/agent/agent.h"

#define TERMINAL_SIZE_MAX 10000
/* For a client to send more input, or a command to take some. */
#define INPUT_PATIENCE (3600 * SEC)

typedef struct Command {
    json_object *argv; /* or else: */
    const char *shell;
    json_object *base_env, *env; /* of which the second overrides the first */
    json_object *given;          /* has a member for each of base_env's that a caller gave */
    const char *user, *cwd;
    const char *memo; /* optional; the guest keeps it while the command runs */
    int64_t timeout_ms, columns, rows;
    uint64_t flags; /* FrameRunFlags */
} Command;

typedef struct Ending {
    FrameEnding cause;
    int code, signal;
} Ending;

/* What a command has done next. */
typedef struct Output {
    FrameType type; /* STDOUT, STDERR, GAP or EXITED */
    const char *data;
    uint64_t size; /* also of a gap */
    Ending ending;
} Output;

/* One that the guest remembers. */
typedef struct Process {
    uint64_t pid, flags, started, output_bytes;
    bool ended;
    Ending ending;
    const char *user;
    Frame words;
    const char *memo; /* "" unless it has one, and that was asked for */
} Process;

/* After either of these, command_read() follows it. */
int command_start(Agent *agent, const Command *command, uint64_t *ret_pid, Error *error);
int command_attach(Agent *agent, uint64_t pid, uint64_t offset, Error *error);
/* What it yields is valid until the agent's next frame, as is a process's text. */
int command_read(Agent *agent, uint64_t patience, Output *ret, Error *error);
int command_wait(Agent *agent, uint64_t pid, uint64_t patience, Ending *ret, Error *error);

/* Lists one command, or with a pid of 0 all. */
int commands_list(Agent *agent, uint64_t pid, void (*take)(Process *process, void *userdata),
                  void *userdata, Error *error);
int commands_list_with_memos(Agent *agent, void (*take)(Process *process, void *userdata),
                             void *userdata, Error *error);
/* Without its text. */
int command_find(Agent *agent, uint64_t pid, Process *ret, Error *error);

/* For SIGNAL, KILL and RESIZE, with their numbers. */
int command_order(Agent *agent, FrameType type, uint64_t pid, int64_t first, int64_t second,
                  Error *error);
/* Sends the bytes, or with NULL the request's body, and then perhaps closes its input. */
int command_input(Agent *agent, uint64_t pid, Buffer *bytes, bool closes, uint64_t patience,
                  Error *error);

json_object *ending_describe(const Ending *ending);
/* Up to 256 of its words. */
json_object *process_words(const Process *process);
