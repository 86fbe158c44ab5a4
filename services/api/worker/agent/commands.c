/* The typed client of the agent, for commands. */
#include "services/api/worker/agent/commands.h"

#include <inttypes.h>

#include "services/common/string_list.h"

#define LISTING_BYTES_MAX (8 * MIB)

/* Fails with the cause that the last frame gives for a request about that command. */
static int explain(const Agent *agent, uint64_t pid, Error *error) {
    FrameStep step = STEP_OTHER;
    int code = agent_failure(agent, &step);

    if (step == STEP_FIND)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "the sandbox remembers no command with the pid %" PRIu64, pid);
    if (code == ERANGE)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the command has not written that much output");
    if (code == ESRCH || code == EPIPE || code == ENOTTY)
        return ERROR_SET(error, ERR_CONFLICT, "the command %s",
                         code == ESRCH ? "has ended"
                         : code == EPIPE
                             ? "takes no input: it lacks \"stdin\", or that has been closed"
                             : "has no terminal");
    return ERROR_SET(error, ERR_GUEST_FAILED, "the guest's agent failed: %s", strerror(code));
}

static int expect(Agent *agent, FrameType type, uint64_t pid, uint64_t patience, Error *error) {
    int r = agent_next(agent, patience, error);

    return r < 0 || agent->frame.type == type ? r : explain(agent, pid, error);
}

/* Starting */

static const char *argument(const Command *command, size_t index) {
    return json_object_get_string(json_object_array_get_idx(command->argv, index));
}

static void put_variables(json_object *env, Buffer *out) {
    if (!env)
        return;
    json_object_object_foreach (env, name, value) {
        AUTO_FREE char *assignment = text_format("%s=%s", name, json_object_get_string(value));
        frame_put_text(out, FRAME_VARIABLE, assignment);
    }
}

static void add_names(json_object *env, Strings *names) {
    for (struct lh_entry *at = env ? lh_table_head(json_object_get_object(env)) : NULL; at;
         at = lh_entry_next(at))
        STRINGS_ADD(names, lh_entry_k(at));
}

static int explain_refusal(const Command *command, const Agent *agent, Error *error) {
    FrameStep step = STEP_OTHER;
    int code = agent_failure(agent, &step);

    if (agent->frame.type != FRAME_FAILED)
        return UNEXPECTED(error);
    if (step == STEP_USER && code == ENOENT)
        return ERROR_SET(error, ERR_USER_NOT_FOUND, "the sandbox has no user \"%s\"",
                         command->user ? command->user : "root");
    if (step == STEP_DIRECTORY)
        return ERROR_SET(error, ERR_DIRECTORY_NOT_FOUND, "cannot enter %.400s: %s",
                         command->cwd ? command->cwd : "/", strerror(code));
    if (step == STEP_EXECUTE)
        return ERROR_SET(error, code == ENOENT ? ERR_COMMAND_NOT_FOUND : ERR_COMMAND_NOT_EXECUTABLE,
                         "cannot run \"%.400s\": %s",
                         command->shell ? "/bin/sh" : argument(command, 0), strerror(code));
    return ERROR_SET(error, ERR_GUEST_FAILED, "the guest cannot start a process: %s",
                     strerror(code));
}

int command_start(Agent *agent, const Command *command, uint64_t *ret_pid, Error *error) {
    AUTO_STRINGS Strings names = {0};
    Buffer *out = &agent->out;
    uint64_t pid = 0;

    if (command->memo)
        frame_put_text(out, FRAME_MEMO, command->memo);
    if (command->shell)
        frame_put_text(out, FRAME_ARGUMENT, command->shell);
    for (size_t i = 0; command->argv && i < json_object_array_length(command->argv); i++)
        frame_put_text(out, FRAME_ARGUMENT, argument(command, i));
    put_variables(command->base_env, out);
    put_variables(command->env, out);
    if (command->user)
        frame_put_text(out, FRAME_USER, command->user);
    if (command->cwd)
        frame_put_text(out, FRAME_DIRECTORY, command->cwd);
    add_names(command->given, &names);
    add_names(command->env, &names);
    frame_put_record(out, FRAME_RUN,
                     NUMBERS((uint64_t)command->timeout_ms,
                             command->flags | (command->shell ? RUN_SHELL : 0U),
                             (uint64_t)command->columns, (uint64_t)command->rows),
                     (const char *const *)names.items);

    int r = agent_next(agent, AGENT_PATIENCE, error);
    /* That was the memo's answer. An old agent refuses it, and runs the command all the same. */
    if (r >= 0 && command->memo)
        r = agent_next(agent, AGENT_PATIENCE, error);
    if (r < 0 || agent->frame.type != FRAME_STARTED)
        return r < 0 ? r : explain_refusal(command, agent, error);
    if (frame_take_numbers(&agent->frame, &pid, 1) < 0 || pid == 0 || pid > INT32_MAX)
        return UNEXPECTED(error);
    *ret_pid = pid;
    return 0;
}

/* Following */

int command_attach(Agent *agent, uint64_t pid, uint64_t offset, Error *error) {
    frame_put_numbers(&agent->out, FRAME_ATTACH, pid, offset);
    return expect(agent, FRAME_STARTED, pid, AGENT_PATIENCE, error);
}

static int ending_parse(const uint64_t numbers[static 3], Ending *ret, Error *error) {
    if (numbers[0] >= ENDING_COUNT || numbers[1] > 255 || numbers[2] > 127)
        return UNEXPECTED(error);
    *ret = (Ending){(FrameEnding)numbers[0], (int)numbers[1], (int)numbers[2]};
    return 0;
}

static int take_ending(Frame *frame, Ending *ret, Error *error) {
    uint64_t numbers[3];

    return frame->type != FRAME_EXITED || frame_take_numbers(frame, numbers, COUNT(numbers)) < 0
               ? UNEXPECTED(error)
               : ending_parse(numbers, ret, error);
}

json_object *ending_describe(const Ending *ending) {
    static const char *const causes[ENDING_COUNT] = {"exit", "signal", "timeout", "out_of_memory"};

    return JSON_PACK({"exit_code", json_int(ending->code)},
                     {"cause", json_str(causes[ending->cause])},
                     {"signal", ending->signal ? json_int(ending->signal) : NULL});
}

int command_read(Agent *agent, uint64_t patience, Output *ret, Error *error) {
    Frame *frame = &agent->frame;

    int r = agent_next(agent, patience, error);
    if (r < 0)
        return r;
    *ret = (Output){frame->type, frame->data, frame->size};
    if (frame->type == FRAME_GAP)
        return frame_take_numbers(frame, &ret->size, 1) < 0 ? UNEXPECTED(error) : 0;
    return frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR
               ? 0
               : take_ending(frame, &ret->ending, error);
}

int command_wait(Agent *agent, uint64_t pid, uint64_t patience, Ending *ret, Error *error) {
    frame_put_numbers(&agent->out, FRAME_WAIT, pid);
    int r = expect(agent, FRAME_EXITED, pid, patience, error);
    return r < 0 ? r : take_ending(&agent->frame, ret, error);
}

/* Listing */

static int take_process(Frame frame, Process *ret, Error *error) {
    uint64_t numbers[COMMAND_NUMBERS];
    const char *user = NULL;

    if (frame_take_numbers(&frame, numbers, COUNT(numbers)) < 0 ||
        !(user = frame_take_string(&frame)))
        return UNEXPECTED(error);
    *ret = (Process){numbers[COMMAND_PID] & UINT32_MAX,
                     numbers[COMMAND_FLAGS],
                     numbers[COMMAND_STARTED] & INT64_MAX,
                     numbers[COMMAND_OUTPUT],
                     numbers[COMMAND_ENDING] != FRAME_NONE,
                     .user = user,
                     .words = frame};
    return ret->ended ? ending_parse(numbers + COMMAND_ENDING, &ret->ending, error) : 0;
}

static int take_listing(Agent *agent, uint64_t pid, void (*take)(Process *process, void *userdata),
                        void *userdata, Error *error) {
    const Frame *frame = &agent->frame;
    AUTO_BUFFER Buffer memo = {0};
    size_t bytes = 0;
    size_t count = 0;
    Process process;
    int r;

    while ((r = agent_next(agent, AGENT_PATIENCE, error)) >= 0 &&
           (frame->type == FRAME_COMMAND || frame->type == FRAME_MEMO)) {
        /* About what it takes as JSON objects. */
        bytes += 2 * KIB + 4 * frame->size;
        if (bytes > LISTING_BYTES_MAX)
            return ERROR_SET(error, ERR_GUEST_FAILED, "the guest has too many commands to list");
        if (frame->type == FRAME_MEMO) {
            buffer_append(&memo, frame->data, frame->size);
            continue;
        }
        if (take_process(*frame, &process, error) < 0)
            return -EPROTO;
        process.memo = buffer_text(&memo);
        take(&process, userdata);
        buffer_done(&memo);
        count++;
    }
    if (r < 0 || frame->type != FRAME_DONE)
        return r < 0 ? r : explain(agent, pid, error);
    return pid && count != 1 ? UNEXPECTED(error) : 0;
}

int commands_list(Agent *agent, uint64_t pid, void (*take)(Process *process, void *userdata),
                  void *userdata, Error *error) {
    frame_put_numbers(&agent->out, FRAME_LIST, pid);
    return take_listing(agent, pid, take, userdata, error);
}

int commands_list_with_memos(Agent *agent, void (*take)(Process *process, void *userdata),
                             void *userdata, Error *error) {
    frame_put_numbers(&agent->out, FRAME_LIST, 0, true);
    return take_listing(agent, 0, take, userdata, error);
}

static void keep_numbers(Process *process, void *userdata) {
    process->user = process->memo = NULL;
    process->words = (Frame){0};
    *(Process *)userdata = *process;
}

int command_find(Agent *agent, uint64_t pid, Process *ret, Error *error) {
    return commands_list(agent, pid, keep_numbers, ret, error);
}

json_object *process_words(const Process *process) {
    json_object *words = json_array();
    Frame rest = process->words;
    const char *word;

    for (size_t i = 0; i < 256 && (word = frame_take_string(&rest)); i++)
        json_object_array_add(words, json_from_guest(word));
    return words;
}

/* Input and signals */

int command_order(Agent *agent, FrameType type, uint64_t pid, int64_t first, int64_t second,
                  Error *error) {
    frame_put_numbers(&agent->out, type, pid, (uint64_t)first, (uint64_t)second);
    return expect(agent, FRAME_DONE, pid, AGENT_PATIENCE, error);
}

int command_input(Agent *agent, uint64_t pid, Buffer *bytes, bool closes, uint64_t patience,
                  Error *error) {
    if (command_order(agent, FRAME_INPUT, pid, 0, 0, error) < 0)
        return -EINVAL;
    int r =
        bytes ? agent_send(agent, bytes, patience, error) : agent_upload(agent, patience, error);
    frame_put_numbers(&agent->out, FRAME_END, closes);
    if (r == 0)
        return expect(agent, FRAME_DONE, pid, patience, error);
    return r < 0 || agent->frame.type == FRAME_DONE ? MIN_OF(r, 0) : explain(agent, pid, error);
}
