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

/* admin_routes.c */
int route_project(Request *request, Error *error);
int route_project_list(Request *request, Error *error);
int route_project_create(Request *request, Error *error);
int route_quota_get(Request *request, Error *error);
int route_quota_set(Request *request, Error *error);
int route_key_create(Request *request, Error *error);
int route_key_list(Request *request, Error *error);
int route_key_revoke(Request *request, Error *error);

/* egress_routes.c */
int route_egress_set(Request *request, Error *error);
int route_egress_check(Request *request, Error *error);
int route_authority(Request *request, Error *error);

/* suggestions.c */
int route_egress_suggest(Request *request, Error *error);

/* secret_routes.c */
int route_secret_list(Request *request, Error *error);
int route_secret_set(Request *request, Error *error);
int route_secret_delete(Request *request, Error *error);
int route_secret_attach(Request *request, Error *error);
int route_secret_detach(Request *request, Error *error);

/* audit.c */
int route_audit_egress(Request *request, Error *error);
int route_audit_secrets(Request *request, Error *error);
int route_audit_verify(Request *request, Error *error);
