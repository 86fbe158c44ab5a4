/* A command that a client starts. */
#include "services/api/worker/agent/launch.h"

#include <inttypes.h>

#include "services/api/wire/environment.h"
#include "services/common/digest.h"

/* Also yields as many of its words as the audit record has room for, and one more. */
static int check_words(json_object *argv, json_object *for_record, Error *error) {
    size_t bytes = 0;

    for (size_t i = 0; argv && i < json_object_array_length(argv); i++) {
        json_object *item = json_object_array_get_idx(argv, i);
        if (!json_object_is_type(item, json_type_string) ||
            (size_t)json_object_get_string_len(item) > FRAME_PAYLOAD_MAX)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "argv[%zu] must be a string shorter than 128 KiB", i);
        if (bytes <= NOTE_BYTES_MAX)
            json_object_array_add(for_record, json_for_record(json_object_get_string(item)));
        bytes += (size_t)json_object_get_string_len(item) + strlen("\"\",");
    }
    return 0;
}

static int prepare(Agent *agent, const Command *command, json_object *body, Packet *ret,
                   Error *error) {
    AUTO_JSON json_object *words = json_array();
    char digest[DIGEST_TEXT_SIZE] = "";

    if (check_words(command->argv, words, error) < 0 || environment_check(command->env, error) < 0)
        return -EINVAL;
    if (job_has(agent->job, "repeatable")) {
        AUTO_FREE char *whole =
            text_format("%s\n%s", command->user ? command->user : "", json_text(body));
        digest_text(whole, digest);
    }
    int r = job_ask(agent->job, "command.prepare",
                    JSON_PACK({"argv", command->argv ? TAKE(words) : NULL},
                              {"shell", json_for_record(command->shell)},
                              {"user", json_for_record(command->user)},
                              {"cwd", json_for_record(command->cwd)}, {"digest", json_str(digest)}),
                    ret, error);
    if (r >= 0)
        agent_adopt(agent, ret);
    return r;
}

/* A pid may be used again, and the time at which it started tells. That is 0 for one that the guest
 * does not remember. */
static int find_start_time(Job *job, uint64_t pid, uint64_t *ret, Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(job);
    Process process = {0};

    agent.deaf = true;
    if (agent_open(&agent, NULL, error) < 0 ||
        (command_find(&agent, pid, &process, error) < 0 && !error_is(error, ERR_NOT_FOUND)))
        return -EIO;
    *ret = process.started;
    return 0;
}

static int attach_again(Agent *agent, json_object *earlier, uint64_t *ret_pid, Error *error) {
    uint64_t pid = (uint64_t)json_integer(earlier, "pid");
    uint64_t started = 0;

    if (find_start_time(agent->job, pid, &started, error) < 0)
        return -EIO;
    if (started == 0 || started != (uint64_t)json_integer(earlier, "started"))
        return ERROR_SET(error, ERR_CONFLICT,
                         "this Idempotency-Key has started the command %" PRIu64
                         ", which the sandbox no longer remembers; use a new key to run it again",
                         pid);
    *ret_pid = pid;
    int r = command_attach(agent, pid, 0, error);
    if (r >= 0)
        job_record(agent->job, 200);
    return r;
}

int command_launch(Agent *agent, const Command *command, json_object *body, uint64_t *ret_pid,
                   Error *error) {
    AUTO_PACKET Packet grant = {.most = JSON_PACKET_MAX, .takes_socket = true};
    Job *job = agent->job;
    Command whole = *command;
    uint64_t started = 0;

    if (prepare(agent, command, body, &grant, error) < 0)
        return -EINVAL;
    if (json_member(grant.json, "pid"))
        return attach_again(agent, grant.json, ret_pid, error);
    whole.base_env = json_member(grant.json, "env");
    whole.given = json_member(grant.json, "given");
    whole.user = whole.user ? whole.user : json_object_get_string(json_member(grant.json, "user"));
    whole.cwd = whole.cwd ? whole.cwd : json_object_get_string(json_member(grant.json, "cwd"));

    /* A client that has left is the one that will repeat the request. */
    agent->deaf = job_has(job, "repeatable");
    int r = command_start(agent, &whole, ret_pid, error);
    if (r < 0 && agent->frame.type == FRAME_FAILED)
        job_tell(job, "command.refused", NULL);
    if (r < 0)
        return r;
    /* If this fails, the command is still watched, and a repeat is told that it is in doubt. */
    if (agent->deaf)
        find_start_time(job, *ret_pid, &started, error);
    agent->deaf = false;
    job->due = 0;
    return job_ask(
        job, "command.started",
        JSON_PACK({"pid", json_int((int64_t)*ret_pid)}, {"started", json_int((int64_t)started)}),
        NULL, error);
}

int command_follow(Agent *agent, uint64_t pid, uint64_t patience, Output *ret, Error *error) {
    *ret = (Output){0};
    int r = command_read(agent, patience, ret, error);

    /* An ending that makes no sense is told too, since no other will follow. */
    if (ret->type == FRAME_EXITED)
        job_tell(agent->job, "command.exited",
                 JSON_PACK({"pid", json_int((int64_t)pid)},
                           {"ending", r < 0 ? NULL : ending_describe(&ret->ending)}));
    return r;
}
