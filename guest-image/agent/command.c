/* Commands, from their start until they are forgotten. */
#include "guest-image/agent/command.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <sys/wait.h>

#define ENDED_MAX 256
/* For the reader of a tied command to come back. */
#define TIE_PATIENCE_MS 10000
#define LISTED_ARGUMENT_BYTES (4 * KIB)

static TAILQ_HEAD(Commands, Command) commands = TAILQ_HEAD_INITIALIZER(commands);
static size_t ended_count;

static void forget(Command *command) {
    TAILQ_REMOVE(&commands, command, link);
    ended_count -= command->ended;
    tree_remove(command->tree);
    closep(&command->report);
    closep(&command->input);
    closep(&command->streams[0]);
    closep(&command->streams[1]);
    output_done(&command->output);
    description_done(&command->description);
    free(command);
}

/* What is left is only for listing. */
static void abridge(Description *description) {
    AUTO_STRINGS Strings whole = description->arguments;
    size_t room = LISTED_ARGUMENT_BYTES;

    description->arguments = (Strings){0};
    STRINGS_ADD(&description->arguments, description->user ? description->user : "root");
    for (size_t i = 0; i < whole.count && room > 0; i++) {
        strings_add(&description->arguments, must(strndup(whole.items[i], room)));
        room -= MIN_OF(room, strlen(whole.items[i]) + 1);
    }
    strings_done(&description->variables);
}

int command_start(Description *description, uint64_t limit_ms, Command **ret) {
    Command *command = NEW(Command);
    struct timeval now;

    gettimeofday(&now, NULL);
    *command = (Command){*description,
                         .tree = tree_create(),
                         .report = -EBADF,
                         .input = -EBADF,
                         .streams = {-EBADF, -EBADF},
                         .started_at = (uint64_t)now.tv_sec * SEC + (uint64_t)now.tv_usec,
                         .deadline = limit_ms ? now_ms() + (int64_t)limit_ms : 0};
    *description = (Description){0};
    TAILQ_INIT(&command->output.chunks);
    TAILQ_INSERT_TAIL(&commands, command, link);

    int r = spawn(command);
    if (r < 0) {
        forget(command);
        return r;
    }
    abridge(&command->description);
    *ret = command;
    return 0;
}

static bool is_listed(const Command *command) {
    return command->report < 0 && command->failure[1] == 0;
}

Command *command_find(uint64_t pid) {
    Command *command;

    TAILQ_FOREACH_REVERSE (command, &commands, Commands, link)
        if ((uint64_t)command->pid == pid && is_listed(command))
            break;
    return command;
}

void command_signal(Command *command, int signal, bool whole_tree) {
    command->dismissed |= signal == SIGKILL || signal == SIGTERM;
    if (whole_tree)
        tree_signal(command->tree, command->reaped ? 0 : command->pid, signal);
    else if (!command->reaped)
        kill(command->pid, signal);
}

void commands_list(uint64_t pid, bool with_memos, Buffer *out) {
    const Command *command;

    TAILQ_FOREACH (command, &commands, link) {
        const Description *description = &command->description;
        if (pid ? command != command_find(pid) : !is_listed(command))
            continue;
        if (with_memos && description->memo.size > 0)
            frame_put(out, FRAME_MEMO, description->memo.data, description->memo.size);
        frame_put_record(out, FRAME_COMMAND,
                         NUMBERS((uint64_t)command->pid, description->flags, command->started_at,
                                 command->output.end,
                                 command->ended ? command->ending[0] : FRAME_NONE,
                                 command->ending[1], command->ending[2]),
                         (const char *const *)description->arguments.items);
    }
}

uint64_t commands_count_jobs(void) {
    const Command *command;
    uint64_t count = 0;

    TAILQ_FOREACH (command, &commands, link)
        count += !command->reaped && command->input < 0 && !tree_is_server(command->tree);
    return count;
}

void commands_reap(pid_t pid, int status) {
    Command *command;

    TAILQ_FOREACH_REVERSE (command, &commands, Commands, link)
        if (command->pid == pid && !command->reaped) {
            command->reaped = true;
            command->status = status;
            return;
        }
}

/* What descendants write after the command's end is dropped, so that they neither block nor die of
 * SIGPIPE. */
static ssize_t collect(Command *command, int stream, size_t most) {
    static char chunk[64 * KIB];
    ssize_t size = read(command->streams[stream], chunk, MIN_OF(most, sizeof(chunk)));

    if (size == 0 || (size < 0 && errno != EAGAIN))
        closep(&command->streams[stream]);
    if (size > 0 && !command->ended)
        output_append(&command->output, stream ? FRAME_STDERR : FRAME_STDOUT, chunk, (size_t)size);
    return size;
}

/* All that the command wrote is in the pipes by now. Waiting for their end would wait for whatever
 * it left in the background, which only RUN_AS_ENVD asks for. */
static void end(Command *command) {
    bool terminal = command->description.flags & RUN_TERMINAL;
    int signal = WIFSIGNALED(command->status) ? WTERMSIG(command->status) : 0;
    int code = signal ? 128 + signal : WEXITSTATUS(command->status);

    for (int stream = 0; stream < 2; stream++) {
        int left = terminal ? (int)MIB : 0; /* a terminal reports only part of what it holds */
        if (!terminal)
            ioctl(command->streams[stream], FIONREAD, &left);
        for (ssize_t size = 1; left > 0 && size > 0; left -= (int)size)
            size = collect(command, stream, (size_t)left);
    }
    /* A shell reports its child's death by that code. */
    bool killed = code == 128 + SIGKILL;
    bool overdue = command->timed_out && (killed || (command->description.flags & RUN_AS_ENVD));
    command->ending[0] = overdue   ? ENDING_TIMEOUT
                         : !killed ? (signal ? ENDING_SIGNAL : ENDING_EXIT)
                         : tree_ran_out_of_memory(command->tree) ? ENDING_MEMORY
                         : signal                                ? ENDING_SIGNAL
                                                                 : ENDING_EXIT;
    command->ending[1] = (uint64_t)code;
    command->ending[2] = (uint64_t)signal;
    command->ended = true;
    ended_count++;
    buffer_done(&command->description.memo);
    closep(&command->input);
    if (terminal)
        closep(&command->streams[0]);
}

static bool is_active(const Command *command) {
    return !command->ended || command->streams[0] >= 0 || command->streams[1] >= 0;
}

static int64_t end_of_tie(Command *command) {
    if (!(command->description.flags & RUN_TIED) || !LIST_EMPTY(&command->output.readers))
        return command->unread_since = 0;
    if (command->unread_since == 0)
        command->unread_since = now_ms();
    return command->unread_since + TIE_PATIENCE_MS;
}

/* A command's cgroup goes once the host has had its answer, and its record once newer ones crowd it
 * out. The oldest output is the first to be trimmed. */
static void tidy(void) {
    for (Command *command = TAILQ_FIRST(&commands), *next; command; command = next) {
        next = TAILQ_NEXT(command, link);
        output_trim(&command->output);
        if (is_active(command) || command->sessions > 0)
            continue;
        if (!command->tidied && tree_remove(command->tree))
            command->tree = 0;
        command->tidied = true;
        if (ended_count > ENDED_MAX || command->failure[1] ||
            (command->description.flags & RUN_UNLISTED))
            forget(command);
    }
}

void commands_prepare(void) {
    Command *command;

    tidy();
    TAILQ_FOREACH (command, &commands, link) {
        bool wanted = command->ended || output_has_room(&command->output);
        if (!is_active(command))
            continue;
        command->slot = wait_for(command->report, POLLIN);
        wait_for(wanted ? command->streams[0] : -1, POLLIN);
        wait_for(wanted ? command->streams[1] : -1, POLLIN);
        if (!command->ended && command->deadline)
            wait_until(command->deadline);
        if (!command->ended && end_of_tie(command))
            wait_until(end_of_tie(command));
        if (!command->ended && command->reaped && command->dismissed)
            wait_until(now_ms());
    }
}

static void watch_clock(Command *command) {
    int64_t tie = end_of_tie(command);
    int64_t now = tie || command->deadline ? now_ms() : 0;

    command->timed_out |= command->deadline && now >= command->deadline;
    if (!command->timed_out && (!tie || now < tie))
        return;
    command_signal(command, SIGKILL, !(command->description.flags & RUN_AS_ENVD));
    command->deadline = 0;
    command->description.flags &= ~(uint64_t)RUN_TIED;
}

static bool awaits_output(const Command *command) {
    return (command->description.flags & (RUN_AS_ENVD | RUN_TERMINAL)) == RUN_AS_ENVD &&
           !command->dismissed && (command->streams[0] >= 0 || command->streams[1] >= 0);
}

void commands_dispatch(void) {
    Command *command;

    TAILQ_FOREACH (command, &commands, link) {
        if (!is_active(command))
            continue;
        if (waited(command->slot) &&
            read(command->report, command->failure, sizeof(command->failure)) >= 0)
            closep(&command->report);
        for (int stream = 0; stream < 2; stream++)
            if (waited(command->slot + 1 + (size_t)stream))
                collect(command, stream, SIZE_MAX);
        if (!command->reaped || awaits_output(command))
            watch_clock(command);
        if (command->reaped && !command->ended && command->report < 0 && !awaits_output(command))
            end(command);
    }
}
