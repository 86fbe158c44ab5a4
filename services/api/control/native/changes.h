/* The route that lists a sandbox's changed files. */
#pragma once

#include "services/api/control/requests/request.h"

int route_sandbox_changes(Request *request, Error *error);
