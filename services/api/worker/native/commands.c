/* /api/v1/sandboxes/ID/commands */
#include <limits.h>

#include "services/api/wire/arguments.h"
#include "services/api/wire/environment.h"
#include "services/api/worker/agent/launch.h"
#include "services/api/worker/native/capture.h"
#include "services/api/worker/native/native.h"
#include "services/common/base64.h"
#include "services/common/settings.h"

/* Starting and following */

#define FIELDS_COMMAND(command)                                                                    \
    FIELD_ARRAY("argv", &(command)->argv, OPTIONAL, 1, 65536),                                     \
        FIELD_STRING("shell", &(command)->shell, OPTIONAL, 0, FRAME_PAYLOAD_MAX),                  \
        FIELD_STRING("user", &(command)->user, OPTIONAL, 1, 256),                                  \
        FIELD_STRING("cwd", &(command)->cwd, OPTIONAL, 1, PATH_MAX - 1),                           \
        FIELD_ENV(&(command)->env),                                                                \
        FIELD_INTEGER("timeout_ms", &(command)->timeout_ms, OPTIONAL, 0, TIMEOUT_MS_MAX)

static int check_program(const Command *command, Error *error) {
    return !command->argv == !command->shell
               ? ERROR_SET(error, ERR_INVALID_ARGUMENT,
                           "a command needs one of \"argv\" and \"shell\"")
               : 0;
}

static int parse_command(json_object *body, Command *command, Error *error) {
    json_object *terminal = NULL;
    bool input = false;
    bool background = false;
    bool tied = false;

    if (JSON_UNPACK(body, error, FIELDS_COMMAND(command), FIELD_BOOLEAN("stdin", &input, OPTIONAL),
                    FIELD_OBJECT("terminal", &terminal, OPTIONAL, 0, 16),
                    FIELD_BOOLEAN("background", &background, OPTIONAL),
                    FIELD_BOOLEAN("kill_on_disconnect", &tied, OPTIONAL)) < 0 ||
        (terminal &&
         JSON_UNPACK(terminal, error,
                     FIELD_INTEGER("columns", &command->columns, OPTIONAL, 1, TERMINAL_SIZE_MAX),
                     FIELD_INTEGER("rows", &command->rows, OPTIONAL, 1, TERMINAL_SIZE_MAX)) < 0) ||
        check_program(command, error) < 0)
        return -EINVAL;
    command->flags = (input ? RUN_INPUT : 0U) | (terminal ? RUN_TERMINAL : 0U) |
                     (background ? RUN_DETACHED : 0U) | (tied ? RUN_TIED : 0U);
    return 0;
}

static json_object *describe_output(const Output *output) {
    if (output->type == FRAME_GAP)
        return JSON_PACK({"bytes", json_from_count(output->size)});
    if (text_is_utf8(output->data, output->size))
        return JSON_PACK(
            {"text", must(json_object_new_string_len(output->data, (int)output->size))});
    AUTO_FREE char *encoded = base64_encode(output->data, output->size);
    return JSON_PACK({"base64", json_str(encoded)});
}

/* Reads no more from the guest than the client has taken. */
static int send_events(Agent *agent, uint64_t pid, uint64_t offset, Error *error) {
    Output output;

    int r = job_event(agent->job, "start", JSON_PACK({"pid", json_from_count(pid)}), 0, error);
    while (r >= 0) {
        r = command_follow(agent, pid, HEARTBEAT, &output, error);
        if (r == -ETIMEDOUT)
            r = job_event(agent->job, NULL, NULL, 0, error);
        else if (r >= 0 && output.type == FRAME_EXITED)
            return job_event(agent->job, "exit", ending_describe(&output.ending), offset, error);
        else if (r >= 0)
            r = job_event(agent->job,
                          output.type == FRAME_GAP      ? "gap"
                          : output.type == FRAME_STDOUT ? "stdout"
                                                        : "stderr",
                          describe_output(&output), offset += output.size, error);
    }
    return r;
}

int serve_command_run(Job *job, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    Command command = {.columns = 80, .rows = 24};
    uint64_t pid = 0;

    if (job_json(job, &body, error) < 0 || parse_command(body, &command, error) < 0 ||
        command_launch(&agent, &command, body, &pid, error) < 0)
        return -EINVAL;
    return command.flags & RUN_DETACHED
               ? job_respond(job, 201, JSON_PACK({"pid", json_from_count(pid)}))
               : send_events(&agent, pid, 0, error);
}

int serve_command_capture(Job *job, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    int64_t limit = CAPTURE_DEFAULT;
    json_object *result = NULL;
    Command command = {0};
    uint64_t pid = 0;

    if (job_json(job, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELDS_COMMAND(&command),
                    FIELD_INTEGER("output_limit", &limit, OPTIONAL, 0, CAPTURE_MAX)) < 0 ||
        check_program(&command, error) < 0 ||
        command_launch(&agent, &command, body, &pid, error) < 0 ||
        command_capture(&agent, pid, (size_t)limit, &result, error) < 0)
        return -EINVAL;
    return job_respond(job, 200, result);
}

/* The pid is 0 if the path names none. */
static int open_for_pid(Agent *agent, uint64_t *ret_pid, Error *error) {
    const char *text = json_object_get_string(json_member(agent->job->params, "id"));

    if (query_number("pid", text, INT32_MAX, ret_pid, error) < 0 || (text && *ret_pid == 0))
        return ERROR_SET(error, ERR_NOT_FOUND, "\"%.20s\" is not a pid", text);
    return agent_open(agent, NULL, error);
}

/* The query may have that one parameter. */
static int read_parameter(Job *job, const char *name, json_object **query, const char **ret,
                          Error *error) {
    int r = job_query(job, false, query, error);

    return r < 0 ? r
                 : JSON_UNPACK(*query, error,
                               FIELD_STRING(name, ret, OPTIONAL, !streq(name, "close"), 20));
}

int serve_command_events(Job *job, Error *error) {
    const char *last = stream_header(&job->stream, "Last-Event-ID");
    AUTO_JSON json_object *query = NULL;
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    const char *after = NULL;
    uint64_t offset = 0;
    uint64_t pid = 0;

    if (read_parameter(job, "after", &query, &after, error) < 0 ||
        query_number(last ? "Last-Event-ID" : "after", last ? last : after, INT64_MAX, &offset,
                     error) < 0 ||
        open_for_pid(&agent, &pid, error) < 0 || command_attach(&agent, pid, offset, error) < 0)
        return -EINVAL;
    job_record(job, 200);
    return send_events(&agent, pid, offset, error);
}

int serve_command_wait(Job *job, Error *error) {
    AUTO_JSON json_object *query = NULL;
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    const char *timeout = NULL;
    uint64_t limit_ms = 3600000;
    uint64_t pid = 0;
    Ending ending;

    if (read_parameter(job, "timeout_ms", &query, &timeout, error) < 0 ||
        query_number("timeout_ms", timeout, 86400000, &limit_ms, error) < 0 ||
        open_for_pid(&agent, &pid, error) < 0)
        return -EINVAL;
    int r = command_wait(&agent, pid, limit_ms ? limit_ms * MSEC : NEVER, &ending, error);
    if (r == -ETIMEDOUT)
        return ERROR_SET(error, ERR_REQUEST_TIMEOUT, "the command had not ended by \"timeout_ms\"");
    return r < 0 ? r : job_respond(job, 200, ending_describe(&ending));
}

/* Listing */

static void add_process(Process *process, void *list) {
    json_object_array_add(
        list, JSON_PACK({"pid", json_from_count(process->pid)}, {"argv", process_words(process)},
                        {"shell", json_boolean(process->flags & RUN_SHELL)},
                        {"user", json_from_guest(process->user)},
                        {"terminal", json_boolean(process->flags & RUN_TERMINAL)},
                        {"started_at", json_from_time(process->started)},
                        {"output_bytes", json_from_count(process->output_bytes)},
                        {"exit", process->ended ? ending_describe(&process->ending) : NULL}));
}

/* One command or, without a pid, all. */
int serve_command_list(Job *job, Error *error) {
    AUTO_JSON json_object *commands = json_array();
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    uint64_t pid = 0;

    if (open_for_pid(&agent, &pid, error) < 0 ||
        commands_list(&agent, pid, add_process, commands, error) < 0 || job_charge(job, error) < 0)
        return -EINVAL;
    return job_respond(job, 200,
                       pid ? json_object_get(json_object_array_get_idx(commands, 0))
                           : JSON_PACK({"commands", TAKE(commands)}));
}

/* Input and signals */

int serve_command_input(Job *job, Error *error) {
    AUTO_JSON json_object *query = NULL;
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    const char *flag = NULL;
    bool closes = false;
    uint64_t pid = 0;

    if (read_parameter(job, "close", &query, &flag, error) < 0 ||
        query_flag("close", flag, &closes, error) < 0 || open_for_pid(&agent, &pid, error) < 0 ||
        command_input(&agent, pid, NULL, closes, INPUT_PATIENCE, error) < 0)
        return -EINVAL;
    return job_respond(job, 204, NULL);
}

static int order(Job *job, FrameType type, int64_t first, int64_t second, Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    uint64_t pid = 0;

    if (open_for_pid(&agent, &pid, error) < 0 ||
        command_order(&agent, type, pid, first, second, error) < 0)
        return -EINVAL;
    return job_respond(job, 204, NULL);
}

int serve_command_signal(Job *job, Error *error) {
    AUTO_JSON json_object *body = NULL;
    int64_t signal = 0;
    bool tree = false;

    if (job_json(job, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_INTEGER("signal", &signal, REQUIRED, 1, 64),
                    FIELD_BOOLEAN("tree", &tree, OPTIONAL)) < 0)
        return -EINVAL;
    return order(job, FRAME_SIGNAL, signal, tree, error);
}

int serve_command_resize(Job *job, Error *error) {
    AUTO_JSON json_object *body = NULL;
    int64_t columns = 0;
    int64_t rows = 0;

    if (job_json(job, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_INTEGER("columns", &columns, REQUIRED, 1, TERMINAL_SIZE_MAX),
                    FIELD_INTEGER("rows", &rows, REQUIRED, 1, TERMINAL_SIZE_MAX)) < 0)
        return -EINVAL;
    return order(job, FRAME_RESIZE, columns, rows, error);
}

int serve_command_kill(Job *job, Error *error) {
    return order(job, FRAME_KILL, 0, 0, error);
}
