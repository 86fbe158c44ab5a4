/* One egress rule, in the grammar of docs/egress.md, and what it matches. */
#pragma once

#include "services/common/egress/host.h"

#define RULE_LENGTH_MAX 1024
#define METHOD_SIZE 24

/* Methods that only rules and attempts have. No request can claim one. */
#define METHOD_WEBSOCKET "WS"
#define METHOD_BODY_SUFFIX "+BODY" /* after a method that only reads */
#define METHOD_UNKNOWN "*"         /* of an attempt that might have any */

typedef enum Scheme {
    SCHEME_ANY, /* a rule that names none; an attempt that is not a request */
    SCHEME_HTTP,
    SCHEME_HTTPS,
    SCHEME_TCP,
} Scheme;

typedef struct Rule {
    char *text; /* in its normal spelling */
    char method[METHOD_SIZE];
    Scheme scheme;
    char *name; /* NULL for an address rule */
    bool wildcard;
    Network network;
    uint16_t first_port, last_port; /* 0 if neither the rule nor its scheme gives one */
    char *path;                     /* NULL for any */
} Rule;

/* What a sandbox tries: a lookup (no port), a connection (no method) or a request. */
typedef struct Attempt {
    const char *name;       /* normal; NULL if the guest used an address */
    const Address *address; /* NULL until a name has been resolved */
    uint16_t port;
    Scheme scheme;
    const char *method, *target;
} Attempt;

/* A request's method as rules see it, which tells a WebSocket or an upload from a read. */
const char *request_method(const char *method, bool websocket, bool has_body);

int rule_parse(const char *text, Rule *ret, Error *error);
void rule_done(Rule *rule);
#define AUTO_RULE CLEANUP(rule_done)

/* Whether the rule lets bytes pass unread. */
bool rule_is_opaque(const Rule *rule);
/* Whether it concerns only some requests, by their method or path. */
bool rule_is_partial(const Rule *rule);

/* As an allow rule: doubt about a path is no match. An address rule matches a name that is not
 * resolved yet, so whoever resolves it must ask again. */
bool rule_allows(const Rule *rule, const Attempt *attempt);
/* As a deny rule: doubt is a match. A partial rule matches the connections that its requests would
 * travel on. */
bool rule_denies(const Rule *rule, const Attempt *attempt);

/* The host is a normal name or an address, which is then stored. False if it is neither. */
bool attempt_aim(Attempt *attempt, const char *host, Address *storage);
/* The narrowest rule that allows the attempt, allocated. With SCHEME_TCP it is one that lets the
 * connection pass unread. */
char *attempt_to_rule(const Attempt *attempt);
/* Fails if that rule would cover other paths too, so that nobody can approve just this attempt. */
int attempt_check_exact(const Attempt *attempt, Error *error);
