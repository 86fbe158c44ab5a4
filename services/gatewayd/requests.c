/* What a worker may ask of the parent. The worker may have been taken over. */
#include "services/common/daemon.h"
#include "services/gatewayd/outbound.h"
#include "services/gatewayd/questions.h"
#include "services/gatewayd/worker/worker.h"

#define CREDD_PATIENCE (10 * SEC)

/* "generation" is that of the orders which the worker has carried out. */
static int await_orders(IpcCall *call, Error *error) {
    Tenant *tenant = ipc_call_userdata(call);
    int64_t obeyed = 0;

    if (tenant->awaiting_orders)
        return ERROR_SET(error, ERR_CONFLICT, "a call for orders is open already");
    if (JSON_UNPACK(call->params, error,
                    FIELD_INTEGER("generation", &obeyed, REQUIRED, 0, tenant->generation)) < 0)
        return -EINVAL;
    tenant->obeyed = obeyed;
    tenant->awaiting_orders = call;
    tenant_give_orders(tenant);
    event_raise(&tenant->changed);
    return 0;
}

/* The worker's file has another batch. The answer waits until the sandbox may make more. */
static int report(IpcCall *call, Error *error) {
    Tenant *tenant = ipc_call_userdata(call);

    if (json_unpack(call->params, (const JsonField[]){{0}}, error) < 0)
        return -EINVAL;
    if (tenant->reporting)
        return ERROR_SET(error, ERR_CONFLICT, "a report is open already");
    tenant->reporting = call;
    tenant_take_report(tenant);
    return 0;
}

/* The tenant of a call that runs as a task, by when the worker may have gone. */
static int hold_tenant(IpcCall *call, Tenant **ret, Error *error) {
    Tenant *tenant = ipc_call_userdata(call);

    if (!tenant)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the worker has gone");
    *ret = tenant_ref(tenant);
    return 0;
}

static int connect_for_worker(IpcCall *call, Answer *answer, Error *error) {
    uint64_t rate = this_daemon.settings.egress_connection_rate;
    AUTO_TENANT Tenant *tenant = NULL;
    char text[ADDRESS_TEXT_SIZE];
    Wish wish = {.host = ""};
    int64_t port = 0;
    Destination destination;

    if (hold_tenant(call, &tenant, error) < 0 ||
        JSON_UNPACK(call->params, error,
                    FIELD_STRING("host", &wish.host, REQUIRED, 1, HOST_SIZE - 1),
                    FIELD_INTEGER("port", &port, REQUIRED, 1, UINT16_MAX),
                    FIELD_BOOLEAN("opaque", &wish.opaque, OPTIONAL),
                    FIELD_BOOLEAN("verifies", &wish.verifies, OPTIONAL),
                    FIELD_BOOLEAN("restricted", &wish.restricted, OPTIONAL)) < 0)
        return -EINVAL;
    if (tenant->connecting == CONNECTING_MAX)
        return ERROR_SET(error, ERR_UNREACHABLE, "%d connections are being made already",
                         CONNECTING_MAX);

    wish.port = (uint16_t)port;
    wish.regime = &tenant->regime;
    wish.tally = &tenant->tally;
    wish.share = &tenant->share;
    wish.credd = tenant->credd;
    wish.denied = &tenant->denied;
    wish.watch = &tenant->watch;
    wish.selftest = &tenant->selftest;
    tenant->connecting++;
    for (uint64_t wait; (wait = bucket_take(&tenant->connects, rate, SEC, loop_now()));)
        task_sleep(wait);
    int fd = outbound_connect(&wish, &destination, error);
    tenant->connecting--;
    if (fd < 0)
        return fd;
    answer->result = JSON_PACK({"address", json_str(address_format(&destination.address, text))},
                               {"masked_hosts", destination.masked_hosts});
    return ipc_fds_put(&answer->fds, "socket", fd);
}
TASK_METHOD(open_connection, connect_for_worker)

static int ask_for_channel(IpcCall *call, Answer *answer, Error *error) {
    AUTO_TENANT Tenant *tenant = NULL;

    return hold_tenant(call, &tenant, error) < 0 ? -EINVAL
                                                 : task_call(tenant->credd, "channel.open", NULL,
                                                             NULL, CREDD_PATIENCE, answer, error);
}
TASK_METHOD(open_credd, ask_for_channel)

static int pass_question_on(IpcCall *call, Answer *answer, Error *error) {
    AUTO_TENANT Tenant *tenant = NULL;

    return hold_tenant(call, &tenant, error) < 0
               ? -EINVAL
               : question_ask(tenant, call->params, answer, error);
}
TASK_METHOD(ask, pass_question_on)

static int ask_for_mark(IpcCall *call, Answer *answer, Error *error) {
    AUTO_TENANT Tenant *tenant = NULL;

    return hold_tenant(call, &tenant, error) < 0 ? -EINVAL
                                                 : question_narrow(tenant, call->params, error);
}
TASK_METHOD(narrow, ask_for_mark)

const IpcMethod worker_methods[] = {
    {"orders", await_orders},
    {"report", report},
    {"connect", open_connection},
    {"credd.open", open_credd},
    {"ask", ask},
    {"narrow", narrow},
    {0},
};
