/* Decides whether a request gets its secrets, and records that before it says so. Nothing is
 * decided ahead, so a rotation, a revocation or an expiry applies from the next request.
 * Where an attached secret can no longer be masked, no request passes. */
#include <inttypes.h>

#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/restore.h"
#include "services/credd/approvals.h"
#include "services/credd/ledger.h"
#include "services/credd/rates.h"
#include "services/credd/use.h"

#define OUT_OF_RECORDS                                                                             \
    "the sandbox has used up the audit records that audit.records allows it for now"
#define REFUSE(error, ...) ERROR_SET(error, ERR_DENIED, __VA_ARGS__)

/* Takes the reason. */
static json_object *refuse(const Use *use, const Secret *secret, uint64_t wait, char *reason) {
    AUTO_FREE char *owned = reason;

    use_add_refusal(use, secret, reason);
    return JSON_PACK({"reason", json_str(reason)},
                     {"retry_after", wait ? json_int((int64_t)((wait + SEC - 1) / SEC)) : NULL});
}

static Secret *source_of(const Use *use, Secret *attached) {
    return secret_source(&use->petition->holder->scope, attached);
}

/* Of two secrets for one header, the one that was attached first is used. */
static void find_matches(Use *use) {
    Secret *const *secrets = use->petition->holder->secrets;

    for (size_t i = 0; i < SECRETS_ATTACHED_MAX; i++) {
        const Binding *binding = secrets[i] && !secrets[i]->logs_in
                                     ? bindings_match(&secrets[i]->bindings, &use->attempt)
                                     : NULL;
        for (size_t j = 0; binding && j < use->count; j++)
            if (strcasecmp(use->matches[j].binding->header, binding->header) == 0)
                binding = NULL;
        if (binding &&
            !pins_reserved_before(&use->petition->holder->pins, i, &use->attempt, binding->header))
            use->matches[use->count++] = (Match){source_of(use, secrets[i]), secrets[i], binding};
    }
}

static Rate secret_rate(const Secret *secret) {
    return (Rate){secret->rate_name, secret->rate};
}

static Rate sandbox_rate(const Holder *holder) {
    uint64_t limit = this_daemon.settings.secrets_sandbox_rate;

    return (Rate){holder->owner,
                  holder->rate && (!limit || holder->rate < limit) ? holder->rate : limit};
}

int use_check_secret(const Holder *holder, const Secret *secret, uint64_t *ret_wait, Error *error) {
    const Rate rate = sandbox_rate(holder);

    if (json_member(secret->entry, "held"))
        return REFUSE(error, "the secret %s " IS_HELD, secret->name);
    /* The gateway may not have been told yet that it is marked. A trial has no guest to show to. */
    const char *profile = json_string(secret->entry, "narrow");
    if (*profile && streq(holder->owner, holder->scope.sandbox) &&
        !regime_has_mark(&holder->regime, profile))
        return REFUSE(error,
                      "the secret %s is only for a sandbox that has been narrowed to the profile "
                      "%s; try again",
                      secret->name, profile);
    if (secret->expires && secret->expires <= time_now())
        return REFUSE(error, "the secret %s has expired", secret->name);
    if ((*ret_wait = rate_wait(secret_rate(secret))))
        return REFUSE(error, "the secret %s may be used %" PRIu64 " times a minute", secret->name,
                      secret->rate);
    if ((*ret_wait = rate_wait(rate)))
        return REFUSE(error, "the sandbox may use secrets %" PRIu64 " times a minute",
                      rate.per_minute);
    if ((*ret_wait = holder_wait_for_records(holder)))
        return REFUSE(error, OUT_OF_RECORDS);
    return 0;
}

void use_take(const Use *use, const char *name, json_object *detail) {
    AUTO_JSON json_object *owned = detail;

    if (use->count > 0)
        rate_take(sandbox_rate(use->petition->holder));
    for (size_t i = 0; i < use->count; i++) {
        json_object *record = use_record(use, "use", use->matches[i].secret);
        rate_take(secret_rate(use->matches[i].secret));
        if (detail)
            json_object_object_add(record, name, json_object_get(detail));
        record_add_text(record, "result", "ok");
        ledger_add(record);
    }
}

static bool asks_for_token(const Secret *secret, const Attempt *attempt) {
    for (size_t i = 0; i < secret->issuers.count; i++)
        if (rule_denies(&secret->issuers.items[i], attempt))
            return true;
    return false;
}

static json_object *refuse_stale_rule(const Use *use, const Secret *rule) {
    return refuse(
        use, rule, 0,
        text_format("the secret %s is no longer this rule's; set the rule again", rule->source));
}

/* The refusal, if the host may have kept a value that has been removed or is no longer its own. */
static json_object *check_lost_at(const Use *use, const Attempt *host) {
    const Holder *holder = use->petition->holder;

    for (size_t i = 0; i < holder->pins.count; i++) {
        Secret *attached = holder->secrets[i];
        if (!rules_cover_host(&holder->history.hosts[i], host))
            continue;

        const Secret *source = attached ? source_of(use, attached) : NULL;
        if (attached && !source)
            return refuse_stale_rule(use, attached);
        if (!source || !secret_may_reach_host(attached, host) ||
            !secret_may_reach_host(source, host))
            return refuse(
                use, source, 0,
                text_format("the secret %s %s, so the host's answers cannot be masked; "
                            "detach it, or set the header rules again",
                            holder->pins.items[i].name,
                            source ? "is not bound to this host any more" : "has been removed"));
    }
    return NULL;
}

static json_object *check_lost(const Use *use) {
    json_object *refusal = NULL;
    Attempt attempt = {0};
    Address literal;

    json_object_object_foreach (use->petition->masked_hosts, host, listed) {
        if (listed && !refusal && attempt_aim(&attempt, host, &literal))
            refusal = check_lost_at(use, &attempt);
    }
    return refusal;
}

/* The refusal, or NULL. */
static json_object *check(const Use *use) {
    const Holder *holder = use->petition->holder;
    Verdict verdict = regime_decide(&holder->regime, &use->attempt);
    uint64_t wait = 0;
    Error error;

    if (use->count == 0 && verdict.passage != PASSAGE_DENIED && !verdict.credentialed)
        return NULL;
    if (after_prefix(use->attempt.method, "TRACE"))
        return refuse(use, NULL, 0, text_format("TRACE would echo the secret"));
    if (use->count == 0 || !verdict.credentialed)
        return refuse(use, NULL, 0, text_format("no attached secret is bound to this request"));
    for (size_t i = 0; i < use->count; i++) {
        const Secret *secret = use->matches[i].secret;
        if (!secret)
            return refuse_stale_rule(use, use->matches[i].attached);
        /* Referring to a secret never takes it past its own bindings. In another header, or with
         * other text around it, a server might store it or echo it in a form that is not masked. */
        if (secret != use->matches[i].attached && secret->bindings.count > 0 &&
            !bindings_permit(&secret->bindings, &use->attempt, use->matches[i].binding))
            return refuse(
                use, secret, 0,
                text_format("the secret %s is not bound to this request and header", secret->name));
        if (asks_for_token(secret, &use->attempt))
            return refuse(use, secret, 0,
                          text_format("that would give the guest a token of its own, so the secret "
                                      "%s is not used for it",
                                      secret->name));
        if (json_member(use->matches[i].attached->entry, "held"))
            return refuse(use, secret, 0, text_format("the secret %s " IS_HELD, secret->name));
        if (use_check_secret(holder, secret, &wait, &error) < 0)
            return refuse(use, secret, wait, text_format("%s", error.message));
    }
    return NULL;
}

/* A header rule has a binding of its own, beside those of the secret that it refers to. */
static bool match_asks(const Use *use, const Match *match) {
    const Bindings *bindings = &match->secret->bindings;

    for (const Binding *own = bindings->items; own < bindings->items + bindings->count; own++)
        if (binding_asks_request(own, &use->attempt) && rules_allowing(&own->rules, &use->attempt))
            return true;
    return binding_asks_request(match->binding, &use->attempt);
}

/* The refusal or the wait, or NULL. */
static json_object *check_approvals(const Use *use) {
    Error error;

    for (const Match *match = use->matches; match < use->matches + use->count; match++) {
        int r = match_asks(use, match) ? approval_check(use, match->secret, NULL, &error) : 0;
        if (r == -EINPROGRESS)
            return JSON_PACK({"held", json_str(error.message)});
        if (r < 0)
            return refuse(use, match->secret, 0, text_format("%s", error.message));
    }
    return NULL;
}

static json_object *decide(Use *use, json_object *values, Error *error) {
    json_object *ids = NULL;

    find_matches(use);
    json_object *refusal = check_lost(use);
    refusal = refusal ? refusal : check(use);
    refusal = refusal ? refusal : check_approvals(use);
    if (refusal)
        return refusal;

    int r = values_provide(use, values, &ids, error);
    if (r == -EAGAIN)
        return json_empty();
    if (r < 0) {
        use_add_refusal(use, use->matches[0].secret, error->message);
        return JSON_PACK({"failure", json_str(error->message)});
    }
    for (const Match *match = use->matches; match < use->matches + use->count; match++)
        if (match_asks(use, match))
            approval_spend(use, match->secret, NULL);
    use_take(use, NULL, NULL);
    return ids;
}

/* Its requests are judged and counted one by one, like any others. */
int permits_certificate(Petition *petition, uint16_t port, json_object *order, Error *error) {
    Use use = {petition, {.port = port, .scheme = SCHEME_HTTPS, .method = "GET", .target = "/"}};
    AUTO_LOCKED Locked value = {0};
    Match *match = NULL;
    Address literal;

    attempt_aim(&use.attempt, petition->host, &literal);
    find_matches(&use);
    for (size_t i = 0; i < use.count; i++)
        if (streq(use.matches[i].binding->header, PLACE_CERTIFICATE))
            match = &use.matches[i];
    /* Each request will be refused, with the reason. */
    if (!match || json_member(match->secret->entry, "held") ||
        (match->secret->expires && match->secret->expires <= time_now()))
        return 0;
    if (holder_wait_for_records(petition->holder))
        return ERROR_SET(error, ERR_UNAVAILABLE, OUT_OF_RECORDS);
    int r = match_find_token(petition, match, error);
    if (r < 0)
        return r;

    json_object *record = use_record(&(Use){petition, {.port = port}}, "use", match->secret);
    record_add_text(record, "result", "ok");
    ledger_add(record);
    if (ledger_commit(error) < 0 || match_reveal(petition->holder, match, &value, error) < 0)
        return -EIO;
    AUTO_FREE char *id = match_id(match);
    json_object_object_add(order, "certificate", json_str(value.data));
    json_object_object_add(order, "certificate_id", json_str(id));
    return 0;
}

static json_object *item_at(json_object *request, size_t index) {
    return json_object_is_type(request, json_type_array) ? json_object_array_get_idx(request, index)
                                                         : NULL;
}

static const char *text_at(json_object *request, size_t index) {
    json_object *item = item_at(request, index);

    return json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
}

static uint16_t port_of(json_object *request) {
    return (uint16_t)json_object_get_int(item_at(request, 2));
}

int permits_decide(Petition *petition, json_object *requests, json_object **ret, Error *error) {
    AUTO_JSON json_object *permits = json_array();
    AUTO_JSON json_object *values = json_empty();
    Address literal;

    /* Without a port, a rule would match any request to its host. */
    for (size_t i = 0; i < json_object_array_length(requests); i++)
        if (port_of(json_object_array_get_idx(requests, i)) == 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a request has no port");
    holder_refresh(petition->holder);
    if (json_object_array_length(requests) == 0)
        values_provide_masks(&(Use){petition}, values, error);
    for (size_t i = 0; i < json_object_array_length(requests); i++) {
        json_object *request = json_object_array_get_idx(requests, i);
        Use use = {
            petition,
            {.port = port_of(request),
             .scheme = json_object_get_boolean(item_at(request, 3)) ? SCHEME_HTTPS : SCHEME_HTTP,
             .method = text_at(request, 0),
             .target = text_at(request, 1)}};
        attempt_aim(&use.attempt, petition->host, &literal);
        json_object_array_add(permits, decide(&use, values, error));
    }
    if (ledger_commit(error) < 0)
        return -EIO;

    json_object_object_foreach (values, id, value) {
        json_object_object_add(petition->given, id, json_boolean(value != NULL));
    }
    *ret = JSON_PACK({"permits", TAKE(permits)}, {"values", TAKE(values)});
    return 0;
}
