/* What api does for credd. */
#include "services/api/control/sandbox/courier.h"

#include "services/api/control/common/daemons.h"
#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/questions.h"

static int fetch_socket(IpcCall *call, Answer *answer, Error *error) {
    return daemon_call(GATEWAYD, "errand.connect", json_object_get(call->params), &call->fds,
                       answer, error);
}

static int take_turn(IpcCall *call, Answer *answer, Error *error) {
    return minting_turn(json_string(call->params, "name"), true, error);
}

static int end_turn(IpcCall *call, Answer *answer, Error *error) {
    return minting_turn(json_string(call->params, "name"), false, error);
}

TASK_METHOD(on_connect, fetch_socket)
TASK_METHOD(on_take, take_turn)
TASK_METHOD(on_end, end_turn)

int courier_open(Error *error) {
    static const IpcMethod methods[] = {{"connect", on_connect},
                                        {"turn.take", on_take},
                                        {"turn.end", on_end},
                                        {"approval.ask", question_answer},
                                        {0}};
    static IpcServer *server;
    AUTO_ANSWER Answer answer = {0};

    if (daemon_call(CREDD, "courier.open", NULL, NULL, &answer, error) < 0)
        return -EIO;
    ipc_server_free(server);
    server = ipc_server_adopt(ipc_fds_take(&answer.fds, "channel"), methods, NULL, NULL);
    return 0;
}
