/* The routes of the HTTP API, which openapi.json describes. */
#include "services/api/routes.h"

#include <strings.h>

#define API "/api/v1"

extern const char *const openapi[];

static int route_health(Request *request, Error *error) {
    respond_json(request, 200, JSON_PACK({"status", json_str("ok")}));
    return 0;
}

static int route_openapi(Request *request, Error *error) {
    respond(request, 200, "application/json", openapi[0], strlen(openapi[0]));
    return 0;
}

static int route_project(Request *request, Error *error) {
    respond_json(request, 200,
                 JSON_PACK({"organisation", json_str(request->caller.organisation)},
                           {"project", json_str(request->caller.project)}));
    return 0;
}

typedef enum Audience {
    KEY_HOLDERS,
    ANYONE,
} Audience;

typedef struct Route {
    const char *method;
    const char *path; /* in which * stands for one segment */
    RequestHandler handler;
    Audience audience;
} Route;

static const Route routes[] = {
    {"GET", API "/health", route_health, ANYONE},
    {"GET", API "/openapi.json", route_openapi, ANYONE},
    {"GET", API "/project", route_project},
    {"GET", API "/sandboxes", route_sandbox_list},
    {"POST", API "/sandboxes", route_sandbox_create},
    {"GET", API "/sandboxes/*", route_sandbox_get},
    {"DELETE", API "/sandboxes/*", route_sandbox_delete},
    {"POST", API "/sandboxes/*/commands", route_command_run},
};

/* With a place for them, also copies the segments that the wildcards stand for. */
static bool matches(const char *pattern, const char *target, char **segments) {
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(target, "/?") : *pattern == *target;
        if (length == 0)
            return false;
        if (*pattern == '*' && segments)
            *segments++ = must(strndup(target, length));
        target += length;
    }
    return *target == '\0' || *target == '?';
}

static int authenticate(Request *request, Error *error) {
    const char *authorization = http_header(&request->message, "Authorization");
    const char *key = http_header(&request->message, "X-API-Key");

    if (!key && authorization && strncasecmp(authorization, "Bearer ", 7) == 0)
        key = authorization + 7 + strspn(authorization + 7, " ");

    int r = key ? key_authenticate(key, &request->caller, error)
                : ERROR_SET(error, "unauthenticated",
                            "send an API key, as \"Authorization: Bearer KEY\"; `bulkhead env` "
                            "prints one");
    if (r < 0 && error_is(error, "unauthenticated"))
        buffer_printf(&request->headers, "WWW-Authenticate: Bearer\r\n");
    return r;
}

int routes_dispatch(Request *request, Error *error) {
    const char *method = streq(request->message.method, "HEAD") ? "GET" : request->message.method;
    const char *target = request->message.target;
    AUTO_BUFFER Buffer allowed = {0};

    for (const Route *route = routes; route < routes + COUNT(routes); route++) {
        if (!matches(route->path, target, NULL))
            continue;
        if (streq(route->method, method)) {
            matches(route->path, target, request->ids);
            int r = route->audience == ANYONE ? 0 : authenticate(request, error);
            return r < 0 ? r : route->handler(request, error);
        }
        buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", route->method);
    }

    if (allowed.size == 0)
        return ERROR_SET(error, "not_found",
                         "there is no route %.*s; " API "/openapi.json lists them",
                         (int)MIN_OF(strcspn(target, "?"), 200), target);
    buffer_printf(&request->headers, "Allow: %s\r\n", buffer_text(&allowed));
    return ERROR_SET(error, "method_not_allowed", "this path takes %s, not %s", allowed.data,
                     request->message.method);
}
