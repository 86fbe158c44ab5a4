/* Egress policies, and the decision that they lead to. */
#include "services/common/egress/ruleset.h"

#include "services/common/id.h"

static int each_string(json_object *array, const char *what, Error *error) {
    for (size_t i = 0; array && i < json_object_array_length(array); i++)
        if (!json_object_is_type(json_object_array_get_idx(array, i), json_type_string))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "each %s must be a string", what);
    return array ? (int)json_object_array_length(array) : 0;
}

bool rules_have(const Rules *rules, const Rule *rule) {
    for (size_t i = 0; i < rules->count; i++)
        if (streq(rules->items[i].text, rule->text))
            return true;
    return false;
}

int rules_add(Rules *rules, json_object *texts, Error *error) {
    int count = each_string(texts, "rule", error);

    for (int i = 0; i < count; i++) {
        AUTO_RULE Rule rule = {0};
        const char *text = json_object_get_string(json_object_array_get_idx(texts, (size_t)i));

        if (rule_parse(text, &rule, error) < 0)
            return -EINVAL;
        if (rules_have(rules, &rule))
            continue;
        if (rules->count == RULES_MAX)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a list may have %d rules", RULES_MAX);
        rules->items = must(reallocarray(rules->items, rules->count + 1, sizeof(Rule)));
        rules->items[rules->count++] = rule;
        rule = (Rule){0};
    }
    return count < 0 ? count : 0;
}

void rules_done(Rules *rules) {
    for (size_t i = 0; i < rules->count; i++)
        rule_done(&rules->items[i]);
    free(rules->items);
    *rules = (Rules){0};
}

const Rule *rules_allowing(const Rules *rules, const Attempt *attempt) {
    for (size_t i = 0; i < rules->count; i++)
        if (rule_allows(&rules->items[i], attempt))
            return &rules->items[i];
    return NULL;
}

json_object *rules_describe(const Rules *rules) {
    json_object *texts = json_array();

    for (size_t i = 0; i < rules->count; i++)
        json_object_array_add(texts, json_str(rules->items[i].text));
    return texts;
}

json_object *ruleset_describe(const Ruleset *ruleset) {
    return JSON_PACK({"allow", rules_describe(&ruleset->allow)},
                     {"deny", rules_describe(&ruleset->deny)},
                     {"internet", json_boolean(ruleset->internet)},
                     {"precedence", json_str(ruleset->allow_wins ? "allow" : "deny")});
}

static int check_profiles(json_object *names, Error *error) {
    int count = each_string(names, "profile", error);

    for (int i = 0; i < count; i++)
        if (name_check("profile",
                       json_object_get_string(json_object_array_get_idx(names, (size_t)i)),
                       error) < 0)
            return -EINVAL;
    return count < 0 ? count : 0;
}

int ruleset_add(Ruleset *ruleset, json_object *policy, Error *error) {
    json_object *allow = NULL;
    json_object *deny = NULL;
    json_object *profiles = NULL;
    const char *precedence = "deny";
    bool internet = false;

    if (!policy)
        return 0;
    if (json_member(policy, "within"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"within\" shows the policy that E2B's options narrow, and cannot be "
                         "set; give one of the two policies alone");
    if (JSON_UNPACK(policy, error, FIELD_ARRAY("allow", &allow, OPTIONAL, 0, RULES_MAX),
                    FIELD_ARRAY("deny", &deny, OPTIONAL, 0, RULES_MAX),
                    FIELD_BOOLEAN("internet", &internet, OPTIONAL),
                    FIELD_STRING("precedence", &precedence, OPTIONAL, 0, 64),
                    FIELD_ARRAY("profiles", &profiles, OPTIONAL, 0, PROFILES_MAX)) < 0 ||
        check_profiles(profiles, error) < 0 || rules_add(&ruleset->allow, allow, error) < 0 ||
        rules_add(&ruleset->deny, deny, error) < 0)
        return -EINVAL;
    if (!streq(precedence, "deny") && !streq(precedence, "allow"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"precedence\" must be \"deny\" or \"allow\"");
    ruleset->internet |= internet;
    ruleset->allow_wins |= streq(precedence, "allow");
    for (size_t i = 0; i < ruleset->deny.count; i++)
        ruleset->denies_names |= ruleset->deny.items[i].name != NULL;

    AUTO_JSON json_object *whole = ruleset_describe(ruleset);
    if (strlen(json_text(whole)) > POLICY_BYTES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a policy's rules may have %d KiB in all",
                         (int)(POLICY_BYTES_MAX / KIB));
    return 0;
}

void ruleset_done(Ruleset *ruleset) {
    rules_done(&ruleset->allow);
    rules_done(&ruleset->deny);
}

int policy_normalize(json_object *policy, json_object **ret, Error *error) {
    AUTO_RULESET Ruleset ruleset = {0};

    int r = ruleset_add(&ruleset, policy, error);
    if (r < 0 || !ret)
        return r;
    json_object *profiles = json_member(policy, "profiles");
    *ret = ruleset_describe(&ruleset);
    json_object_object_add(*ret, "profiles", profiles ? json_object_get(profiles) : json_array());
    return 0;
}

json_object *policy_without_limit(json_object *policy) {
    if (!policy)
        return NULL;
    json_object *copy = json_empty();
    json_merge(copy, policy);
    json_object_object_del(copy, "within");
    return copy;
}

int regime_set_credentials(Regime *regime, json_object *texts, Error *error) {
    AUTO_JSON json_object *requests = json_array();
    AUTO_JSON json_object *logins = json_array();
    int count = each_string(texts, "rule", error);

    rules_done(&regime->credentials);
    rules_done(&regime->logins);
    for (int i = 0; i < count; i++) {
        json_object *text = json_object_get(json_object_array_get_idx(texts, (size_t)i));
        json_object_array_add(
            after_prefix(json_object_get_string(text), "tcp://") ? logins : requests, text);
    }
    return count < 0 || rules_add(&regime->credentials, requests, error) < 0
               ? -EINVAL
               : rules_add(&regime->logins, logins, error);
}

int regime_parse(json_object *object, Regime *ret, Error *error) {
    json_object *ceiling = json_member(object, "ceiling");
    json_object *within = json_member(json_member(object, "policy"), "within");
    AUTO_JSON json_object *own = policy_without_limit(json_member(object, "policy"));
    AUTO_REGIME Regime regime = {.narrows = within, .ceiling.internet = !ceiling};

    if (ruleset_add(&regime.own, own, error) < 0 ||
        ruleset_add(&regime.within, within, error) < 0 ||
        ruleset_add(&regime.ceiling, ceiling, error) < 0 ||
        regime_set_credentials(&regime, json_member(object, "credentials"), error) < 0 ||
        rules_add(&regime.masked, json_member(object, "masked"), error) < 0)
        return -EINVAL;
    *ret = regime;
    regime = (Regime){0};
    return 0;
}

void regime_done(Regime *regime) {
    ruleset_done(&regime->own);
    ruleset_done(&regime->within);
    ruleset_done(&regime->ceiling);
    rules_done(&regime->credentials);
    rules_done(&regime->logins);
    rules_done(&regime->masked);
}

/* Deciding */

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

/* The ruleset is the ceiling, which no secret widens, or else one of the regime's policies. */
static Verdict decide(const Regime *regime, const Ruleset *ruleset, const Attempt *attempt) {
    const Rules *credentials = ruleset == &regime->ceiling ? &(Rules){0} : &regime->credentials;
    const Rule *login = ruleset == &regime->ceiling ? NULL : find_login(regime, attempt);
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

static Verdict decide_policy(const Regime *regime, const Attempt *attempt) {
    Verdict own = decide(regime, &regime->own, attempt);

    if (own.passage == PASSAGE_DENIED || !regime->narrows)
        return own;

    Verdict within = decide(regime, &regime->within, attempt);
    within.passage = MIN_OF(within.passage, own.passage);
    within.screened |= own.screened;
    return within;
}

static Verdict decide_both(const Regime *regime, const Attempt *attempt) {
    Verdict verdict = decide_policy(regime, attempt);

    if (verdict.passage == PASSAGE_DENIED)
        return verdict;

    Verdict limit = decide(regime, &regime->ceiling, attempt);
    /* A login proves which server it is, so screening has no need to read it. */
    if (limit.passage == PASSAGE_DENIED ||
        (verdict.brokered && limit.passage != PASSAGE_OPAQUE && !limit.screened))
        return (Verdict){PASSAGE_DENIED, limit.rule, "the operator's ceiling forbids it"};
    verdict.passage = MIN_OF(verdict.passage, limit.passage);
    verdict.screened_by_ceiling = limit.screened;
    return verdict;
}

bool regime_masks(const Regime *regime, const Attempt *attempt) {
    Attempt host = {attempt->name, attempt->address};

    return rules_allowing(&regime->credentials, &host) || rules_allowing(&regime->masked, &host);
}

Verdict regime_decide(const Regime *regime, const Attempt *attempt) {
    Verdict verdict = decide_both(regime, attempt);

    /* A host may show a secret on any port, so only a tcp:// rule lets its bytes pass unread. */
    verdict.masked = verdict.passage != PASSAGE_DENIED && regime_masks(regime, attempt);
    if (verdict.masked && !(verdict.rule && after_prefix(verdict.rule, "tcp://")))
        verdict.passage = PASSAGE_INSPECTED;
    if (verdict.passage == PASSAGE_DENIED || !attempt->name || !attempt->port)
        return verdict;

    /* No rule about addresses may cause a name to be resolved that could not be looked up. */
    Verdict lookup = decide_both(regime, &(Attempt){.name = attempt->name});
    return lookup.passage == PASSAGE_DENIED ? lookup : verdict;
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

static size_t find_alias_rules(const Ruleset *ruleset, const Attempt *attempt, const Rule **ret) {
    size_t count = 0;

    if (!ruleset->denies_names || names_host(ruleset, attempt))
        return 0;
    for (size_t i = 0; i < ruleset->deny.count; i++) {
        const Rule *rule = &ruleset->deny.items[i];
        Attempt renamed = *attempt;

        renamed.name = rule->name;
        if (!rule->name || rule->wildcard || (attempt->name && streq(attempt->name, rule->name)))
            continue;
        if (rule_denies(rule, &renamed) || (!attempt->method && !rule->first_port))
            ret[count++] = rule;
    }
    return count;
}

size_t regime_alias_rules(const Regime *regime, const Attempt *attempt,
                          const Rule *ret[static ALIAS_RULES_MAX]) {
    size_t count = find_alias_rules(&regime->own, attempt, ret);

    count += find_alias_rules(&regime->within, attempt, ret + count);
    return count + find_alias_rules(&regime->ceiling, attempt, ret + count);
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
        return text_format("the operator's ceiling denies names, so only HTTP passes; the operator "
                           "can allow %s in it",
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
