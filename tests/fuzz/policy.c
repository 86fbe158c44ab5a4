/* A rule on the first line, a request's target on the second, and a policy in JSON after those.
 * What is accepted has a normal spelling, which is accepted too and means the same. */
#include "services/common/egress/ruleset.h"
#include "tests/fuzz/fuzz.h"

static void try_rule(const char *text, const char *target) {
    AUTO_RULE Rule rule = {0};
    AUTO_RULE Rule again = {0};
    Error error;

    if (rule_parse(text, &rule, &error) < 0) {
        require_printable(&error);
        return;
    }
    require(rule_parse(rule.text, &again, &error) >= 0 && streq(again.text, rule.text));

    const Attempt attempt = {rule.name,
                             rule.name ? NULL : &rule.network.first,
                             rule.first_port ? rule.first_port : 443,
                             rule.scheme == SCHEME_HTTP ? SCHEME_HTTP : SCHEME_HTTPS,
                             *rule.method ? rule.method : "GET",
                             *target == '/' ? target : "/"};
    require(rule_allows(&rule, &attempt) == rule_allows(&again, &attempt));
    /* Doubt is no match for an allow rule, and is one for a deny rule. */
    require(rule_denies(&rule, &attempt) || !rule_allows(&rule, &attempt));
    free(attempt_to_rule(&attempt));
}

static void try_policy(const char *text) {
    AUTO_JSON json_object *given = NULL;
    AUTO_JSON json_object *normal = NULL;
    AUTO_JSON json_object *again = NULL;
    Error error;

    if (json_parse_object(text, strlen(text), &given, &error) >= 0 &&
        policy_normalize(given, &normal, &error) >= 0)
        require(policy_normalize(normal, &again, &error) >= 0 && json_object_equal(normal, again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = must(strndup((const char *)data, size));
    char *rest = text;
    const char *rule = strsep(&rest, "\n");
    const char *target = strsep(&rest, "\n");

    try_rule(rule, target ? target : "");
    try_policy(rest ? rest : "");
    return 0;
}
