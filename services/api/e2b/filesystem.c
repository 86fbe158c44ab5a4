/* filesystem.Filesystem, but for watching. */
#include <limits.h>

#include "services/api/e2b/envd.h"
#include "services/api/entries.h"

#define FIELD_PATH(name, out) FIELD_STRING(name, out, OPTIONAL, 0, PATH_MAX - 1)

/* As ls prints them. */
static json_object *permissions(const char *type, unsigned long mode) {
    char text[] = "-rwxrwxrwx";

    text[0] = *(streq(type, "directory") ? "d" : streq(type, "symlink") ? "L" : "-");
    for (int i = 1; i <= 9; i++)
        if (!(mode & 1U << (9 - i)))
            text[i] = '-';
    return json_str(text);
}

/* Made absolute by its text alone. */
static json_object *whole_target(const char *path, const char *target) {
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *joined =
        text_format("%.*s/%s", *target == '/' || !slash ? 0 : (int)(slash - path), path, target);
    AUTO_BUFFER Buffer whole = {0};

    for (char *rest = joined, *part; (part = strsep(&rest, "/"));) {
        const char *last = strrchr(buffer_text(&whole), '/');
        if (streq(part, ".."))
            whole.size = last ? (size_t)(last - whole.data) : 0;
        else if (*part && !streq(part, "."))
            buffer_printf(&whole, "/%s", part);
    }
    return json_str(whole.size ? buffer_text(&whole) : "/");
}

/* A link has the type of what it leads to. */
static int translate(Frame *frame, json_object **ret, Error *error) {
    AUTO_JSON json_object *entry = NULL;

    if (entry_describe(frame, &entry, NULL, error) < 0)
        return -EINVAL;
    bool is_link = streq(json_string(entry, "type"), "symlink");
    const char *type = json_string(entry, is_link ? "target_type" : "type");
    unsigned long mode = strtoul(json_string(entry, "mode"), NULL, 8);

    *ret = JSON_PACK(
        {"type", json_str(streq(type, "file")        ? "FILE_TYPE_FILE"
                          : streq(type, "directory") ? "FILE_TYPE_DIRECTORY"
                                                     : "FILE_TYPE_UNSPECIFIED")},
        {"size", json_str(json_text(json_member(entry, "size")))},
        {"mode", json_int((int64_t)(mode & 0777))},
        {"permissions", permissions(json_string(entry, "type"), mode)},
        {"modifiedTime", json_str(json_string(entry, "modified_at"))},
        {"isSymlink", is_link ? json_boolean(true) : NULL},
        {"symlinkTarget",
         is_link ? whole_target(json_string(entry, "path"), json_string(entry, "target")) : NULL});
    JSON_COPY(*ret, entry, "name", "path", "owner", "group");
    return 0;
}

static int ask_for_entry(const Call *call, const char *path, FrameFileVerb verb, const char *other,
                         json_object **ret, Error *error) {
    AUTO_JOB Job job = envd_job(call, path);

    if (job_ask(&job, verb, FRAME_NONE, 0, other, error) < 0 ||
        job_expect(&job, FRAME_ENTRY, error) < 0)
        return -EINVAL;
    return translate(&job.visit.frame, ret, error);
}

int envd_describe(const Call *call, const char *path, json_object **ret, Error *error) {
    return ask_for_entry(call, path, FILE_STAT, NULL, ret, error);
}

static int answer_with_entry(Call *call, FrameFileVerb verb, Error *error) {
    json_object *entry = NULL;
    const char *path = "";
    const char *other = "";

    if ((verb == FILE_MOVE ? JSON_UNPACK(call->body, error, FIELD_PATH("source", &path),
                                         FIELD_PATH("destination", &other))
                           : JSON_UNPACK(call->body, error, FIELD_PATH("path", &path))) < 0 ||
        ask_for_entry(call, path, verb, other, &entry, error) < 0)
        return -EINVAL;
    return connect_send(call, JSON_PACK({"entry", entry}));
}

int envd_stat(Call *call, Error *error) {
    return answer_with_entry(call, FILE_STAT, error);
}

int envd_move(Call *call, Error *error) {
    return answer_with_entry(call, FILE_MOVE, error);
}

int envd_make_dir(Call *call, Error *error) {
    AUTO_JSON json_object *entry = NULL;
    const char *path = json_string(call->body, "path");
    Error ignored;

    int r = answer_with_entry(call, FILE_MKDIR, error);
    /* To the SDKs, "already_exists" says that the directory is there. */
    if (r < 0 && error_is(error, "already_exists") &&
        envd_describe(call, path, &entry, &ignored) >= 0 &&
        !streq(json_string(entry, "type"), "FILE_TYPE_DIRECTORY"))
        return ERROR_SET(error, "invalid_argument", "%.500s exists, and is not a directory", path);
    return r;
}

int envd_remove(Call *call, Error *error) {
    AUTO_JOB Job job = envd_job(call, "");

    if (JSON_UNPACK(call->body, error, FIELD_STRING("path", &job.path, REQUIRED, 1, PATH_MAX - 1)) <
            0 ||
        job_ask(&job, FILE_REMOVE, true, 0, NULL, error) < 0 ||
        (job_expect(&job, FRAME_DONE, error) < 0 && !error_is(error, "file_not_found")))
        return -EINVAL;
    return connect_send(call, json_empty());
}

/* The answer is streamed, so that a tree of any size costs api nothing. */
int envd_list_dir(Call *call, Error *error) {
    AUTO_JOB Job job = envd_job(call, "");
    AUTO_BUFFER Buffer text = {0};
    Frame *frame = &job.visit.frame;
    int64_t depth = 1;
    int r = 0;

    if (call->streams)
        return ERROR_SET(error, "invalid_argument", "ListDir is not a stream");
    if (JSON_UNPACK(call->body, error, FIELD_PATH("path", &job.path),
                    FIELD_INTEGER("depth", &depth, OPTIONAL, 0, UINT32_MAX)) < 0 ||
        job_ask(&job, FILE_LIST, depth ? (uint64_t)depth : 1, 0, NULL, error) < 0 ||
        job_expect(&job, FRAME_DONE, error) < 0)
        return -EINVAL;

    respond_stream(call->request, 200, "application/json", UNKNOWN_LENGTH);
    buffer_add(&text, "{\"entries\":[");
    for (bool first = true; r >= 0; first = false) {
        AUTO_JSON json_object *entry = NULL;
        if (visit_next(&job.visit, FILE_PATIENCE, error) < 0)
            return -EIO;
        if (frame->type == FRAME_END)
            break;
        if (frame->type != FRAME_ENTRY || translate(frame, &entry, error) < 0)
            return job_explain(&job, error);
        buffer_printf(&text, "%s%s", first ? "" : ",", json_text(entry));
        if (text.size >= 32 * KIB) {
            r = respond_piece(call->request, text.data, text.size);
            buffer_consume(&text, text.size);
        }
    }
    buffer_add(&text, "]}");
    return r < 0 || respond_piece(call->request, text.data, text.size) < 0 ? -ECANCELED : 0;
}
