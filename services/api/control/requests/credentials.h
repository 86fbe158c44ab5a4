/* Checks a request's credential against its method's audience, and finds the sandbox that it is
 * about. These are the only places that do. For use in tasks. */
#pragma once

#include "services/api/control/requests/request.h"

/* What any host can do: checks the key, for a method that takes nothing else, or finds the sandbox
 * that a signed URL is for. A stream may call it again. */
int access_check_key(Request *request, Error *error);

/* On the host that serves it: checks any token, and sets the request's sandbox. */
int access_admit(Request *request, Error *error);
/* Whether that would succeed. It leaves the request as it was. */
bool access_would_admit(Request *request);

/* The caller's project or another of that name, if the caller may see that, or change it. */
int request_project(const Request *request, const char *name, Project *ret, Error *error);

/* Fails with "sandbox_gone", for a sandbox that E2B's sandbox plane does not serve. */
int envd_refuse(const Sandbox *sandbox, Error *error);
bool envd_is_public(const SandboxRow *record);
/* As with E2B, traffic does not wake a sandbox that has this reason. */
#define PAUSED_WITHOUT_MEMORY "it was paused without its memory"
