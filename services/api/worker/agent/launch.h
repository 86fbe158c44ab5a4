/* A command that a client starts, in either dialect. The controller records it, gives it the
 * sandbox's variables, and sees to it that a request which is repeated starts only one. */
#pragma once

#include "services/api/worker/agent/commands.h"

/* Opens the agent, and starts the command or attaches to the one that an earlier request has
 * started. The body tells that request from others. */
int command_launch(Agent *agent, const Command *command, json_object *body, uint64_t *ret_pid,
                   Error *error);

/* As command_read(), and tells the controller of the command's end. */
int command_follow(Agent *agent, uint64_t pid, uint64_t patience, Output *ret, Error *error);
