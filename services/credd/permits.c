/* Decides whether a request gets its secrets, and records that before it says so. Nothing is
 * decided ahead, so a rotation, a revocation or an expiry applies from the next request.
 *
 * Before any request goes to a host, its worker also gets the other secrets that are bound there,
 * to mask them: a server may show what it has kept in answer to any request. That is recorded too.
 * They include detached ones. Where an attached one can no longer be masked, no request passes. */
#include <inttypes.h>

#include "services/common/allowance.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/restore.h"
#include "services/credd/holder.h"
#include "services/credd/kinds.h"
#include "services/credd/ledger.h"
#include "services/credd/rates.h"

#define MINUTE (60 * SEC)
/* Further ones are counted, and recorded as one. */
#define REFUSALS_PER_SECOND 20
#define RECORDED_TEXT_MAX 300
/* What a reply may hold of new values. A request that needs more asks again. */
#define VALUES_BYTES (8 * KIB)
#define OUT_OF_RECORDS                                                                             \
    "the sandbox has used up the audit records that audit.records allows it for now"

typedef struct Match {
    Secret *secret;         /* whose value it is; NULL if the attached one refers to none */
    const Secret *attached; /* whose binding it is */
    const Binding *binding;
} Match;

typedef struct Use {
    const Petition *petition;
    Attempt attempt;
    Match matches[SECRETS_ATTACHED_MAX];
    size_t count;
} Use;

/* Records */

static void add_text(json_object *record, const char *name, const char *text) {
    char copy[RECORDED_TEXT_MAX + 1];

    text_copy_for_record(copy, sizeof(copy), text);
    json_object_object_add(record, name, json_str(copy));
}

static json_object *record_of(const Use *use, const char *event, const Secret *secret) {
    json_object *record = scope_record(&use->petition->holder->scope, event, NULL);

    if (secret) {
        add_text(record, "secret", secret->name);
        add_text(record, "scope", secret->scope);
        add_text(record, "version", secret->version);
    }
    add_text(record, "host", use->petition->host);
    if (use->attempt.method) {
        json_object_object_add(record, "port", json_int(use->attempt.port));
        add_text(record, "method", use->attempt.method);
        add_text(record, "path", use->attempt.target);
    }
    return record;
}

static uint64_t wait_for_allowance(const Holder *holder) {
    const Scope *scope = &holder->scope;

    return allowance_wait(&(Payer){scope->organisation, scope->project, scope->sandbox},
                          time_now());
}

void permits_end(Holder *holder) {
    Error ignored;

    loop_cancel(&holder->refusal_timer);
    if (holder->unrecorded_refusals == 0)
        return;
    json_object *record = scope_record(&holder->scope, "refusal", NULL);
    add_text(record, "result", "refused");
    add_text(record, "reason", "too many refusals to record one by one");
    json_object_object_add(record, "count", json_int(holder->unrecorded_refusals));
    holder->unrecorded_refusals = 0;
    ledger_add(record);
    ledger_commit(&ignored);
}

static int on_refusal_timer(sd_event_source *source, uint64_t now, void *holder) {
    permits_end(holder);
    return 0;
}

/* Returns whether it has a record of its own, and is not only counted. */
static bool add_refusal(const Use *use, const Secret *secret, const char *reason) {
    Holder *holder = use->petition->holder;
    uint64_t wait = wait_for_allowance(holder);

    if (wait || bucket_take(&holder->refusals, REFUSALS_PER_SECOND, SEC, loop_now())) {
        if (holder->unrecorded_refusals++ == 0)
            loop_timer(&holder->refusal_timer, wait ? MINUTE : SEC, on_refusal_timer, holder);
        return false;
    }
    json_object *record = record_of(use, "refusal", secret);
    add_text(record, "result", "refused");
    add_text(record, "reason", reason);
    ledger_add(record);
    return true;
}

bool permits_record_refusal(Holder *holder, const char *host, const char *reason) {
    bool added = add_refusal(&(Use){&(Petition){holder, host}}, NULL, reason);

    return ledger_commit(&(Error){0}) >= 0 && added;
}

/* Deciding */

/* Takes the reason. */
static json_object *refuse(const Use *use, const Secret *secret, uint64_t wait, char *reason) {
    AUTO_FREE char *owned = reason;

    add_refusal(use, secret, reason);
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
        const Binding *binding =
            secrets[i] ? bindings_match(&secrets[i]->bindings, &use->attempt) : NULL;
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

    return (Rate){holder->scope.sandbox,
                  holder->rate && (!limit || holder->rate < limit) ? holder->rate : limit};
}

static bool covers_host(const Rules *rules, const Attempt *attempt) {
    return rules_allowing(rules, &(Attempt){attempt->name, attempt->address});
}

/* Referring to a secret does not bring it to a host that its own bindings lack. */
static bool may_reach_host(const Secret *secret, const Attempt *attempt) {
    for (size_t i = 0; i < secret->bindings.count; i++)
        if (covers_host(&secret->bindings.items[i].rules, attempt))
            return true;
    return secret->bindings.count == 0;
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
        if (!covers_host(&holder->history.hosts[i], host))
            continue;

        const Secret *source = attached ? source_of(use, attached) : NULL;
        if (attached && !source)
            return refuse_stale_rule(use, attached);
        if (!source || !may_reach_host(attached, host) || !may_reach_host(source, host))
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
    const Rate rate = sandbox_rate(holder);
    uint64_t wait = 0;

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
        if (json_member(secret->entry, "held") ||
            json_member(use->matches[i].attached->entry, "held"))
            return refuse(use, secret, 0, text_format("the secret %s " IS_HELD, secret->name));
        if (secret->expires && secret->expires <= time_now())
            return refuse(use, secret, 0, text_format("the secret %s has expired", secret->name));
        if ((wait = rate_wait(secret_rate(secret))))
            return refuse(use, secret, wait,
                          text_format("the secret %s may be used %" PRIu64 " times a minute",
                                      secret->name, secret->rate));
    }
    if ((wait = rate_wait(rate)))
        return refuse(
            use, use->matches[0].secret, wait,
            text_format("the sandbox may use secrets %" PRIu64 " times a minute", rate.per_minute));
    if ((wait = wait_for_allowance(holder)))
        return refuse(use, use->matches[0].secret, wait, text_format(OUT_OF_RECORDS));
    return NULL;
}

/* It is allocated. */
static char *id_of(const Match *match) {
    return text_format("%s/%s/%td", match->secret->version, match->attached->version,
                       match->binding - match->attached->bindings.items);
}

/* Returns the id by which the worker knows that value, or NULL if the reply has no room for it. */
static json_object *provide(const Petition *petition, const Match *match, json_object *values,
                            Error *error) {
    AUTO_FREE char *id = id_of(match);
    AUTO_LOCKED Locked value = {0};

    if (json_member(petition->given, id) || json_member(values, id))
        return json_str(id);
    if (strlen(json_text(values)) > VALUES_BYTES || secret_reveal(match->secret, &value, error) < 0)
        return NULL;
    json_object *rendered = kind_render(match->secret->entry, match->binding, value.data);
    if (match->secret->unmasked)
        json_object_object_add(rendered, "masks", json_array());
    json_object_object_add(values, id, rendered);
    return json_str(id);
}

static bool is_matched(const Use *use, const Binding *binding) {
    for (size_t i = 0; i < use->count; i++)
        if (use->matches[i].binding == binding)
            return true;
    return false;
}

static void add_masking(const Use *use, const Secret *secret) {
    json_object *record = record_of(&(Use){use->petition}, "mask", secret);

    add_text(record, "result", "ok");
    ledger_add(record);
}

/* Provides the host's secrets that the request does not get. Returns false if one is missing. */
static bool provide_masks_of(const Use *use, const Attempt *host, json_object *values,
                             Error *error) {
    const Holder *holder = use->petition->holder;

    for (size_t i = 0; i < SECRETS_ATTACHED_MAX + holder->history.other_count; i++) {
        Secret *attached = i < SECRETS_ATTACHED_MAX
                               ? holder->secrets[i]
                               : holder->history.others[i - SECRETS_ATTACHED_MAX];
        for (size_t b = 0; attached && b < attached->bindings.count; b++) {
            const Binding *binding = &attached->bindings.items[b];
            if (is_matched(use, binding) || !covers_host(&binding->rules, host))
                continue;
            Secret *secret = source_of(use, attached);
            if (!secret || secret->unmasked || !may_reach_host(secret, host))
                continue;

            int before = json_object_object_length(values);
            AUTO_JSON json_object *id =
                provide(use->petition, &(Match){secret, attached, binding}, values, error);
            if (!id)
                return false;
            if (json_object_object_length(values) > before)
                add_masking(use, secret);
        }
    }
    return true;
}

static bool provide_masks(const Use *use, json_object *values, Error *error) {
    Attempt attempt = {0};
    Address literal;

    json_object_object_foreach (use->petition->masked_hosts, host, listed) {
        if (listed && attempt_aim(&attempt, host, &literal) &&
            !provide_masks_of(use, &attempt, values, error))
            return false;
    }
    return true;
}

/* The values that the reply has by then go to the worker, though the request does not go ahead. */
static json_object *put_off(const Use *use, size_t provided, const Secret *secret,
                            const Error *error) {
    for (size_t i = 0; i < provided; i++)
        add_masking(use, use->matches[i].secret);
    return error->code ? refuse(use, secret, 0, text_format("%s", error->message)) : json_empty();
}

static json_object *decide(Use *use, json_object *values, Error *error) {
    Holder *holder = use->petition->holder;
    AUTO_JSON json_object *ids = json_array();

    find_matches(use);
    json_object *refusal = check_lost(use);
    refusal = refusal ? refusal : check(use);
    if (refusal)
        return refusal;
    if (!provide_masks(use, values, error))
        return put_off(use, 0, NULL, error);
    for (size_t i = 0; i < use->count; i++) {
        json_object *id = provide(use->petition, &use->matches[i], values, error);
        if (!id)
            return put_off(use, i, use->matches[i].secret, error);
        json_object_array_add(ids, id);
    }

    if (use->count > 0)
        rate_take(sandbox_rate(holder));
    for (size_t i = 0; i < use->count; i++) {
        Secret *secret = use->matches[i].secret;
        json_object *record = record_of(use, "use", secret);
        rate_take(secret_rate(secret));
        add_text(record, "result", "ok");
        ledger_add(record);
    }
    return TAKE(ids);
}

/* Its requests are judged and counted one by one, like any others. */
int permits_certificate(const Petition *petition, uint16_t port, json_object *order, Error *error) {
    Use use = {petition, {.port = port, .scheme = SCHEME_HTTPS, .method = "GET", .target = "/"}};
    AUTO_LOCKED Locked value = {0};
    const Match *match = NULL;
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
    if (wait_for_allowance(petition->holder))
        return ERROR_SET(error, ERR_UNAVAILABLE, OUT_OF_RECORDS);

    json_object *record = record_of(&(Use){petition}, "use", match->secret);
    json_object_object_add(record, "port", json_int(port));
    add_text(record, "result", "ok");
    ledger_add(record);
    if (ledger_commit(error) < 0 || secret_reveal(match->secret, &value, error) < 0)
        return -EIO;
    AUTO_FREE char *id = id_of(match);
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

int permits_decide(const Petition *petition, json_object *requests, json_object **ret,
                   Error *error) {
    AUTO_JSON json_object *permits = json_array();
    AUTO_JSON json_object *values = json_empty();
    Address literal;

    /* Without a port, a rule would match any request to its host. */
    for (size_t i = 0; i < json_object_array_length(requests); i++)
        if (port_of(json_object_array_get_idx(requests, i)) == 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a request has no port");
    holder_refresh(petition->holder);
    if (json_object_array_length(requests) == 0) {
        error->code = ERR_NONE;
        provide_masks(&(Use){petition}, values, error);
    }
    for (size_t i = 0; i < json_object_array_length(requests); i++) {
        json_object *request = json_object_array_get_idx(requests, i);
        Use use = {
            petition,
            {.port = port_of(request),
             .scheme = json_object_get_boolean(item_at(request, 3)) ? SCHEME_HTTPS : SCHEME_HTTP,
             .method = text_at(request, 0),
             .target = text_at(request, 1)}};
        attempt_aim(&use.attempt, petition->host, &literal);
        error->code = ERR_NONE;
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
