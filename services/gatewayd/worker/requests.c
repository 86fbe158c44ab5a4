/* The guest's requests: each is judged by its head, and by any method that it asks for in a field.
 */
#include <strings.h>

#include "services/common/egress/override.h"
#include "services/gatewayd/worker/worker.h"

#define REASON_OVERRIDE "a field such as _method asks for a method that the rules do not allow"

/* The userdata of an exchange that has been allowed, or waits for an approval. */
typedef struct Request {
    Attempt attempt;
    Address literal;
    char host[HOST_SIZE];
    bool http2;
    bool approved; /* it has used up an approval for one use */
    bool credentialed, masked, may_alias_masked;
    unsigned formats;        /* those that the body may be in */
    OverrideScanner scanner; /* has no formats if the method makes no difference */
    Buffer last_bytes;       /* of the body, in which a decoy may have begun */
} Request;

/* Whether a rule denies this kind of request at another name, whose address the host may have. */
static bool is_restricted(const Attempt *attempt) {
    const Rule *rules[ALIAS_RULES_MAX];
    size_t count = attempt->name && attempt->scheme == SCHEME_HTTPS
                       ? 0
                       : regime_alias_rules(&regime, attempt, rules);

    for (size_t i = 0; i < count; i++)
        if (rule_is_partial(rules[i]))
            return true;
    return false;
}

/* The regime does not say whose a binding is, so no other binding makes up for one to a method. */
static bool uses_secret_by_method(const Attempt *attempt) {
    for (size_t i = 0; i < regime.credentials.count; i++)
        if (*regime.credentials.items[i].method &&
            rule_allows(&regime.credentials.items[i], attempt))
            return true;
    return rules_allowing(&regime.guarded, attempt);
}

static bool permits_override(const char *method, void *userdata) {
    const Request *request = userdata;
    Attempt other = request->attempt;

    other.method = method;
    if (streq(method, request->attempt.method))
        return true;
    Verdict verdict = regime_decide(&regime, &other);
    if (verdict.trips && !streq(method, METHOD_UNKNOWN))
        worker_decide(&other, request->host);
    return (verdict.passage != PASSAGE_DENIED && !verdict.once && !verdict.narrows &&
            !uses_secret_by_method(&request->attempt) &&
            is_restricted(&other) <= is_restricted(&request->attempt));
}

static unsigned formats_of(const Exchange *exchange) {
    unsigned formats = fields_get(&exchange->request.fields, "content-type") ? 0 : OVERRIDE_FORM;

    FIELDS_EACH (field, &exchange->request.fields)
        if (strcasecmp(field.name, "content-type") == 0 ||
            strcasecmp(field.name, "content_type") == 0)
            formats |= override_formats(field.value);
    return exchange->has_body ? formats : 0;
}

/* Checks the query, and prepares for the body. */
static bool permits_head(const Exchange *exchange, Request *request) {
    const char *query = strchrnul(exchange->target, '?');
    OverrideScanner scanner = {OVERRIDE_FORM, permits_override, request};

    request->formats = formats_of(exchange);
    if (request->formats && !permits_override(METHOD_UNKNOWN, request))
        request->scanner = (OverrideScanner){request->formats, permits_override, request};
    return !*query || override_scan(&scanner, query + 1, strlen(query + 1));
}

static void refuse(Exchange *exchange, const char *host, uint16_t port, const char *reason) {
    worker_record_refusal("request", host, port, reason);
    exchange_refuse(exchange, 403, "egress denied: %s", reason);
}

static void judge(Exchange *exchange) {
    Request *request = exchange->userdata;
    const Attempt *attempt = &request->attempt;
    const Buffer *body = &exchange->request.body;

    /* Some of the body may have arrived while it was held. */
    if ((!permits_head(exchange, request) ||
         (body->size && request->scanner.formats &&
          !override_scan(&request->scanner, body->data, body->size))) &&
        regime_decide(&regime, attempt).passage != PASSAGE_DENIED) {
        refuse(exchange, request->host, attempt->port, REASON_OVERRIDE);
        return;
    }

    Verdict verdict = worker_decide(attempt, request->host);
    if (verdict.passage == PASSAGE_DENIED) {
        AUTO_FREE char *reason = verdict_explain(&verdict, attempt);
        if (verdict.passing)
            fields_add(&exchange->response.fields, "Retry-After", "1");
        exchange_refuse(exchange, verdict.passing ? 429 : 403, "egress denied: %s", reason);
        return;
    }
    request->credentialed = verdict.credentialed;
    request->masked = verdict.masked;
    request->may_alias_masked = regime_may_alias_masked(&regime, attempt);
    exchange_forward(exchange,
                     servers_find(&(Route){request->host, attempt->port,
                                           attempt->scheme == SCHEME_HTTPS, request->http2,
                                           verdict.masked, .restricted = is_restricted(attempt)}));
}

/* One that has closed its side has most likely given up, and will try again. */
static bool has_client(void *userdata) {
    const Exchange *exchange = userdata;

    return exchange->client && !exchange->broken && !exchange->half_closed;
}

static void hold_and_judge(void *userdata) {
    Exchange *exchange = userdata;
    Request *request = exchange->userdata;
    Error error;

    int r = hold_for_approval(&request->attempt, request->host, has_client, exchange, &error);
    request->approved = r > 0;
    if (r >= 0)
        r = hold_for_marks(&request->attempt, &error);
    if (r < 0)
        refuse(exchange, request->host, request->attempt.port, error.message);
    else
        judge(exchange);
}

void request_judge(Exchange *exchange, const Party *party, bool secure) {
    if (regime.has_tripwires)
        decoys_check_head(exchange, party->host);
    if (!authority_agrees(exchange->authority, party->host, party->port)) {
        AUTO_FREE char *reason = text_format("the request is for %.200s, on a connection to %s",
                                             exchange->authority, party->host);
        refuse(exchange, party->host, party->port, reason);
        return;
    }

    Request *request = exchange->userdata = NEW(Request);
    Attempt *attempt = &request->attempt;
    *attempt = (Attempt){.port = party->port,
                         .scheme = secure ? SCHEME_HTTPS : SCHEME_HTTP,
                         .method = exchange_rule_method(exchange),
                         .target = exchange->target};
    TEXT_COPY(request->host, party->host);
    request->http2 = link_is_http2(party->link);
    attempt_aim(attempt, request->host, &request->literal);

    bool may_ask =
        ruleset_asks(&regime.own) || ruleset_asks(&regime.within) || ruleset_asks(&regime.project);
    Verdict verdict =
        may_ask || regime.markings.count > 0 ? regime_decide(&regime, attempt) : (Verdict){0};
    if (verdict.asks)
        worker_decide(attempt, request->host);
    if (verdict.asks || verdict.once || verdict.narrows)
        task_start(hold_and_judge, exchange);
    else
        judge(exchange);
}

int request_judge_body(Exchange *exchange, const char *data, size_t size, Error *error) {
    Request *request = exchange->userdata;

    if (!request->scanner.formats || override_scan(&request->scanner, data, size))
        return 0;
    worker_record_refusal("request", request->host, request->attempt.port, REASON_OVERRIDE);
    return ERROR_SET(error, ERR_DENIED, REASON_OVERRIDE);
}

void request_watch_body(Exchange *exchange, const char *data, size_t size) {
    const Fields *trailers = &exchange->request.trailers;
    Request *request = exchange->userdata;

    if (request)
        decoys_check_stream(&request->last_bytes, size ? data : trailers->data,
                            size ? size : trailers->size, request->host);
}

bool request_may_be_masked(const Exchange *exchange) {
    const Request *request = exchange->userdata;

    return request->masked || request->may_alias_masked;
}

bool request_is_forbidden(const Exchange *exchange, void *userdata) {
    Request *request = exchange->userdata;
    Verdict verdict = regime_decide(&regime, &request->attempt);
    bool unscanned = !exchange->request.ended && request->formats && !request->scanner.formats;

    if (verdict.narrows && !exchange->undecided)
        return true;
    /* One that is held is judged when that ends. */
    if (exchange->undecided || (verdict.asks && request->approved && !request->credentialed))
        return false;
    if (verdict.asks && request->approved)
        return !rules_allowing(&regime.credentials, &request->attempt);
    return verdict.passage == PASSAGE_DENIED || (request->credentialed && !verdict.credentialed) ||
           (verdict.masked && !request->masked) ||
           (unscanned && !permits_override(METHOD_UNKNOWN, request));
}

void request_ended(Exchange *exchange) {
    Request *request = exchange->userdata;

    if (request)
        buffer_done(&request->last_bytes);
    free(request);
}
