/* Requests for a guest's port: which they are, and who may make them. */
#include <gnutls/gnutls.h>

#include "services/api/actions.h"
#include "services/api/lifecycle/lifecycle.h"
#include "services/api/proxy.h"
#include "services/api/routes.h"
#include "services/common/egress/host.h"
#include "services/common/relay/fields.h"

#define TOKEN_BYTES 16
#define DIGITS "0123456789"

bool request_host_names_port(const Request *request, char port[static 8],
                             char id[static ID_SIZE + 1]) {
    const char *host = http_header(&request->message, "Host");

    size_t digits = host ? strspn(host, DIGITS) : 0;
    if (digits == 0 || digits > 5 || host[digits] != '-' ||
        strcspn(host + digits + 1, ".") != ID_LENGTH || !strchr(host, '.'))
        return false;
    text_copy(port, digits + 1, host);
    text_copy(id, ID_SIZE, host + digits + 1);
    return id_is_valid(id);
}

/* From the two headers, or from a Host of PORT-ID.DOMAIN. */
static bool find_destination(const Request *request, char port[static 8],
                             char id[static ID_SIZE + 1]) {
    const char *named = http_header(&request->message, "X-Bulkhead-Sandbox");
    const char *number = http_header(&request->message, "X-Bulkhead-Port");

    if (named || number) {
        text_copy(id, ID_SIZE + 1, named ? named : "");
        text_copy(port, 8, number ? number : "");
        return true;
    }
    return request_host_names_port(request, port, id);
}

bool request_is_for_port(const Request *request) {
    char id[ID_SIZE + 1];
    char port[8];

    return find_destination(request, port, id);
}

/* The text starts with the token, which ends at a separator. */
static bool opens(const Sandbox *sandbox, const char *text) {
    const char *token = sandbox && sandbox->project_id && !sandbox_is_quarantined(sandbox)
                            ? json_string(sandbox->record, "port_token")
                            : "";
    size_t length = strlen(token);

    return text && length > 0 && strcspn(text, "&; ") == length &&
           gnutls_memcmp(text, token, length) == 0;
}

/* Returns the start of NAME=VALUE in a query or a list of cookies. */
static const char *find_token(const char *list, const char *separators) {
    for (; list && *list; list += strcspn(list, separators)) {
        list += strspn(list, separators);
        if (after_prefix(list, TOKEN_COOKIE "="))
            return list;
    }
    return NULL;
}

static const char *value_of(const char *pair) {
    return pair ? pair + strlen(TOKEN_COOKIE "=") : NULL;
}

static char *without(const char *target, const char *pair) {
    const char *rest = pair + strcspn(pair, "&");

    return text_format("%.*s%s", (int)(pair - target) - !*rest, target, rest + !!*rest);
}

/* A browser is sent on to the same address without the token, which it keeps as a cookie. */
static void redirect(Request *request, const Sandbox *sandbox, const char *target) {
    /* With a second slash, the rest would be taken for another host. */
    buffer_printf(&request->headers,
                  "Set-Cookie: " TOKEN_COOKIE "=%s; Path=/; HttpOnly; SameSite=Lax%s\r\n"
                  "Referrer-Policy: no-referrer\r\nLocation: /%s\r\n",
                  json_string(sandbox->record, "port_token"),
                  request->transport.secure ? "; Secure" : "", target + strspn(target, "/\\"));
    respond(request, 303, NULL, NULL, 0);
}

/* All sandboxes below one domain are one site, so a browser also sends the cookie for another
 * sandbox's page. It names the origin wherever SameSite=Lax would have mattered and the page could
 * change or read something: in a POST, a CORS request or a WebSocket's handshake. */
static bool is_from_elsewhere(const HttpMessage *message) {
    const char *origin = http_header(message, "Origin");
    const char *host = http_header(message, "Host");
    const char *site = http_header(message, "Sec-Fetch-Site");

    /* A page's referrer policy may turn its own origin into "null". */
    if (!origin || (site && streq(site, "same-origin")))
        return false;
    /* Any port of the same sandbox will do. */
    const char *name = after_prefix(origin + strcspn(origin, ":"), "://");
    return !name || !host || !streq(name + strspn(name, DIGITS), host + strspn(host, DIGITS));
}

/* Another sandbox's page can plant a cookie of the same name, which may come first. */
static bool cookie_opens(const Sandbox *sandbox, const HttpMessage *message) {
    for (const char *at = http_header(message, "Cookie"); (at = value_of(find_token(at, "; ")));)
        if (opens(sandbox, at))
            return !is_from_elsewhere(message);
    return false;
}

static const char *token_in_query(const HttpMessage *message) {
    return find_token(strchr(message->target, '?'), "?&");
}

bool request_has_port_token(const Request *request, const Sandbox *sandbox) {
    const HttpMessage *message = &request->message;

    return opens(sandbox, value_of(token_in_query(message))) ||
           opens(sandbox, http_header(message, "X-Bulkhead-Token")) ||
           cookie_opens(sandbox, message);
}

static int admit(Visit *visit, const char *id, Error *error) {
    Sandbox *sandbox = sandbox_peek(id);

    if (request_has_port_token(visit->request, sandbox)) {
        visit->sandbox = sandbox_ref(sandbox);
        return 0;
    }
    if (request_authenticate(visit->request, ROLE_USER, error) >= 0)
        return sandbox_find(visit->request->caller.project.id, id, &visit->sandbox, error);
    return error_is(error, "unauthenticated")
               ? ERROR_SET(error, "unauthenticated",
                           "a sandbox's port needs an API key or its port token; `bulkhead url` "
                           "prints an address with one")
               : -EINVAL;
}

int route_port_request(Request *request, Error *error) {
    const HttpMessage *message = &request->message;
    const char *in_query = token_in_query(message);
    AUTO_FREE char *target =
        in_query ? without(message->target, in_query) : must(strdup(message->target));
    AUTO_VISIT Visit visit = {request};
    char id[ID_SIZE + 1];
    char text[8];
    uint16_t port = 0;

    find_destination(request, text, id);
    if (!id_is_valid(id) || !port_parse(text, &port) || *target != '/')
        return ERROR_SET(
            error, "invalid_argument",
            "X-Bulkhead-Sandbox must be a sandbox's id, X-Bulkhead-Port a port, and the "
            "target a path");
    if (action_begin(request, "port", "", error) < 0 || admit(&visit, id, error) < 0)
        return -EINVAL;
    action_about(request, visit.sandbox);
    if (opens(visit.sandbox, value_of(in_query)) && streq(message->method, "GET") &&
        !http_header(message, "Upgrade") &&
        field_lists(http_header(message, "Accept"), "text/html")) {
        redirect(request, visit.sandbox, target);
        return 0;
    }
    return proxy_request(&visit, port, target, NULL, error);
}

int route_port_connect(Request *request, Error *error) {
    AUTO_VISIT Visit visit = {request};
    uint16_t port = 0;

    if (!port_parse(request->ids[1], &port) ||
        !field_lists(http_header(&request->message, "Upgrade"), "tcp"))
        return ERROR_SET(error, "invalid_argument",
                         "this takes a port from 1 to 65535, and the header \"Upgrade: tcp\"");
    return proxy_connection(&visit, port, error);
}

static int renew_token(Sandbox *sandbox, Error *error) {
    uint8_t bytes[TOKEN_BYTES];
    char token[2 * TOKEN_BYTES + 1];

    random_bytes(bytes, sizeof(bytes));
    hex_encode(bytes, sizeof(bytes), token);
    return sandbox_update(sandbox, JSON_PACK({"port_token", json_str(token)}), error);
}

int route_port_token(Request *request, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_JSON json_object *body = NULL;
    bool renews = false;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_BOOLEAN("renew", &renews, OPTIONAL)) < 0 ||
        sandbox_find(request->caller.project.id, request->ids[0], &sandbox, error) < 0 ||
        (renews && renew_token(sandbox, error) < 0))
        return -EINVAL;
    respond_json(request, 200,
                 JSON_PACK({"token", json_str(json_string(sandbox->record, "port_token"))}));
    return 0;
}
