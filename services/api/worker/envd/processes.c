/* process.Process: commands and terminals. A command's memo in the guest is JSON, with the "config"
 * and the "tag" that it was started with. */
#include <inttypes.h>
#include <signal.h>

#include "services/api/wire/arguments.h"
#include "services/api/worker/agent/launch.h"
#include "services/api/worker/envd/envd.h"
#include "services/common/base64.h"

/* NULL if the guest has none that makes sense. */
static json_object *memo_of(const Process *process) {
    json_object *memo = NULL;

    json_parse_bounded(process->memo, strlen(process->memo), &memo, &(Error){0});
    return memo;
}

typedef struct Search {
    const char *tag;
    int64_t pid;
} Search;

static void match_tag(Process *process, void *userdata) {
    AUTO_JSON json_object *memo = memo_of(process);
    Search *search = userdata;

    if (json_member(memo, "tag") && streq(json_string(memo, "tag"), search->tag))
        search->pid = (int64_t)process->pid;
}

static int find_tagged(Job *job, Search *search, Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(job);

    int r = agent_open(&agent, NULL, error);
    return r < 0 ? r : commands_list_with_memos(&agent, match_tag, search, error);
}

/* Opens the agent, and has the guest describe the process that the selector names. */
static int find(Agent *agent, json_object *selector, Process *ret, Error *error) {
    Search search = {0};

    if (JSON_UNPACK(selector, error, FIELD_INTEGER("pid", &search.pid, OPTIONAL, 0, UINT32_MAX),
                    FIELD_STRING("tag", &search.tag, OPTIONAL, 0, 256)) < 0 ||
        (search.tag && find_tagged(agent->job, &search, error) < 0))
        return -EINVAL;
    if (search.pid == 0)
        return ERROR_SET(error, ERR_NOT_FOUND, "no process has that pid or tag");
    int r = agent_open(agent, JSON_PACK({"pid", json_int(search.pid)}), error);
    return r < 0 ? r : command_find(agent, (uint64_t)search.pid, ret, error);
}

static int find_running(Agent *agent, json_object *selector, uint64_t *ret_pid, Error *error) {
    Process process = {0};

    if (find(agent, selector, &process, error) < 0)
        return -EINVAL;
    *ret_pid = process.pid;
    return process.ended
               ? ERROR_SET(error, ERR_NOT_FOUND, "the process %" PRIu64 " has ended", process.pid)
               : 0;
}

/* Output */

static json_object *event_of(const char *kind, json_object *event) {
    return JSON_PACK({"event", JSON_PACK({kind, event})});
}

/* Some SDKs decode each message by itself, so the start of a character waits for its rest. */
static int send_output(Rpc *rpc, const char *stream, Buffer *held, bool all, Error *error) {
    size_t size = held->size - (all ? 0 : text_unfinished_size(held->data, held->size));

    if (size == 0)
        return 0;
    AUTO_FREE char *encoded = base64_encode(held->data, size);
    buffer_consume(held, size);
    return rpc_send(rpc, event_of("data", JSON_PACK({stream, json_str(encoded)})), error);
}

static int send_end(Rpc *rpc, const Ending *ending, Error *error) {
    const char *words = ending->cause == ENDING_MEMORY ? " (out of memory)" : "";
    int signal = ending->signal;

    if (ending->cause == ENDING_TIMEOUT)
        return ERROR_SET(error, ERR_REQUEST_TIMEOUT, "the command's time limit is over");
    AUTO_FREE char *status = signal == SIGKILL   ? text_format("signal: killed%s", words)
                             : signal == SIGTERM ? text_format("signal: terminated")
                             : signal            ? text_format("signal: %d", signal)
                                      : text_format("exit status %d%s", ending->code, words);
    return rpc_send(
        rpc,
        event_of("end", JSON_PACK({"exitCode", json_int(signal ? -1 : ending->code)},
                                  {"exited", json_boolean(!signal)}, {"status", json_str(status)},
                                  {"error", json_str(ending->code ? status : NULL)})),
        error);
}

static int send_events(Rpc *rpc, Agent *agent, uint64_t pid, bool terminal, Error *error) {
    AUTO_BUFFER Buffer out = {0};
    AUTO_BUFFER Buffer err = {0};
    Output output = {0};

    int r = rpc_send(rpc, event_of("start", JSON_PACK({"pid", json_from_count(pid)})), error);
    while (r >= 0 && output.type != FRAME_EXITED) {
        r = rpc_patience(rpc) ? command_follow(agent, pid, rpc_patience(rpc), &output, error)
                              : -ETIMEDOUT;
        bool is_out = output.type == FRAME_STDOUT;
        if (r == -ETIMEDOUT) {
            r = rpc_keep_alive(rpc, event_of("keepalive", json_empty()), error);
        } else if (r >= 0 && (is_out || output.type == FRAME_STDERR)) {
            buffer_append(is_out ? &out : &err, output.data, output.size);
            r = send_output(rpc,
                            terminal ? "pty"
                            : is_out ? "stdout"
                                     : "stderr",
                            is_out ? &out : &err, terminal, error);
        }
    }
    if (r < 0 || send_output(rpc, "stdout", &out, true, error) < 0 ||
        send_output(rpc, "stderr", &err, true, error) < 0)
        return -EIO;
    return send_end(rpc, &output.ending, error);
}

static int read_size(json_object *pty, int64_t *columns, int64_t *rows, Error *error) {
    json_object *size = NULL;

    if (JSON_UNPACK(pty, error, FIELD_OBJECT("size", &size, REQUIRED, 0, 8)) < 0)
        return -EINVAL;
    return JSON_UNPACK(size, error, FIELD_INTEGER("cols", columns, OPTIONAL, 0, TERMINAL_SIZE_MAX),
                       FIELD_INTEGER("rows", rows, OPTIONAL, 0, TERMINAL_SIZE_MAX));
}

static int read_command(const Rpc *rpc, Command *command, Error *error) {
    json_object *config = NULL;
    json_object *words = NULL;
    const char *program = "";
    const char *tag = NULL;
    json_object *terminal = NULL;
    bool input = true;

    if (JSON_UNPACK(rpc->body, error, FIELD_OBJECT("process", &config, REQUIRED, 0, 8),
                    FIELD_OBJECT("pty", &terminal, OPTIONAL, 0, 8),
                    FIELD_STRING("tag", &tag, OPTIONAL, 0, 256),
                    FIELD_BOOLEAN("stdin", &input, OPTIONAL)) < 0 ||
        JSON_UNPACK(config, error, FIELD_STRING("cmd", &program, REQUIRED, 1, PATH_MAX - 1),
                    FIELD_ARRAY("args", &words, OPTIONAL, 0, 65535),
                    FIELD_OBJECT("envs", &command->env, OPTIONAL, 0, 1024),
                    FIELD_STRING("cwd", &command->cwd, OPTIONAL, 0, PATH_MAX - 1)) < 0 ||
        (terminal && read_size(terminal, &command->columns, &command->rows, error) < 0))
        return -EINVAL;

    json_object_array_add(command->argv, json_str(program));
    for (size_t i = 0; words && i < json_object_array_length(words); i++)
        json_object_array_add(command->argv, json_object_get(json_object_array_get_idx(words, i)));
    command->flags = RUN_AS_ENVD | (input ? RUN_INPUT : 0U) | (terminal ? RUN_TERMINAL : 0U);
    command->cwd = command->cwd && *command->cwd ? command->cwd : NULL;
    if (rpc->deadline != NEVER)
        command->timeout_ms =
            (int64_t)((rpc->deadline - MIN_OF(rpc->deadline, loop_now())) / MSEC + 1);
    return 0;
}

int envd_start(Rpc *rpc, Error *error) {
    AUTO_JSON json_object *argv = json_array();
    AUTO_AGENT Agent agent = AGENT_FOR(rpc->job);
    Command command = {argv, .user = rpc->user};
    uint64_t pid = 0;

    if (read_command(rpc, &command, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *memo =
        JSON_PACK({"config", json_object_get(json_member(rpc->body, "process"))},
                  {"tag", json_object_get(json_member(rpc->body, "tag"))});
    if (strlen(json_text(memo)) > FRAME_PAYLOAD_MAX)
        json_object_object_del(memo, "config");
    command.memo = json_text(memo);
    int r = command_launch(&agent, &command, rpc->body, &pid, error);
    return r < 0 ? r : send_events(rpc, &agent, pid, command.flags & RUN_TERMINAL, error);
}

/* As with E2B, it gets only what is written from now on. */
int envd_connect(Rpc *rpc, Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(rpc->job);
    json_object *selector = NULL;
    Process process = {0};

    if (JSON_UNPACK(rpc->body, error, FIELD_OBJECT("process", &selector, REQUIRED, 0, 2)) < 0 ||
        find(&agent, selector, &process, error) < 0 ||
        command_attach(&agent, process.pid, process.output_bytes, error) < 0)
        return -EINVAL;
    return send_events(rpc, &agent, process.pid, process.flags & RUN_TERMINAL, error);
}

/* Listing */

static void add_running(Process *process, void *list) {
    const char *program = frame_take_string(&process->words);

    if (process->ended)
        return;
    AUTO_JSON json_object *memo = memo_of(process);
    json_object *info =
        JSON_PACK({"pid", json_from_count(process->pid)},
                  {"config", JSON_PACK({"cmd", json_from_guest(program ? program : "")},
                                       {"args", process_words(process)})});
    JSON_COPY(info, memo, "config", "tag");
    json_object_array_add(list, info);
}

int envd_list(Rpc *rpc, Error *error) {
    AUTO_JSON json_object *processes = json_array();
    AUTO_AGENT Agent agent = AGENT_FOR(rpc->job);

    if (agent_open(&agent, NULL, error) < 0 ||
        commands_list_with_memos(&agent, add_running, processes, error) < 0)
        return -EIO;
    return rpc_send(rpc, JSON_PACK({"processes", TAKE(processes)}), error);
}

/* Input and signals */

static int order(Rpc *rpc, json_object *selector, FrameType type, int64_t first, int64_t second,
                 Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(rpc->job);
    uint64_t pid = 0;

    if (find_running(&agent, selector, &pid, error) < 0 ||
        command_order(&agent, type, pid, first, second, error) < 0 ||
        /* Programs take it for gone once they have their answer. */
        (type == FRAME_SIGNAL && first == SIGKILL &&
         command_wait(&agent, pid, AGENT_PATIENCE, &(Ending){0}, error) < 0))
        return -EINVAL;
    return rpc_send(rpc, json_empty(), error);
}

int envd_resize(Rpc *rpc, Error *error) {
    json_object *selector = NULL;
    json_object *pty = NULL;
    int64_t columns = 0;
    int64_t rows = 0;

    if (JSON_UNPACK(rpc->body, error, FIELD_OBJECT("process", &selector, REQUIRED, 0, 2),
                    FIELD_OBJECT("pty", &pty, REQUIRED, 0, 8)) < 0 ||
        read_size(pty, &columns, &rows, error) < 0)
        return -EINVAL;
    return order(rpc, selector, FRAME_RESIZE, columns, rows, error);
}

/* Without input, closes it. */
static int write_input(const Rpc *rpc, json_object *selector, json_object *input, Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(rpc->job);
    AUTO_BUFFER Buffer bytes = {0};
    const char *encoded = "";
    uint64_t pid = 0;

    if (input && JSON_UNPACK(input, error, FIELD_STRING("stdin", &encoded, OPTIONAL, 0, INT32_MAX),
                             FIELD_STRING("pty", &encoded, OPTIONAL, 0, INT32_MAX)) < 0)
        return -EINVAL;
    if (base64_decode(encoded, &bytes) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the input is not base64");
    return find_running(&agent, selector, &pid, error) < 0
               ? -EINVAL
               : command_input(&agent, pid, &bytes, !input, INPUT_PATIENCE, error);
}

int envd_input(Rpc *rpc, Error *error) {
    json_object *selector = NULL;
    json_object *input = NULL;

    if (JSON_UNPACK(rpc->body, error, FIELD_OBJECT("process", &selector, REQUIRED, 0, 2),
                    FIELD_OBJECT("input", &input, REQUIRED, 0, 1)) < 0 ||
        write_input(rpc, selector, input, error) < 0)
        return -EINVAL;
    return rpc_send(rpc, json_empty(), error);
}

int envd_stream_input(Rpc *rpc, Error *error) {
    json_object *selector = json_member(json_member(rpc->body, "start"), "process");

    if (!selector || !rpc->streams)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the first message must name the process");
    for (;;) {
        AUTO_JSON json_object *message = NULL;
        if (rpc_receive(rpc, &message, error) < 0)
            return -EINVAL;
        if (!message)
            return rpc_send(rpc, json_empty(), error);
        json_object *input = json_member(json_member(message, "data"), "input");
        if (input && write_input(rpc, selector, input, error) < 0)
            return -EINVAL;
    }
}

int envd_close_input(Rpc *rpc, Error *error) {
    json_object *selector = NULL;

    if (JSON_UNPACK(rpc->body, error, FIELD_OBJECT("process", &selector, REQUIRED, 0, 2)) < 0 ||
        write_input(rpc, selector, NULL, error) < 0)
        return -EINVAL;
    return rpc_send(rpc, json_empty(), error);
}

int envd_signal(Rpc *rpc, Error *error) {
    json_object *selector = NULL;
    const char *name = "";

    if (JSON_UNPACK(rpc->body, error, FIELD_OBJECT("process", &selector, REQUIRED, 0, 2),
                    FIELD_STRING("signal", &name, REQUIRED, 0, 64)) < 0)
        return -EINVAL;
    bool kills = streq(name, "SIGNAL_SIGKILL");
    if (!kills && !streq(name, "SIGNAL_SIGTERM"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"signal\" must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return order(rpc, selector, FRAME_SIGNAL, kills ? SIGKILL : SIGTERM, false, error);
}
