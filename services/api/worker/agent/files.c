/* The typed client of the agent, for files. */
#include "services/api/worker/agent/files.h"

#include <endian.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "services/common/string_list.h"

#define OCTETS "application/octet-stream"

void file_call_done(FileCall *call) {
    agent_done(&call->agent);
}

/* Fails with the cause that the last frame gives. */
static int explain(const FileCall *call, Error *error) {
    static const struct {
        int number;
        ErrorCode code;
    } codes[] = {{ENOENT, ERR_FILE_NOT_FOUND},
                 {EEXIST, ERR_ALREADY_EXISTS},
                 {EACCES, ERR_PERMISSION_DENIED},
                 {EPERM, ERR_PERMISSION_DENIED},
                 {EROFS, ERR_PERMISSION_DENIED},
                 {ENOSPC, ERR_DISK_FULL},
                 {EFBIG, ERR_DISK_FULL},
                 {ENOTEMPTY, ERR_CONFLICT},
                 {EBUSY, ERR_CONFLICT},
                 {EISDIR, ERR_INVALID_ARGUMENT},
                 {ENOTDIR, ERR_INVALID_ARGUMENT},
                 {EINVAL, ERR_INVALID_ARGUMENT},
                 {ELOOP, ERR_INVALID_ARGUMENT},
                 {EXDEV, ERR_INVALID_ARGUMENT},
                 {ENAMETOOLONG, ERR_INVALID_ARGUMENT},
                 {ESPIPE, ERR_INVALID_ARGUMENT},
                 {ENXIO, ERR_INVALID_ARGUMENT},
                 {EBADMSG, ERR_INVALID_ARGUMENT}};
    FrameStep step = STEP_OTHER;
    int number = agent_failure(&call->agent, &step);
    ErrorCode code = ERR_GUEST_FAILED;

    if (step == STEP_USER)
        return ERROR_SET(error, ERR_USER_NOT_FOUND, "the sandbox has no user \"%s\"",
                         call->user ? call->user : "root");
    if (number == ECONNREFUSED)
        return ERROR_SET(error, ERR_NOT_FOUND, "there is no such watcher");
    for (size_t i = 0; i < COUNT(codes); i++)
        if (codes[i].number == number)
            code = codes[i].code;
    Frame rest = call->agent.frame;
    const char *part =
        rest.type == FRAME_FAILED && frame_take_numbers(&rest, (uint64_t[2]){0}, 2) >= 0
            ? frame_take_string(&rest)
            : NULL;
    AUTO_FREE char *path = must(strndup(part ? part : call->path, 500));
    if (part)
        text_sanitize(path);
    return ERROR_SET(error, code, "%s: %s", path,
                     number == ESPIPE ? "it is not a regular file"
                     : number == EBADMSG
                         ? "the archive is no tar, is cut short, or has .. in a name"
                         : strerror(number));
}

/* For a verb that an old agent lacks. */
static int unless_too_old(const FileCall *call, int result, Error *error) {
    return result < 0 && agent_failure(&call->agent, NULL) == EOPNOTSUPP
               ? ERROR_SET(error, ERR_NOT_IMPLEMENTED,
                           "the sandbox's agent is too old for that; create a new sandbox")
               : result;
}

static int expect(FileCall *call, FrameType type, Error *error) {
    int r = agent_next(&call->agent, FILE_PATIENCE, error);

    return r < 0 || call->agent.frame.type == type ? r : explain(call, error);
}

static int ask(FileCall *call, FrameFileVerb verb, uint64_t first, uint64_t second,
               const char *other, Error *error) {
    bool looks = verb == FILE_STAT || verb == FILE_LIST || verb == FILE_WATCH ||
                 (verb >= FILE_WATCHER_CREATE && verb <= FILE_WATCHER_REMOVE);
    Buffer *out = &call->agent.out;
    AUTO_STRINGS Strings texts = {0};

    STRINGS_ADD(&texts, call->path, other ? other : "", call->as_root ? FILE_AS_ROOT : NULL);
    if (call->metadata)
        strings_extend(&texts, call->metadata);
    if (call->user)
        frame_put_text(out, FRAME_USER, call->user);
    frame_put_record(out, FRAME_FILE, NUMBERS(verb, first, second),
                     (const char *const *)texts.items);
    return agent_open(
        &call->agent,
        looks ? NULL
              : JSON_PACK({"path", json_for_record(call->path)},
                          {"other_path",
                           json_for_record(verb == FILE_READ || verb == FILE_PACK ? NULL : other)},
                          {"user", json_for_record(call->user)}),
        error);
}

static int take_entry(FileCall *call, Entry *ret, Error *error) {
    Frame *frame = &call->agent.frame;
    uint64_t numbers[ENTRY_NUMBERS];
    const char *texts[4];

    if (frame->type != FRAME_ENTRY)
        return explain(call, error);
    if (frame_take_numbers(frame, numbers, COUNT(numbers)) < 0)
        return UNEXPECTED(error);
    for (size_t i = 0; i < COUNT(texts); i++)
        if (!(texts[i] = frame_take_string(frame)))
            return UNEXPECTED(error);
    *ret = (Entry){numbers[ENTRY_MODE],
                   MIN_OF(numbers[ENTRY_SIZE], INT64_MAX),
                   numbers[ENTRY_MODIFIED],
                   numbers[ENTRY_TARGET_MODE],
                   texts[0],
                   texts[1],
                   texts[2],
                   texts[3],
                   *frame};
    return 0;
}

static int expect_entry(FileCall *call, Entry *ret, Error *error) {
    int r = agent_next(&call->agent, FILE_PATIENCE, error);

    return r < 0 ? r : take_entry(call, ret, error);
}

const char *entry_name(const Entry *entry) {
    const char *slash = strrchr(entry->path, '/');

    return slash ? slash + 1 : entry->path;
}

json_object *entry_metadata(const Entry *entry) {
    json_object *metadata = NULL;
    Frame rest = entry->metadata;

    rest.size = MIN_OF(rest.size, 2 * (size_t)METADATA_BYTES_MAX);
    for (const char *name, *value;
         (name = frame_take_string(&rest)) && (value = frame_take_string(&rest));)
        if (text_is_utf8(name, strlen(name)) && text_is_utf8(value, strlen(value))) {
            metadata = metadata ? metadata : json_empty();
            json_object_object_add(metadata, name, json_str(value));
        }
    return metadata;
}

int file_operate(FileCall *call, FrameFileVerb verb, uint64_t mode, const char *other, Entry *ret,
                 Error *error) {
    return ask(call, verb, mode, 0, other, error) < 0 ? -EIO : expect_entry(call, ret, error);
}

int file_remove(FileCall *call, bool recursive, Error *error) {
    return ask(call, FILE_REMOVE, recursive, 0, NULL, error) < 0 ? -EIO
                                                                 : expect(call, FRAME_DONE, error);
}

int file_write_begin(FileCall *call, uint64_t mode, uint64_t offset, Error *error) {
    return ask(call, FILE_WRITE, mode, offset, NULL, error) < 0 ? -EIO
                                                                : expect(call, FRAME_DONE, error);
}

int file_write_end(FileCall *call, int sent, Entry *ret, Error *error) {
    if (sent != 0)
        return sent < 0 ? sent : explain(call, error);
    frame_put(&call->agent.out, FRAME_END, NULL, 0);
    return expect_entry(call, ret, error);
}

int file_compose(FileCall *call, size_t count, Entry *ret, Error *error) {
    AUTO_BUFFER Buffer sources = {0};

    /* For the audit record. */
    for (size_t i = 0; i < count && sources.size < NOTE_BYTES_MAX; i++)
        buffer_printf(&sources, "%s%s", i ? " " : "", call->metadata[i]);
    if (ask(call, FILE_COMPOSE, count, 0, buffer_text(&sources), error) < 0)
        return -EIO;
    return unless_too_old(call, expect_entry(call, ret, error), error);
}

/* Archives */

int file_take_archive(FileCall *call, Error *error) {
    if (ask(call, FILE_UNPACK, 0, 0, NULL, error) < 0 ||
        unless_too_old(call, expect(call, FRAME_DONE, error), error) < 0)
        return -EIO;
    int sent = agent_upload(&call->agent, FILE_PATIENCE, error);
    if (sent != 0)
        return sent < 0 ? sent : explain(call, error);
    frame_put(&call->agent.out, FRAME_END, NULL, 0);
    return expect(call, FRAME_DONE, error);
}

int file_serve_archive(FileCall *call, bool reports, const char *excluded, Error *error) {
    const char *slash = strrchr(call->path, '/');
    bool contents = streq(slash ? slash + 1 : call->path, ".");
    const Frame *frame = &call->agent.frame;
    int r = 0;

    if (ask(call, FILE_PACK, contents, reports, excluded, error) < 0 ||
        unless_too_old(call, expect(call, FRAME_DONE, error), error) < 0)
        return -EIO;
    job_begin(call->agent.job, 200, "application/x-tar", UNKNOWN_LENGTH);
    while (r >= 0 && (r = agent_next(&call->agent, FILE_PATIENCE, error)) >= 0 &&
           frame->type == FRAME_DATA)
        r = job_write(call->agent.job, frame->data, frame->size, error);
    return r < 0 || frame->type == FRAME_END ? r : explain(call, error);
}

/* Directories */

int file_watcher_create(FileCall *call, const char *name, bool recursive, Error *error) {
    if (ask(call, FILE_WATCHER_CREATE, recursive, true, name, error) < 0)
        return -EIO;
    return unless_too_old(call, expect(call, FRAME_DONE, error), error);
}

int file_watcher_poll(FileCall *call, const char *name, Entry *ret_directory, Error *error) {
    if (ask(call, FILE_WATCHER_POLL, 0, 0, name, error) < 0)
        return -EIO;
    return unless_too_old(call, expect_entry(call, ret_directory, error), error);
}

int file_watcher_remove(FileCall *call, const char *name, Error *error) {
    if (ask(call, FILE_WATCHER_REMOVE, 0, 0, name, error) < 0)
        return -EIO;
    return unless_too_old(call, expect(call, FRAME_DONE, error), error);
}

int file_watch(FileCall *call, bool recursive, bool uploads_chmod, Error *error) {
    return ask(call, FILE_WATCH, recursive, uploads_chmod, NULL, error) < 0
               ? -EIO
               : expect(call, FRAME_DONE, error);
}

int file_next_change(FileCall *call, uint64_t patience, FrameChange *ret_kind,
                     const char **ret_path, Error *error) {
    Frame *frame = &call->agent.frame;
    uint64_t kind = 0;

    int r = agent_next(&call->agent, patience, error);
    if (r < 0 || frame->type != FRAME_CHANGE)
        return r < 0 ? r : explain(call, error);
    if (frame_take_numbers(frame, &kind, 1) < 0 || kind >= CHANGE_COUNT ||
        !(*ret_path = frame_take_string(frame)))
        return UNEXPECTED(error);
    *ret_kind = (FrameChange)kind;
    return 0;
}

int file_serve_listing(FileCall *call, uint64_t depth, json_object *(*describe)(const Entry *entry),
                       Error *error) {
    Job *job = call->agent.job;
    AUTO_BUFFER Buffer text = {0};
    Entry entry;
    int r;

    if (ask(call, FILE_LIST, depth, 0, NULL, error) < 0 || expect(call, FRAME_DONE, error) < 0)
        return -EINVAL;
    job_begin(job, 200, "application/json", UNKNOWN_LENGTH);
    buffer_add(&text, "{\"entries\":[");
    for (const char *comma = ""; (r = agent_next(&call->agent, FILE_PATIENCE, error)) >= 0 &&
                                 call->agent.frame.type != FRAME_END;
         comma = ",\n") {
        if (take_entry(call, &entry, error) < 0)
            return -EPROTO;
        AUTO_JSON json_object *description = describe(&entry);
        buffer_printf(&text, "%s%s", comma, json_text(description));
        if (text.size < 32 * KIB)
            continue;
        if (job_write(job, text.data, text.size, error) < 0)
            return -ECANCELED;
        buffer_consume(&text, text.size);
    }
    buffer_add(&text, "]}\n");
    return r < 0 ? r : job_write(job, text.data, text.size, error);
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

static int begin_range(Job *job, uint64_t offset, uint64_t length, uint64_t size, Error *error) {
    offset = offset == FRAME_NONE ? size - MIN_OF(size, length) : offset;
    length = MIN_OF(length, size - offset);
    AUTO_FREE char *range = offset >= size ? text_format("bytes */%" PRIu64, size)
                                           : text_format("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                                                         offset, offset + length - 1, size);

    fields_add(&job->stream.outgoing, "Content-Range", range);
    if (offset < size) {
        job_begin(job, 206, OCTETS, length);
        return 0;
    }
    stream_begin(&job->stream, 0, NULL, 0);
    return ERROR_SET(error, ERR_BAD_RANGE, "the file has %" PRIu64 " bytes", size);
}

static int pass_bulk(Agent *agent, Error *error) {
    Stream *stream = &agent->job->stream;
    uint64_t size = 0;

    if (frame_take_numbers(&agent->frame, &size, 1) < 0)
        return UNEXPECTED(error);
    size = MIN_OF(size, stream->owed);
    size_t arrived = MIN_OF(size, agent->in.size);
    if (job_write(agent->job, agent->in.data, arrived, error) < 0)
        return -ECANCELED;
    buffer_consume(&agent->in, arrived);
    buffer_release(&agent->in);
    job_discharge(agent->job);
    return size > arrived && stream_lend(stream, agent->fd, size - arrived) < 0
               ? client_has_left(error)
               : 0;
}

/* Root's rights open the files of others, but not one that its owner has closed to itself. The code
 * is one that E2B's SDKs have an exception for. */
static int check_owner_may_read(const FileCall *call, const Entry *entry, Error *error) {
    if (!call->as_root || entry->mode & S_IRUSR || streq(call->user, "root") ||
        !streq(call->user, entry->owner))
        return 0;
    return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                     "%.500s: its owner has no permission to read it; change its mode, or read it "
                     "as root",
                     call->path);
}

int file_serve(FileCall *call, Error *error) {
    Job *job = call->agent.job;
    const Frame *frame = &call->agent.frame;
    uint64_t offset = 0;
    uint64_t length = FRAME_NONE;
    Entry entry;
    int r = 0;

    bool ranged = parse_range(stream_header(&job->stream, "Range"), &offset, &length);
    if (ask(call, FILE_READ, offset, length, READ_BULK, error) < 0 ||
        expect_entry(call, &entry, error) < 0 || check_owner_may_read(call, &entry, error) < 0 ||
        (ranged && begin_range(job, offset, length, entry.size, error) < 0) ||
        agent_next(&call->agent, FILE_PATIENCE, error) < 0)
        return -EINVAL;
    /* A file may grow or shrink while it is read, and those of /proc claim no size. */
    if (!ranged &&
        (frame->type == FRAME_BULK || frame->type == FRAME_DATA || frame->type == FRAME_END))
        job_begin(job, 200, OCTETS, frame->type == FRAME_END ? 0 : UNKNOWN_LENGTH);
    if (frame->type == FRAME_BULK) {
        if ((r = pass_bulk(&call->agent, error)) < 0 || job->stream.owed == 0)
            return r;
        r = agent_next(&call->agent, FILE_PATIENCE, error);
    }
    /* If it has grown, the guest sends more than an open range has promised. */
    for (; r >= 0 && frame->type == FRAME_DATA; r = agent_next(&call->agent, FILE_PATIENCE, error))
        if ((r = job_write(job, frame->data, MIN_OF(frame->size, job->stream.owed), error)) < 0 ||
            job->stream.owed == 0)
            return r;
    return r < 0 || frame->type == FRAME_END ? r : explain(call, error);
}

static int send_record(Job *job, uint64_t offset, const char *data, size_t size, Error *error) {
    const uint64_t header[] = {htobe64(offset), htobe64(size)};

    int r = job_write(job, (const char *)header, sizeof(header), error);
    return r < 0 ? r : job_write(job, data, size, error);
}

int file_serve_sparse(FileCall *call, Error *error) {
    Job *job = call->agent.job;
    Frame *frame = &call->agent.frame;
    uint64_t offset = 0;
    Entry entry = {0};

    if (ask(call, FILE_READ, 0, FRAME_NONE, READ_SPARSE, error) < 0 ||
        expect_entry(call, &entry, error) < 0 || agent_next(&call->agent, FILE_PATIENCE, error) < 0)
        return -EINVAL;
    if (frame->type == FRAME_FAILED)
        return explain(call, error);
    job_begin(job, 200, OCTETS, UNKNOWN_LENGTH);
    if (send_record(job, entry.size, "", 0, error) < 0)
        return -ECANCELED;
    while (frame->type == FRAME_DATA || frame->type == FRAME_GAP) {
        uint64_t length = frame->size;
        if ((frame->type == FRAME_GAP && frame_take_numbers(frame, &length, 1) < 0) ||
            length > INT64_MAX - offset)
            return UNEXPECTED(error);
        if ((frame->type == FRAME_DATA && length > 0 &&
             send_record(job, offset, frame->data, frame->size, error) < 0) ||
            agent_next(&call->agent, FILE_PATIENCE, error) < 0)
            return -EIO;
        offset += length;
    }
    return frame->type == FRAME_END ? send_record(job, offset, "", 0, error) : explain(call, error);
}
