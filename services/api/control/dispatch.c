/* Serves a front's call by its row in the table of methods. */
#include "services/api/control/dispatch.h"

#include <netinet/in.h>

#include "services/api/control/cluster/locate.h"
#include "services/api/control/common/node.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/requests/idempotency.h"
#include "services/api/control/requests/respond.h"
#include "services/api/control/requests/revocation.h"

#define FIELD_TEXT(name, out) FIELD_STRING(name, out, OPTIONAL, 0, PACKET_MAX)
#define FIELD_FLAG(name, out) FIELD_BOOLEAN(name, out, OPTIONAL)

static const Method *table;

void dispatch_start(const Method *methods) {
    table = methods;
    revocation_start();
}

static int unpack(json_object *params, Request *request, Error *error) {
    Shown *shown = &request->shown;
    int64_t owner = 0;

    int r = JSON_UNPACK(
        params, error, FIELD_TEXT("id", &request->ids[0]),
        FIELD_TEXT("second_id", &request->ids[1]), FIELD_TEXT("key", &shown->key),
        FIELD_TEXT("token", &shown->token), FIELD_TEXT("project", &shown->project),
        FIELD_TEXT("reason", &shown->reason),
        FIELD_ARRAY("port_tokens", &shown->port_tokens, OPTIONAL, 0, 8),
        FIELD_TEXT("long_id", &shown->long_id),
        FIELD_INTEGER("port", &shown->port, OPTIONAL, 1, UINT16_MAX),
        FIELD_FLAG("by_host", &shown->by_host), FIELD_FLAG("wants_page", &shown->wants_page),
        FIELD_FLAG("about_contexts", &shown->about_contexts),
        FIELD_OBJECT("query", &shown->query, OPTIONAL, 0, PACKET_MAX),
        FIELD_TEXT("bad_query", &shown->bad_query),
        FIELD_TEXT("idempotency_key", &shown->idempotency_key),
        FIELD_TEXT("last_event_id", &shown->last_event_id), FIELD_FLAG("reads", &shown->reads),
        FIELD_STRING("address", &shown->address, OPTIONAL, 1, INET6_ADDRSTRLEN),
        FIELD_TEXT("host", &shown->host), FIELD_FLAG("secure", &shown->secure),
        FIELD_INTEGER("hops", &shown->hops, OPTIONAL, 0, INT32_MAX),
        FIELD_ARRAY("responses", &shown->responses, OPTIONAL, 6, 6),
        FIELD_INTEGER("owner", &owner, OPTIONAL, INT64_MIN + 1, INT64_MAX - 1));
    /* A connection that is kept alive has its key checked in the turn of its last request's
     * project. */
    if (owner)
        task_set_owner(owner);
    return r;
}

static int serve_here(Request *request, Error *error) {
    if (idempotency_check(request, error) < 0 || access_admit(request, error) < 0 ||
        action_admit(request, error) < 0)
        return -EINVAL;
    return request->method->handler(request, error);
}

static int serve(Request *request, Error *error) {
    if (action_begin(request, request->method->action, error) < 0 ||
        access_check_key(request, error) < 0)
        return -EINVAL;
    return in_cluster() ? cluster_locate(request, serve_here, error) : serve_here(request, error);
}

void dispatch(Request *request, const char *method, json_object *params, bool from_peer_front) {
    int fd = request->stream.fd;
    Error error;

    request->method = table;
    while (request->method->name && !streq(request->method->name, method))
        request->method++;
    int r = request->method->name
                ? unpack(params, request, &error)
                : ERROR_SET(&error, ERR_UNKNOWN_METHOD, "there is no method %.64s", method);
    if (r < 0) {
        packet_answer(fd, r, NULL, -EBADF, &error);
        return;
    }
    request->shown.hops *= from_peer_front;
    revocation_watch(request);

    r = serve(request, &error);
    if (request->revoked_at)
        r = ERROR_SET(&error, ERR_UNAUTHENTICATED, "the %s",
                      request->link.expiry
                          ? "link has expired, or its API key has ended"
                          : "API key has been revoked, has expired, or has lost this access");
    if (r < 0)
        respond_error(request, &error);
    else if (request->stream.owed > 0 || !request->stream.answered)
        packet_send(fd, PACKET_END, NULL, 0);
    action_record(request, 0);
    /* revocation.c goes on looking at the request. */
    sandbox_unrefp(&(Sandbox *){TAKE(request->sandbox)});
    json_object_put(request->body);
    json_object_put(request->action.details);
    stream_done(&request->stream);

    /* It counts for its project, and ends with its key, until the client has had all of it. */
    task_wait_fd(fd, 0, NEVER);
    revocation_unwatch(request);
}
