/* One egress rule. */
#include "services/common/egress/rule.h"

#include <ctype.h>
#include <strings.h>

#include "services/common/buffer.h"
#include "services/common/egress/path.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define BLANKS " \t\r\n"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static const struct {
    const char *prefix;
    uint16_t port;
} schemes[] = {
    [SCHEME_ANY] = {"", 0},
    [SCHEME_HTTP] = {"http://", 80},
    [SCHEME_HTTPS] = {"https://", 443},
    [SCHEME_TCP] = {"tcp://", 0},
};

/* A rule for one of these methods allows no body, unless it has the second spelling. */
static const struct {
    const char *plain, *with_body;
} reads[] = {
    {"GET", "GET" METHOD_BODY_SUFFIX},
    {"HEAD", "HEAD" METHOD_BODY_SUFFIX},
    {"OPTIONS", "OPTIONS" METHOD_BODY_SUFFIX},
    {"TRACE", "TRACE" METHOD_BODY_SUFFIX},
};

const char *request_method(const char *method, bool websocket, bool has_body) {
    for (size_t i = 0; has_body && i < COUNT(reads); i++)
        if (streq(method, reads[i].plain))
            return reads[i].with_body;
    return websocket ? METHOD_WEBSOCKET : method;
}

/* The method that the server is sent. */
static const char *wire_method(const char *method) {
    for (size_t i = 0; i < COUNT(reads); i++)
        if (streq(method, reads[i].with_body))
            return reads[i].plain;
    return streq(method, METHOD_WEBSOCKET) ? "GET" : method;
}

void rule_done(Rule *rule) {
    free(rule->text);
    free(rule->name);
    free(rule->path);
    *rule = (Rule){0};
}

bool rule_is_partial(const Rule *rule) {
    return *rule->method || rule->path;
}

bool rule_is_opaque(const Rule *rule) {
    return rule->scheme == SCHEME_TCP ||
           (rule->scheme == SCHEME_ANY && !rule->name && !rule_is_partial(rule));
}

/* Parsing */

static int take_method(char **cursor, Rule *rule, Error *error) {
    char *text = *cursor + strspn(*cursor, BLANKS);

    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';

    size_t length = strcspn(text, BLANKS);
    *cursor = text[length] ? text + length + strspn(text + length, BLANKS) : text;
    if (!*text)
        return REFUSE(error, "it is empty");
    if (!text[length])
        return 0;
    if (strspn(text, LETTERS "-+") != length || length >= METHOD_SIZE || strpbrk(*cursor, BLANKS))
        return REFUSE(error, "a rule is one destination, after one method at most");
    for (size_t i = 0; i < length; i++)
        rule->method[i] = (char)toupper((unsigned char)text[i]);
    if (strchr(wire_method(rule->method), '+'))
        return REFUSE(error, METHOD_BODY_SUFFIX " follows GET, HEAD, OPTIONS or TRACE; any other "
                                                "method may have a body as it is");
    return streq(rule->method, "CONNECT") ? REFUSE(error, "CONNECT is always refused") : 0;
}

static int take_scheme(char **cursor, Rule *rule, Error *error) {
    static const struct {
        const char *prefix;
        Scheme scheme;
    } known[] = {{"http://", SCHEME_HTTP},
                 {"https://", SCHEME_HTTPS},
                 {"tcp://", SCHEME_TCP},
                 {"ws://", SCHEME_HTTP},
                 {"wss://", SCHEME_HTTPS}};

    for (size_t i = 0; i < COUNT(known); i++)
        if (strncasecmp(*cursor, known[i].prefix, strlen(known[i].prefix)) == 0) {
            rule->scheme = known[i].scheme;
            *cursor += strlen(known[i].prefix);
            return 0;
        }
    if (after_prefix(*cursor + strcspn(*cursor, ":/"), "://"))
        return REFUSE(error, "the schemes are http, https and tcp; for another protocol over TCP, "
                             "write tcp://HOST:PORT");
    return 0;
}

/* The slash of 10.0.0.0/8 begins no path. */
static size_t authority_length(const char *text, const Rule *rule) {
    size_t length = strcspn(text, "/?#");
    AUTO_FREE char *host = must(strndup(text, length));
    Address address;

    if (*text == '[' && strchr(text, ']'))
        return strcspn(text, "]") + strcspn(strchr(text, ']'), "/?#");
    if (schemes[rule->scheme].port == 0 && text[length] == '/' && address_parse(host, &address))
        return strlen(text);
    return length;
}

static int take_path(char *text, Rule *rule, Error *error) {
    text[strcspn(text, "#")] = '\0';
    if (strchr(text, '?'))
        return REFUSE(error, "rules do not look at the query; leave it out");
    /* A pasted address of a site ends in a slash. */
    if (!*text || streq(text, "/*") || (streq(text, "/") && !*rule->method))
        return 0;
    rule->path = must(strdup(text));
    return path_check_pattern(text, error);
}

static int take_ports(char *text, Rule *rule, Error *error) {
    char *last = text;
    const char *first = strsep(&last, "-");

    if (!port_parse(first, &rule->first_port) ||
        !port_parse(last ? last : first, &rule->last_port) || rule->first_port > rule->last_port)
        return REFUSE(error, "the port must be from 1 to 65535, or a range such as 8000-8099");
    return 0;
}

static int take_host(const char *text, Rule *rule, Error *error) {
    AUTO_FREE char *before_slash = must(strndup(text, strcspn(text, "/")));
    char name[HOST_SIZE];
    Address address;

    if (strchr(text, ':') || address_parse(before_slash, &address))
        return network_parse(text, &rule->network, error);
    if (streq(text, "*"))
        return REFUSE(error, "for every host there is the option --internet, or \"internet\": "
                             "true; without it, whatever no rule allows is denied");
    if (*text == '.' && text[1])
        return REFUSE(error, "it could mean %.80s or *%.80s; write one or both", text + 1, text);
    rule->wildcard = after_prefix(text, "*.");
    text += rule->wildcard ? 2 : 0;
    if (strchr(text, '*'))
        return REFUSE(error, "* can stand only for the labels in front, as in *.example.com");

    int r = name_normalize(text, name, error);
    if (r >= 0)
        rule->name = must(strdup(name));
    return r;
}

static int take_authority(char *text, Rule *rule, Error *error) {
    char *host = text;
    char *port = NULL;

    if (strchr(text, '@'))
        return REFUSE(error, "a rule has no user or password");
    if (strchr(text, ','))
        return REFUSE(error, "give each destination as a rule of its own");

    bool bare_ipv6 = *text != '[' && strchr(text, ':') != strrchr(text, ':');
    if (bare_ipv6 ? rule->scheme != SCHEME_ANY : !authority_split(text, &host, &port))
        return REFUSE(error, "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT");

    rule->first_port = rule->last_port = schemes[rule->scheme].port;
    int r = take_host(host, rule, error);
    return r < 0 || !port ? r : take_ports(port, rule, error);
}

/* As in https://10.0.0.0/8, where a deny rule would cover next to nothing. */
static bool path_resembles_prefix(const Rule *rule) {
    char address[ADDRESS_TEXT_SIZE];
    Network network;
    Error ignored;

    if (rule->name || !rule->path)
        return false;
    AUTO_FREE char *text = text_format("%s/%.*s", address_format(&rule->network.first, address),
                                       (int)strcspn(rule->path + 1, ":/"), rule->path + 1);
    return network_parse(text, &network, &ignored) >= 0;
}

static int check_whole(const Rule *rule, Error *error) {
    if (rule->scheme == SCHEME_TCP && rule_is_partial(rule))
        return REFUSE(error, "tcp:// is not read, so it has no method or path");
    if (rule->scheme == SCHEME_TCP && rule->name && !rule->first_port)
        return REFUSE(error, "tcp:// needs a port");
    if (rule->scheme == SCHEME_ANY && rule->name && rule->first_port)
        return REFUSE(error, "the port does not tell the protocol; begin with https://, http:// "
                             "or tcp://");
    if (rule->scheme == SCHEME_ANY && !rule->name && rule_is_partial(rule))
        return REFUSE(error, "a method or a path at an address needs http:// or https://");
    if (path_resembles_prefix(rule))
        return REFUSE(error, "it could mean a network or a path; write a network without http:// "
                             "or https://, or escape the path's first digit, as in %%38");
    return 0;
}

static char *format(const Rule *rule) {
    const Network *network = &rule->network;
    bool ported =
        rule->first_port != schemes[rule->scheme].port || rule->last_port != rule->first_port;
    bool ipv6 = !rule->name && !address_is_ipv4(&network->first);
    bool bracketed = ipv6 && (ported || rule->scheme != SCHEME_ANY);
    char address[ADDRESS_TEXT_SIZE];
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "%s%s%s%s%s", rule->method, *rule->method ? " " : "",
                  schemes[rule->scheme].prefix,
                  rule->wildcard ? "*."
                  : bracketed    ? "["
                                 : "",
                  rule->name ? rule->name : address_format(&network->first, address));
    if (!rule->name && network->bits < 128)
        buffer_printf(&text, "/%u", network->bits - (ipv6 ? 0 : 96));
    if (bracketed)
        buffer_printf(&text, "]");
    if (ported)
        buffer_printf(&text, ":%u", rule->first_port);
    if (rule->last_port != rule->first_port)
        buffer_printf(&text, "-%u", rule->last_port);
    return text_format("%s%s", buffer_text(&text), rule->path ? rule->path : "");
}

static int parse(const char *text, Rule *rule, Error *error) {
    AUTO_FREE char *copy = must(strdup(text));
    char *cursor = copy + text_bom_size(copy);

    if (strlen(text) > RULE_LENGTH_MAX)
        return REFUSE(error, "it has more than %d bytes", RULE_LENGTH_MAX);
    if (take_method(&cursor, rule, error) < 0 || take_scheme(&cursor, rule, error) < 0)
        return -EINVAL;

    size_t length = authority_length(cursor, rule);
    AUTO_FREE char *authority = must(strndup(cursor, length));
    if (take_authority(authority, rule, error) < 0 || take_path(cursor + length, rule, error) < 0)
        return -EINVAL;
    return check_whole(rule, error);
}

int rule_parse(const char *text, Rule *ret, Error *error) {
    AUTO_RULE Rule rule = {0};

    if (parse(text, &rule, error) < 0)
        return strchr(text, '@') /* it may hold a password */
                   ? REFUSE(error, "a rule is refused: %s", error->message)
                   : REFUSE(error, "the rule \"%.120s\" is refused: %s", text, error->message);
    rule.text = format(&rule);
    *ret = rule;
    rule = (Rule){0};
    return 0;
}

/* Matching */

static bool name_matches(const Rule *rule, const char *name) {
    size_t length = name ? strlen(name) : 0;
    size_t suffix = strlen(rule->name);

    if (!rule->wildcard)
        return name && streq(name, rule->name);
    return length > suffix + 1 && name[length - suffix - 1] == '.' &&
           streq(name + length - suffix, rule->name);
}

static bool port_matches(const Rule *rule, uint16_t port) {
    if (rule->first_port)
        return port >= rule->first_port && port <= rule->last_port;
    return !rule->name || port == 80 || port == 443;
}

static bool scheme_matches(const Rule *rule, const Attempt *attempt) {
    if (rule->scheme == SCHEME_ANY)
        return attempt->port == schemes[attempt->scheme].port;
    return rule->scheme == attempt->scheme;
}

/* A rule for GET+BODY allows a plain GET too. */
static bool method_matches(const Rule *rule, const char *method) {
    return !*rule->method || streq(rule->method, method) ||
           streq(rule->method, request_method(method, false, true));
}

bool rule_allows(const Rule *rule, const Attempt *attempt) {
    if (rule->name ? !name_matches(rule, attempt->name)
                   : attempt->address && !network_contains(&rule->network, attempt->address))
        return false;
    /* An address rule opens no lookup, and one for HTTP is about that address as the Host. */
    if (!rule->name && attempt->name && (!attempt->port || !rule_is_opaque(rule)))
        return false;
    if (!attempt->port)
        return true;
    if (!port_matches(rule, attempt->port))
        return false;
    if (!attempt->method || rule_is_opaque(rule))
        return true;
    return scheme_matches(rule, attempt) && method_matches(rule, attempt->method) &&
           (!rule->path || path_match(rule->path, attempt->target) == PATH_MATCHES);
}

static bool covers_address(const Rule *rule, const Address *address) {
    Address inner = address ? address_unwrap(address) : (Address){0};

    return address &&
           (network_contains(&rule->network, address) || network_contains(&rule->network, &inner));
}

/* Servers answer HEAD by running GET, and some ignore a method's case. */
static bool method_resembles(const Rule *rule, const char *method) {
    const char *sent = wire_method(method);

    return !*rule->method || streq(method, METHOD_UNKNOWN) || streq(rule->method, method) ||
           strcasecmp(rule->method, sent) == 0 ||
           (streq(rule->method, "GET") && strcasecmp(sent, "HEAD") == 0);
}

bool rule_denies(const Rule *rule, const Attempt *attempt) {
    if (rule->name ? !name_matches(rule, attempt->name) : !covers_address(rule, attempt->address))
        return false;
    if (!rule->first_port && !rule_is_partial(rule))
        return true; /* the whole host */
    /* A rule without a port denies its requests on whichever port they are read. */
    bool any_port = !rule->first_port && attempt->method;
    if (!attempt->port || (!any_port && !port_matches(rule, attempt->port)))
        return false;
    return !attempt->method ||
           (method_resembles(rule, attempt->method) &&
            (!rule->path || path_match(rule->path, attempt->target) != PATH_DIFFERS));
}

bool attempt_aim(Attempt *attempt, const char *host, Address *storage) {
    bool literal = address_parse(host, storage);

    attempt->name = literal ? NULL : host;
    attempt->address = literal ? storage : NULL;
    return literal || name_is_normal(host);
}

/* NULL for a path that no pattern matches exactly. */
static char *exact_pattern(const char *target) {
    AUTO_FREE char *path = must(strndup(target, strcspn(target, "?")));
    Error ignored;

    if (*path != '/' || strpbrk(path, "*#" BLANKS) || strlen(path) > RULE_LENGTH_MAX / 2 ||
        path_check_pattern(path, &ignored) < 0)
        return NULL;
    return TAKE(path);
}

int attempt_check_exact(const Attempt *attempt, Error *error) {
    AUTO_FREE char *path = attempt->method ? exact_pattern(attempt->target) : NULL;

    return path || !attempt->method ? 0
                                    : ERROR_SET(error, ERR_DENIED,
                                                "it needs an approval, and its path is too long or "
                                                "too ambiguous for a rule to name");
}

char *attempt_to_rule(const Attempt *attempt) {
    Rule rule = {
        .scheme = attempt->method ? attempt->scheme
                  : attempt->port ? SCHEME_TCP
                                  : SCHEME_ANY,
        .name = (char *)attempt->name,
        .network.bits = 128,
        .first_port = attempt->port,
        .last_port = attempt->port,
    };
    AUTO_FREE char *path = attempt->method ? exact_pattern(attempt->target) : NULL;

    rule.path = path;
    if (!attempt->name)
        rule.network.first = *attempt->address;
    TEXT_COPY(rule.method, attempt->method ? attempt->method : "");
    /* Reading the requests is narrower than passing the bytes. */
    for (Scheme web = SCHEME_HTTP; !attempt->method && attempt->name && web <= SCHEME_HTTPS; web++)
        if (attempt->port == schemes[web].port && attempt->scheme != SCHEME_TCP)
            rule.scheme = web;
    return format(&rule);
}
