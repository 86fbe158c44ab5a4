/* `bulkhead exec` and `shell`. */
#include "cli/exec/execute.h"

#include <inttypes.h>

#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/commands/selection.h"
#include "cli/exec/raw_mode.h"
#include "services/common/quantity.h"

/* The user's shell is named in the guest's /etc/passwd, and a template may have only sh. */
#define LOGIN_SHELL                                                                                \
    "shell=$(getent passwd \"$(id -u)\" 2>/dev/null | cut -d: -f7); "                              \
    "[ -x \"$shell\" ] || shell=/bin/sh; SHELL=$shell exec \"$shell\" -l"

static int describe_command(const Arguments *arguments, char *const *words, json_object **ret,
                            Error *error) {
    const char *timeout = arguments->values[OPTION_TIMEOUT];
    AUTO_JSON json_object *argv = json_array();
    json_object *environment = NULL;
    uint64_t duration = 0;

    for (; *words; words++) {
        if (!text_is_utf8(*words, strlen(*words)))
            return ERROR_SET(error, ERR_USAGE, "the argument \"%.80s\" is not UTF-8", *words);
        json_object_array_add(argv, json_str(*words));
    }
    if (timeout && parse_duration(timeout, &duration, error) < 0)
        return ERROR_SET(error, ERR_USAGE, "--timeout: %s", error->message);
    if (environment_pack(arguments, &environment, error) < 0)
        return -EINVAL;

    /* As with timeout(1), 0 means none. */
    uint64_t milliseconds = duration / MSEC + (duration % MSEC != 0);
    *ret = JSON_PACK({"argv", TAKE(argv)}, {"user", json_str(arguments->values[OPTION_USER])},
                     {"cwd", json_str(arguments->values[OPTION_CWD])}, {"env", environment},
                     {"timeout_ms", milliseconds ? json_int((int64_t)milliseconds) : NULL});
    return 0;
}

static void add_terminal(json_object *command) {
    const char *type = getenv("TERM");

    if (!json_member(command, "env"))
        json_object_object_add(command, "env", json_empty());
    if (type && *type && text_is_utf8(type, strlen(type)) &&
        !json_member(json_member(command, "env"), "TERM"))
        json_object_object_add(json_member(command, "env"), "TERM", json_str(type));
    json_object_object_add(command, "terminal", screen_size());
}

int execute_check(const Arguments *arguments, char *const *words, Error *error) {
    AUTO_JSON json_object *command = NULL;

    return describe_command(arguments, words, &command, error);
}

int execute(const Arguments *arguments, Session *session, char *const *words, Error *error) {
    static char *const shell[] = {"/bin/sh", "-c", LOGIN_SHELL, NULL};
    AUTO_JSON json_object *command = NULL;
    Follower *follower = &session->follower;

    if (describe_command(arguments, words && *words ? words : shell, &command, error) < 0)
        return -EINVAL;
    session->owner = true;
    session->input |= arguments->values[OPTION_INTERACTIVE] != NULL;
    session->terminal |= arguments->values[OPTION_TTY] != NULL;
    if (session->input)
        json_object_object_add(command, "stdin", json_boolean(true));
    if (session->terminal)
        add_terminal(command);

    if (arguments->values[OPTION_BACKGROUND])
        return process_start(follower->api, follower->sandbox, command, &follower->pid, error) < 0
                   ? refusal_status(error)
                   : EXIT_SUCCESS;
    json_object_object_add(command, "kill_on_disconnect", json_boolean(true));
    return session_run(session, command, error);
}

static int execute_words(Api *api, const char *id, const Arguments *arguments, Error *error) {
    bool by_label = arguments->values[OPTION_LABEL];
    Session session = {{api, id}};

    if (by_label)
        say("in %s", id);
    int r = execute(arguments, &session, arguments->operands.items + !by_label, error);
    if (r == EXIT_SUCCESS && arguments->values[OPTION_BACKGROUND])
        printf("%" PRId64 "\n", session.follower.pid);
    return r;
}

int command_exec(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};

    if (execute_check(arguments, arguments->operands.items, error) < 0)
        return -EINVAL;
    if (arguments->values[OPTION_LABEL])
        return selection_each(arguments, execute_words, error);
    int r = api_open(&api, arguments->values[OPTION_STATE_DIR], error);
    return r < 0 ? r : execute_words(&api, arguments->operands.items[0], arguments, error);
}

/* As with ssh, input that is no terminal is a script. */
int command_shell(const Arguments *arguments, Error *error) {
    AUTO_API Api api = {0};
    Session session = {{&api, arguments->operands.items[0]}, true, isatty(STDIN_FILENO)};

    int r = api_open(&api, arguments->values[OPTION_STATE_DIR], error);
    return r < 0 ? r : execute(arguments, &session, NULL, error);
}
