/* Commands. Each, with its output, belongs to the guest and not to a connection. */
#pragma once

#include <sys/queue.h>

#include "guest-image/agent/agent.h"

typedef struct Description {
    Strings arguments;
    Strings variables;
    Strings callers_names; /* of the variables that are not the image's */
    char *user;
    char *directory;
    Buffer memo;
    uint64_t flags, columns, rows;
} Description;

void description_done(Description *description);

/* login.c: sets the variables that its scripts go by. */
void login_set_environment(const Description *description);

/* output.c: what a command has written, to both streams, as far as it is kept. */
typedef struct Reader {
    uint64_t offset;
    LIST_ENTRY(Reader) link;
} Reader;

typedef struct Output {
    TAILQ_HEAD(Chunks, Chunk) chunks;
    uint64_t first, end; /* the offsets of what is kept */
    LIST_HEAD(, Reader) readers;
} Output;

void output_append(Output *output, FrameType stream, const char *data, size_t size);
/* Whether the slowest reader is near enough for the command to go on. */
bool output_has_room(const Output *output);
/* Adds the next frames for the reader. Returns false if it has had everything. */
bool output_read(const Output *output, Reader *reader, Buffer *out);
/* Drops the oldest bytes that no reader needs, until the guest keeps no more than it should. */
void output_trim(Output *output);
void output_done(Output *output);

typedef struct Command {
    Description description;
    pid_t pid;
    uint64_t tree;
    int report; /* yields a failure to start, or ends once the program runs */
    int input, streams[2];
    Output output;

    uint64_t started_at;
    int64_t deadline, unread_since; /* in now_ms(), or 0 */
    uint64_t failure[2];            /* as in FAILED, with an errno of 0 for none */
    bool timed_out, reaped, ended, tidied;
    bool dismissed; /* it has been told to end, so nobody waits for the rest of its output */
    int status;
    uint64_t ending[3]; /* as in EXITED */

    unsigned sessions;
    size_t slot;
    TAILQ_ENTRY(Command) link;
} Command;

/* spawn.c: fills in the pid and the descriptors. */
int spawn(Command *command);

/* command.c. The first takes the description. */
int command_start(Description *description, uint64_t limit_ms, Command **ret);
Command *command_find(uint64_t pid);
void command_signal(Command *command, int signal, bool whole_tree);
void commands_list(uint64_t pid, bool with_memos, Buffer *out);
uint64_t commands_count_jobs(void);
void commands_reap(pid_t pid, int status);
void commands_prepare(void);
void commands_dispatch(void);
