/* Serves the console's files. */
#pragma once

#include "services/api/front/client.h"

/* Returns 1 if it has answered, and 0 if the request is not for the console. */
int console_serve(HttpRequest *request, Error *error);
