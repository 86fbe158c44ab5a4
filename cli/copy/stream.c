/* A request for an archive, in a thread. */
#include "cli/copy/stream.h"

#include "cli/base/terminal.h"
#include "services/common/files.h"
#include "services/common/tree_archive.h"

#define PIPE_SIZE (512 * KIB)

static int produce(char *data, size_t size, void *userdata, Error *error) {
    ArchiveStream *stream = userdata;

    int r = produce_from_file(data, size, &stream->other_end, error);
    return r == 0 && stream->cancelled ? ERROR_SET(error, ERR_NONE, "cancelled") : r;
}

/* Holds back what follows the last NUL, for as long as that could be the report. */
static int consume(const char *data, size_t size, void *userdata, Error *error) {
    ArchiveStream *stream = userdata;
    const char *nul = memrchr(data, 0, size);
    size_t held = nul ? (size_t)(data + size - nul - 1) : stream->report.size + size;

    if (!nul && held <= REPORT_BYTES_MAX) {
        buffer_append(&stream->report, data, size);
        return 0;
    }
    held = held > REPORT_BYTES_MAX ? 0 : held;
    if (write_all(stream->other_end, stream->report.data, stream->report.size) < 0 ||
        write_all(stream->other_end, data, size - held) < 0)
        return ERROR_SET(error, ERR_NONE, "cancelled");
    buffer_consume(&stream->report, stream->report.size);
    buffer_append(&stream->report, data + size - held, held);
    return 0;
}

static void *run(void *userdata) {
    ArchiveStream *stream = userdata;
    const Request request = {stream->uploads ? "PUT" : "GET", stream->route,
                             .consume = stream->uploads ? NULL : consume, .userdata = stream,
                             .produce = stream->uploads ? produce : NULL};

    stream->result = api_request(&stream->api, &request, NULL, &stream->error);
    stream->error.code = stream->cancelled ? ERR_NONE : stream->error.code;
    closep(&stream->other_end);
    return NULL;
}

int stream_start(ArchiveStream *stream, const Api *api, const char *route, bool uploads,
                 Error *error) {
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return ERROR_ERRNO(error, negative_errno(), "cannot make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    *stream = (ArchiveStream){ends[uploads], .api = api_share(api, &stream->cancelled),
                              .route = route, .uploads = uploads, .other_end = ends[!uploads]};
    int r = thread_start(&stream->thread, run, stream);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot start a thread") : 0;
}

int stream_finish(ArchiveStream *stream, int result, Error *error) {
    char rest[4 * KIB];

    /* An archive's padding follows its end. */
    for (size_t i = 0; result >= 0 && !stream->uploads && read(stream->fd, rest, sizeof(rest)) != 0;
         i++)
        if (i > MIB / sizeof(rest))
            result =
                ERROR_SET(error, ERR_GUEST_FAILED, "the sandbox's archive goes on after its end");
    stream->cancelled = result < 0;
    closep(&stream->fd);
    pthread_join(stream->thread, NULL);
    api_done(&stream->api);
    if (stream->result >= 0 || stream->error.code == ERR_NONE)
        return result;
    *error = stream->error;
    return stream->result;
}
