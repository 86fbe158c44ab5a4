/* Reads and describes egress policies. */
#include "services/common/egress/ruleset.h"

#include "services/common/clock.h"
#include "services/common/egress/markings.h"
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

bool ruleset_asks(const Ruleset *ruleset) {
    return ruleset->asks_rest || ruleset->ask.count > 0;
}

json_object *rules_describe(const Rules *rules) {
    json_object *texts = json_array();

    for (size_t i = 0; i < rules->count; i++)
        json_object_array_add(texts, json_str(rules->items[i].text));
    return texts;
}

json_object *ruleset_describe(const Ruleset *ruleset) {
    json_object *ask = ruleset_asks(ruleset) ? rules_describe(&ruleset->ask) : NULL;

    if (ruleset->asks_rest)
        json_object_array_add(ask, json_str(ASK_REST));
    return JSON_PACK(
        {"allow", rules_describe(&ruleset->allow)}, {"deny", rules_describe(&ruleset->deny)},
        {"ask", ask}, {"internet", json_boolean(ruleset->internet)},
        {"precedence", json_str(ruleset->allow_wins ? "allow" : "deny")},
        {"tripwires", ruleset->tripwires.count ? rules_describe(&ruleset->tripwires) : NULL},
        {"narrow", markings_describe(&ruleset->narrow)},
        {"budget_bytes", ruleset->budget ? json_int(ruleset->budget) : NULL});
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

static int add_asks(Ruleset *ruleset, json_object *texts, Error *error) {
    AUTO_JSON json_object *rules = json_array();
    int count = each_string(texts, "rule", error);

    for (int i = 0; i < count; i++) {
        json_object *text = json_object_array_get_idx(texts, (size_t)i);
        if (streq(json_object_get_string(text), ASK_REST))
            ruleset->asks_rest = true;
        else
            json_object_array_add(rules, json_object_get(text));
    }
    if (count < 0 || rules_add(&ruleset->ask, rules, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < ruleset->ask.count; i++)
        ruleset->denies_names |= ruleset->ask.items[i].name != NULL;
    return ruleset->ask.count + ruleset->deny.count <= RULES_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT,
                           "\"deny\" and \"ask\" may have %d rules together", RULES_MAX);
}

/* 0 is none. */
static int64_t lesser_budget(int64_t first, int64_t second) {
    return first && second ? MIN_OF(first, second) : first + second;
}

static int add_tripwires(Ruleset *ruleset, json_object *texts, Error *error) {
    if (rules_add(&ruleset->tripwires, texts, error) < 0)
        return -EINVAL;
    return ruleset->tripwires.count <= TRIPWIRES_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "a policy may have %d tripwires",
                           TRIPWIRES_MAX);
}

int ruleset_add(Ruleset *ruleset, json_object *policy, Error *error) {
    json_object *tripwires = NULL;
    json_object *narrow = NULL;
    int64_t budget = 0;
    json_object *allow = NULL;
    json_object *deny = NULL;
    json_object *ask = NULL;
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
                    FIELD_ARRAY("ask", &ask, OPTIONAL, 0, RULES_MAX),
                    FIELD_BOOLEAN("internet", &internet, OPTIONAL),
                    FIELD_STRING("precedence", &precedence, OPTIONAL, 0, 64),
                    FIELD_ARRAY("profiles", &profiles, OPTIONAL, 0, PROFILES_MAX),
                    FIELD_ARRAY("tripwires", &tripwires, OPTIONAL, 0, TRIPWIRES_MAX),
                    FIELD_ARRAY("narrow", &narrow, OPTIONAL, 0, MARKINGS_MAX),
                    FIELD_INTEGER("budget_bytes", &budget, OPTIONAL, 1, BUDGET_BYTES_MAX)) < 0 ||
        add_tripwires(ruleset, tripwires, error) < 0 ||
        markings_add(&ruleset->narrow, narrow, error) < 0 || check_profiles(profiles, error) < 0 ||
        rules_add(&ruleset->allow, allow, error) < 0 ||
        rules_add(&ruleset->deny, deny, error) < 0 || add_asks(ruleset, ask, error) < 0)
        return -EINVAL;
    if (!streq(precedence, "deny") && !streq(precedence, "allow"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"precedence\" must be \"deny\" or \"allow\"");
    ruleset->budget = lesser_budget(ruleset->budget, budget);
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
    rules_done(&ruleset->ask);
    rules_done(&ruleset->tripwires);
    markings_done(&ruleset->narrow);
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
    json_object_object_del(copy, "project_ceiling");
    json_object_object_del(copy, "project_tripwires");
    json_object_object_del(copy, "decoys");
    json_object_object_del(copy, "narrowed");
    json_object_object_del(copy, "approved");
    return copy;
}

bool policy_has_tripwires(json_object *policy) {
    json_object *parts[] = {policy, json_member(policy, "within"),
                            json_member(policy, "project_ceiling"),
                            json_member(policy, "project_tripwires")};

    for (size_t i = 0; i < COUNT(parts); i++)
        if (json_member(parts[i], "tripwires") || json_member(parts[i], "budget_bytes"))
            return true;
    return json_member(policy, "decoys");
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

static int add_approved(Regime *regime, json_object *approved, Error *error) {
    uint64_t now = time_now();

    for (size_t i = 0; approved && i < json_object_array_length(approved); i++) {
        json_object *each = json_object_array_get_idx(approved, i);
        uint64_t until = (uint64_t)json_integer(each, "until") * SEC;
        AUTO_JSON json_object *texts = json_array();

        if (until && until <= now)
            continue;
        json_object_array_add(texts, json_str(json_string(each, "rule")));
        if (rules_add(json_member(each, "once") ? &regime->once : &regime->approved, texts, error) <
            0)
            return -EINVAL;
        regime->expiry =
            until && (!regime->expiry || until < regime->expiry) ? until : regime->expiry;
    }
    return 0;
}

/* What is not read could carry a decoy, or name a tripwire's host. So the internet is screened as
 * if a name were denied, except where the policy that someone has set has a rule. */
static int note_tripwires(Regime *regime, json_object *policy, Error *error) {
    const Ruleset *const parts[] = {&regime->own, &regime->within, &regime->project,
                                    &regime->project_tripwires};
    bool *screens = regime->narrows ? &regime->within.denies_names : &regime->own.denies_names;

    if (ruleset_add(&regime->project_tripwires, json_member(policy, "project_tripwires"), error) <
        0)
        return -EINVAL;
    regime->has_tripwires = policy_has_tripwires(policy);
    *screens |= json_member(policy, "decoys") != NULL;
    for (size_t i = 0; i < COUNT(parts); i++) {
        regime->budget = lesser_budget(regime->budget, parts[i]->budget);
        for (size_t k = 0; k < parts[i]->tripwires.count; k++)
            *screens |= parts[i]->tripwires.items[k].name != NULL;
    }
    return 0;
}

int regime_parse(json_object *object, Regime *ret, Error *error) {
    json_object *ceiling = json_member(object, "ceiling");
    json_object *within = json_member(json_member(object, "policy"), "within");
    AUTO_JSON json_object *own = policy_without_limit(json_member(object, "policy"));
    json_object *project = json_member(json_member(object, "policy"), "project_ceiling");
    AUTO_REGIME Regime regime = {
        .narrows = within, .project.internet = !project, .ceiling.internet = !ceiling};

    if (ruleset_add(&regime.own, own, error) < 0 ||
        ruleset_add(&regime.within, within, error) < 0 ||
        ruleset_add(&regime.project, project, error) < 0 ||
        ruleset_add(&regime.ceiling, ceiling, error) < 0 ||
        note_tripwires(&regime, json_member(object, "policy"), error) < 0 ||
        regime_add_marks(&regime, object, error) < 0 ||
        add_approved(&regime, json_member(json_member(object, "policy"), "approved"), error) < 0 ||
        rules_add(&regime.guarded, json_member(object, "guarded"), error) < 0 ||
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
    ruleset_done(&regime->project);
    ruleset_done(&regime->ceiling);
    ruleset_done(&regime->project_tripwires);
    regime_free_marks(regime);
    rules_done(&regime->approved);
    rules_done(&regime->once);
    rules_done(&regime->guarded);
    rules_done(&regime->credentials);
    rules_done(&regime->logins);
    rules_done(&regime->masked);
}
