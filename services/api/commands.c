/* /api/v1/sandboxes/ID/commands: runs a command, and relays its output as server-sent events. */
#include <gnutls/gnutls.h>
#include <limits.h>

#include "services/api/agent.h"
#include "services/api/attachments.h"
#include "services/api/environment.h"
#include "services/api/lifecycle.h"
#include "services/api/routes.h"

#define HEARTBEAT (15 * SEC)
#define TIMEOUT_MS_MAX (INT64_C(365) * 24 * 3600 * 1000)
#define UNEXPECTED(error) ERROR_SET(error, "guest_failed", "the guest's agent broke the protocol")

typedef struct Command {
    json_object *argv, *env;
    const char *user, *cwd;
    int64_t timeout_ms;
} Command;

static const char *argument(const Command *command, size_t index) {
    return json_object_get_string(json_object_array_get_idx(command->argv, index));
}

static int parse_command(json_object *body, Command *command, Error *error) {
    if (JSON_UNPACK(
            body, error, FIELD_ARRAY("argv", &command->argv, REQUIRED, 1, 65536),
            FIELD_STRING("user", &command->user, OPTIONAL, 1, 256),
            FIELD_STRING("cwd", &command->cwd, OPTIONAL, 1, PATH_MAX - 1), FIELD_ENV(&command->env),
            FIELD_INTEGER("timeout_ms", &command->timeout_ms, OPTIONAL, 0, TIMEOUT_MS_MAX)) < 0)
        return -EINVAL;

    for (size_t i = 0; i < json_object_array_length(command->argv); i++) {
        json_object *item = json_object_array_get_idx(command->argv, i);
        if (!json_object_is_type(item, json_type_string) ||
            (size_t)json_object_get_string_len(item) > FRAME_PAYLOAD_MAX)
            return ERROR_SET(error, "invalid_argument",
                             "argv[%zu] must be a string shorter than 128 KiB", i);
    }
    return environment_check(command->env, error);
}

static void put_command(const Command *command, const Sandbox *sandbox, Buffer *out) {
    for (size_t i = 0; i < json_object_array_length(command->argv); i++)
        frame_put_text(out, FRAME_ARGUMENT, argument(command, i));
    attachments_put_frames(json_member(sandbox->record, "secrets"), out);
    environment_put_frames(json_member(sandbox->record, "env"), out);
    environment_put_frames(command->env, out);
    if (command->user)
        frame_put_text(out, FRAME_USER, command->user);
    if (command->cwd)
        frame_put_text(out, FRAME_DIRECTORY, command->cwd);
    frame_put_u64(out, FRAME_RUN, (uint64_t)command->timeout_ms);
}

static int take_pair(Frame *frame, uint64_t *ret_first, uint64_t *ret_second, Error *error) {
    if (frame_take_integer(frame, 4, ret_first) < 0 || frame_take_integer(frame, 4, ret_second) < 0)
        return UNEXPECTED(error);
    return 0;
}

static int explain_refusal(const Command *command, Frame *frame, Error *error) {
    uint64_t step = 0;
    uint64_t code = 0;

    if (take_pair(frame, &step, &code, error) < 0)
        return -EINVAL;

    const char *cause = strerror((int)(code & 0xffff));
    if (step == STEP_USER && code == ENOENT)
        return ERROR_SET(error, "user_not_found", "the sandbox has no user \"%s\"",
                         command->user ? command->user : "root");
    if (step == STEP_DIRECTORY)
        return ERROR_SET(error, "directory_not_found", "cannot enter %.400s: %s",
                         command->cwd ? command->cwd : "/", cause);
    if (step == STEP_EXECUTE)
        return ERROR_SET(error, code == ENOENT ? "command_not_found" : "command_not_executable",
                         "cannot run \"%.400s\": %s", argument(command, 0), cause);
    return ERROR_SET(error, "guest_failed", "the guest cannot start a process: %s", cause);
}

static json_object *describe_output(const Frame *frame) {
    gnutls_datum_t encoded = {0};

    if (text_is_utf8(frame->data, frame->size))
        return JSON_PACK({"text", must(json_object_new_string_len(frame->data, (int)frame->size))});

    gnutls_base64_encode2(&(gnutls_datum_t){(uint8_t *)frame->data, (unsigned)frame->size},
                          &encoded);
    json_object *text = must(json_object_new_string_len(must(encoded.data), (int)encoded.size));
    gnutls_free(encoded.data);
    return JSON_PACK({"base64", text});
}

static int report_exit(Request *request, Frame *frame, Error *error) {
    uint64_t ending = 0;
    uint64_t number = 0;

    if (take_pair(frame, &ending, &number, error) < 0 || ending > ENDING_TIMEOUT ||
        number > (ending == ENDING_EXIT ? 255 : 127))
        return UNEXPECTED(error);

    int64_t value = (int64_t)number;
    respond_event(request, "exit",
                  JSON_PACK({"exit_code", json_int(ending == ENDING_EXIT ? value : 128 + value)},
                            {"signal", ending == ENDING_EXIT ? NULL : json_int(value)},
                            {"timed_out", json_boolean(ending == ENDING_TIMEOUT)}));
    return 0;
}

/* Reads no more from the guest than the client has taken. A client that leaves ends the relay, and
 * the agent kills a command whose connection has closed. */
static int relay(Request *request, Agent *agent, Error *error) {
    for (int sent = 0; sent >= 0;) {
        Frame frame;

        int r = agent_receive(agent, request->transport.fd, loop_now() + HEARTBEAT, &frame, error);
        if (r == -ETIMEDOUT)
            sent = respond_event(request, NULL, NULL);
        else if (r < 0)
            return r == -ECANCELED ? 0 : r;
        else if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR)
            sent = respond_event(request, frame.type == FRAME_STDOUT ? "stdout" : "stderr",
                                 describe_output(&frame));
        else
            return frame.type == FRAME_EXITED ? report_exit(request, &frame, error)
                                              : UNEXPECTED(error);
    }
    return 0;
}

int route_command_run(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_AGENT Agent agent = {0};
    Command command = {0};
    uint64_t pid = 0;
    Frame frame;

    if (request_json(request, &body, error) < 0 || parse_command(body, &command, error) < 0 ||
        sandbox_find(request->caller.project.id, request->ids[0], &sandbox, error) < 0 ||
        sandbox_await_running(sandbox, error) < 0 ||
        agent_connect(&agent, &sandbox->machine, error) < 0)
        return -EINVAL;

    put_command(&command, sandbox, &agent.out);
    int r =
        agent_receive(&agent, request->transport.fd, loop_now() + AGENT_PATIENCE, &frame, error);
    if (r == -ECANCELED)
        return ERROR_SET(error, "bad_request", "the client left before the command had started");
    if (r < 0)
        return r;
    if (frame.type == FRAME_FAILED)
        return explain_refusal(&command, &frame, error);
    if (frame.type != FRAME_STARTED || frame_take_integer(&frame, 4, &pid) < 0)
        return UNEXPECTED(error);

    respond_events(request);
    if (respond_event(request, "start", JSON_PACK({"pid", json_int((int64_t)pid)})) < 0)
        return 0;
    return relay(request, &agent, error);
}
