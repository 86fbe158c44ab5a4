/* /files: the contents of files, in and out. Neither direction holds a file whole. */
#include <limits.h>
#include <zlib.h>

#include "services/api/actions.h"
#include "services/api/e2b/envd.h"
#include "services/api/e2b/multipart.h"
#include "services/api/entries.h"
#include "services/common/relay/fields.h"

#define INFLATE_CHUNK (128 * KIB)
#define GZIP_WINDOW (16 + MAX_WBITS)
#define FILES_MAX 10000

static int read_query(const Call *call, bool needs_path, const char **ret_path, Error *error) {
    const char *unused = NULL;

    return JSON_UNPACK(call->query, error,
                       FIELD_STRING("path", ret_path, needs_path, needs_path, PATH_MAX - 1),
                       FIELD_STRING("username", &unused, OPTIONAL, 0, 256),
                       FIELD_STRING("signature", &unused, OPTIONAL, 0, 256),
                       FIELD_STRING("signature_expiration", &unused, OPTIONAL, 0, 32));
}

int envd_download(Call *call, Error *error) {
    AUTO_JOB Job job = envd_job(call, "");

    return read_query(call, true, &job.path, error) < 0 ? -EINVAL : job_download(&job, error);
}

typedef struct Upload {
    Call *call;
    Buffer packed, bytes;
    bool ended; /* `bytes` has had all of the body */
    bool gzipped, whole;
    z_stream gzip;
    bool has_parts;
    Multipart parts;
} Upload;

static void upload_done(Upload *upload) {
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

    bool drained = upload->call->request->message.complete && upload->packed.size == 0;
    upload->ended = drained && upload->whole;
    task_sleep(0);
    if (status == Z_OK || upload->whole || (status == Z_BUF_ERROR && !drained))
        return 0;
    return ERROR_SET(error, "invalid_argument", "the body is not gzip, or is cut short");
}

static int fill(Upload *upload, Error *error) {
    Request *request = upload->call->request;
    bool pending = upload->packed.size > 0 ||
                   (upload->gzipped && upload->gzip.total_in > 0 && upload->gzip.avail_out == 0);

    if (upload->ended)
        return ERROR_SET(error, "invalid_argument", "the multipart body is cut short");
    if (!pending && request_read(request, upload->gzipped ? &upload->packed : &upload->bytes,
                                 loop_now() + FILE_PATIENCE, error) < 0)
        return -EIO;
    if (upload->gzipped)
        return inflate_some(upload, error);
    upload->ended = request->message.complete;
    return 0;
}

static int send_contents(Upload *upload, Job *job, Error *error) {
    AUTO_BUFFER Buffer contents = {0};

    for (;;) {
        bool last = upload->has_parts
                        ? multipart_read(&upload->parts, &upload->bytes, &contents) == 0
                        : upload->ended;
        int r = visit_send(&job->visit, upload->has_parts ? &contents : &upload->bytes,
                           FILE_PATIENCE, error);
        if (r != 0)
            return r < 0 ? r : job_explain(job, error);
        if (last || (r = fill(upload, error)) < 0)
            return r;
    }
}

/* One that breaks off leaves the old file as it was. */
static int write_file(Upload *upload, const char *path, json_object *written, Error *error) {
    AUTO_JOB Job job = envd_job(upload->call, path);
    AUTO_JSON json_object *entry = NULL;

    if (!*path || strlen(path) >= PATH_MAX || json_object_array_length(written) == FILES_MAX)
        return ERROR_SET(error, "invalid_argument", "each of up to %d files needs a path",
                         FILES_MAX);
    if (job_ask(&job, FILE_WRITE, FRAME_NONE, WRITE_REPLACE, NULL, error) < 0 ||
        job_expect(&job, FRAME_DONE, error) < 0 || send_contents(upload, &job, error) < 0)
        return -EINVAL;
    frame_put(&job.visit.agent.out, FRAME_END, NULL, 0);
    if (job_expect(&job, FRAME_ENTRY, error) < 0 ||
        entry_describe(&job.visit.frame, &entry, NULL, error) < 0)
        return -EINVAL;
    if (strlen(json_string(entry, "path")) > strlen(path) + 256)
        return UNEXPECTED(error);

    action_record(upload->call->request, 200);
    /* Any further member breaks the older Python SDK. */
    json_object *info = JSON_PACK({"type", json_str("file")});
    JSON_COPY(info, entry, "name", "path");
    json_object_array_add(written, info);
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
            return ERROR_SET(error, "invalid_argument", "the body has no part named \"file\"");
        if (r <= 0)
            return r;
        /* An address may have been signed for just that path. */
        if (*path && json_object_array_length(written) > 0)
            return ERROR_SET(error, "invalid_argument",
                             "with \"path\", the body may have only one file");
        if (write_file(upload, *path ? path : filename, written, error) < 0)
            return -EINVAL;
    }
}

int envd_upload(Call *call, Error *error) {
    const HttpMessage *message = &call->request->message;
    const char *type = http_header(message, "Content-Type");
    const char *encoding = http_header(message, "Content-Encoding");
    CLEANUP(upload_done) Upload upload = {call, .gzipped = field_lists(encoding, "gzip")};
    AUTO_JSON json_object *written = json_array();
    const char *path = "";

    for (size_t i = 0; i < message->header_count; i++)
        if (strncasecmp(message->headers[i].name, "X-Metadata-", 11) == 0)
            return ERROR_SET(error, "invalid_argument",
                             "Bulkhead does not support a file's metadata");
    if (encoding && !upload.gzipped && !streq(encoding, "identity"))
        return ERROR_SET(error, "invalid_argument", "Content-Encoding may only be gzip");
    if (upload.gzipped && inflateInit2(&upload.gzip, GZIP_WINDOW) != Z_OK)
        abort();

    upload.has_parts = type && strncasecmp(type, "multipart/form-data", 19) == 0;
    if (read_query(call, !upload.has_parts, &path, error) < 0 ||
        (upload.has_parts && multipart_init(&upload.parts, type, error) < 0) ||
        (upload.has_parts ? write_parts : write_file)(&upload, path, written, error) < 0)
        return -EINVAL;
    respond_json(call->request, 200, TAKE(written));
    return 0;
}
