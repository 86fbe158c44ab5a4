/* /api/v1/sandboxes/ID/files */
#include "services/api/worker/agent/files.h"

#include <ctype.h>
#include <limits.h>
#include <sys/stat.h>

#include "services/api/wire/arguments.h"
#include "services/api/worker/native/native.h"

typedef struct FileRequest {
    FileCall call;
    json_object *query;
    const char *options[3]; /* the values of the route's own parameters */
} FileRequest;

static void file_request_done(FileRequest *request) {
    file_call_done(&request->call);
    json_object_put(request->query);
}

#define FILE_REQUEST(name, job)                                                                    \
    CLEANUP(file_request_done) FileRequest name = {FILE_CALL(job, NULL, NULL)}
/* Takes the names of up to three further parameters. */
#define READ_QUERY(request, error, ...)                                                            \
    read_query(request, (const char *const[3]){__VA_ARGS__}, error)

static int read_query(FileRequest *request, const char *const names[static 3], Error *error) {
    if (job_query(request->call.agent.job, true, &request->query, error) < 0)
        return -EINVAL;
    return JSON_UNPACK(request->query, error,
                       FIELD_STRING("path", &request->call.path, REQUIRED, 1, PATH_MAX - 1),
                       FIELD_STRING("user", &request->call.user, OPTIONAL, 1, 256),
                       FIELD_STRING(names[0], &request->options[0], OPTIONAL, 0, PATH_MAX - 1),
                       FIELD_STRING(names[1], &request->options[1], OPTIONAL, 0, PATH_MAX - 1),
                       FIELD_STRING(names[2], &request->options[2], OPTIONAL, 0, PATH_MAX - 1));
}

static int parse_mode(const char *text, uint64_t *ret, Error *error) {
    if (text && (!*text || strlen(text) > 4 || text[strspn(text, "01234567")]))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"mode\" must be in octal, such as 644");
    *ret = text ? strtoull(text, NULL, 8) : FRAME_NONE;
    return 0;
}

static const char *type_name(uint64_t mode) {
    return S_ISREG(mode)   ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

/* One that is not UTF-8 is also given percent-encoded. */
static void add_path(json_object *object, const char *name, const char *path) {
    AUTO_FREE char *other = text_format("%s_encoded", name);
    AUTO_BUFFER Buffer encoded = {0};

    json_object_object_add(object, name, json_from_guest(path));
    if (text_is_utf8(path, strlen(path)))
        return;
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_printf(&encoded, isalnum(*at) || strchr("/.-_", *at) ? "%c" : "%%%02X", *at);
    json_object_object_add(object, other, json_str(buffer_text(&encoded)));
}

static json_object *describe(const Entry *entry) {
    AUTO_FREE char *mode = text_format("%04o", (unsigned)(entry->mode & 07777));
    json_object *description = JSON_PACK(
        {"name", json_from_guest(entry_name(entry))}, {"type", json_str(type_name(entry->mode))},
        {"size", json_from_count(entry->size)}, {"mode", json_str(mode)},
        {"owner", json_from_guest(entry->owner)}, {"group", json_from_guest(entry->group)},
        {"modified_at", json_from_time(entry->modified)},
        {"target_type", entry->target_mode ? json_str(type_name(entry->target_mode)) : NULL});

    add_path(description, "path", entry->path);
    if (S_ISLNK(entry->mode))
        add_path(description, "target", entry->target);
    return description;
}

/* Contents */

int serve_file_read(Job *job, Error *error) {
    FILE_REQUEST(request, job);
    bool sparse = false;

    if (READ_QUERY(&request, error, "sparse") < 0 ||
        query_flag("sparse", request.options[0], &sparse, error) < 0)
        return -EINVAL;
    return (sparse ? file_serve_sparse : file_serve)(&request.call, error);
}

int serve_file_write(Job *job, Error *error) {
    FILE_REQUEST(request, job);
    uint64_t offset = WRITE_REPLACE;
    uint64_t mode = 0;
    bool appends = false;
    Entry entry;

    if (READ_QUERY(&request, error, "mode", "offset", "append") < 0 ||
        parse_mode(request.options[0], &mode, error) < 0 ||
        query_number("offset", request.options[1], INT64_MAX, &offset, error) < 0 ||
        query_flag("append", request.options[2], &appends, error) < 0)
        return -EINVAL;
    if (appends && request.options[1])
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "give one of \"offset\" and \"append\"");
    if (file_write_begin(&request.call, mode, appends ? WRITE_APPEND : offset, error) < 0 ||
        file_write_end(&request.call, agent_upload(&request.call.agent, FILE_PATIENCE, error),
                       &entry, error) < 0)
        return -EINVAL;
    return job_respond(job, 200, describe(&entry));
}

int serve_archive_read(Job *job, Error *error) {
    FILE_REQUEST(request, job);
    bool reports = false;

    if (READ_QUERY(&request, error, "report", "exclude") < 0 ||
        query_flag("report", request.options[0], &reports, error) < 0)
        return -EINVAL;
    return file_serve_archive(&request.call, reports, request.options[1], error);
}

int serve_archive_write(Job *job, Error *error) {
    FILE_REQUEST(request, job);

    if (READ_QUERY(&request, error, NULL) < 0 || file_take_archive(&request.call, error) < 0)
        return -EINVAL;
    return job_respond(job, 204, NULL);
}

/* Directories */

int serve_file_list(Job *job, Error *error) {
    FILE_REQUEST(request, job);
    uint64_t depth = 1;

    if (READ_QUERY(&request, error, "depth") < 0 ||
        query_number("depth", request.options[0], 2048, &depth, error) < 0)
        return -EINVAL;
    return file_serve_listing(&request.call, depth ? depth : FRAME_NONE, describe, error);
}

int serve_file_watch(Job *job, Error *error) {
    static const char *const kinds[CHANGE_COUNT] = {"create", "write", "remove",
                                                    "rename", "chmod", "overflow"};
    FILE_REQUEST(request, job);
    FrameChange kind = CHANGE_CREATE;
    const char *path = "";
    bool recursive = false;

    if (READ_QUERY(&request, error, "recursive") < 0 ||
        query_flag("recursive", request.options[0], &recursive, error) < 0 ||
        file_watch(&request.call, recursive, false, error) < 0)
        return -EINVAL;
    int r = job_event(job, "ready", json_empty(), 0, error);
    while (r >= 0 && ((r = file_next_change(&request.call, HEARTBEAT, &kind, &path, error)) >= 0 ||
                      r == -ETIMEDOUT)) {
        json_object *change = r < 0 ? NULL : JSON_PACK({"kind", json_str(kinds[kind])});
        if (change)
            add_path(change, "path", path);
        r = job_event(job, change ? "change" : NULL, change, 0, error);
    }
    return r;
}

/* The rest */

int serve_file_remove(Job *job, Error *error) {
    FILE_REQUEST(request, job);
    bool recursive = false;

    if (READ_QUERY(&request, error, "recursive") < 0 ||
        query_flag("recursive", request.options[0], &recursive, error) < 0 ||
        file_remove(&request.call, recursive, error) < 0)
        return -EINVAL;
    return job_respond(job, 204, NULL);
}

/* The parameter, if there is one, is a mode or a second path. Only mkdir's is optional. */
static int operate(Job *job, FrameFileVerb verb, const char *parameter, Error *error) {
    FILE_REQUEST(request, job);
    bool is_mode = verb == FILE_MKDIR || verb == FILE_CHMOD;
    uint64_t mode = 0;
    Entry entry;

    if (READ_QUERY(&request, error, parameter) < 0 ||
        parse_mode(is_mode ? request.options[0] : NULL, &mode, error) < 0)
        return -EINVAL;
    if (parameter && verb != FILE_MKDIR && (!request.options[0] || !*request.options[0]))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"%s\" is required", parameter);
    if (file_operate(&request.call, verb, mode, is_mode ? NULL : request.options[0], &entry,
                     error) < 0)
        return -EINVAL;
    return job_respond(job, verb == FILE_MKDIR || verb == FILE_SYMLINK ? 201 : 200,
                       describe(&entry));
}

int serve_file_stat(Job *job, Error *error) {
    return operate(job, FILE_STAT, NULL, error);
}

int serve_file_mkdir(Job *job, Error *error) {
    return operate(job, FILE_MKDIR, "mode", error);
}

int serve_file_chmod(Job *job, Error *error) {
    return operate(job, FILE_CHMOD, "mode", error);
}

int serve_file_move(Job *job, Error *error) {
    return operate(job, FILE_MOVE, "to", error);
}

int serve_file_symlink(Job *job, Error *error) {
    return operate(job, FILE_SYMLINK, "target", error);
}
