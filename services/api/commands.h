/* What the routes about commands share. */
#pragma once

#include "services/api/visit.h"

#define TERMINAL_SIZE_MAX 10000

/* Takes the three numbers of an EXITED frame. */
int ending_describe(const uint64_t *numbers, json_object **ret, Error *error);
/* Answers with the events that follow a STARTED frame, from that offset in the output. */
int commands_relay(Visit *visit, uint64_t offset, Error *error);
