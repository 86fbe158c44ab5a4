/* A request for an archive, which a thread makes while this one reads or writes a pipe. */
#pragma once

#include <pthread.h>

#include "cli/client/api.h"

typedef struct ArchiveStream {
    int fd;
    Buffer report; /* what has followed a download's archive; see tree_archive.h */

    Api api;
    const char *route;
    bool uploads;
    int other_end;
    pthread_t thread;
    atomic_bool cancelled;
    int result;
    Error error;
} ArchiveStream;

/* SIGPIPE must be ignored. */
int stream_start(ArchiveStream *stream, const Api *api, const char *route, bool uploads,
                 Error *error);
/* Takes this side's result. A failure of the request itself comes first, since it is the cause. The
 * caller frees the report. */
int stream_finish(ArchiveStream *stream, int result, Error *error);
