/* Calls to the other daemons. For use in tasks. */
#pragma once

#include "services/common/task.h"

typedef enum Peer {
    CREDD,
    CREDD_AT_LENGTH, /* for a call that may take minutes */
    CREDD_TRIALS,    /* for one that waits for a tenant's server */
    CREDD_LOGINS,    /* for one that anyone can cause, and that waits for a provider */
    CREDD_RENEWALS,  /* the same, for the logins that there are */
    CREDD_EVIDENCE,  /* for a page of an export, which waits for other exports' */
    CREDD_SINKS,     /* for one that waits for a sink's server */
    GATEWAYD,
    GATEWAYD_AT_ONCE,
    NETD,
    VMD,
    VMD_AT_ONCE, /* for a call that must not wait behind others */
    VOLUMED,
    VOLUMED_AT_ONCE,
} Peer;

/* As task_call(). */
int daemon_call(Peer peer, const char *method, json_object *params, IpcFds *fds, Answer *ret,
                Error *error);
const char *daemon_name(Peer peer);
/* Its status, or NULL if it does not answer within a moment. */
json_object *daemon_probe(Peer peer);
/* A connection of the caller's own. */
int daemon_connect(Peer peer);
/* For a method that takes only an id. */
int daemon_tell(Peer peer, const char *method, const char *id, Error *error);

typedef struct Engine {
    char name[32];
    char cpu[64];
    char kernel[65];      /* the host's release */
    char versions[256];   /* whose snapshots it restores, with spaces between; perhaps not known */
    char fingerprint[32]; /* equal for VMMs that can use each other's bases */
    char trusted_root[2048]; /* of the sandboxes' CA, which a base's guest has taken in */
    char lineage[64];        /* stands for both: a base is of use while this stays the same */
} Engine;

/* What bases are made with. The answer is remembered until engine_forget(). */
int engine_identify(Engine *ret, Error *error);
void engine_forget(void);
/* The last answer, even if it has been forgotten. It is empty until there has been one. */
const Engine *engine_known(void);
/* That answer as "engine", "engine_versions", "cpu" and "host_kernel". */
json_object *engine_describe(void);
/* Asks again, and keeps the old answer if there is no new one. */
int engine_refresh(Error *error);
