/* Narrows a sandbox when gatewayd asks, marks volumes, and lifts marks. */
#pragma once

#include "services/api/control/requests/request.h"

/* gatewayd's method "sandbox.narrow". It takes "sandbox", "profile" and "by", and answers once the
 * mark is stored and enforced. */
int narrowing_take_request(IpcCall *call, Error *error);

int route_sandbox_widen(Request *request, Error *error);
int route_volume_narrow(Request *request, Error *error);
int route_volume_widen(Request *request, Error *error);
