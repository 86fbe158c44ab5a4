/* What the cluster's hosts report, and which of them gets a sandbox. */
#pragma once

#include "services/api/control/common/capacity.h"
#include "services/api/control/common/node.h"
#include "services/common/cluster.h"
#include "services/common/task.h"

/* What this host tells the others of itself. */
json_object *node_report(void);
/* As users are told it. */
const char *node_state(const NodeRow *node);

/* A host that is being drained or shut down is given no sandbox. */
bool node_refuses_sandboxes(void);
void node_set_closing(bool closing);

/* What a sandbox needs of its host. Any of the pointers may be NULL. */
typedef struct Requirements {
    Load size;
    const char *pool;      /* the name of one that would do */
    json_object *memory;   /* what that was saved on, as platform_fit() takes it */
    json_object *copies;   /* the names of the hosts that have what it starts from */
    json_object *excluded; /* the names of hosts that are not to get it */
    int64_t project_id;
} Requirements;

/* Counts the sandbox there until that host's next report. Returns 1 if it has room at once, 0 if
 * the sandbox would have to wait, and -ENOSPC if no host would do. */
int nodes_choose(const Requirements *needs, char ret[static NODE_NAME_SIZE]);
/* Whether that would find one. It counts nothing. */
bool nodes_could_take(const Requirements *needs);
/* The same host for the same project, as long as the hosts stay the same. */
int nodes_choose_for(int64_t project_id, char ret[static NODE_NAME_SIZE]);
