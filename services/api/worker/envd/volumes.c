/* Serves a request about a volume's files, in the workshop that has the volume mounted.
 *
 * A tool does the work. The agent's own requests lack numeric owners and two of the times, and
 * would follow a link out of the volume. */
#include "services/api/wire/arguments.h"
#include "services/api/worker/agent/tool.h"
#include "services/api/worker/envd/envd.h"

static int send_input(Job *job, const Tool *tool, Error *error) {
    AUTO_AGENT Agent agent = AGENT_FOR(job);

    int r = agent_open(&agent, NULL, error) < 0
                ? -EIO
                : command_input(&agent, tool->pid, NULL, true, FILE_PATIENCE, error);
    /* A tool that has refused takes no more, and its result says why. */
    return agent.frame.type == FRAME_FAILED ? 0 : r;
}

static int send_output(Job *job, Tool *tool, uint64_t size, Error *error) {
    Buffer *output = &tool->output;

    job_begin(job, 200, "application/octet-stream", size);
    while (job->stream.owed > 0) {
        if ((output->size == 0 && tool_read(tool, error) < 0) ||
            job_write(job, output->data, output->size, error) < 0)
            return -EIO;
        buffer_consume(output, output->size);
    }
    return 0;
}

static json_object *describe_entry(json_object *entry) {
    static const char *const times[] = {"atime", "mtime", "ctime"};
    json_object *description = json_empty();

    JSON_COPY(description, entry, "name", "type", "path", "size", "mode", "uid", "gid", "target");
    for (size_t i = 0; i < COUNT(times); i++)
        json_object_object_add(description, times[i],
                               json_from_time((uint64_t)json_integer(entry, times[i])));
    return description;
}

static int respond_result(Job *job, const char *verb, json_object *result) {
    json_object *entries = json_member(result, "entries");

    if (streq(verb, "remove"))
        return job_respond(job, 204, NULL);
    if (!json_object_is_type(entries, json_type_array))
        return job_respond(job, streq(verb, "write") || streq(verb, "mkdir") ? 201 : 200,
                           describe_entry(result));
    json_object *list = json_array();
    for (size_t i = 0; i < json_object_array_length(entries); i++)
        json_object_array_add(list, describe_entry(json_object_array_get_idx(entries, i)));
    return job_respond(job, 200, list);
}

static int explain(json_object *result, Error *error) {
    const char *code = json_string(result, "code");

    error_format(error,
                 streq(code, "missing")   ? ERR_FILE_NOT_FOUND
                 : streq(code, "exists")  ? ERR_ALREADY_EXISTS
                 : streq(code, "full")    ? ERR_DISK_FULL
                 : streq(code, "invalid") ? ERR_INVALID_ARGUMENT
                                          : ERR_TOOL_FAILED,
                 "%s", json_string(result, "error"));
    text_sanitize(error->message);
    return -EINVAL;
}

int envd_volume_content(Job *job, Error *error) {
    json_object *order = json_member(job->params, "order");
    const char *verb = json_string(order, "verb");

    AUTO_JSON json_object *result = NULL;
    AUTO_TOOL Tool tool = {AGENT_FOR(job)};
    bool writes = streq(verb, "write");

    if (agent_open(&tool.agent, JSON_PACK({"path", json_for_record(json_string(order, "path"))}),
                   error) < 0 ||
        tool_start(&tool, json_text(order), NULL, writes, error) < 0 ||
        (writes && send_input(job, &tool, error) < 0) ||
        tool_result(&tool, MIB, &result, error) < 0)
        return -EINVAL;
    /* The tool unmounts the volume before it answers. */
    job_ask(job, "unmounted", NULL, NULL, error);
    if (json_member(result, "error"))
        return explain(result, error);
    return streq(verb, "read")
               ? send_output(job, &tool, (uint64_t)json_integer(result, "size") & INT64_MAX, error)
               : respond_result(job, verb, result);
}
