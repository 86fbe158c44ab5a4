/* Reaches a sandbox's ports through the API. */
#pragma once

#include "cli/client/api.h"

/* Passes bytes both ways until both have ended, and closes the socket, which must not block. It
 * reports its own failure, and may run in any thread. */
void tunnel_serve(const Api *api, const char *id, uint16_t port, int local);

/* An allocated part of the API's address, which is "" if it has none. */
char *url_part(const Api *api, CURLUPart which);

/* forward.c: the address of an HTTP port with its token, allocated. The arguments are `url`'s. */
typedef struct Arguments Arguments;
int port_link(Api *api, const char *id, uint16_t port, const Arguments *arguments, char **ret,
              Error *error);
