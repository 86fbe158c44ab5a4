/* A sandbox's states, and which may follow which. */
#include "services/api/state.h"

#define TO(state) (1U << STATE_##state)

static const struct {
    const char *name;
    unsigned successors;
    bool occupies;
} states[STATE_COUNT] = {
    [STATE_CREATING] = {"creating", TO(RUNNING) | TO(DELETING), true},
    [STATE_RUNNING] = {"running", TO(REBOOTING) | TO(FAILED) | TO(DELETING), true},
    [STATE_REBOOTING] = {"rebooting", TO(RUNNING) | TO(FAILED) | TO(DELETING), true},
    [STATE_FAILED] = {"failed", TO(REBOOTING) | TO(DELETING), false},
    [STATE_DELETING] = {"deleting", 0, true},
};

const char *state_name(State state) {
    return states[state].name;
}

int state_parse(const char *name, State *ret) {
    for (State state = 0; state < STATE_COUNT; state++)
        if (streq(states[state].name, name)) {
            *ret = state;
            return 0;
        }
    return -EINVAL;
}

bool state_may_become(State from, State to) {
    return states[from].successors & (1U << to);
}

bool state_occupies(State state) {
    return states[state].occupies;
}
