/* Which headers pass between a client and whoever answers it. */
#include "services/api/front/headers.h"

#include <inttypes.h>

#include "services/api/front/origins.h"
#include "services/api/front/port_cookie.h"
#include "services/api/wire/envelope.h"
#include "services/api/wire/session.h"

#define NAME_CHARACTERS                                                                            \
    "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* The names end with NULL. */
static bool is_among(const char *text, const char *const *names) {
    while (*names && strcasecmp(*names, text) != 0)
        names++;
    return *names;
}
#define IS_AMONG(text, ...) is_among(text, (const char *const[]){__VA_ARGS__, NULL})

static bool wants_websocket(const HttpMessage *message) {
    return field_lists(http_header(message, "Upgrade"), "websocket") &&
           streq(message->method, "GET") && !message->chunked && !message->length;
}

/* The request */

static void add_cookies(Fields *out, const char *cookies) {
    AUTO_FREE char *copy = must(strdup(cookies));
    AUTO_BUFFER Buffer kept = {0};

    for (char *rest = copy, *cookie; (cookie = strsep(&rest, ";"));)
        if (*(cookie += strspn(cookie, " ")) && !after_prefix(cookie, TOKEN_COOKIE "=") &&
            !after_prefix(cookie, SESSION_COOKIE "="))
            buffer_printf(&kept, "%s%s", kept.size ? "; " : "", cookie);
    if (kept.size)
        fields_add(out, "Cookie", buffer_text(&kept));
}

/* The caller's own tokens are known wherever they stand, and another key's by where they stand. The
 * long id in the page's own address is no secret from the page. */
static bool has_token(Field field, const char *tag, const char *host) {
    for (const char *at = field.value; *tag && (at = strstr(at, tag)); at++) {
        char token[TOKEN_SIZE];
        TEXT_COPY(token, at);
        if (strspn(token, ID_LETTERS) == TOKEN_LENGTH && !strstr(host, token))
            return true;
    }
    return strstr(field.value, TOKEN_COOKIE "=") ||
           (strcasecmp(field.name, "X-Access-Token") == 0 && long_id_token(field.value));
}

static void add_for_guest(const HttpRequest *request, json_object *handover, Fields *out) {
    const HttpMessage *message = &request->message;
    AUTO_FREE char *told_host = origin_host_for_guest(request);
    const char *host = http_header(message, "Host") ? http_header(message, "Host") : "localhost";
    AUTO_FREE char *target = target_without_token(message->target);
    AUTO_BUFFER Fields fields = {0};

    for (size_t i = 0; i < message->header_count; i++)
        fields_add(&fields, message->headers[i].name, message->headers[i].value);
    fields_strip_hop(&fields);
    fields_remove(&fields, "X-Bulkhead-*");
    fields_remove(&fields, "E2b-*");
    /* A reverse proxy's would contradict the link's host, and servers believe it first. */
    if (*request->host_mask && request->dialect == DIALECT_NATIVE) {
        fields_remove(&fields, "X-Forwarded-Host");
        fields_remove(&fields, "Forwarded");
    }

    fields_add(out, message->method, target);
    fields_add(out, "Host", told_host);
    fields_add(out, "Connection", wants_websocket(message) ? "Upgrade" : "close");
    if (wants_websocket(message))
        fields_add(out, "Upgrade", "websocket");
    FIELDS_EACH (field, &fields) {
        if (key_is_within(field.value))
            continue;
        AUTO_FREE char *mapped = IS_AMONG(field.name, "Origin", "Referer")
                                     ? origin_map_inward(request, field.value)
                                     : NULL;
        if (strcasecmp(field.name, "Cookie") == 0)
            add_cookies(out, field.value);
        else if (!has_token(field, json_string(handover, "tag"), host))
            fields_add(out, field.name, mapped ? mapped : field.value);
    }
    AUTO_FREE char *length = text_format("%" PRIu64, message->length);
    if (message->chunked)
        fields_add(out, "Transfer-Encoding", "chunked");
    else if (http_header(message, "Content-Length"))
        fields_add(out, "Content-Length", length);
}

static bool is_for_worker(const HttpRequest *request, const HttpHeader *header) {
    /* E2B's clients name the guest's user as if it were a login. */
    if (strcasecmp(header->name, "Authorization") == 0)
        return request->dialect == DIALECT_CONNECT && after_prefix(header->value, "Basic ");
    return strncasecmp(header->name, "X-Metadata-", 11) == 0 ||
           IS_AMONG(header->name, "Content-Type", "Content-Length", "Content-Encoding", "Expect",
                    "Range", "Upgrade", "Last-Event-ID", "Connect-Timeout-Ms",
                    "Keepalive-Ping-Interval");
}

void headers_for_answerer(const HttpRequest *request, json_object *handover, Fields *out) {
    const HttpMessage *message = &request->message;
    bool forwards = request->answerer == BY_OTHER_HOST;

    if (request->answerer == BY_GUEST) {
        add_for_guest(request, handover, out);
        return;
    }
    /* The path may have a long id. What a signature covers, the worker gets from the controller. */
    fields_add(out, message->method,
               forwards            ? message->target
               : request->for_envd ? ""
                                   : strchrnul(message->target, '?'));
    if (forwards && !http_header(message, "Host"))
        fields_add(out, "Host", "localhost");
    for (const HttpHeader *header = message->headers;
         header < message->headers + message->header_count; header++)
        if (forwards || is_for_worker(request, header))
            fields_add(out, header->name, header->value);
}

/* The response */

static bool is_sound(const char *name, const char *value) {
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        if ((*at < ' ' && *at != '\t') || *at == 0x7f)
            return false;
    return *name && !name[strspn(name, NAME_CHARACTERS)];
}

static bool names_domain(const char *cookie) {
    for (const char *at = cookie; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " \t");
        if (strncasecmp(at, "Domain", 6) == 0)
            return true;
    }
    return false;
}

/* Whether a field would act on more than this port: on the API and other sandboxes, which share its
 * domain, or on a reverse proxy in front of them. */
static bool overreaches(const char *name, const char *value) {
    if (strcasecmp(name, "Set-Cookie") == 0)
        return strstr(value, TOKEN_COOKIE) || strstr(value, SESSION_COOKIE) || names_domain(value);
    return strcasecmp(name, "Clear-Site-Data") == 0 || strcasecmp(name, "X-Accel-Redirect") == 0;
}

/* A worker's own answers have the API's origin, so none may be a page or set a cookie. */
static bool is_from_worker(const char *name, const char *value) {
    return strcasecmp(name, "Content-Type") == 0
               ? IS_AMONG(value, "application/json", "application/octet-stream",
                          "application/x-tar", "text/event-stream", CONNECT_STREAM_TYPE)
               : IS_AMONG(name, "Content-Range", "X-Accel-Buffering");
}

static bool may_pass(const HttpRequest *request, const char *name, const char *value) {
    if (request->answerer == BY_WORKER)
        return is_from_worker(name, value);
    /* cors.c has given these. */
    if (request->from_sibling &&
        IS_AMONG(name, "Access-Control-Allow-Origin", "Access-Control-Allow-Credentials"))
        return false;
    return request->answerer == BY_GUEST
               ? !overreaches(name, value)
               : !IS_AMONG(name, "Connection", "Content-Length", "Transfer-Encoding");
}

/* What a 101 would switch to, or NULL if the client has asked for no such thing. */
static const char *upgrade_of(const HttpRequest *request) {
    if (request->answerer == BY_GUEST)
        return wants_websocket(&request->message) ? "websocket" : NULL;
    return field_lists(http_header(&request->message, "Upgrade"), "tcp") ? "tcp" : NULL;
}

static bool is_allowed_status(const HttpRequest *request, uint64_t status) {
    if (status == 101)
        return request->answerer == BY_OTHER_HOST || upgrade_of(request);
    return request->answerer == BY_WORKER ? status == 0 || status / 100 == 2
                                          : status >= 200 && status < 600;
}

int headers_from_answerer(HttpRequest *request, Frame response, Error *error) {
    const HttpMessage *message = &request->message;
    AUTO_BUFFER Fields fields = {0};
    uint64_t numbers[2];
    size_t count = 0;

    if (request->answered || frame_take_numbers(&response, numbers, COUNT(numbers)) < 0 ||
        response.size + request->headers.size > HTTP_HEAD_MAX ||
        !is_allowed_status(request, numbers[0]))
        return BROKEN_ANSWER(error);
    for (const char *name, *value;
         (name = frame_take_string(&response)) && (value = frame_take_string(&response));) {
        if (++count > HTTP_HEADERS_MAX || !is_sound(name, value))
            return BROKEN_ANSWER(error);
        AUTO_FREE char *mapped =
            IS_AMONG(name, "Location") ? origin_map_outward(request, value) : NULL;
        if (may_pass(request, name, value))
            fields_add(&fields, name, mapped ? mapped : value);
    }
    frame_allow(request, request->frame);
    if (request->answerer == BY_GUEST)
        fields_strip_hop(&fields);
    /* By header, the address is the API's own, and a cache must not keep a guest's page for it. */
    if (request->answerer == BY_GUEST &&
        (http_header(message, "X-Bulkhead-Sandbox") || http_header(message, "E2b-Sandbox-Id"))) {
        fields_remove(&fields, "Cache-Control");
        fields_add(&fields, "Cache-Control", "no-store");
    }
    if (numbers[0] == 101 && request->answerer != BY_OTHER_HOST)
        fields_add(&fields, "Upgrade", upgrade_of(request));
    FIELDS_EACH (field, &fields)
        buffer_printf(&request->headers, "%s: %s\r\n", field.name, field.value);
    if (numbers[0] == 0)
        return 0;
    request->events = request->answerer < BY_GUEST &&
                      field_lists(fields_get(&fields, "Content-Type"), "text/event-stream");
    answer_begin(request, (int)numbers[0], numbers[1]);
    return 0;
}
