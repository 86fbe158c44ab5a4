/* Gathers a command's output into one answer. */
#pragma once

#include "services/api/worker/agent/agent.h"

/* Of each of stdout and stderr. As JSON it may take seven times as much, in several copies. */
#define CAPTURE_DEFAULT MIB
#define CAPTURE_MAX (2 * MIB)

/* Follows the command to its end, and yields a Result of openapi.json. */
int command_capture(Agent *agent, uint64_t pid, size_t limit, json_object **ret, Error *error);
