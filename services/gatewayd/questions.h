/* Passes a worker's requests for approvals on to api, on a channel that api opens here. */
#pragma once

#include "services/gatewayd/tenant.h"

/* api's method. It yields the "channel". */
int questions_open(IpcCall *call, Error *error);

/* Calls another of api's methods, which may wait for a sandbox that is busy. It takes the
 * parameters. For use in a task. */
int question_call(const char *method, json_object *params, Error *error);

/* Takes "host" and "port", with "method", "path" and "secure" for a request, and "again" unless it
 * is the first time. Yields the approval's "id" and its "state": pending, granted or denied. For
 * use in a task. */
int question_ask(Tenant *tenant, json_object *params, Answer *ret, Error *error);

/* Takes the "profile" and the "by" of one of the regime's markings. For use in a task. */
int question_narrow(Tenant *tenant, json_object *params, Error *error);
