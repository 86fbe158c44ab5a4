/* The routes of the HTTP API, which openapi.json describes. */
#pragma once

#include "services/api/server.h"

int routes_dispatch(Request *request, Error *error);

/* sandbox_routes.c */
int route_sandbox_create(Request *request, Error *error);
int route_sandbox_list(Request *request, Error *error);
int route_sandbox_get(Request *request, Error *error);
int route_sandbox_delete(Request *request, Error *error);

/* commands.c */
int route_command_run(Request *request, Error *error);
