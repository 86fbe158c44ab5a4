/* Finds the method that a request calls, and its credentials and arguments. */
#include "services/api/front/routes.h"

#include "services/api/front/console.h"
#include "services/api/front/cors.h"
#include "services/api/front/origins.h"
#include "services/api/front/port_cookie.h"
#include "services/api/front/relay.h"
#include "services/api/front/session_cookie.h"
#include "services/api/wire/arguments.h"
#include "services/api/wire/ports.h"
#include "services/common/id.h"

#define OPENAPI_PATH "/api/v1/openapi.json"
/* More than any credential or key has, so one that is cut is still refused. */
#define HEADER_BYTES_MAX 512

extern const char *const openapi[];

/* Arguments */

/* One that is not UTF-8 reads as "". */
static json_object *json_from_header(const char *value) {
    char text[HEADER_BYTES_MAX];

    TEXT_COPY(text, value ? value : "");
    return json_str(!value ? NULL : text_is_utf8(text, strlen(text)) ? text : "");
}

static void add_header(json_object *params, const char *name, const HttpMessage *message,
                       const char *header) {
    if (http_header(message, header))
        json_object_object_add(params, name, json_from_header(http_header(message, header)));
}

static const char *find_key(const HttpMessage *message) {
    const char *authorization = http_header(message, "Authorization");
    const char *key = http_header(message, "X-API-Key");

    /* On the way to a guest's port, one of the two may be for the server there. */
    if ((!key || !key_is_within(key)) && authorization &&
        strncasecmp(authorization, "Bearer ", 7) == 0)
        return authorization + 7 + strspn(authorization + 7, " ");
    return key;
}

/* What any method may want; control/requests/request.h says what each is. */
static json_object *describe(const HttpRequest *request) {
    const HttpMessage *message = &request->message;
    const Client *client = request->client;
    char address[ADDRESS_TEXT_SIZE];

    json_object *params = JSON_PACK(
        {"key", json_from_header(find_key(message))},
        {"reads", json_boolean(streq(message->method, "GET") || streq(message->method, "HEAD"))},
        {"address", json_str(transport_peer(&client->transport, address))},
        {"secure", json_boolean(origin_is_secure(request))}, {"hops", json_int(client->hops)},
        {"owner", json_int(client->owner)});
    add_header(params, "host", message, "Host");
    add_header(params, "token", message, "X-Access-Token");
    add_header(params, "project", message, "X-Bulkhead-In-Project");
    add_header(params, "reason", message, "X-Bulkhead-Reason");
    add_header(params, "idempotency_key", message, "Idempotency-Key");
    add_header(params, "last_event_id", message, "Last-Event-ID");
    return params;
}

/* A method that takes no query does not mind a bad one. */
static void add_query(json_object *params, const char *target) {
    json_object *query = NULL;
    Error error;

    if (query_parse(target, false, &query, &error) >= 0) {
        json_object_object_add(params, "query", query);
        return;
    }
    text_sanitize(error.message);
    json_object_object_add(params, "bad_query", json_str(error.message));
}

/* Paths */

/* With a place for them, it also copies the segments that the wildcards match. */
static bool matches(const char *pattern, const char *target, Strings *segments) {
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(target, "/?") : *pattern == *target;
        if (length == 0)
            return false;
        AUTO_FREE char *segment =
            *pattern == '*' && segments ? must(strndup(target, length)) : NULL;
        if (segment)
            STRINGS_ADD(segments, segment);
        target += length;
    }
    return *target == '\0' || *target == '?';
}

static int add_ids(json_object *params, const HttpRequest *request, const Route *route,
                   Error *error) {
    AUTO_STRINGS Strings segments = {0};

    matches(route->path, request->message.target, &segments);
    for (size_t i = 0; i < segments.count; i++) {
        const char *given = segments.items[i];
        AUTO_FREE char *id = request->dialect == DIALECT_NATIVE
                                 ? must(strdup(given))
                                 : http_decode(given, strlen(given), false);
        if (!id || (request->dialect != DIALECT_NATIVE && !text_is_utf8(id, strlen(id))))
            return ERROR_SET(error, ERR_NOT_FOUND, "the path is not percent-encoded UTF-8");
        if (!text_is_utf8(id, strlen(id)))
            text_sanitize(id);
        if (i == 0 && strstr(route->path, "/sandboxes/*"))
            id_shorten(id);
        json_object_object_add(params, i == 0 ? "id" : "second_id", json_str(id));
    }
    return 0;
}

/* Without a route, it lists the verbs that the path takes. */
static const Route *find_route(const Route *routes, const HttpMessage *message, Buffer *verbs) {
    const char *verb = streq(message->method, "HEAD") ? "GET" : message->method;

    for (const Route *route = routes; route->path; route++) {
        if (!matches(route->path, message->target, NULL))
            continue;
        if (streq(route->verb, verb))
            return route;
        buffer_printf(verbs, "%s%s", verbs->size ? ", " : "", route->verb);
    }
    return NULL;
}

static int shown_length(const char *target) {
    return (int)MIN_OF(strcspn(target, "?"), 200);
}

static int call_native(HttpRequest *request, json_object *params, Error *error) {
    const HttpMessage *message = &request->message;
    AUTO_BUFFER Buffer verbs = {0};
    const Route *route = find_route(native_routes, message, &verbs);

    int r = route ? session_cookie_admit(request, route->method, params, error)
                  : console_serve(request, error);
    if (r != 0)
        return MIN_OF(r, 0);
    if (matches(OPENAPI_PATH, message->target, NULL)) {
        buffer_add(&verbs, "GET");
        if (json_object_get_boolean(json_member(params, "reads"))) {
            answer_whole(request, 200, "application/json", openapi[0]);
            return 0;
        }
    }
    if (!route && verbs.size == 0)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "there is no route %.*s; " OPENAPI_PATH " lists them",
                         shown_length(message->target), message->target);
    if (!route) {
        buffer_printf(&request->headers, "Allow: %s\r\n", buffer_text(&verbs));
        return ERROR_SET(error, ERR_METHOD_NOT_ALLOWED, "this path takes %s, not %s", verbs.data,
                         message->method);
    }
    if (streq(route->method, "metrics"))
        json_object_object_add(params, "responses", answers_describe());
    add_query(params, message->target);
    return add_ids(params, request, route, error) < 0
               ? -EINVAL
               : relay_request(request, route->method, params, error);
}

/* Ports */

/* Where a request wants to go, if it names a sandbox otherwise than by its path. */
typedef struct Destination {
    const char *id; /* as it was given, perhaps a long one, and whatever follows */
    char port[8];
    bool by_host;
} Destination;

/* From a Host of PORT-ID.DOMAIN. */
static bool read_host(const HttpMessage *message, Destination *ret) {
    const char *host = http_header(message, "Host");
    size_t digits = host ? strspn(host, "0123456789") : 0;
    char id[ID_SIZE];

    if (digits == 0 || digits > 5 || host[digits] != '-' || !strchr(host, '.'))
        return false;
    const char *name = host + digits + 1;
    TEXT_COPY(id, name);
    if (strcspn(name, ".") != (long_id_token(name) ? LONG_ID_LENGTH : ID_LENGTH) ||
        !id_is_valid(id))
        return false;
    *ret = (Destination){name, .by_host = true};
    text_copy(ret->port, digits + 1, host);
    return true;
}

static bool read_headers(const HttpMessage *message, const char *id, const char *port,
                         Destination *ret) {
    *ret = (Destination){http_header(message, id)};
    TEXT_COPY(ret->port, http_header(message, port) ? http_header(message, port) : "");
    return ret->id || http_header(message, port);
}

static void add_sandbox(json_object *params, const Destination *destination) {
    char id[ID_SIZE + 1] = "";

    if (destination->by_host)
        text_copy(id, ID_SIZE, destination->id);
    else if (destination->id)
        id_copy(id, destination->id);
    json_object_object_add(params, "id", json_str(id_is_valid(id) ? id : ""));
}

static bool has_native_credential(const HttpMessage *message) {
    for (size_t i = 0; i < message->header_count; i++)
        if (key_is_within(message->headers[i].value) ||
            strncasecmp(message->headers[i].name, "X-Bulkhead-", 11) == 0 ||
            (strcasecmp(message->headers[i].name, "Cookie") != 0 &&
             strstr(message->headers[i].value, TOKEN_COOKIE "=")))
            return true;
    return (port_cookie_is_sent(message) &&
            strtoul(http_header(message, "Host"), NULL, 10) != ENVD_PORT) ||
           strstr(message->target, TOKEN_COOKIE "=");
}

/* Returns its port, or 0 if it is not one of E2B's. */
static uint16_t read_e2b_destination(const HttpMessage *message, Destination *ret) {
    uint16_t port = 0;

    bool found = read_host(message, ret)
                     ? !has_native_credential(message)
                     : read_headers(message, "E2b-Sandbox-Id", "E2b-Sandbox-Port", ret) && ret->id;
    return found && port_parse(ret->port, &port) ? port : 0;
}

static int call_port(HttpRequest *request, const Destination *destination, json_object *params,
                     Error *error) {
    const HttpMessage *message = &request->message;
    bool native = request->dialect == DIALECT_NATIVE;
    uint16_t port = 0;

    add_sandbox(params, destination);
    if ((native && !*json_string(params, "id")) || !port_parse(destination->port, &port) ||
        *message->target != '/')
        return ERROR_SET(
            error, ERR_INVALID_ARGUMENT,
            "X-Bulkhead-Sandbox must be a sandbox's id, X-Bulkhead-Port a port, and the "
            "target a path");
    request->port = port;
    request->by_host = destination->by_host;
    /* With a long id, a preflight has its credential, and is the guest's to answer. */
    if (destination->by_host && !long_id_token(destination->id) && cors_allow_sibling(request))
        return 0;
    json_object *tokens = native ? port_tokens(request) : json_array();
    if (!native)
        json_object_array_add(tokens,
                              json_from_header(http_header(message, "e2b-traffic-access-token")));
    AUTO_JSON json_object *more =
        JSON_PACK({"port", json_int(port)}, {"port_tokens", tokens},
                  {"long_id", json_from_header(long_id_token(destination->id))},
                  {"by_host", json_boolean(destination->by_host)},
                  {"wants_page", json_boolean(port_cookie_wants_page(message))},
                  {"about_contexts", json_boolean(target_is_about_contexts(message->target))});
    json_merge(params, more);
    return relay_request(request, native ? "port.request" : "e2b.port.request", params, error);
}

/* The E2B API */

/* The first segments of all of its paths, among them those that are refused by name. */
static bool has_e2b_path(const char *target) {
    static const char *const roots[] = {"sandboxes", "snapshots",       "templates",
                                        "secrets",   "volumes",         "volumecontent",
                                        "files",     "health",          "envs",
                                        "metrics",   "teams",           "v2",
                                        "v3",        "process.Process", "filesystem.Filesystem"};
    size_t length = *target == '/' ? strcspn(target + 1, "/?") : 0;

    for (size_t i = 0; i < COUNT(roots); i++)
        if (length == strlen(roots[i]) && strncmp(target + 1, roots[i], length) == 0)
            return true;
    return false;
}

/* Some clients name the sandbox only by the start of its token, and a signed URL need not name it.
 */
static bool add_envd_sandbox(json_object *params, const HttpMessage *message) {
    bool is_signed = json_member(json_member(params, "query"), "signature");
    Destination named = {is_signed ? NULL : http_header(message, "E2b-Sandbox-Id")};

    if (!named.id && !read_host(message, &named) && !is_signed)
        named.id = http_header(message, "X-Access-Token");
    add_sandbox(params, &named);
    return named.id;
}

/* The path decides, since some clients send a sandbox's headers to the control plane too. */
static int call_e2b(HttpRequest *request, json_object *params, Error *error) {
    const HttpMessage *message = &request->message;
    AUTO_BUFFER Buffer verbs = {0};
    const Route *route = find_route(e2b_routes, message, &verbs);

    if (!route)
        return ERROR_SET(error, ERR_NOT_IMPLEMENTED,
                         "Bulkhead does not support %s %.*s of the E2B API", message->method,
                         shown_length(message->target), message->target);
    request->for_envd = after_prefix(route->method, "envd.");
    if (strchr(route->path, '.'))
        request->dialect = DIALECT_CONNECT;
    else if (!streq(route->path, "/health"))
        add_query(params, message->target);
    if (request->for_envd && !add_envd_sandbox(params, message) && streq(route->path, "/health"))
        return relay_request(request, "health", params, error);
    return add_ids(params, request, route, error) < 0
               ? -EINVAL
               : relay_request(request, route->method, params, error);
}

int routes_dispatch(HttpRequest *request, Error *error) {
    const HttpMessage *message = &request->message;
    AUTO_JSON json_object *params = describe(request);
    Destination e2b;
    Destination native;

    uint16_t port = read_e2b_destination(message, &e2b);
    bool for_port = read_headers(message, "X-Bulkhead-Sandbox", "X-Bulkhead-Port", &native) ||
                    read_host(message, &native);
    bool for_e2b = (port == ENVD_PORT || !for_port) && has_e2b_path(message->target);

    request->dialect = for_e2b || (port && port != ENVD_PORT) ? DIALECT_E2B : DIALECT_NATIVE;
    if (port && port != ENVD_PORT)
        return call_port(request, &e2b, params, error);
    if (for_e2b)
        return cors_allow(request) ? 0 : call_e2b(request, params, error);
    return for_port ? call_port(request, &native, params, error)
                    : call_native(request, params, error);
}
