/* `bulkhead ps`, `attach`, `wait` and `kill`. */
#include <inttypes.h>

#include "cli/base/output.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/exec/operands.h"
#include "cli/exec/session.h"
#include "services/common/quantity.h"

#define COMMAND_WIDTH 200

/* Reads the operands ID and PID. */
static int open_process(const Arguments *arguments, Api *api, Follower *follower, Error *error) {
    const char *text = arguments->operands.items[1];
    uint64_t pid = 0;

    if (parse_count(text, &pid, error) < 0 || pid == 0 || pid > INT32_MAX)
        return ERROR_SET(error, ERR_USAGE, "\"%.32s\" is not a pid; `bulkhead ps ID` lists them",
                         text);
    *follower = (Follower){api, arguments->operands.items[0], (int64_t)pid};
    return api_open(api, arguments->values[OPTION_STATE_DIR], error);
}

static char *describe_state(json_object *command) {
    json_object *ending = json_member(command, "exit");
    const char *cause = json_string(ending, "cause");

    if (!ending)
        return must(strdup("running"));
    if (streq(cause, "exit") || streq(cause, "signal"))
        return text_format("%s %" PRId64, cause,
                           json_integer(ending, streq(cause, "exit") ? "exit_code" : "signal"));
    return must(strdup(cause));
}

/* Adds the members that the table shows. */
static void summarise(json_object *command) {
    AUTO_JSON json_object *argv = json_array();
    AUTO_FREE char *state = describe_state(command);
    AUTO_BUFFER Buffer line = {0};

    json_array_extend(argv, json_member(command, "argv"));
    for (size_t i = 0; i < json_object_array_length(argv); i++)
        buffer_printf(&line, "%s%s", i ? " " : "",
                      json_object_get_string(json_object_array_get_idx(argv, i)));
    line.size = MIN_OF(line.size, COMMAND_WIDTH);
    json_object_object_add(command, "line", json_str(buffer_text(&line)));
    json_object_object_add(command, "state", json_str(state));
}

int command_ps(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"PID", "pid"},      {"STATE", "state"},
        {"USER", "user"},    {"OUTPUT", "output_bytes", true},
        {"COMMAND", "line"}, {0},
    };
    AUTO_JSON json_object *commands = json_array();
    AUTO_JSON json_object *listing = NULL;

    if (sandbox_call(arguments, &(Request){"GET", "/commands"}, &listing, error) < 0)
        return -EINVAL;
    json_array_extend(commands, json_member(listing, "commands"));
    if (arguments->values[OPTION_JSON]) {
        print_json(commands);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < json_object_array_length(commands); i++)
        summarise(json_object_array_get_idx(commands, i));
    print_table(commands, columns);
    return EXIT_SUCCESS;
}

int command_attach(const Arguments *arguments, Error *error) {
    Session session = {.input = arguments->values[OPTION_INTERACTIVE] != NULL};
    Follower *follower = &session.follower;
    AUTO_JSON json_object *command = NULL;
    AUTO_API Api api = {0};

    if (open_process(arguments, &api, follower, error) < 0 ||
        process_get(&api, follower->sandbox, follower->pid, "", &command, error) < 0)
        return -EINVAL;
    session.terminal = json_object_get_boolean(json_member(command, "terminal"));
    return session_run(&session, NULL, error);
}

int command_wait(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *ending = NULL;
    AUTO_API Api api = {0};
    Follower process;

    if (open_process(arguments, &api, &process, error) < 0)
        return -EINVAL;
    /* In steps, since every request has a deadline. */
    while (process_get(&api, process.sandbox, process.pid, "/exit?timeout_ms=600000", &ending,
                       error) < 0)
        if (!error_is(error, ERR_REQUEST_TIMEOUT))
            return -EINVAL;
    return exit_status(ending);
}

int command_kill(const Arguments *arguments, Error *error) {
    const char *name = arguments->values[OPTION_SIGNAL];
    AUTO_API Api api = {0};
    Follower process;
    int number = 0;

    if ((name && parse_signal(name, &number, error) < 0) ||
        open_process(arguments, &api, &process, error) < 0)
        return -EINVAL;
    if (!name)
        return process_call(&api, process.sandbox, process.pid, "DELETE", "", NULL, error);
    return process_call(&api, process.sandbox, process.pid, "POST", "/signal",
                        JSON_PACK({"signal", json_int(number)}), error);
}
