/* What the controller itself wants of a guest. control/sandbox/guest.h says what each is for.
 *
 * The controller has the deadlines. An agent that is older than a request fails it with the code
 * "not_implemented". */
#include <time.h>

#include "services/api/wire/arguments.h"
#include "services/api/wire/json.h"
#include "services/api/worker/agent/tool.h"
#include "services/api/worker/jobs.h"
#include "services/common/id.h"

/* Between two readings of the CPUs' times. */
#define MEASURING_SPAN (100 * MSEC)

/* Takes the value. */
static int yield(const Agent *agent, json_object *value, Error *error) {
    return packet_send_json(agent->job->control, PACKET_RESULT, value, -EBADF) < 0
               ? client_has_left(error)
               : 0;
}

/* Waits for the DONE that answers one request. The action completes "the guest cannot ...". */
static int confirm(Agent *agent, const char *action, Error *error) {
    int r = agent_next(agent, NEVER, error);

    if (r < 0 || agent->frame.type == FRAME_DONE)
        return r;
    int cause = agent_failure(agent, NULL);
    return ERROR_SET(error, cause == EOPNOTSUPP ? ERR_NOT_IMPLEMENTED : ERR_GUEST_FAILED,
                     "the guest cannot %s: %s", action, strerror(cause));
}

static int conclude(Agent *agent, const char *action, Error *error) {
    return confirm(agent, action, error) < 0 ? -EIO : yield(agent, NULL, error);
}

/* The machine */

static int sync_disk(Agent *agent, json_object *params, Error *error) {
    frame_put(&agent->out, FRAME_SYNC, NULL, 0);
    return conclude(agent, "flush its disk", error);
}

static void put_clock(Agent *agent) {
    struct timespec now = {0};

    clock_gettime(CLOCK_REALTIME, &now);
    frame_put_numbers(&agent->out, FRAME_CLOCK,
                      (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

static int set_clock(Agent *agent, json_object *params, Error *error) {
    put_clock(agent);
    return conclude(agent, "set its clock", error);
}

/* An answer shows that the agent has taken the connection. It can then tell a FREEZE that arrives
 * after the THAW, which would leave the guest frozen for good. */
static int freeze(Agent *agent, json_object *params, Error *error) {
    AUTO_PACKET Packet go_on = {0};

    frame_put_numbers(&agent->out, FRAME_LIST, FRAME_NONE);
    if (agent_next(agent, NEVER, error) < 0 || yield(agent, NULL, error) < 0 ||
        packet_await(agent->job->control, &go_on, NEVER, error) < 0)
        return -EIO;
    frame_put(&agent->out, FRAME_FREEZE, NULL, 0);
    return conclude(agent, "freeze its processes", error);
}

/* The name, if any, follows the seed. */
static void put_seed(Agent *agent, FrameType type, const char *name) {
    char payload[FRAME_SEED_SIZE + ID_SIZE];

    random_bytes(payload, FRAME_SEED_SIZE);
    text_copy(payload + FRAME_SEED_SIZE, ID_SIZE, name);
    frame_put(&agent->out, type, payload, FRAME_SEED_SIZE + strlen(payload + FRAME_SEED_SIZE));
}

static int thaw(Agent *agent, json_object *params, Error *error) {
    put_clock(agent);
    put_seed(agent, FRAME_THAW, "");
    if ((confirm(agent, "set its clock", error) < 0 ||
         confirm(agent, "thaw its processes", error) < 0) &&
        !error_is(error, ERR_NOT_IMPLEMENTED))
        return -EIO;
    return yield(agent, NULL, error);
}

/* With a "name", it gets a new identity too. */
static int reseed(Agent *agent, json_object *params, Error *error) {
    put_seed(agent, json_member(params, "name") ? FRAME_IDENTITY : FRAME_RESTORED,
             json_string(params, "name"));
    /* Only then is the guest quick to answer, so that the time is still right when it is set. */
    return confirm(agent, "take its identity", error) < 0 ? -EIO : thaw(agent, NULL, error);
}

static int trust(Agent *agent, json_object *params, Error *error) {
    frame_put_text(&agent->out, FRAME_TRUST, json_string(params, "root"));
    return conclude(agent, "trust the gateway's CA", error);
}

static int mount_volume(Agent *agent, json_object *params, Error *error) {
    AUTO_FREE char *action = text_format("mount the volume %s at %.200s",
                                         json_string(params, "name"), json_string(params, "path"));

    frame_put_record(&agent->out, FRAME_MOUNT, NUMBERS((uint64_t)json_integer(params, "drive")),
                     (const char *const[]){json_string(params, "path"), NULL});
    return conclude(agent, action, error);
}

static int take_numbers(Agent *agent, uint64_t *ret, size_t count, Error *error) {
    return agent->frame.type != FRAME_NUMBERS || frame_take_numbers(&agent->frame, ret, count) < 0
               ? UNEXPECTED(error)
               : 0;
}

static int read_usage(Agent *agent, uint64_t *ret, size_t count, Error *error) {
    frame_put(&agent->out, FRAME_USAGE, NULL, 0);
    return agent_next(agent, NEVER, error) < 0 ? -EIO : take_numbers(agent, ret, count, error);
}

static json_object *list_numbers(const uint64_t *numbers, size_t count) {
    json_object *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_object_array_add(list, json_from_count(numbers[i]));
    return list;
}

static int report_usage(Agent *agent, json_object *params, Error *error) {
    uint64_t numbers[USAGE_NUMBERS + ACTIVITY_NUMBERS] = {0};

    if (read_usage(agent, numbers, COUNT(numbers), error) < 0)
        return -EIO;
    return yield(agent, JSON_PACK({"numbers", list_numbers(numbers, COUNT(numbers))}), error);
}

static int measure(Agent *agent, uint64_t ret[static USAGE_NUMBERS], Error *error) {
    uint64_t before[USAGE_NUMBERS] = {0};

    if (read_usage(agent, before, USAGE_NUMBERS, error) < 0)
        return -EIO;
    task_sleep(MEASURING_SPAN);
    if (read_usage(agent, ret, USAGE_NUMBERS, error) < 0)
        return -EIO;
    for (size_t i = USAGE_CPU_BUSY_MS; i <= USAGE_CPU_IDLE_MS; i++)
        ret[i] -= MIN_OF(ret[i], before[i]);
    return 0;
}

/* Yields the guest's "samples" from "after" that time. If there are none, as with an old agent, it
 * takes one if the "present" is wanted. */
static int report_samples(Agent *agent, json_object *params, Error *error) {
    AUTO_JSON json_object *samples = json_array();
    uint64_t sample[1 + USAGE_NUMBERS] = {(uint64_t)json_integer(params, "now")};
    int r;

    frame_put_numbers(&agent->out, FRAME_SAMPLES, sample[0],
                      (uint64_t)json_integer(params, "after"));
    while ((r = agent_next(agent, NEVER, error)) >= 0 && agent->frame.type != FRAME_DONE &&
           agent->frame.type != FRAME_FAILED) {
        if (json_length(samples) == SAMPLES_MAX ||
            take_numbers(agent, sample, COUNT(sample), error) < 0)
            return UNEXPECTED(error);
        json_object_array_add(samples, list_numbers(sample, COUNT(sample)));
    }
    if (r >= 0 && json_length(samples) == 0 && json_flag(params, "present") &&
        (r = measure(agent, sample + 1, error)) >= 0)
        json_object_array_add(samples, list_numbers(sample, COUNT(sample)));
    return r < 0 ? r : yield(agent, JSON_PACK({"samples", TAKE(samples)}), error);
}

/* Commands */

/* Yields its start, its output as DATA, and its ending. */
static int run(Agent *agent, json_object *params, Error *error) {
    const Command command = {json_member(params, "argv"),
                             .env = json_member(params, "env"),
                             .user = json_object_get_string(json_member(params, "user")),
                             .cwd = json_object_get_string(json_member(params, "cwd")),
                             .timeout_ms = json_integer(params, "timeout_ms"),
                             .flags = (uint64_t)json_integer(params, "flags")};
    Output output = {0};

    int r = command_start(agent, &command, &(uint64_t){0}, error) < 0 ? -EIO
                                                                      : yield(agent, NULL, error);
    if (command.flags & RUN_DETACHED)
        return r;
    while (r >= 0 && (r = command_read(agent, NEVER, &output, error)) >= 0 &&
           output.type != FRAME_EXITED)
        if (output.type != FRAME_GAP &&
            packet_send(agent->job->control, PACKET_DATA, output.data, output.size) < 0)
            return client_has_left(error);
    return r < 0 ? r : yield(agent, ending_describe(&output.ending), error);
}

static int await_exit(Agent *agent, json_object *params, Error *error) {
    Ending ending;

    int r = command_wait(agent, (uint64_t)json_integer(params, "pid"), NEVER, &ending, error);
    return r < 0 ? r : yield(agent, ending_describe(&ending), error);
}

static int close_input(Agent *agent, json_object *params, Error *error) {
    int r = command_input(agent, (uint64_t)json_integer(params, "pid"), &(Buffer){0}, true,
                          INPUT_PATIENCE, error);

    return r < 0 ? r : yield(agent, NULL, error);
}

/* Yields its "pid", its log as DATA, and each of its results. */
static int run_tool(Agent *agent, json_object *params, Error *error) {
    AUTO_TOOL Tool tool = {{agent->job, take_fd(&agent->fd)}, .logs = true};
    json_object *result = NULL;

    int r = tool_start(&tool, json_string(params, "request"), json_member(params, "env"),
                       job_has(agent->job, "input"), error);
    for (result = r < 0 ? NULL : JSON_PACK({"pid", json_from_count(tool.pid)});
         r >= 0 && (r = yield(agent, result, error)) >= 0;)
        r = tool_result(&tool, (size_t)json_integer(params, "most"), &result, error);
    return r;
}

int operation_run(Job *job, const char *name, int socket, Error *error) {
    static const struct {
        const char *name;
        int (*run)(Agent *agent, json_object *params, Error *error);
    } operations[] = {
        {"sync", sync_disk},
        {"clock", set_clock},
        {"freeze", freeze},
        {"thaw", thaw},
        {"reseed", reseed},
        {"trust", trust},
        {"mount", mount_volume},
        {"usage", report_usage},
        {"run", run},
        {"wait", await_exit},
        {"close_input", close_input},
        {"tool", run_tool},
        {"samples", report_samples},
    };
    AUTO_AGENT Agent agent = {job, socket};

    for (size_t i = 0; i < COUNT(operations); i++)
        if (streq(operations[i].name, name))
            return operations[i].run(&agent, job->params, error);
    return ERROR_SET(error, ERR_UNKNOWN_METHOD, "a worker has no job %s", name);
}
