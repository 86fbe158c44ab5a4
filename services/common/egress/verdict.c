/* The decision that a sandbox's policies lead to. */
#include "services/common/egress/ruleset.h"

/* A name's own rules come before those about its address, so that the way in which a connection
 * is handled is known before the name is resolved. */
static const Rule *best_allowing(const Rules *rules, const Attempt *attempt, bool *named) {
    Attempt connection = {attempt->name, attempt->address, attempt->port};
    const Rule *by_name = NULL;
    const Rule *by_address = NULL;

    for (size_t i = 0; i < rules->count; i++) {
        const Rule *rule = &rules->items[i];
        const Rule **best = rule->name ? &by_name : &by_address;

        if (!rule_allows(rule, &connection))
            continue;
        *named |= rule->name != NULL;
        if ((!*best || rule_is_opaque(rule)) && rule_allows(rule, attempt))
            *best = rule;
    }
    return *named ? by_name : by_address;
}

/* A rule that denies all of the attempt, or else one that denies some of its requests. */
static const Rule *worst_denying(const Rules *rules, const Attempt *attempt) {
    const Rule *partial = NULL;

    for (size_t i = 0; i < rules->count; i++) {
        const Rule *rule = &rules->items[i];

        if (!rule_denies(rule, attempt))
            continue;
        if (attempt->method || !rule_is_partial(rule))
            return rule;
        partial = rule;
    }
    return partial;
}

static bool has_address_rule(const Rules *rules) {
    for (size_t i = 0; rules->items && i < rules->count; i++)
        if (!rules->items[i].name)
            return true;
    return false;
}

/* A rule about an address is only a guess for a name's requests, so it excuses none of them. */
static bool excuses(const Rule *allowing, const Rule *denying, const Attempt *attempt) {
    return allowing && (allowing->name || !attempt->name || !rule_is_partial(denying));
}

/* The rule by which credd logs in on the connection, if any. It names the very host. */
static const Rule *find_login(const Regime *regime, const Attempt *attempt) {
    const Attempt host = {attempt->name, attempt->name ? NULL : attempt->address, attempt->port};

    for (size_t i = 0; !attempt->method && i < regime->logins.count; i++) {
        const Rule *rule = &regime->logins.items[i];
        if (!rule->name == !attempt->name && rule_allows(rule, &host))
            return rule;
    }
    return NULL;
}

/* As if nothing were asked. The ruleset is a ceiling, which no secret widens, or else one of the
 * regime's policies. */
static Verdict decide_unasked(const Regime *regime, const Ruleset *ruleset,
                              const Attempt *attempt) {
    bool is_ceiling = ruleset != &regime->own && ruleset != &regime->within;
    const Rules *credentials = is_ceiling ? &(Rules){0} : &regime->credentials;
    const Rule *login = is_ceiling ? NULL : find_login(regime, attempt);
    Attempt connection = {attempt->name, attempt->address, attempt->port};
    bool named = attempt->name && rules_allowing(credentials, &connection);
    const Rule *granted = rules_allowing(credentials, attempt);
    const Rule *allowing = best_allowing(&ruleset->allow, attempt, &named);
    const Rule *denying = worst_denying(&ruleset->deny, attempt);

    if (denying && ruleset->allow_wins && excuses(allowing, denying, attempt))
        denying = NULL;
    /* A partial rule about an address cannot be applied to a name's requests, which are judged
     * before it is resolved. */
    if (denying &&
        (attempt->method || !rule_is_partial(denying) || (attempt->name && !denying->name)))
        return (Verdict){PASSAGE_DENIED, denying->text, "a deny rule matches"};
    if (login)
        return (Verdict){PASSAGE_INSPECTED, login->text, REASON_SECRET, .brokered = attempt->port};
    /* The port serves two protocols. The gateway's worker reads HTTP and TLS there all the same. */
    if (granted && !attempt->method && !denying && allowing && allowing->scheme == SCHEME_TCP)
        return (Verdict){PASSAGE_OPAQUE, allowing->text, "an allow rule matches"};
    if (granted)
        return (Verdict){PASSAGE_INSPECTED, granted->text, REASON_SECRET, .credentialed = true};
    if (allowing)
        return (Verdict){rule_is_opaque(allowing) && !denying ? PASSAGE_OPAQUE : PASSAGE_INSPECTED,
                         allowing->text, "an allow rule matches"};
    /* A connection that a rule may have excused from a denied address carries only that rule's
     * requests. */
    if (!ruleset->internet || (ruleset->allow_wins && named && has_address_rule(&ruleset->deny)))
        return (Verdict){PASSAGE_DENIED, NULL, REASON_NO_RULE, .wants_rule = true};
    /* Unread, a connection to any host could ask for a denied name in its SNI or Host. */
    return (Verdict){denying || ruleset->denies_names ? PASSAGE_INSPECTED : PASSAGE_OPAQUE, NULL,
                     "the internet is allowed", .screened = ruleset->denies_names};
}

/* Approvals */

/* An approval for an address says nothing of the names that may lead there. */
static const Rule *find_approval(const Rules *approvals, const Attempt *attempt) {
    const Rule *rule = best_allowing(approvals, attempt, &(bool){false});

    return rule && !rule->name == !attempt->name ? rule : NULL;
}

/* Takes the verdict that the ruleset would give without asking. */
static Verdict apply_approvals(const Regime *regime, const Ruleset *ruleset, const Attempt *attempt,
                               const Rule *asking, Verdict unasked) {
    const Rule *standing = find_approval(&regime->approved, attempt);
    const Rule *approved = standing ? standing : find_approval(&regime->once, attempt);
    bool must_read = worst_denying(&ruleset->deny, attempt) || (asking && rule_is_partial(asking));
    bool unread = (asking && rule_is_opaque(asking)) || unasked.brokered;
    Verdict verdict = {PASSAGE_DENIED, asking ? asking->text : ASK_REST, REASON_ASK, .asks = true};

    if (approved && (unasked.credentialed || unasked.brokered))
        verdict = unasked;
    else if (approved)
        verdict =
            (Verdict){rule_is_opaque(approved) && !must_read ? PASSAGE_OPAQUE : PASSAGE_INSPECTED,
                      approved->text, "it has been approved"};
    verdict.once = approved && !standing;
    verdict.must_ask_unread = unread && !must_read;
    verdict.may_ask_unread = !must_read && (unread || !asking || unasked.rule || ruleset->internet);
    return verdict;
}

/* Where something else allows the attempt, a rule asks as it would deny, and so doubt is a match.
 * Elsewhere it asks as it would allow. */
static Verdict decide(const Regime *regime, const Ruleset *ruleset, const Attempt *attempt) {
    Verdict verdict = decide_unasked(regime, ruleset, attempt);

    if (!ruleset_asks(ruleset) || (verdict.passage == PASSAGE_DENIED && !verdict.wants_rule))
        return verdict;
    /* No rule about addresses asks about a name, which is resolved only once it is approved. */
    const Attempt named = {attempt->name,   attempt->name ? NULL : attempt->address,
                           attempt->port,   attempt->scheme,
                           attempt->method, attempt->target};
    const Rule *asking = NULL;
    if (!verdict.wants_rule)
        asking = worst_denying(&ruleset->ask, attempt);
    for (size_t i = 0; verdict.wants_rule && i < ruleset->ask.count; i++) {
        const Rule *rule = &ruleset->ask.items[i];
        if (!rule->name == !attempt->name && rule_allows(rule, &named) &&
            (!asking || rule_is_opaque(rule)))
            asking = rule;
    }

    bool by_address = attempt->name && !attempt->address && !verdict.wants_rule && verdict.rule &&
                      !verdict.credentialed && !verdict.brokered &&
                      !rules_allowing(&ruleset->allow, &(Attempt){.name = attempt->name});
    bool undecided = ruleset->asks_rest && (!verdict.rule || by_address);
    if (!asking && !undecided)
        return verdict;
    /* Only some of the connection's requests are asked about. */
    if (!verdict.wants_rule && !undecided && !attempt->method && rule_is_partial(asking) &&
        (asking->name || !attempt->name)) {
        verdict.passage = PASSAGE_INSPECTED;
        return verdict;
    }
    return apply_approvals(regime, ruleset, attempt, asking, verdict);
}

/* All the rulesets */

static bool is_final_denial(const Verdict *verdict) {
    return verdict->passage == PASSAGE_DENIED && !verdict->asks;
}

static bool involves_approval(const Verdict *verdict) {
    return verdict->asks || verdict->once;
}

/* Neither is a final denial. The first names the rule, unless only the second asks. */
static Verdict combine(Verdict first, Verdict second) {
    Verdict both = second.asks && !first.asks ? second : first;

    both.passage = MIN_OF(first.passage, second.passage);
    both.once = !both.asks && (first.once || second.once);
    both.may_ask_unread =
        (involves_approval(&first) ? first.may_ask_unread
                                   : first.passage == PASSAGE_OPAQUE || first.brokered) &&
        (involves_approval(&second)
             ? second.may_ask_unread
             : second.passage == PASSAGE_OPAQUE || second.screened || second.brokered);
    both.must_ask_unread =
        both.may_ask_unread && (first.must_ask_unread || first.brokered || second.must_ask_unread);
    return both;
}

static Verdict decide_policy(const Regime *regime, const Attempt *attempt) {
    Verdict own = decide(regime, &regime->own, attempt);

    if (is_final_denial(&own) || !regime->narrows)
        return own;

    Verdict within = decide(regime, &regime->within, attempt);
    within.screened |= own.screened;
    return is_final_denial(&within) ? within : combine(within, own);
}

static Verdict apply_ceiling(const Regime *regime, const Ruleset *ceiling, const char *reason,
                             const Attempt *attempt, Verdict verdict) {
    if (is_final_denial(&verdict))
        return verdict;

    Verdict limit = decide(regime, ceiling, attempt);
    /* A login proves which server it is, so screening has no need to read it. */
    if (is_final_denial(&limit) || (verdict.brokered && limit.passage != PASSAGE_OPAQUE &&
                                    !limit.screened && !(limit.asks && limit.may_ask_unread)))
        return (Verdict){PASSAGE_DENIED, limit.rule, reason};
    Verdict both = combine(verdict, limit);
    both.screened_by_ceiling = verdict.screened_by_ceiling || limit.screened;
    return both;
}

static Verdict decide_both(const Regime *regime, const Attempt *attempt) {
    Verdict verdict = apply_ceiling(regime, &regime->project, "the project's ceiling forbids it",
                                    attempt, decide_policy(regime, attempt));

    for (size_t i = 0; i < regime->mark_count; i++) {
        const Narrowing *mark = &regime->marks[i];
        /* Nobody is told to add a rule that would not help. */
        if (verdict.wants_rule && decide(regime, &mark->ruleset, attempt).passage == PASSAGE_DENIED)
            return (Verdict){PASSAGE_DENIED, NULL, mark->reason};
        verdict = apply_ceiling(regime, &mark->ruleset, mark->reason, attempt, verdict);
    }
    return apply_ceiling(regime, &regime->ceiling, "the operator's ceiling forbids it", attempt,
                         verdict);
}

/* Tripwires */

#define WITH_TRIPWIRES(regime)                                                                     \
    { &(regime)->own, &(regime)->within, &(regime)->project, &(regime)->project_tripwires }

static Verdict with_requests_read(Verdict verdict) {
    verdict.passage = MIN_OF(verdict.passage, PASSAGE_INSPECTED);
    verdict.may_ask_unread = verdict.must_ask_unread = false;
    return verdict;
}

/* They match as deny rules do, and nothing wins over them. */
static Verdict apply_tripwires(const Regime *regime, const Attempt *attempt, Verdict verdict) {
    const Ruleset *const parts[] = WITH_TRIPWIRES(regime);

    for (size_t i = 0; i < COUNT(parts); i++) {
        const Rule *rule = worst_denying(&parts[i]->tripwires, attempt);
        if (rule && (attempt->method || !rule_is_partial(rule)))
            return (Verdict){PASSAGE_DENIED, rule->text, REASON_TRIPWIRE, .trips = true};
        if (rule && attempt->name && !rule->name)
            verdict = (Verdict){PASSAGE_DENIED, rule->text, "a tripwire is about its address"};
        else if (rule)
            verdict = with_requests_read(verdict);
    }
    return verdict;
}

/* Markings */

static bool uses_secret(const Marking *marking, const Attempt *attempt, const Verdict *verdict) {
    const Rule *rule = rules_allowing(&marking->rules, attempt);

    return rule && (rule->scheme == SCHEME_TCP ? verdict->brokered
                                               : attempt->method && verdict->credentialed);
}

/* A rule marks what it would deny, so doubt is a match. */
static Verdict apply_markings(const Regime *regime, const Attempt *attempt, Verdict verdict) {
    for (size_t i = 0; attempt->port && !verdict.narrows && i < regime->markings.count; i++) {
        const Marking *marking = &regime->markings.items[i];
        const Rule *rule = marking->of_secret ? NULL : worst_denying(&marking->rules, attempt);

        if (marking->of_secret ? uses_secret(marking, attempt, &verdict)
                               : rule && (attempt->method || !rule_is_partial(rule) ||
                                          (attempt->name && !rule->name)))
            verdict.narrows = marking;
        else if (rule)
            verdict = with_requests_read(verdict);
    }
    return verdict;
}

/* The decision */

bool regime_masks(const Regime *regime, const Attempt *attempt) {
    Attempt host = {attempt->name, attempt->address};

    return rules_allowing(&regime->credentials, &host) || rules_allowing(&regime->masked, &host);
}

Verdict regime_decide(const Regime *regime, const Attempt *attempt) {
    Verdict verdict = decide_both(regime, attempt);

    if (regime->has_tripwires)
        verdict = apply_tripwires(regime, attempt, verdict);
    if (regime->markings.count > 0 && !is_final_denial(&verdict))
        verdict = apply_markings(regime, attempt, verdict);
    /* A host may show a secret on any port, so only a tcp:// rule lets its bytes pass unread. */
    verdict.masked = verdict.passage != PASSAGE_DENIED && regime_masks(regime, attempt);
    if (verdict.masked && !(verdict.rule && after_prefix(verdict.rule, "tcp://")))
        verdict.passage = PASSAGE_INSPECTED;
    if (is_final_denial(&verdict) || !attempt->name || !attempt->port)
        return verdict;

    /* No rule about addresses may cause a name to be resolved that could not be looked up. */
    Verdict lookup = decide_both(regime, &(Attempt){.name = attempt->name});
    return is_final_denial(&lookup) || (lookup.asks && !verdict.asks) ? lookup : verdict;
}

/* A wildcard or a network vouches for none of the hosts in it, unless allow rules win. */
static bool names_host(const Ruleset *ruleset, const Attempt *attempt) {
    Attempt connection = {attempt->name, attempt->address, attempt->port};

    for (size_t i = 0; i < ruleset->allow.count; i++) {
        const Rule *rule = &ruleset->allow.items[i];
        bool single = rule->name ? !rule->wildcard : rule->network.bits == 128;

        if ((single || ruleset->allow_wins) && (rule->name || attempt->address) &&
            rule_allows(rule, &connection))
            return true;
    }
    return false;
}

static bool alias_gets_round(const Rule *rule, const Attempt *attempt) {
    Attempt renamed = *attempt;

    renamed.name = rule->name;
    if (!rule->name || rule->wildcard || (attempt->name && streq(attempt->name, rule->name)))
        return false;
    return rule_denies(rule, &renamed) || (!attempt->method && !rule->first_port);
}

/* For tripwires and rules that narrow. A sandbox's policy cannot waive those of its project. */
static size_t find_aliases_among(const Regime *regime, const Rules *rules, bool of_project,
                                 const Attempt *attempt, const Rule **ret) {
    const Ruleset *policy = regime->narrows ? &regime->within : &regime->own;
    size_t count = 0;

    if (rules->count == 0 || names_host(of_project ? &regime->project : policy, attempt))
        return 0;
    for (size_t i = 0; i < rules->count; i++)
        if (alias_gets_round(&rules->items[i], attempt))
            ret[count++] = &rules->items[i];
    return count;
}

static size_t find_alias_rules(const Regime *regime, const Ruleset *ruleset, const Attempt *attempt,
                               const Rule **ret) {
    const Attempt connection = {attempt->name, attempt->address, attempt->port};
    size_t count = 0;

    if (!ruleset->denies_names || names_host(ruleset, attempt))
        return 0;
    /* An approval is for just the host that it names, and gets round no denial. */
    bool approved =
        find_approval(&regime->approved, &connection) || find_approval(&regime->once, &connection);
    for (size_t i = 0; i < ruleset->deny.count + (approved ? 0 : ruleset->ask.count); i++) {
        const Rule *rule = i < ruleset->deny.count ? &ruleset->deny.items[i]
                                                   : &ruleset->ask.items[i - ruleset->deny.count];
        if (alias_gets_round(rule, attempt))
            ret[count++] = rule;
    }
    return count;
}

size_t regime_alias_rules(const Regime *regime, const Attempt *attempt,
                          const Rule *ret[static ALIAS_RULES_MAX]) {
    const Ruleset *const rulesets[] = {&regime->own, &regime->within, &regime->project,
                                       &regime->ceiling};
    const Ruleset *const parts[] = WITH_TRIPWIRES(regime);
    size_t count = 0;

    for (size_t i = 0; i < COUNT(rulesets); i++)
        count += find_alias_rules(regime, rulesets[i], attempt, ret + count);
    for (size_t i = 0; regime->has_tripwires && i < COUNT(parts); i++) {
        bool of_project = parts[i] == &regime->project || parts[i] == &regime->project_tripwires;
        count += find_aliases_among(regime, &parts[i]->tripwires, of_project, attempt, ret + count);
    }
    for (size_t i = 0; i < regime->mark_count; i++)
        count += find_alias_rules(regime, &regime->marks[i].ruleset, attempt, ret + count);
    for (size_t i = 0; i < regime->markings.count; i++) {
        const Marking *each = &regime->markings.items[i];
        if (!each->of_secret)
            count +=
                find_aliases_among(regime, &each->rules, each->of_project, attempt, ret + count);
    }
    return count;
}

/* Whether a rule allows exactly that name, or exactly that address on ports that it gives. */
static bool singles_out(const Rules *allow, const Attempt *attempt) {
    Attempt connection = {attempt->name, attempt->address, attempt->port};

    for (size_t i = 0; i < allow->count; i++) {
        const Rule *rule = &allow->items[i];
        bool single = rule->name
                          ? !rule->wildcard
                          : attempt->address && rule->network.bits == 128 && rule->first_port;

        if (single && rule_allows(rule, &connection))
            return true;
    }
    return false;
}

bool regime_may_alias_masked(const Regime *regime, const Attempt *attempt) {
    return regime->masked.count > 0 && !regime_masks(regime, attempt) &&
           !singles_out(&regime->own.allow, attempt) &&
           !singles_out(&regime->within.allow, attempt);
}

bool regime_binds_port(const Regime *regime, const Attempt *attempt) {
    Attempt connection = {attempt->name, attempt->address, attempt->port};

    return rules_allowing(&regime->credentials, &connection);
}

bool regime_is_web_port(const Regime *regime, uint16_t port) {
    for (size_t i = 0; i < regime->credentials.count; i++)
        if (port >= regime->credentials.items[i].first_port &&
            port <= regime->credentials.items[i].last_port)
            return true;
    return port == 80 || port == 443;
}

/* Leaves the rules that allow a whole host whatever it resolves to. */
static void keep_whole_hosts(Rules *allow, const Attempt *attempt) {
    for (size_t i = allow->count; i-- > 0;)
        if (rule_is_partial(&allow->items[i]) || (attempt->name && !allow->items[i].name)) {
            rule_done(&allow->items[i]);
            allow->items[i] = allow->items[--allow->count];
        }
}

bool policy_covers(json_object *policy, const char *host, uint16_t port) {
    AUTO_JSON json_object *given = JSON_PACK({"policy", json_object_get(policy)});
    /* No rule can name this label, so only a wildcard matches it. */
    AUTO_FREE char *name = *host == '*' ? text_format("\x01%s", host + 1) : must(strdup(host));
    Attempt attempt = {.port = port, .scheme = SCHEME_HTTPS, .method = "GET", .target = "/"};
    AUTO_REGIME Regime regime = {0};
    Address literal;
    Error ignored;

    if (regime_parse(given, &regime, &ignored) < 0)
        return false;
    attempt_aim(&attempt, name, &literal);
    keep_whole_hosts(&regime.own.allow, &attempt);
    keep_whole_hosts(&regime.within.allow, &attempt);
    return regime_decide(&regime, &attempt).passage != PASSAGE_DENIED;
}

char *verdict_explain_unread(const Verdict *verdict, const Attempt *attempt) {
    AUTO_FREE char *rule =
        attempt_to_rule(&(Attempt){attempt->name, attempt->address, attempt->port, SCHEME_TCP});

    if (verdict->screened_by_ceiling)
        return text_format(
            "a ceiling denies names, so only HTTP passes; whoever has set it can allow "
            "%s in it",
            rule);
    return text_format(REASON_UNREAD "; add --allow %s", rule);
}

char *verdict_explain(const Verdict *verdict, const Attempt *attempt) {
    AUTO_FREE char *rule = attempt_to_rule(attempt);
    const char *quote = strchr(rule, ' ') ? "'" : "";

    if (verdict->wants_rule)
        return text_format("no rule allows %s; add --allow %s%s%s", rule, quote, rule, quote);
    return text_format("%s: %s%s%s%s", rule, verdict->reason, verdict->rule ? " (" : "",
                       verdict->rule ? verdict->rule : "", verdict->rule ? ")" : "");
}
