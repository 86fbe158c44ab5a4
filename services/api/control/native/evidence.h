/* The methods that serve a sandbox's evidence, and the keys that verify it. */
#pragma once

#include "services/api/control/requests/request.h"

int route_evidence_export(Request *request, Error *error);
int route_evidence_keys(Request *request, Error *error);
