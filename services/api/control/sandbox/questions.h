/* Takes the requests for approvals that gatewayd and credd pass on. For use in tasks. */
#pragma once

#include "services/common/task.h"

/* Opens the channel on which gatewayd calls those methods. */
int questions_open(const IpcMethod *methods, Error *error);
/* The method "approval.ask", for either daemon. It takes the "sandbox", the "rule" that would allow
 * the request, from credd the "secret" and perhaps a "command", and "again" if the request has been
 * counted. It yields the approval's "id" and "state", and whether it was for "once" and is now
 * spent.
 */
int question_answer(IpcCall *call, Error *error);
