/* One connection to the agent in a guest. Root in the guest can put anything in the agent's place,
 * so nothing that arrives is trusted, and each failure has the code "guest_failed". */
#pragma once

#include "services/api/machine.h"
#include "services/common/frame.h"

/* For the agent to answer. A guest under emulation, on a busy host, can be very slow. */
#define AGENT_PATIENCE (120 * SEC)

typedef struct Agent {
    Buffer out; /* frames to send */

    Machine *machine;
    int fd;
    Buffer in;
    bool waiting;
    LIST_ENTRY(Agent) link;
} Agent;

/* The machine must outlive the connection. */
int agent_connect(Agent *agent, Machine *machine, Error *error);
void agent_done(Agent *agent);
#define AUTO_AGENT CLEANUP(agent_done)

/* Sends what is queued, and waits for one frame. -ETIMEDOUT after the deadline, and -ECANCELED if
 * the client, which may be negative, hangs up first. */
int agent_receive(Agent *agent, int client, uint64_t deadline, Frame *ret, Error *error);
/* Waits for the DONE that answers one request. The action completes "the guest cannot ...". */
int agent_confirm(Agent *agent, const char *action, Error *error);

/* Waits until a guest that is booting answers. */
int agent_await_boot(Machine *machine, Error *error);
/* Makes a restored guest a machine of its own: randomness, names and the time. */
int agent_personalise(Machine *machine, Error *error);

/* For machine.c, when the VM has ended. */
void agents_cut_off(Machine *machine);
