/* /api/v1/sandboxes/ID/files. Contents and listings are streamed, so none is ever held whole. */
#include <inttypes.h>
#include <limits.h>

#include "services/api/entries.h"
#include "services/api/routes.h"
#include "services/api/visit.h"

/* Removing or flushing a large tree takes a guest a while. */
#define FILE_PATIENCE (600 * SEC)

typedef struct Job {
    Visit visit;
    json_object *query;
    const char *path, *user;
    const char *options[3]; /* the values of the route's own parameters */
} Job;

static void job_done(Job *job) {
    visit_done(&job->visit);
    json_object_put(job->query);
}
#define AUTO_JOB CLEANUP(job_done)

/* Takes the names of up to three further parameters. */
#define READ_QUERY(job, error, ...) read_query(job, (const char *const[3]){__VA_ARGS__}, error)
static int read_query(Job *job, const char *const names[static 3], Error *error) {
    if (request_query_of_bytes(job->visit.request, &job->query, error) < 0)
        return -EINVAL;
    return JSON_UNPACK(job->query, error,
                       FIELD_STRING("path", &job->path, REQUIRED, 1, PATH_MAX - 1),
                       FIELD_STRING("user", &job->user, OPTIONAL, 1, 256),
                       FIELD_STRING(names[0], &job->options[0], OPTIONAL, 0, PATH_MAX - 1),
                       FIELD_STRING(names[1], &job->options[1], OPTIONAL, 0, PATH_MAX - 1),
                       FIELD_STRING(names[2], &job->options[2], OPTIONAL, 0, PATH_MAX - 1));
}

static int parse_mode(const char *text, uint64_t *ret, Error *error) {
    if (text && (!*text || strlen(text) > 4 || text[strspn(text, "01234567")]))
        return ERROR_SET(error, "invalid_argument", "\"mode\" must be in octal, such as 644");
    *ret = text ? strtoull(text, NULL, 8) : FRAME_NONE;
    return 0;
}

static int explain(Job *job, Error *error) {
    static const struct {
        int number;
        const char *code;
    } codes[] = {{ENOENT, "file_not_found"},
                 {EEXIST, "already_exists"},
                 {EACCES, "permission_denied"},
                 {EPERM, "permission_denied"},
                 {EROFS, "permission_denied"},
                 {ENOSPC, "disk_full"},
                 {EFBIG, "disk_full"},
                 {ENOTEMPTY, "conflict"},
                 {EBUSY, "conflict"},
                 {EISDIR, "invalid_argument"},
                 {ENOTDIR, "invalid_argument"},
                 {EINVAL, "invalid_argument"},
                 {ELOOP, "invalid_argument"},
                 {EXDEV, "invalid_argument"},
                 {ENAMETOOLONG, "invalid_argument"},
                 {ESPIPE, "invalid_argument"},
                 {ENXIO, "invalid_argument"}};
    FrameStep step = STEP_OTHER;
    int number = agent_failure(&job->visit.frame, &step);
    const char *code = "guest_failed";

    if (step == STEP_USER)
        return ERROR_SET(error, "user_not_found", "the sandbox has no user \"%s\"",
                         job->user ? job->user : "root");
    for (size_t i = 0; i < COUNT(codes); i++)
        if (codes[i].number == number)
            code = codes[i].code;
    return ERROR_SET(error, code, "%.500s: %s", job->path,
                     number == ESPIPE ? "it is not a regular file" : strerror(number));
}

static int expect(Job *job, FrameType type, Error *error) {
    int r = visit_next(&job->visit, FILE_PATIENCE, error);

    return r < 0 || job->visit.frame.type == type ? r : explain(job, error);
}

static int ask(Job *job, FrameFileVerb verb, uint64_t first, uint64_t second, const char *other,
               Error *error) {
    Buffer *out = &job->visit.agent.out;

    int r = visit_begin(&job->visit, error);
    if (job->user)
        frame_put_text(out, FRAME_USER, job->user);
    frame_put_record(out, FRAME_FILE, NUMBERS(verb, first, second),
                     (const char *const[]){job->path, other ? other : "", NULL});
    return r;
}

static int answer_with_entry(Job *job, int status, Error *error) {
    json_object *entry = NULL;

    if (expect(job, FRAME_ENTRY, error) < 0 ||
        entry_describe(&job->visit.frame, &entry, NULL, error) < 0)
        return -EINVAL;
    respond_json(job->visit.request, status, entry);
    return 0;
}

/* Contents */

/* Takes one range, as FILE_READ does. Anything else is ignored, as RFC 9110 allows. */
static bool parse_range(const char *header, uint64_t *offset, uint64_t *length) {
    const char *first = header ? after_prefix(header, "bytes=") : NULL;
    const char *last = first ? after_prefix(first + strspn(first, "0123456789"), "-") : NULL;

    if (!last || last[strspn(last, "0123456789")] || streq(first, "-"))
        return false;
    uint64_t start = MIN_OF(strtoull(first, NULL, 10), INT64_MAX);
    uint64_t end = *last ? MIN_OF(strtoull(last, NULL, 10), INT64_MAX) : INT64_MAX;
    if (*first != '-' && end < start)
        return false;
    *offset = *first == '-' ? FRAME_NONE : start;
    *length = *first == '-' ? end : end - start + 1;
    return true;
}

static int begin_range(Request *request, uint64_t offset, uint64_t length, uint64_t size,
                       Error *error) {
    offset = offset == FRAME_NONE ? size - MIN_OF(size, length) : offset;
    if (offset >= size) {
        buffer_printf(&request->headers, "Content-Range: bytes */%" PRIu64 "\r\n", size);
        return ERROR_SET(error, "bad_range", "the file has %" PRIu64 " bytes", size);
    }
    length = MIN_OF(length, size - offset);
    buffer_printf(&request->headers, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n",
                  offset, offset + length - 1, size);
    respond_stream(request, 206, "application/octet-stream", length);
    return 0;
}

int route_file_read(Request *request, Error *error) {
    AUTO_JSON json_object *entry = NULL;
    AUTO_JOB Job job = {{request}};
    const Frame *frame = &job.visit.frame;
    uint64_t offset = 0;
    uint64_t length = FRAME_NONE;
    uint64_t size = 0;
    int r = 0;

    bool ranged = parse_range(http_header(&request->message, "Range"), &offset, &length);
    if (READ_QUERY(&job, error, NULL) < 0 ||
        ask(&job, FILE_READ, offset, length, NULL, error) < 0 ||
        expect(&job, FRAME_ENTRY, error) < 0 ||
        entry_describe(&job.visit.frame, &entry, &size, error) < 0 ||
        (ranged && begin_range(request, offset, length, size, error) < 0))
        return -EINVAL;
    /* A file may grow or shrink while it is read, and those of /proc claim no size. */
    if (!ranged)
        respond_stream(request, 200, "application/octet-stream", UNKNOWN_LENGTH);
    /* If it has grown, the guest sends more than an open range has promised. */
    while ((r = visit_next(&job.visit, FILE_PATIENCE, error)) >= 0 && frame->type == FRAME_DATA)
        if (respond_piece(request, frame->data, MIN_OF(frame->size, request->owed)) < 0 ||
            request->owed == 0)
            return 0;
    return r < 0 || frame->type == FRAME_END ? r : explain(&job, error);
}

int route_file_write(Request *request, Error *error) {
    AUTO_JOB Job job = {{request}};
    uint64_t offset = WRITE_REPLACE;
    uint64_t mode = 0;
    bool appends = false;

    if (READ_QUERY(&job, error, "mode", "offset", "append") < 0 ||
        parse_mode(job.options[0], &mode, error) < 0 ||
        query_number("offset", job.options[1], INT64_MAX, &offset, error) < 0 ||
        query_flag("append", job.options[2], &appends, error) < 0)
        return -EINVAL;
    if (appends && job.options[1])
        return ERROR_SET(error, "invalid_argument", "give one of \"offset\" and \"append\"");
    if (ask(&job, FILE_WRITE, mode, appends ? WRITE_APPEND : offset, NULL, error) < 0 ||
        expect(&job, FRAME_DONE, error) < 0)
        return -EINVAL;

    int r = visit_upload(&job.visit, FILE_PATIENCE, error);
    if (r != 0)
        return r < 0 ? r : explain(&job, error);
    frame_put(&job.visit.agent.out, FRAME_END, NULL, 0);
    return answer_with_entry(&job, 200, error);
}

/* Directories */

int route_file_list(Request *request, Error *error) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_JOB Job job = {{request}};
    Frame *frame = &job.visit.frame;
    uint64_t depth = 1;
    int r = 0;

    if (READ_QUERY(&job, error, "depth") < 0 ||
        query_number("depth", job.options[0], 2048, &depth, error) < 0 ||
        ask(&job, FILE_LIST, depth ? depth : FRAME_NONE, 0, NULL, error) < 0 ||
        expect(&job, FRAME_DONE, error) < 0)
        return -EINVAL;

    respond_stream(request, 200, "application/json", UNKNOWN_LENGTH);
    buffer_add(&text, "{\"entries\":[");
    for (const char *comma = "";
         (r = visit_next(&job.visit, FILE_PATIENCE, error)) >= 0 && frame->type == FRAME_ENTRY;
         comma = ",\n") {
        AUTO_JSON json_object *entry = NULL;
        if (entry_describe(frame, &entry, NULL, error) < 0)
            return -EINVAL;
        buffer_printf(&text, "%s%s", comma, json_text(entry));
        if (text.size < 32 * KIB)
            continue;
        if (respond_piece(request, text.data, text.size) < 0)
            return 0;
        buffer_consume(&text, text.size);
    }
    if (r < 0 || frame->type != FRAME_END)
        return r < 0 ? r : explain(&job, error);
    buffer_add(&text, "]}\n");
    respond_piece(request, text.data, text.size);
    return 0;
}

int route_file_watch(Request *request, Error *error) {
    AUTO_JOB Job job = {{request}};
    json_object *change = NULL;
    bool recursive = false;

    if (READ_QUERY(&job, error, "recursive") < 0 ||
        query_flag("recursive", job.options[0], &recursive, error) < 0 ||
        ask(&job, FILE_WATCH, recursive, 0, NULL, error) < 0 || expect(&job, FRAME_DONE, error) < 0)
        return -EINVAL;

    respond_events(request);
    for (int sent = respond_event(request, "ready", json_empty(), 0); sent >= 0;
         sent = respond_event(request, "change", change, 0)) {
        int r = visit_next_event(&job.visit, error);
        if (r < 0)
            return r == -ECANCELED ? 0 : r;
        if (job.visit.frame.type != FRAME_CHANGE)
            return explain(&job, error);
        if (change_describe(&job.visit.frame, &change, error) < 0)
            return -EINVAL;
    }
    return 0;
}

/* The rest */

int route_file_stat(Request *request, Error *error) {
    AUTO_JOB Job job = {{request}};

    if (READ_QUERY(&job, error, NULL) < 0 || ask(&job, FILE_STAT, 0, 0, NULL, error) < 0)
        return -EINVAL;
    return answer_with_entry(&job, 200, error);
}

int route_file_remove(Request *request, Error *error) {
    AUTO_JOB Job job = {{request}};
    bool recursive = false;

    if (READ_QUERY(&job, error, "recursive") < 0 ||
        query_flag("recursive", job.options[0], &recursive, error) < 0 ||
        ask(&job, FILE_REMOVE, recursive, 0, NULL, error) < 0 ||
        expect(&job, FRAME_DONE, error) < 0)
        return -EINVAL;
    respond(request, 204, NULL, NULL, 0);
    return 0;
}

/* For the verbs that take a mode or a second path. Only mkdir's is optional. */
static int change(Request *request, FrameFileVerb verb, const char *parameter, Error *error) {
    AUTO_JOB Job job = {{request}};
    bool is_mode = streq(parameter, "mode");
    uint64_t mode = 0;

    if (READ_QUERY(&job, error, parameter) < 0 ||
        parse_mode(is_mode ? job.options[0] : NULL, &mode, error) < 0)
        return -EINVAL;
    if (verb != FILE_MKDIR && (!job.options[0] || !*job.options[0]))
        return ERROR_SET(error, "invalid_argument", "\"%s\" is required", parameter);
    if (ask(&job, verb, mode, 0, is_mode ? NULL : job.options[0], error) < 0)
        return -EINVAL;
    return answer_with_entry(&job, verb == FILE_MKDIR || verb == FILE_SYMLINK ? 201 : 200, error);
}

int route_file_mkdir(Request *request, Error *error) {
    return change(request, FILE_MKDIR, "mode", error);
}

int route_file_chmod(Request *request, Error *error) {
    return change(request, FILE_CHMOD, "mode", error);
}

int route_file_move(Request *request, Error *error) {
    return change(request, FILE_MOVE, "to", error);
}

int route_file_symlink(Request *request, Error *error) {
    return change(request, FILE_SYMLINK, "target", error);
}
