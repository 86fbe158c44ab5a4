/* The port token in an address, and as a browser's cookie. */
#include "services/api/front/port_cookie.h"

#include "services/api/front/origins.h"

/* Each costs a query. */
#define COOKIES_TRIED_MAX 6
/* Browsers keep 4096 bytes of a cookie. */
#define LIST_BYTES_MAX 3072
/* More than a token has with its terms. */
#define TOKEN_BYTES_MAX 512
#define TOKEN_ENDS "&;. "
#define HTML "text/html; charset=utf-8"

/* Whether a person or the port's own page has asked, or a client that is no browser. Browsers send
 * Sec-Fetch-Site only over HTTPS and to localhost, and no page can change their User-Agent without
 * also sending its Origin. */
static bool is_direct(const HttpMessage *message) {
    const char *site = http_header(message, "Sec-Fetch-Site");
    const char *agent = http_header(message, "User-Agent");

    if (site)
        return streq(site, "same-origin") || streq(site, "none");
    return !http_header(message, "Origin") && !http_header(message, "Referer") &&
           !(agent && after_prefix(agent, "Mozilla/"));
}

/* Whether the request may have been caused by a page that is not this sandbox's. */
static bool is_foreign(const HttpRequest *request) {
    const HttpMessage *message = &request->message;
    const char *origin = http_header(message, "Origin");
    const char *source = origin ? origin : http_header(message, "Referer");

    /* A page can withhold both headers, but it cannot name another page in them. */
    return !is_direct(message) && !origin_of_this_sandbox(request, source);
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

static const char *token_in_query(const char *target) {
    return find_token(strchr(target, '?'), "?&");
}

#define COOKIES_EACH(value, message)                                                               \
    for (const char *(value) = http_header(message, "Cookie");                                     \
         ((value) = value_of(find_token(value, "; ")));)

/* The ".ID." that comes before this sandbox's token in the domain's list. Allocated. */
static char *list_label(const HttpMessage *message) {
    const char *host = http_header(message, "Host");
    const char *id = host && strchr(host, '-') ? strchr(host, '-') + 1 : "";

    return text_format(".%.*s.", (int)strcspn(id, "."), id);
}

/* Or NULL if the cookie has none for this sandbox. */
static const char *token_in_cookie(const HttpMessage *message, const char *value) {
    AUTO_FREE char *label = list_label(message);
    const char *found = memmem(value, strcspn(value, "; "), label, strlen(label));

    return *value != '.' ? value : found ? found + strlen(label) : NULL;
}

bool port_cookie_is_sent(const HttpMessage *message) {
    COOKIES_EACH (value, message)
        if (token_in_cookie(message, value))
            return true;
    return false;
}

static void add_token(json_object *tokens, const char *text) {
    char token[TOKEN_BYTES_MAX];

    TEXT_COPY(token, text ? text : "");
    token[strcspn(token, TOKEN_ENDS)] = '\0';
    text_sanitize(token);
    json_object_array_add(tokens, json_str(token));
}

json_object *port_tokens(const HttpRequest *request) {
    const HttpMessage *message = &request->message;
    json_object *tokens = json_array();
    int left = is_foreign(request) ? 0 : COOKIES_TRIED_MAX;

    add_token(tokens, value_of(token_in_query(message->target)));
    add_token(tokens, http_header(message, "X-Bulkhead-Token"));
    /* Another sandbox's page can plant a cookie of the same name, which may come first. */
    COOKIES_EACH (value, message)
        if (left-- > 0)
            add_token(tokens, token_in_cookie(message, value));
    return tokens;
}

char *target_without_token(const char *target) {
    const char *pair = token_in_query(target);
    const char *rest = pair ? pair + strcspn(pair, "&") : NULL;

    return pair ? text_format("%.*s%s", (int)(pair - target) - !*rest, target, rest + !!*rest)
                : must(strdup(target));
}

bool port_cookie_needs_consent(const HttpRequest *request) {
    return port_cookie_is_sent(&request->message) && is_foreign(request) &&
           port_cookie_wants_page(&request->message);
}

bool port_cookie_wants_page(const HttpMessage *message) {
    return streq(message->method, "GET") && !http_header(message, "Upgrade") &&
           field_lists(http_header(message, "Accept"), "text/html");
}

void frame_allow(HttpRequest *request, const char *frame) {
    /* Browsers then ignore the guest's X-Frame-Options. */
    if (*frame)
        buffer_printf(&request->headers, "Content-Security-Policy: frame-ancestors 'self' %s\r\n",
                      frame);
}

/* In another site's frame, a browser takes only a cookie that it keeps apart for that site. Such a
 * cookie must be Secure, which it accepts over HTTPS and below localhost. */
static const char *cookie_attributes(const HttpRequest *request, bool framed) {
    const char *host = http_header(&request->message, "Host");
    const char *top =
        host && strrchr(host, '.') ? after_prefix(strrchr(host, '.'), ".localhost") : NULL;
    bool secure = origin_is_secure(request);

    return framed && (secure || (top && strchr(":", *top))) ? "SameSite=None; Secure; Partitioned"
           : secure                                         ? "SameSite=Lax; Secure"
                                                            : "SameSite=Lax";
}

/* The other sandboxes follow, for as long as there is room. */
static void extend_list(Buffer *list, const char *label, const char *old) {
    for (size_t size; *old == '.'; old += size) {
        size = 1 + strcspn(old + 1, TOKEN_ENDS);
        size += old[size] == '.' ? 1 + strcspn(old + size + 1, TOKEN_ENDS) : 0;
        if (!after_prefix(old, label) && list->size + size <= LIST_BYTES_MAX)
            buffer_append(list, old, size);
    }
}

static void set_domain_cookie(HttpRequest *request, const char *token, const char *attributes) {
    const HttpMessage *message = &request->message;
    const char *domain = strchr(http_header(message, "Host"), '.') + 1;
    AUTO_FREE char *label = list_label(message);
    AUTO_BUFFER Buffer list = {0};

    buffer_printf(&list, "%s%s", label, token);
    COOKIES_EACH (value, message)
        extend_list(&list, label, value);
    buffer_printf(&request->headers,
                  "Set-Cookie: " TOKEN_COOKIE "=%s; Domain=%.*s; Path=/; HttpOnly; %s\r\n",
                  buffer_text(&list), (int)strcspn(domain, ":;"), domain, attributes);
}

void port_cookie_set(HttpRequest *request, const char *frame) {
    const char *attributes = cookie_attributes(request, *frame);
    AUTO_FREE char *target = target_without_token(request->message.target);
    const char *given = value_of(token_in_query(request->message.target));
    AUTO_FREE char *token = must(strndup(given, strcspn(given, TOKEN_ENDS)));
    /* A redirected request still counts as that of the page which had the link. A refresh is this
     * origin's own. */
    bool redirects = is_direct(&request->message);

    if (request->by_host)
        set_domain_cookie(request, token, attributes);
    frame_allow(request, frame);
    /* With a second slash, the rest of the target would be taken for another host. */
    buffer_printf(&request->headers,
                  "Set-Cookie: " TOKEN_COOKIE "=%s; Path=/; HttpOnly; %s\r\n"
                  "Referrer-Policy: origin\r\n%s/%s\r\n",
                  token, attributes,
                  redirects ? "Location: " : "Refresh: 0; url=", target + strspn(target, "/\\"));
    answer_whole(request, redirects ? 303 : 200, redirects ? NULL : HTML, "");
}

void port_cookie_ask(HttpRequest *request) {
    static const char page[] = "<!doctype html><title>Open this sandbox's page?</title>"
                               "<p>Another page may have sent you to this sandbox's address."
                               "<p>If you meant to come here, <a href=\"\">open the page</a>.\n";

    buffer_add(&request->headers,
               "Content-Security-Policy: default-src 'none'; frame-ancestors 'none'\r\n");
    answer_whole(request, 401, HTML, page);
}
