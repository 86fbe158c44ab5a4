/* Connections for credd's own requests. */
#include "services/gatewayd/errands.h"

#include "services/gatewayd/outbound.h"

static json_object *ceiling;

void errands_start(json_object *limit) {
    ceiling = limit;
}

static int check_request(const Wish *wish, Attempt attempt, Error *error) {
    Address literal;

    if (!attempt.method || !attempt_aim(&attempt, wish->host, &literal))
        return 0;
    Verdict verdict = regime_decide(wish->regime, &attempt);
    AUTO_FREE char *text = verdict_explain(&verdict, &attempt);
    return verdict.passage == PASSAGE_DENIED ? ERROR_SET(error, ERR_DENIED, "%s", text) : 0;
}

static int connect_for_credd(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *orders =
        JSON_PACK({"policy", JSON_PACK({"internet", json_boolean(true)})},
                  {"ceiling", json_object_get(ceiling)});
    Attempt request = {.scheme = SCHEME_HTTPS, .target = "/"};
    AUTO_REGIME Regime regime = {0};
    DeniedNames denied = {0};
    Wish wish = {"",
                 .verifies = true,
                 .regime = &regime,
                 .share = &(Lock){0},
                 .denied = &denied,
                 .selftest = &(int){-EBADF}};
    int64_t port = 0;

    if (JSON_UNPACK(call->params, error,
                    FIELD_STRING("host", &wish.host, REQUIRED, 1, HOST_SIZE - 1),
                    FIELD_INTEGER("port", &port, REQUIRED, 1, UINT16_MAX),
                    FIELD_STRING("method", &request.method, OPTIONAL, 1, METHOD_SIZE - 1),
                    FIELD_STRING("target", &request.target, OPTIONAL, 1, 4 * KIB)) < 0 ||
        regime_parse(orders, &regime, error) < 0)
        return -EINVAL;
    wish.port = request.port = (uint16_t)port;
    if (check_request(&wish, request, error) < 0)
        return -EACCES;

    wish.credd = ipc_client_new("credd", NULL);
    ipc_client_attach(wish.credd, ipc_fds_take(&call->fds, "credd"));
    int fd = outbound_connect(&wish, &(Destination){0}, error);
    ipc_client_free(wish.credd);
    json_object_put(denied.addresses);
    return ipc_fds_put(&answer->fds, "socket", fd);
}

int errand_connect(IpcCall *call, Error *error) {
    return task_serve(call, connect_for_credd);
}
