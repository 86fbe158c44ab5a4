/* A worker: a child of the agent that serves one request about a file or a port, or flushes
 * the disk, and may block. */
#pragma once

#include <sys/stat.h>

#include "guest-image/agent/agent.h"
#include "services/common/string_list.h"

/* The connection to the host. */
typedef struct Host {
    int fd;
    Buffer in, out;
} Host;

extern Host host;

/* Both end the worker if the host has gone. */
void host_flush(void);
Frame host_receive(void);

typedef struct FileRequest {
    const char *path; /* whole */
    const char *second;
    uint64_t numbers[2];
    bool as_root;
    Frame metadata; /* names and values */
    Frame sources;  /* paths, whose contents an upload takes in place of the host's */
    int (*fill)(int fd, void *userdata); /* if set, it writes the contents in place of either */
    void *userdata;
} FileRequest;

/* Each queues its answer, or fails with a negative errno. */
int files_serve(const struct passwd *account, Frame *request);
int port_serve(Frame *request);
int file_download(const FileRequest *request);
int file_upload(const FileRequest *request);
int file_pack(const FileRequest *request);
int file_unpack(const FileRequest *request);
int file_compose(FileRequest *request);
int file_watch(const FileRequest *request);
int watcher_create(const FileRequest *request);
/* For FILE_WATCHER_POLL and FILE_WATCHER_REMOVE. */
int watcher_ask(FrameFileVerb verb, const FileRequest *request);

/* An upload without its answer. */
int file_store(const FileRequest *request);

/* watch.c. The first returns a descriptor that is readable when the second has changes to queue for
 * the host. That returns whether it had any. */
int watch_begin(const FileRequest *request);
int watch_collect(const FileRequest *request);

/* mounts.c: whether the file is a mount point, or may be the source of a bind mount in any mount
 * namespace. The path is whole, and has no links. */
bool file_is_mounted(const char *path);

/* An upload's name for the moment before it takes the place of a file. */
#define DRAFT_PREFIX ".bulkhead-upload."

void entry_put(const FileRequest *request, const char *path, const struct stat *status);

/* metadata.c: in both, each name is followed by its value. */
void metadata_get(const char *path, Strings *pairs);
int metadata_replace(int fd, Frame pairs);
