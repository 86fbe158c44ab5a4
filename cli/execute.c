/* `bulkhead run` and `bulkhead exec`. */
#include <poll.h>

#include "cli/commands.h"
#include "cli/events.h"
#include "cli/sandboxes.h"
#include "cli/terminal.h"
#include "services/common/quantity.h"

/* As timeout(1) and the shell have them. */
#define EXIT_TIMEOUT 124
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static int pass_on(int fd, Buffer *bytes, Error *error) {
    while (bytes->size > 0 && !interrupted) {
        ssize_t count = write(fd, bytes->data, bytes->size);
        if (count >= 0)
            buffer_consume(bytes, (size_t)count);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno == EPIPE)
            interrupted = SIGPIPE;
        else if (errno != EINTR)
            return ERROR_ERRNO(error, negative_errno(), "cannot write the command's output");
    }
    return interrupted ? ERROR_SET(error, "internal", "interrupted") : 0;
}

static int on_event(const char *name, json_object *data, void *userdata, Error *error) {
    AUTO_BUFFER Buffer bytes = {0};
    int *status = userdata;

    if (streq(name, "stdout") || streq(name, "stderr")) {
        int r = event_bytes(data, &bytes, error);
        return r < 0
                   ? r
                   : pass_on(streq(name, "stdout") ? STDOUT_FILENO : STDERR_FILENO, &bytes, error);
    }
    if (streq(name, "error"))
        return ERROR_SET(error, json_string(data, "code"), "%s", json_string(data, "message"));
    if (streq(name, "exit"))
        *status = json_object_get_boolean(json_member(data, "timed_out"))
                      ? EXIT_TIMEOUT
                      : (uint8_t)json_integer(data, "exit_code");
    return 0;
}

static int consume(const char *data, size_t size, void *userdata, Error *error) {
    return events_feed(userdata, data, size, error);
}

/* Returns the exit status. */
static int execute(Api *api, const char *id, json_object *command, Error *error) {
    int status = -1;
    CLEANUP(events_done) EventReader reader = {.handle = on_event, .userdata = &status};
    AUTO_FREE char *path = NULL;

    int r = sandbox_path(id, "/commands", &path, error);
    if (r >= 0)
        r = api_request(api, &(Request){"POST", path, command, consume, &reader}, NULL, error);
    if (status >= 0)
        return status;
    if (r >= 0)
        return ERROR_SET(error, "unavailable", "the connection ended before the command did");
    if (!error_is(error, "command_not_found") && !error_is(error, "command_not_executable"))
        return r;
    say("%s", error->message);
    return error_is(error, "command_not_found") ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

static int describe_command(const Arguments *arguments, char *const *words, json_object **ret,
                            Error *error) {
    const char *timeout = arguments->values[OPTION_TIMEOUT];
    AUTO_JSON json_object *argv = json_array();
    json_object *environment = NULL;
    uint64_t duration = 0;

    for (; *words; words++) {
        if (!text_is_utf8(*words, strlen(*words)))
            return ERROR_SET(error, "usage", "the argument \"%.80s\" is not UTF-8", *words);
        json_object_array_add(argv, json_str(*words));
    }
    if (timeout && parse_duration(timeout, &duration, error) < 0)
        return ERROR_SET(error, "usage", "--timeout: %s", error->message);
    if (environment_pack(arguments, &environment, error) < 0)
        return -EINVAL;

    /* As with timeout(1), 0 means none. */
    uint64_t milliseconds = duration / MSEC + (duration % MSEC != 0);
    *ret = JSON_PACK({"argv", TAKE(argv)}, {"user", json_str(arguments->values[OPTION_USER])},
                     {"cwd", json_str(arguments->values[OPTION_CWD])}, {"env", environment},
                     {"timeout_ms", milliseconds ? json_int((int64_t)milliseconds) : NULL});
    return 0;
}

/* A signal needs no handling here: when the connection closes, the server kills the command. */
int command_exec(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *command = NULL;
    AUTO_API Api api = {0};

    if (describe_command(arguments, arguments->operands.items + 1, &command, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    return execute(&api, arguments->operands.items[0], command, error);
}

int command_run(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *command = NULL;
    AUTO_API Api api = {0};
    char id[ID_SIZE];
    Error cleanup;

    if (describe_command(arguments, arguments->operands.items, &command, error) < 0 ||
        api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;

    interrupts_catch();
    if (sandbox_create(&api, arguments, id, error) < 0)
        return -EINVAL;
    int r = interrupted ? EXIT_FAILURE : execute(&api, id, command, error);

    interrupts_defer();
    if (sandbox_delete(&api, id, &cleanup) >= 0 || error_is(&cleanup, "not_found"))
        return r;
    say("%s", cleanup.message);
    say("the sandbox may be left; delete it with `bulkhead rm %s`", id);
    return r < 0 ? r : ERROR_SET(error, "internal", "the command itself ended with status %d", r);
}
