/* The typed client of the agent, for files. Each request has a connection to itself. */
#pragma once

#include "services/api/worker/agent/agent.h"

typedef struct FileCall {
    Agent agent;
    const char *path;
    const char *user;            /* optional */
    bool as_root;                /* see FILE_AS_ROOT */
    const char *const *metadata; /* for a write as root: names and values, up to a NULL */
} FileCall;

#define FILE_CALL(job, path, user) ((FileCall){AGENT_FOR(job), path, user})
#define ROOT_FILE_CALL(job, path, user) ((FileCall){AGENT_FOR(job), path, user, .as_root = true})
void file_call_done(FileCall *call);
#define AUTO_FILE_CALL CLEANUP(file_call_done)

/* Its texts are valid until the agent's next frame, and need not be UTF-8. */
typedef struct Entry {
    uint64_t mode, size, modified, target_mode; /* as in FrameEntry */
    const char *path, *owner, *group, *target;
    Frame metadata;
} Entry;

const char *entry_name(const Entry *entry);
/* NULL if it has none. */
json_object *entry_metadata(const Entry *entry);

/* For STAT, MKDIR, MOVE, SYMLINK and CHMOD. The second path may be NULL. */
int file_operate(FileCall *call, FrameFileVerb verb, uint64_t mode, const char *other, Entry *ret,
                 Error *error);
int file_remove(FileCall *call, bool recursive, Error *error);

/* Between these two go the contents, by agent_send() or agent_upload(). The second takes what the
 * last of those has returned. */
int file_write_begin(FileCall *call, uint64_t mode, uint64_t offset, Error *error);
int file_write_end(FileCall *call, int sent, Entry *ret, Error *error);
/* Unpacks the request's body at the path. */
int file_take_archive(FileCall *call, Error *error);
/* Makes the file out of those that are in the place of the call's metadata, and removes them. */
int file_compose(FileCall *call, size_t count, Entry *ret, Error *error);

/* Each of the second yields the next change's kind and path. */
int file_watch(FileCall *call, bool recursive, bool uploads_chmod, Error *error);
int file_next_change(FileCall *call, uint64_t patience, FrameChange *ret_kind,
                     const char **ret_path, Error *error);

/* A watcher lives in the guest under its name. With an old agent these fail with the code
 * "not_implemented". After a poll, file_next_change() yields its changes, and fails at the END. */
int file_watcher_create(FileCall *call, const char *name, bool recursive, Error *error);
int file_watcher_poll(FileCall *call, const char *name, Entry *ret_directory, Error *error);
int file_watcher_remove(FileCall *call, const char *name, Error *error);

/* These answer the job's request. None holds a file or a listing whole. */

/* With {"entries": [...]}. */
int file_serve_listing(FileCall *call, uint64_t depth, json_object *(*describe)(const Entry *entry),
                       Error *error);
/* With the file, or the request's Range of it. */
int file_serve(FileCall *call, Error *error);
/* With a tree as tar; see FILE_PACK. The patterns may be NULL. */
int file_serve_archive(FileCall *call, bool reports, const char *excluded, Error *error);
/* With the whole file, as records that leave out its holes. openapi.json has their form. */
int file_serve_sparse(FileCall *call, Error *error);
