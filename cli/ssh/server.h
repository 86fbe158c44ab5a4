/* A server of SSH on standard input and output, whose sessions and forwarded connections are the
 * commands and ports of one sandbox. */
#pragma once

#include "cli/commands/selection.h"

/* Who logs in as this gets the template's own user. */
#define TEMPLATES_USER "default"

/* Returns once the client has left. */
int ssh_serve(const Api *api, const char *id, Error *error);
