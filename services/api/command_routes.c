/* /api/v1/sandboxes/ID/commands/PID: the commands that a guest remembers. */
#include "services/api/commands.h"
#include "services/api/routes.h"

#define LISTING_BYTES_MAX (8 * MIB)
/* For a client to send more input, or a command to take some. */
#define INPUT_PATIENCE (3600 * SEC)

int command_explain(Visit *visit, const char *pid, Error *error) {
    FrameStep step = STEP_OTHER;
    int code = agent_failure(&visit->frame, &step);

    if (step == STEP_FIND)
        return ERROR_SET(error, "not_found", "the sandbox remembers no command with the pid %.20s",
                         pid);
    if (code == ERANGE)
        return ERROR_SET(error, "invalid_argument", "the command has not written that much output");
    if (code == ESRCH || code == EPIPE || code == ENOTTY)
        return ERROR_SET(error, "conflict", "the command %s",
                         code == ESRCH ? "has ended"
                         : code == EPIPE
                             ? "takes no input: it lacks \"stdin\", or that has been closed"
                             : "has no terminal");
    return ERROR_SET(error, "guest_failed", "the guest's agent failed: %s", strerror(code));
}

static int explain(Visit *visit, Error *error) {
    return command_explain(visit, visit->request->ids[1], error);
}

static int send_about(Visit *visit, FrameType type, uint64_t first, uint64_t second, Error *error) {
    uint64_t pid = 0;

    if (query_number("pid", visit->request->ids[1], INT32_MAX, &pid, error) < 0 ||
        (visit->request->ids[1] && pid == 0))
        return ERROR_SET(error, "not_found", "\"%.20s\" is not a pid", visit->request->ids[1]);
    int r = visit_begin(visit, error);
    frame_put_numbers(&visit->agent.out, type, pid, first, second);
    return r;
}

static int expect(Visit *visit, FrameType type, Error *error) {
    int r = visit_next(visit, AGENT_PATIENCE, error);

    return r < 0 || visit->frame.type == type ? r : explain(visit, error);
}

static int order(Request *request, FrameType type, int64_t first, int64_t second, Error *error) {
    AUTO_VISIT Visit visit = {request};

    if (send_about(&visit, type, (uint64_t)first, (uint64_t)second, error) < 0 ||
        expect(&visit, FRAME_DONE, error) < 0)
        return -EINVAL;
    respond(request, 204, NULL, NULL, 0);
    return 0;
}

static int describe(Frame *frame, json_object *commands, Error *error) {
    uint64_t numbers[COMMAND_NUMBERS];
    json_object *ending = NULL;
    const char *user = NULL;

    if (frame_take_numbers(frame, numbers, COUNT(numbers)) < 0 ||
        !(user = frame_take_string(frame)) ||
        (numbers[COMMAND_ENDING] != FRAME_NONE &&
         ending_describe(numbers + COMMAND_ENDING, &ending, error) < 0))
        return UNEXPECTED(error);

    json_object *argv = json_array();
    for (const char *word;
         json_object_array_length(argv) < 256 && (word = frame_take_string(frame));)
        json_object_array_add(argv, json_from_guest(word));
    json_object_array_add(
        commands,
        JSON_PACK({"pid", json_from_count(numbers[COMMAND_PID])}, {"argv", argv},
                  {"shell", json_boolean(numbers[COMMAND_FLAGS] & RUN_SHELL)},
                  {"user", json_from_guest(user)},
                  {"terminal", json_boolean(numbers[COMMAND_FLAGS] & RUN_TERMINAL)},
                  {"started_at", json_from_time(numbers[COMMAND_STARTED])},
                  {"output_bytes", json_from_count(numbers[COMMAND_OUTPUT])}, {"exit", ending}));
    return 0;
}

/* One command or, without a pid, all. */
int route_command_list(Request *request, Error *error) {
    AUTO_JSON json_object *commands = json_array();
    AUTO_VISIT Visit visit = {request};
    size_t bytes = 0;

    int r = send_about(&visit, FRAME_LIST, 0, 0, error);
    while (r >= 0 && (r = visit_next(&visit, AGENT_PATIENCE, error)) >= 0 &&
           visit.frame.type == FRAME_COMMAND) {
        /* About what it takes as JSON objects. */
        bytes += 2 * KIB + 4 * visit.frame.size;
        r = bytes > LISTING_BYTES_MAX
                ? ERROR_SET(error, "guest_failed", "the guest has too many commands to list")
                : describe(&visit.frame, commands, error);
    }
    if (r < 0 || visit.frame.type != FRAME_DONE)
        return r < 0 ? r : explain(&visit, error);
    if (request->ids[1] && json_object_array_length(commands) != 1)
        return UNEXPECTED(error);
    respond_json(request, 200,
                 request->ids[1] ? json_object_get(json_object_array_get_idx(commands, 0))
                                 : JSON_PACK({"commands", TAKE(commands)}));
    return 0;
}

int route_command_events(Request *request, Error *error) {
    const char *last = http_header(&request->message, "Last-Event-ID");
    AUTO_JSON json_object *query = NULL;
    AUTO_VISIT Visit visit = {request};
    const char *after = NULL;
    uint64_t offset = 0;

    if (request_query(request, &query, error) < 0 ||
        JSON_UNPACK(query, error, FIELD_STRING("after", &after, OPTIONAL, 1, 20)) < 0 ||
        query_number(last ? "Last-Event-ID" : "after", last ? last : after, INT64_MAX, &offset,
                     error) < 0 ||
        send_about(&visit, FRAME_ATTACH, offset, 0, error) < 0 ||
        expect(&visit, FRAME_STARTED, error) < 0)
        return -EINVAL;
    return commands_relay(&visit, offset, error);
}

int route_command_wait(Request *request, Error *error) {
    AUTO_JSON json_object *query = NULL;
    AUTO_VISIT Visit visit = {request};
    json_object *ending = NULL;
    const char *timeout = NULL;
    uint64_t limit_ms = 3600000;
    uint64_t numbers[3];

    if (request_query(request, &query, error) < 0 ||
        JSON_UNPACK(query, error, FIELD_STRING("timeout_ms", &timeout, OPTIONAL, 1, 20)) < 0 ||
        query_number("timeout_ms", timeout, 86400000, &limit_ms, error) < 0 ||
        send_about(&visit, FRAME_WAIT, 0, 0, error) < 0)
        return -EINVAL;

    int r = visit_next(&visit, limit_ms ? limit_ms * MSEC : NEVER, error);
    if (r == -ETIMEDOUT)
        return ERROR_SET(error, "request_timeout", "the command had not ended by \"timeout_ms\"");
    if (r < 0 || visit.frame.type != FRAME_EXITED)
        return r < 0 ? r : explain(&visit, error);
    if (frame_take_numbers(&visit.frame, numbers, COUNT(numbers)) < 0 ||
        ending_describe(numbers, &ending, error) < 0)
        return UNEXPECTED(error);
    respond_json(request, 200, ending);
    return 0;
}

int route_command_input(Request *request, Error *error) {
    AUTO_JSON json_object *query = NULL;
    AUTO_VISIT Visit visit = {request};
    const char *flag = NULL;
    bool closes = false;

    if (request_query(request, &query, error) < 0 ||
        JSON_UNPACK(query, error, FIELD_STRING("close", &flag, OPTIONAL, 0, 8)) < 0 ||
        query_flag("close", flag, &closes, error) < 0 ||
        send_about(&visit, FRAME_INPUT, 0, 0, error) < 0 || expect(&visit, FRAME_DONE, error) < 0)
        return -EINVAL;

    int r = visit_upload(&visit, INPUT_PATIENCE, error);
    frame_put_numbers(&visit.agent.out, FRAME_END, closes);
    if (r < 0 || (r == 0 && visit_next(&visit, INPUT_PATIENCE, error) < 0))
        return -EIO;
    if (visit.frame.type != FRAME_DONE)
        return explain(&visit, error);
    respond(request, 204, NULL, NULL, 0);
    return 0;
}

int route_command_signal(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    int64_t signal = 0;
    bool tree = false;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_INTEGER("signal", &signal, REQUIRED, 1, 64),
                    FIELD_BOOLEAN("tree", &tree, OPTIONAL)) < 0)
        return -EINVAL;
    return order(request, FRAME_SIGNAL, signal, tree, error);
}

int route_command_resize(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    int64_t columns = 0;
    int64_t rows = 0;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_INTEGER("columns", &columns, REQUIRED, 1, TERMINAL_SIZE_MAX),
                    FIELD_INTEGER("rows", &rows, REQUIRED, 1, TERMINAL_SIZE_MAX)) < 0)
        return -EINVAL;
    return order(request, FRAME_RESIZE, columns, rows, error);
}

int route_command_kill(Request *request, Error *error) {
    return order(request, FRAME_KILL, 0, 0, error);
}
