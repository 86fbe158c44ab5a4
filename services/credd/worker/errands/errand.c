/* The worker that runs one errand. */
#include "services/credd/worker/errands/errand.h"

#include "libipc/loop.h"
#include "services/common/clock.h"
#include "services/common/relay/relay.h"
#include "services/common/secret.h"
#include "services/credd/worker/errands/sink.h"
#include "services/credd/worker/errands/sts.h"

#define ANSWER_MAX (256 * KIB)

/* What the kinds share */

void form_add(Buffer *form, const char *name, const char *value) {
    if (!*value)
        return;
    buffer_printf(form, "%s%s=", form->size ? "&" : "", name);
    percent_encode(value, strlen(value), "", form);
}

const char *errand_target(const Errand *errand) {
    return *errand->url.target ? errand->url.target : "/";
}

int errand_ask(Errand *errand, const ErrandRequest *request, Error *error) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: Bulkhead\r\n%s",
                  request->method, request->target, errand->url.endpoint.authority,
                  request->fields);
    if (request->body)
        buffer_printf(&text, "Content-Type: %s\r\nContent-Length: %zu\r\n", request->type,
                      strlen(request->body));
    buffer_printf(&text, "\r\n%s", request->body ? request->body : "");
    buffer_done(&errand->body);
    json_object_put(TAKE(errand->json));
    if (!errand->socket.open)
        return ERROR_SET(error, ERR_UNAVAILABLE, "it has closed the connection");

    int status = http_exchange(&errand->socket, &text, ANSWER_MAX, &errand->body, error);
    if (status >= 0)
        json_parse_bounded(buffer_text(&errand->body), errand->body.size, &errand->json,
                           &(Error){0});
    return status;
}

int errand_refused(int status, const char *cause, Error *error) {
    return ERROR_SET(error, status / 100 == 4 ? ERR_PERMISSION_DENIED : ERR_UNAVAILABLE,
                     "it answers %d%s%s", status, cause ? ": " : "", cause ? cause : "");
}

int errand_yield_until(Errand *errand, const char *token, const char *end, Error *error) {
    uint64_t time = 0;

    if (time_parse(end, &time, error) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "its answer does not say when the token ends");
    json_object_object_add(errand->result, "token", json_str(token));
    json_object_object_add(errand->result, "seconds",
                           json_int((int64_t)(time / SEC) - (int64_t)(time_now() / SEC)));
    return 0;
}

/* The methods */

static int connect_and_run(Errand *errand, int server, int (*run)(Errand *errand, Error *error),
                           Error *error) {
    errand->socket = (BlockingSocket){true, server};
    return https_url_parse("its address", json_string(errand->params, "url"), &errand->url, error) <
                       0 ||
                   socket_connect_tls(&errand->socket, errand->url.endpoint.host, relay_roots(),
                                      error) < 0
               ? -EIO
               : run(errand, error);
}

/* The process ends next, so nothing is freed. Without a function, it is for s3.role. */
static int serve(IpcCall *call, int (*run)(Errand *errand, Error *error), Error *error) {
    static Errand errand;
    int server = ipc_fds_take(&call->fds, "server");

    errand = (Errand){call->params, json_member(call->params, "options"),
                      json_string(call->params, "value"), .result = json_empty()};
    int r = run == oidc_verify ? run(&errand, error)
            : run              ? connect_and_run(&errand, server, run, error)
                               : sts_assume_own_role(&errand, server, error);
    if (r >= 0)
        ipc_reply(call, TAKE(errand.result), NULL);
    return r;
}

#define ERRAND(name, run)                                                                          \
    static int name(IpcCall *call, Error *error) {                                                 \
        return serve(call, run, error);                                                            \
    }

ERRAND(for_oauth_client, oauth_client_mint)
ERRAND(for_oauth_refresh, oauth_refresh_mint)
ERRAND(for_gcp, gcp_mint)
ERRAND(for_github, github_mint)
ERRAND(for_revocation, github_revoke)
ERRAND(for_aws, sts_assume_role)
ERRAND(for_own_role, NULL)
ERRAND(for_vault, vault_read)
ERRAND(for_discovery, oidc_discover)
ERRAND(for_keys, oidc_fetch_keys)
ERRAND(for_grant, oidc_post)
ERRAND(for_claims, oidc_fetch_claims)
ERRAND(for_verification, oidc_verify)

static int for_sink(IpcCall *call, Error *error) {
    static Errand errand;

    errand = (Errand){call->params, .value = json_string(call->params, "value"),
                      .socket = {true, ipc_fds_take(&call->fds, "server")}, .result = json_empty()};
    int r = sink_deliver(&errand, ipc_fds_get(&call->fds, "records"), error);
    if (r >= 0)
        ipc_reply(call, TAKE(errand.result), NULL);
    return r;
}

/* Stands in for a guest. Its "server" is another worker, to which it sends the "request". Yields
 * the "status", and the "refusal" that is that worker's or the "code" that is AWS's, if any. */
static int probe(IpcCall *call, Error *error) {
    AUTO_SOCKET BlockingSocket socket = {true, ipc_fds_take(&call->fds, "server")};
    AUTO_BUFFER Buffer request = {0};
    AUTO_BUFFER Buffer body = {0};

    buffer_add(&request, json_string(call->params, "request"));
    int status = http_probe(&socket, &request, &body, error);
    if (status < 0)
        return status;

    char *text = buffer_text(&body);
    const char *code = sts_known_code(text);
    text[MIN_OF(strcspn(text, "\r\n"), sizeof(error->message) / 2)] = '\0';
    text_sanitize(text);
    ipc_reply(call,
              JSON_PACK({"status", json_int(status)}, {"code", json_str(code)},
                        {"refusal", after_prefix(text, "egress ") ? json_str(text) : NULL}),
              NULL);
    return 0;
}

static void on_parent_gone(void *userdata) {
    _exit(EXIT_SUCCESS);
}

void errand_worker_run(IpcFds *fds) {
    static const IpcMethod methods[] = {{KIND_OAUTH_CLIENT, for_oauth_client},
                                        {KIND_OAUTH_REFRESH, for_oauth_refresh},
                                        {KIND_GCP, for_gcp},
                                        {KIND_GITHUB_APP, for_github},
                                        {KIND_AWS, for_aws},
                                        {"revoke", for_revocation},
                                        {"s3.role", for_own_role},
                                        {"vault", for_vault},
                                        {"oidc.discover", for_discovery},
                                        {"oidc.keys", for_keys},
                                        {"oidc.post", for_grant},
                                        {"oidc.claims", for_claims},
                                        {"oidc.verify", for_verification},
                                        {"sink", for_sink},
                                        {"probe", probe},
                                        {0}};

    ipc_server_adopt(ipc_fds_take(fds, "orders"), methods, on_parent_gone, NULL);
    sd_event_loop(loop());
}
