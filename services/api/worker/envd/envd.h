/* E2B's sandbox plane: what their daemon envd serves in each guest. The job's parameter "user" is
 * the sandbox's usual one. */
#pragma once

#include <limits.h>

#include "services/api/worker/agent/files.h"

/* One call in the Connect protocol, with JSON and without compression. */
typedef struct Rpc {
    Job *job;
    char *user;
    json_object *body; /* its first message */
    Buffer in;         /* of a stream of messages */
    bool streams;
    uint64_t deadline; /* of loop_now(), or NEVER */
    uint64_t keepalive;
} Rpc;

/* connect.c */
int rpc_serve(Job *job, int (*run)(Rpc *rpc, Error *error), Error *error);
/* The next message of a stream from the client. NULL at its end. */
int rpc_receive(Rpc *rpc, json_object **ret, Error *error);
/* Takes the message. */
int rpc_send(Rpc *rpc, json_object *message, Error *error);
/* How long to wait for the guest before the second is due, which takes its message. That fails once
 * the call's time is over. */
uint64_t rpc_patience(const Rpc *rpc);
int rpc_keep_alive(Rpc *rpc, json_object *message, Error *error);
/* Allocated. The name ends at any colon, and may be empty. */
int envd_user(const Job *job, const char *name, char **ret, Error *error);

/* processes.c */
int envd_start(Rpc *rpc, Error *error);
int envd_connect(Rpc *rpc, Error *error);
int envd_list(Rpc *rpc, Error *error);
int envd_resize(Rpc *rpc, Error *error);
int envd_input(Rpc *rpc, Error *error);
int envd_stream_input(Rpc *rpc, Error *error);
int envd_signal(Rpc *rpc, Error *error);
int envd_close_input(Rpc *rpc, Error *error);

/* filesystem.c */
int envd_stat(Rpc *rpc, Error *error);
int envd_make_dir(Rpc *rpc, Error *error);
int envd_move(Rpc *rpc, Error *error);
int envd_remove(Rpc *rpc, Error *error);
int envd_list_dir(Rpc *rpc, Error *error);
int envd_describe(const Rpc *rpc, const char *path, json_object **ret, Error *error);

/* watchers.c */
int envd_watch(Rpc *rpc, Error *error);
int envd_watcher_create(Rpc *rpc, Error *error);
int envd_watcher_poll(Rpc *rpc, Error *error);
int envd_watcher_remove(Rpc *rpc, Error *error);
/* Those of an old agent would end with the worker. */
bool watchers_exist(void);

/* transfers.c: the job's "query" is the one that the controller has checked any signature of. */
int envd_download(Job *job, Error *error);
int envd_upload(Job *job, Error *error);
int envd_compose(Job *job, Error *error);

/* volumes.c: the job's "verb" is the tool's. The sandbox is a workshop that has the volume. */
int envd_volume_content(Job *job, Error *error);
