/* One connection to the agent in a guest. */
#include "services/api/agent.h"

#include <time.h>

#define READ_SIZE (128 * KIB)
#define BOOT_DEADLINE (600 * SEC)
#define ENDED(error) ERROR_SET(error, "guest_failed", "the sandbox's VM has ended")

int agent_connect(Agent *agent, Machine *machine, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    AUTO_FDS IpcFds fds = {0};

    if (!machine->running)
        return ENDED(error);
    int r = ipc_fds_put_copy(&fds, "network", machine->network);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot copy a descriptor");
    r = daemon_call(NETD, "network.connect", NULL, &fds, &answer, error);
    if (r < 0)
        return r;
    if (!machine->running)
        return ENDED(error);

    agent->machine = machine;
    agent->fd = ipc_fds_take(&answer.fds, "socket");
    LIST_INSERT_HEAD(&machine->agents, agent, link);
    return 0;
}

void agent_done(Agent *agent) {
    if (agent->machine) {
        LIST_REMOVE(agent, link);
        closep(&agent->fd);
    }
    buffer_done(&agent->in);
    buffer_done(&agent->out);
    agent->machine = NULL;
}

/* A task that waits on its socket is woken, and closes that itself. */
void agents_cut_off(Machine *machine) {
    Agent *agent;

    LIST_FOREACH (agent, &machine->agents, link)
        if (!agent->waiting)
            closep(&agent->fd);
}

/* Sends and reads whatever the socket allows, after one wait. */
static int exchange(Agent *agent, int client, uint64_t deadline, Error *error) {
    struct pollfd fds[] = {{agent->fd, agent->out.size ? POLLIN | POLLOUT : POLLIN, 0},
                           {client, POLLRDHUP, 0}};

    if (agent->fd < 0)
        return ENDED(error);
    agent->waiting = true;
    int r = task_wait(fds, COUNT(fds), &agent->machine->ended, deadline);
    agent->waiting = false;

    if (!agent->machine->running) {
        closep(&agent->fd);
        return ENDED(error);
    }
    if (r < 0 || fds[1].revents) {
        error_format(error, "guest_failed", "the guest's agent did not answer in time");
        return r < 0 ? r : -ECANCELED;
    }

    r = buffer_send(&agent->out, agent->fd);
    if (r >= 0 && (fds[0].revents & ~POLLOUT) &&
        (r = buffer_read(&agent->in, agent->fd, READ_SIZE)) == 0)
        r = -ECONNRESET;
    if (r < 0 && r != -EAGAIN)
        return ERROR_SET(error, "guest_failed", "the connection to the guest's agent failed: %s",
                         strerror(-r));
    return 0;
}

int agent_receive(Agent *agent, int client, uint64_t deadline, Frame *ret, Error *error) {
    int r;

    while ((r = frame_take(&agent->in, ret)) == -EAGAIN)
        if ((r = exchange(agent, client, deadline, error)) < 0)
            return r;
    return r < 0 ? ERROR_SET(error, "guest_failed", "the guest's agent sent a malformed frame") : 0;
}

int agent_confirm(Agent *agent, const char *action, Error *error) {
    uint64_t step = 0;
    uint64_t code = EPROTO;
    Frame frame;

    int r = agent_receive(agent, -1, loop_now() + AGENT_PATIENCE, &frame, error);
    if (r < 0 || frame.type == FRAME_DONE)
        return r;
    if (frame.type == FRAME_FAILED && frame_take_integer(&frame, 4, &step) >= 0)
        frame_take_integer(&frame, 4, &code);
    return ERROR_SET(error, "guest_failed", "the guest cannot %s: %s", action,
                     strerror((int)(code & 0xffff)));
}

static void put_clock(Agent *agent) {
    struct timespec now = {0};

    clock_gettime(CLOCK_REALTIME, &now);
    frame_put_u64(&agent->out, FRAME_CLOCK,
                  (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

int agent_await_boot(Machine *machine, Error *error) {
    uint64_t deadline = loop_now() + BOOT_DEADLINE;

    /* TCP would wait ever longer before it repeated a SYN that the guest was not yet there for. */
    for (uint64_t patience = 100 * MSEC; loop_now() < deadline; patience += 5 * MSEC) {
        uint64_t next = loop_now() + patience;
        AUTO_AGENT Agent agent = {0};
        Frame frame;

        int r = agent_connect(&agent, machine, error);
        if (r < 0)
            return r;
        put_clock(&agent);
        if (agent_receive(&agent, -1, next, &frame, error) >= 0)
            return 0;
        if (machine->running)
            task_wait(NULL, 0, &machine->ended, next);
    }
    return ERROR_SET(error, "guest_failed", "the guest did not boot within %d s",
                     (int)(BOOT_DEADLINE / SEC));
}

int agent_personalise(Machine *machine, Error *error) {
    char identity[FRAME_SEED_SIZE + ID_LENGTH];
    AUTO_AGENT Agent agent = {0};

    int r = agent_connect(&agent, machine, error);
    if (r < 0)
        return r;

    random_bytes(identity, FRAME_SEED_SIZE);
    memcpy(identity + FRAME_SEED_SIZE, machine->id, ID_LENGTH);
    frame_put(&agent.out, FRAME_IDENTITY, identity, sizeof(identity));
    r = agent_confirm(&agent, "take its identity", error);
    if (r < 0)
        return r;

    /* Only now is the guest quick to answer, so that the time is still right when it is set. */
    put_clock(&agent);
    return agent_confirm(&agent, "set its clock", error);
}
