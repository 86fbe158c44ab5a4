/* Which sandbox a request to the sandbox plane is for, and whether it may reach it. */
#include <gnutls/crypto.h>

#include "services/api/actions.h"
#include "services/api/commands.h"
#include "services/api/e2b/envd.h"
#include "services/api/proxy.h"
#include "services/api/routes.h"
#include "services/common/base64.h"
#include "services/common/clock.h"
#include "services/common/digest.h"
#include "services/common/egress/host.h"

#define DEFAULT_USER "user"
#define INTERPRETER_PORT 49999
#define INTERPRETER_VARIABLES "/run/sandbox-environment"
#define PORT_MARK "${PORT}"
/* The SDKs know these very words. */
#define GONE(error) ERROR_SET(error, "sandbox_gone", "The sandbox was not found")

void call_done(Call *call) {
    sandbox_unrefp(&call->sandbox);
    free(call->user);
    json_object_put(call->query);
    json_object_put(call->body);
    buffer_done(&call->in);
}

json_object *envd_notes(Sandbox *sandbox, const char *name, json_object *(*blank)(void)) {
    sandbox->notes = sandbox->notes ? sandbox->notes : json_empty();
    if (!json_member(sandbox->notes, name))
        json_object_object_add(sandbox->notes, name, blank());
    return json_member(sandbox->notes, name);
}

char *envd_token(json_object *record) {
    return text_format("%s%s", json_string(record, "id"), json_string(record, "envd_token"));
}

/* Only a sandbox that the E2B API has created, or connected to, has tokens in use. */
static Sandbox *peek(const char *id) {
    Sandbox *sandbox = sandbox_peek(id);

    return sandbox && json_member(sandbox->record, "e2b") && !sandbox_is_quarantined(sandbox)
               ? sandbox
               : NULL;
}

/* To its tokens such a sandbox looks gone, but whoever tries is on record. */
static void note_if_quarantined(Request *request, const char *id) {
    const Sandbox *sandbox = sandbox_peek(id);

    if (sandbox && sandbox_is_quarantined(sandbox))
        action_about(request, sandbox);
}

static bool takes_requests(const Sandbox *sandbox) {
    return sandbox && (sandbox->state == STATE_RUNNING || sandbox->state == STATE_REBOOTING ||
                       (state_is_asleep(sandbox->state) &&
                        json_object_get_boolean(json_member(sandbox->record, "auto_wake"))));
}

/* Tokens */

/* Yields NULL if there is no such sandbox. */
static int find_by_token(Request *request, Sandbox **ret, Error *error) {
    const char *token = http_header(&request->message, "X-Access-Token");
    const char *named = http_header(&request->message, "E2b-Sandbox-Id");
    char id[ID_SIZE + 1] = "";
    char port[8];

    if (named)
        TEXT_COPY(id, named);
    else if (!request_host_names_port(request, port, id))
        text_copy(id, ID_SIZE, token ? token : "");

    note_if_quarantined(request, id);
    Sandbox *sandbox = peek(id);
    AUTO_FREE char *right = sandbox ? envd_token(sandbox->record) : NULL;
    if (!token || (sandbox && !secret_equals(token, right)))
        return ERROR_SET(error, "unauthenticated",
                         "X-Access-Token is missing, or is not this sandbox's");
    *ret = sandbox;
    return 0;
}

static bool has_signed(const Sandbox *sandbox, const Call *call) {
    const char *expiry = json_string(call->query, "signature_expiration");
    AUTO_FREE char *token = envd_token(sandbox->record);
    AUTO_FREE char *text =
        text_format("%s:%s:%s:%s%s%s", json_string(call->query, "path"),
                    streq(call->request->message.method, "POST") ? "write" : "read",
                    json_string(call->query, "username"), token, *expiry ? ":" : "", expiry);
    uint8_t digest[32];

    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), digest) < 0)
        abort();
    AUTO_FREE char *encoded = base64_encode(digest, sizeof(digest));
    encoded[strcspn(encoded, "=")] = '\0';
    return secret_equals(after_prefix(json_string(call->query, "signature"), "v1_"), encoded);
}

/* A signed address names no sandbox. */
static int find_by_signature(const Call *call, Sandbox **ret, Error *error) {
    const char *expiry = json_string(call->query, "signature_expiration");
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    uint64_t seconds = UINT64_MAX;
    Sandbox *found = NULL;

    /* With a colon in either, one signature would stand for several pairs of them. */
    if (query_number("signature_expiration", *expiry ? expiry : NULL, INT64_MAX, &seconds, error) <
            0 ||
        strchr(json_string(call->query, "username"), ':'))
        return ERROR_SET(error, "unauthenticated", "invalid signature");
    for (size_t i = 0; !found && i < all.count; i++) {
        if (peek(all.items[i]->machine.id) && has_signed(all.items[i], call))
            found = all.items[i];
        if (i % 256 == 255)
            task_sleep(0);
    }
    if (!found || found->removed)
        return ERROR_SET(error, "unauthenticated", "invalid signature");
    if (seconds < time_now() / SEC)
        return ERROR_SET(error, "unauthenticated", "signature is already expired");
    *ret = found;
    return 0;
}

static const char *default_user(const Sandbox *sandbox) {
    json_object *image = json_member(sandbox->record, "image");

    return json_member(image, "user")                     ? json_string(image, "user")
           : !image || json_member(image, "has_e2b_user") ? DEFAULT_USER
                                                          : "root";
}

static int read_user(Call *call, Error *error) {
    const char *header = http_header(&call->request->message, "Authorization");
    const char *encoded = header && !call->query ? after_prefix(header, "Basic ") : NULL;
    AUTO_BUFFER Buffer pair = {0};

    if (encoded && base64_decode(encoded, &pair) < 0)
        return ERROR_SET(error, "unauthenticated", "Authorization is not base64");
    const char *name = encoded ? buffer_text(&pair) : json_string(call->query, "username");
    size_t length = strcspn(name, ":");
    if (length > 256 || !text_is_utf8(name, length))
        return ERROR_SET(error, "unauthenticated", "the user's name is too long, or is not UTF-8");
    call->user = must(length ? strndup(name, length) : strdup(default_user(call->sandbox)));
    return 0;
}

int envd_admit(Call *call, Error *error) {
    Sandbox *sandbox = NULL;

    if ((json_member(call->query, "signature") ? find_by_signature(call, &sandbox, error)
                                               : find_by_token(call->request, &sandbox, error)) < 0)
        return -EINVAL;
    if (sandbox)
        action_about(call->request, sandbox);
    if (!takes_requests(sandbox))
        return GONE(error);
    if (seat_claim(call->request->seat, sandbox->project_id, false, error) < 0)
        return -EBUSY;
    call->sandbox = sandbox_ref(sandbox);
    return read_user(call, error);
}

int envd_health(Request *request, Error *error) {
    Sandbox *sandbox = NULL;

    if (!http_header(&request->message, "X-Access-Token") &&
        !http_header(&request->message, "E2b-Sandbox-Id") && !request_is_for_port(request)) {
        respond_json(request, 200, JSON_PACK({"status", json_str("ok")}));
        return 0;
    }
    if (find_by_token(request, &sandbox, error) < 0)
        action_record(request, 401);
    if (!sandbox || sandbox->state != STATE_RUNNING)
        return GONE(error);
    respond(request, 204, NULL, NULL, 0);
    return 0;
}

/* Ports */

static bool has_native_credential(const Request *request) {
    const HttpMessage *message = &request->message;

    for (size_t i = 0; i < message->header_count; i++)
        if (key_is_within(message->headers[i].value) ||
            strncasecmp(message->headers[i].name, "X-Bulkhead-", 11) == 0 ||
            strstr(message->headers[i].value, TOKEN_COOKIE "="))
            return true;
    return strstr(message->target, TOKEN_COOKIE "=");
}

bool envd_find_port(const Request *request, char id[static ID_SIZE + 1], uint16_t *ret_port) {
    const char *named = http_header(&request->message, "E2b-Sandbox-Id");
    const char *number = http_header(&request->message, "E2b-Sandbox-Port");
    char port[8];

    if (request_host_names_port(request, port, id))
        return peek(id) && !has_native_credential(request) && port_parse(port, ret_port);
    if (!named || !number)
        return false;
    text_copy(id, ID_SIZE + 1, named);
    return port_parse(number, ret_port);
}

static char *mask_host(const char *mask, uint16_t port) {
    Buffer host = {0};

    for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK))
        buffer_printf(&host, "%.*s%u", (int)(mark - mask), mask, port);
    buffer_add(&host, mask);
    return buffer_text(&host);
}

/* The code interpreter's kernel began before the sandbox, so it is told the sandbox's variables. */
static int prepare_interpreter(Request *request, Sandbox *sandbox, Error *error) {
    AUTO_JSON json_object *variables = envd_variables(sandbox);
    AUTO_VISIT Visit visit = {request, sandbox_ref(sandbox)};
    AUTO_FREE char *token = envd_token(sandbox->record);
    const Command command = {.shell = "umask 077; env -0 >" INTERPRETER_VARIABLES,
                             .base_env = variables,
                             .user = "root"};

    /* The SDKs send it with a cell, and not with a request about contexts. */
    if (strstr(request->message.target, "execute") &&
        !secret_equals(http_header(&request->message, "X-Access-Token"), token))
        return ERROR_SET(error, "unauthenticated", "a cell needs the sandbox's X-Access-Token");
    AUTO_FREE char *state = text_format("%d %s", (int)sandbox->machine.launches,
                                        json_text(json_member(sandbox->record, "secrets")));
    if (streq(json_string(envd_notes(sandbox, "interpreter", json_empty), "told"), state))
        return 0;
    int r = command_start(&visit, &command, error);
    while (r >= 0 && visit.frame.type != FRAME_EXITED)
        r = visit_next(&visit, AGENT_PATIENCE, error);
    if (r >= 0)
        json_object_object_add(envd_notes(sandbox, "interpreter", json_empty), "told",
                               json_str(state));
    return r;
}

static bool opens_ports(const Request *request, const Sandbox *sandbox) {
    return json_object_get_boolean(json_member(json_member(sandbox->record, "e2b"), "public")) ||
           secret_equals(http_header(&request->message, "e2b-traffic-access-token"),
                         json_string(sandbox->record, "port_token"));
}

bool envd_opens(Request *request, const Sandbox *sandbox) {
    AUTO_FREE char *token = envd_token(sandbox->record);
    CLEANUP(call_done) Call call = {request};
    Sandbox *signer = NULL;
    char id[ID_SIZE + 1];
    uint16_t port = 0;

    request_query(request, &call.query, &(Error){0});
    if (envd_find_port(request, id, &port) && port != ENVD_PORT)
        return takes_requests(peek(sandbox->machine.id)) && opens_ports(request, sandbox);
    if (json_member(call.query, "signature"))
        find_by_signature(&call, &signer, &(Error){0});
    return takes_requests(peek(sandbox->machine.id)) &&
           (signer == sandbox ||
            secret_equals(http_header(&request->message, "X-Access-Token"), token));
}

int envd_port(Request *request, Error *error) {
    AUTO_VISIT Visit visit = {request};
    char id[ID_SIZE + 1];
    uint16_t port = 0;

    envd_find_port(request, id, &port);
    note_if_quarantined(request, id);
    Sandbox *sandbox = peek(id);
    if (!takes_requests(sandbox) || *request->message.target != '/')
        return GONE(error);

    action_about(request, sandbox);
    action_note(request, "port", json_int(port));
    if (!opens_ports(request, sandbox))
        return ERROR_SET(error, "permission_denied",
                         "the sandbox's ports need its token, in e2b-traffic-access-token");

    json_object *facts = json_member(sandbox->record, "e2b");
    AUTO_FREE char *host =
        json_member(facts, "mask") ? mask_host(json_string(facts, "mask"), port) : NULL;
    visit.sandbox = sandbox_ref(sandbox);
    if (port == INTERPRETER_PORT && json_member(sandbox->record, "image") &&
        prepare_interpreter(request, sandbox, error) < 0)
        return -EINVAL;
    int r = proxy_request(&visit, port, request->message.target, host, error);
    if (r < 0 && error_is(error, "port_closed"))
        error_format(error, "port_closed", "The sandbox is running but port is not open");
    return r;
}
