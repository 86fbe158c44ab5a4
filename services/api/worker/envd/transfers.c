/* /files: the contents of files, in and out. Neither direction holds a file whole. */
#include <ctype.h>
#include <zlib.h>

#include "services/api/wire/json.h"
#include "services/api/worker/envd/envd.h"
#include "services/api/worker/envd/multipart.h"
#include "services/common/string_list.h"

#define INFLATE_CHUNK (128 * KIB)
#define GZIP_WINDOW (16 + MAX_WBITS)
#define FILES_MAX 10000
#define METADATA_HEADER "X-Metadata-"
/* Of what the agent puts before each name. */
#define METADATA_PREFIX_BYTES 9

static int read_query(const Job *job, bool needs_path, const char **ret_path, char **ret_user,
                      Error *error) {
    const char *user = "";

    int r = JSON_UNPACK(json_member(job->params, "query"), error,
                        FIELD_STRING("path", ret_path, needs_path, needs_path, PATH_MAX - 1),
                        FIELD_STRING("username", &user, OPTIONAL, 0, 256));
    return r < 0 ? r : envd_user(job, user, ret_user, error);
}

int envd_download(Job *job, Error *error) {
    AUTO_FILE_CALL FileCall call = ROOT_FILE_CALL(job, "", NULL);
    AUTO_FREE char *user = NULL;

    int r = read_query(job, true, &call.path, &user, error);
    call.user = user;
    return r < 0 ? r : file_serve(&call, error);
}

typedef struct Upload {
    Job *job;
    char *user;
    Strings metadata; /* names and values */
    Buffer packed, bytes;
    bool ended; /* `bytes` has had all of the body */
    bool gzipped, whole;
    z_stream gzip;
    bool has_parts;
    Multipart parts;
} Upload;

static void upload_done(Upload *upload) {
    free(upload->user);
    strings_done(&upload->metadata);
    buffer_done(&upload->packed);
    buffer_done(&upload->bytes);
    inflateEnd(&upload->gzip);
}

/* One bounded step, however much the input expands. */
static int inflate_some(Upload *upload, Error *error) {
    z_stream *gzip = &upload->gzip;
    size_t given = MIN_OF(upload->packed.size, INFLATE_CHUNK);

    /* A gzip file may be several, end to end. */
    if (upload->whole && given > 0)
        inflateReset(gzip);
    gzip->next_in = (Bytef *)upload->packed.data;
    gzip->avail_in = (uInt)given;
    gzip->next_out = (Bytef *)buffer_reserve(&upload->bytes, INFLATE_CHUNK);
    gzip->avail_out = INFLATE_CHUNK;
    int status = inflate(gzip, Z_NO_FLUSH);
    buffer_consume(&upload->packed, given - gzip->avail_in);
    upload->bytes.size += INFLATE_CHUNK - gzip->avail_out;
    upload->whole = status == Z_STREAM_END;

    bool drained = upload->job->stream.complete && upload->packed.size == 0;
    upload->ended = drained && upload->whole;
    task_sleep(0);
    if (status == Z_OK || upload->whole || (status == Z_BUF_ERROR && !drained))
        return 0;
    return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the body is not gzip, or is cut short");
}

static int fill(Upload *upload, Error *error) {
    bool pending = upload->packed.size > 0 ||
                   (upload->gzipped && upload->gzip.total_in > 0 && upload->gzip.avail_out == 0);

    if (upload->ended)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the multipart body is cut short");
    if (!pending && job_read(upload->job, upload->gzipped ? &upload->packed : &upload->bytes,
                             FILE_PATIENCE, error) < 0)
        return -EIO;
    if (upload->gzipped)
        return inflate_some(upload, error);
    upload->ended = upload->job->stream.complete;
    return 0;
}

/* Returns as agent_send() does. */
static int send_contents(Upload *upload, Agent *agent, Error *error) {
    AUTO_BUFFER Buffer contents = {0};

    for (;;) {
        bool last = upload->has_parts
                        ? multipart_read(&upload->parts, &upload->bytes, &contents) == 0
                        : upload->ended;
        int r =
            agent_send(agent, upload->has_parts ? &contents : &upload->bytes, FILE_PATIENCE, error);
        if (r != 0 || last || (r = fill(upload, error)) < 0)
            return r;
    }
}

/* Any further member breaks the older Python SDK, which sends no metadata. */
static json_object *describe_written(const Entry *entry) {
    return JSON_PACK({"type", json_str("file")}, {"name", json_from_guest(entry_name(entry))},
                     {"path", json_from_guest(entry->path)}, {"metadata", entry_metadata(entry)});
}

/* One that breaks off leaves the old file as it was. */
static int write_file(Upload *upload, const char *path, json_object *written, Error *error) {
    AUTO_FILE_CALL FileCall call = ROOT_FILE_CALL(upload->job, path, upload->user);
    Entry entry;

    call.metadata = (const char *const *)upload->metadata.items;
    if (!*path || strlen(path) >= PATH_MAX || json_object_array_length(written) == FILES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "each of up to %d files needs a path",
                         FILES_MAX);
    if (file_write_begin(&call, FRAME_NONE, WRITE_REPLACE, error) < 0 ||
        file_write_end(&call, send_contents(upload, &call.agent, error), &entry, error) < 0)
        return -EINVAL;
    if (strlen(entry.path) > strlen(path) + 256)
        return UNEXPECTED(error);
    job_record(upload->job, 200);
    json_object_array_add(written, describe_written(&entry));
    return 0;
}

static int write_parts(Upload *upload, const char *path, json_object *written, Error *error) {
    for (;;) {
        AUTO_FREE char *filename = NULL;
        int r;

        while ((r = multipart_next(&upload->parts, &upload->bytes, &filename, error)) == -EAGAIN)
            if (fill(upload, error) < 0)
                return -EINVAL;
        if (r == 0 && json_object_array_length(written) == 0 && *path)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the body has no part named \"file\"");
        if (r <= 0)
            return r;
        /* An address may have been signed for just that path. */
        if (*path && json_object_array_length(written) > 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "with \"path\", the body may have only one file");
        if (write_file(upload, *path ? path : filename, written, error) < 0)
            return -EINVAL;
    }
}

static bool is_printable(const char *text) {
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

static int read_metadata(const Fields *headers, Strings *pairs, Error *error) {
    size_t bytes = 0;

    FIELDS_EACH (field, headers) {
        const char *name = field.name + strlen(METADATA_HEADER);
        if (strncasecmp(field.name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0 || !*name ||
            fields_get(headers, field.name) != field.value)
            continue;
        bytes += METADATA_PREFIX_BYTES + strlen(name) + strlen(field.value);
        if (METADATA_PREFIX_BYTES + strlen(name) > XATTR_NAME_MAX || bytes > METADATA_BYTES_MAX ||
            !is_printable(field.value))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "a file's metadata is printable ASCII, with names of up to 246 bytes, "
                             "and 4 KiB in all");
        STRINGS_ADD(pairs, name, field.value);
        for (char *at = pairs->items[pairs->count - 2]; *at; at++)
            *at = (char)tolower(*at);
    }
    return 0;
}

int envd_upload(Job *job, Error *error) {
    const char *type = stream_header(&job->stream, "Content-Type");
    const char *encoding = stream_header(&job->stream, "Content-Encoding");
    CLEANUP(upload_done) Upload upload = {job, .gzipped = field_lists(encoding, "gzip")};
    AUTO_JSON json_object *written = json_array();
    const char *path = "";

    if (read_metadata(&job->stream.headers, &upload.metadata, error) < 0)
        return -EINVAL;
    if (encoding && !upload.gzipped && !streq(encoding, "identity"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "Content-Encoding may only be gzip");
    if (upload.gzipped && inflateInit2(&upload.gzip, GZIP_WINDOW) != Z_OK)
        abort();

    upload.has_parts = type && strncasecmp(type, "multipart/form-data", 19) == 0;
    if (read_query(job, !upload.has_parts, &path, &upload.user, error) < 0 ||
        (upload.has_parts && multipart_init(&upload.parts, type, error) < 0) ||
        (upload.has_parts ? write_parts : write_file)(&upload, path, written, error) < 0)
        return -EINVAL;
    return job_respond(job, 200, TAKE(written));
}

int envd_compose(Job *job, Error *error) {
    AUTO_FILE_CALL FileCall call = ROOT_FILE_CALL(job, "", NULL);
    AUTO_JSON json_object *body = NULL;
    AUTO_STRINGS Strings sources = {0};
    AUTO_FREE char *user = NULL;
    json_object *paths = NULL;
    const char *name = "";
    Entry entry;

    if (job_json(job, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_ARRAY("source_paths", &paths, REQUIRED, 1, FILES_MAX),
                    FIELD_STRING("destination", &call.path, REQUIRED, 1, PATH_MAX - 1),
                    FIELD_STRING("username", &name, OPTIONAL, 0, 256)) < 0 ||
        envd_user(job, name, &user, error) < 0)
        return -EINVAL;
    JSON_FOREACH(path, paths) {
        if (!json_object_is_type(path, json_type_string) ||
            json_object_get_string_len(path) >= PATH_MAX)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "each of \"source_paths\" must be a path");
        STRINGS_ADD(&sources, json_object_get_string(path));
    }
    call.user = user;
    call.metadata = (const char *const *)sources.items;
    if (file_compose(&call, sources.count, &entry, error) < 0)
        return ERROR_SET(error, error->code,
                         "the sources must be regular files other than the destination; cannot "
                         "compose %.600s",
                         error->message);
    return job_respond(job, 200, describe_written(&entry));
}
