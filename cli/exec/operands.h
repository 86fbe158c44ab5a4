/* Operands and option values that name something in a sandbox. */
#pragma once

#include "services/common/id.h"

/* "TERM", "sigterm" or "15". */
int parse_signal(const char *text, int *ret, Error *error);
int parse_port(const char *text, uint16_t *ret, Error *error);

/* Reads [[HOST:]LOCAL:]PORT into an allocated address to listen on, and the sandbox's port. */
int parse_forward(const char *text, char **ret_address, uint16_t *ret_port, Error *error);

/* The path of ID:PATH, whose id or name it fills in. NULL for anything else, which is a local path.
 */
const char *parse_remote(const char *text, char name[static NAME_LENGTH_MAX + 1]);
