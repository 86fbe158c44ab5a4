/* The routes of a project's sinks. */
#pragma once

#include "services/api/control/requests/request.h"

int route_sink_list(Request *request, Error *error);
int route_sink_set(Request *request, Error *error);
int route_sink_test(Request *request, Error *error);
int route_sink_delete(Request *request, Error *error);
