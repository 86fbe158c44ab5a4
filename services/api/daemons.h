/* Calls to the other daemons. For use in tasks. */
#pragma once

#include "services/common/task.h"

typedef enum Peer {
    CREDD,
    NETD,
    VMD,
    VOLUMED,
} Peer;

/* As task_call(). */
int daemon_call(Peer peer, const char *method, json_object *params, IpcFds *fds, Answer *ret,
                Error *error);
/* For a method that takes only an id. */
int daemon_tell(Peer peer, const char *method, const char *id, Error *error);

typedef struct Engine {
    char name[32];
    char fingerprint[32]; /* equal for VMMs that can restore each other's snapshots */
} Engine;

/* What vmd runs. The answer is remembered until engine_forget(). */
int engine_identify(Engine *ret, Error *error);
void engine_forget(void);
