/* services/common/egress/verdict.c: rules that ask, their approvals, and a project's ceiling. */
#include "services/common/egress/ruleset.h"
#include "tests/unit/support.h"

#define APPROVED "'approved': [{'rule': 'GET https://a.test/x'}]"

typedef struct Case {
    const char *policy; /* its members, in JSON with ' for " */
    const char *method, *host, *path;
    const char *verdict;
    const char *beside; /* the regime's other members */
} Case;

static const char *decide(const Case *given) {
    AUTO_FREE char *text =
        text_format("{'policy': {%s}%s%s}", given->policy, given->beside ? ", " : "",
                    given->beside ? given->beside : "");
    Attempt attempt = {
        .port = 443, .scheme = SCHEME_HTTPS, .method = given->method, .target = given->path};
    AUTO_REGIME Regime regime = {0};
    Address literal;
    Error error;

    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    AUTO_JSON json_object *orders = json_tokener_parse(text);
    if (regime_parse(orders, &regime, &error) < 0)
        fail_msg("%s: %s", text, error.message);
    attempt_aim(&attempt, given->host, &literal);
    Verdict verdict = regime_decide(&regime, &attempt);
    if (verdict.passage == PASSAGE_DENIED)
        return verdict.asks ? "asks" : "denied";
    return verdict.once ? "once" : "allowed";
}

static void check(const Case *cases, size_t count) {
    for (const Case *each = cases; each < cases + count; each++)
        if (!streq(decide(each), each->verdict))
            fail_msg("%s %s%s under %s: %s", each->method, each->host, each->path, each->policy,
                     decide(each));
}

static void asking_comes_between_denying_and_allowing(void **state) {
    static const Case cases[] = {
        {"'ask': ['a.test']", "GET", "a.test", "/", "asks"},
        {"'ask': ['a.test']", "GET", "b.test", "/", "denied"},
        {"'ask': ['*']", "GET", "203.0.113.1", "/", "asks"},
        {"'ask': ['*'], 'internet': true", "GET", "a.test", "/", "asks"},
        {"'ask': ['*'], 'allow': ['a.test']", "GET", "a.test", "/", "allowed"},
        {"'ask': ['*'], 'deny': ['a.test']", "GET", "a.test", "/", "denied"},
        {"'ask': ['a.test'], 'allow': ['a.test']", "GET", "a.test", "/", "asks"},
        {"'ask': ['https://a.test/x'], 'allow': ['a.test']", "GET", "a.test", "/y", "allowed"},
        {"'ask': ['https://a.test/x'], 'allow': ['a.test']", "GET", "a.test", "/y/../x", "asks"},
        {"'ask': ['*']", "GET", "a.test", "/", "allowed", "'credentials': ['https://a.test']"},
    };

    check(cases, COUNT(cases));
}

static void an_approval_answers_only_what_was_asked(void **state) {
    static const Case cases[] = {
        {"'ask': ['*'], " APPROVED, "GET", "a.test", "/x", "allowed"},
        {"'ask': ['*'], " APPROVED, "POST", "a.test", "/x", "asks"},
        {"'ask': ['*'], " APPROVED, "GET", "a.test", "/xy", "asks"},
        {"'ask': ['*'], " APPROVED, "GET", "b.test", "/x", "asks"},
        {"'ask': ['b.test'], " APPROVED, "GET", "a.test", "/x", "denied"},
        {"'ask': ['*'], 'deny': ['a.test'], " APPROVED, "GET", "a.test", "/x", "denied"},
        {"'ask': ['*'], 'approved': [{'rule': 'a.test', 'once': true}]", "GET", "a.test", "/",
         "once"},
        {"'ask': ['*'], 'approved': [{'rule': 'a.test', 'until': 1}]", "GET", "a.test", "/",
         "asks"},
    };

    check(cases, COUNT(cases));
}

static void an_approval_for_an_address_is_none_for_a_name(void **state) {
#define BY_ADDRESS                                                                                 \
    "'allow': ['a.test'], 'ask': ['POST https://a.test', '*'], 'approved': [{'rule': "             \
    "'203.0.113.7:443'}]"
    static const Case cases[] = {
        {BY_ADDRESS, "POST", "203.0.113.7", "/", "allowed"},
        {BY_ADDRESS, "POST", "a.test", "/", "asks"},
        {BY_ADDRESS, "GET", "b.test", "/", "asks"},
    };

    check(cases, COUNT(cases));
}

static void nothing_passes_a_ceiling(void **state) {
    static const Case cases[] = {
        {"'ask': ['*'], " APPROVED, "GET", "a.test", "/x", "denied",
         "'ceiling': {'allow': ['b.test']}"},
        {"'ask': ['*'], 'project_ceiling': {}, " APPROVED, "GET", "a.test", "/x", "denied"},
        {"'ask': ['*'], 'within': {}, " APPROVED, "GET", "a.test", "/x", "denied"},
        {"'project_ceiling': {}", "GET", "a.test", "/", "denied",
         "'credentials': ['https://a.test']"},
        {"'project_ceiling': {'internet': true}", "GET", "a.test", "/", "denied"},
        {"'project_ceiling': {'ask': ['*']}, " APPROVED, "GET", "a.test", "/x", "denied"},
        {"'internet': true, 'project_ceiling': {'ask': ['*']}", "GET", "a.test", "/x", "asks"},
        {"'internet': true, 'project_ceiling': {'ask': ['*']}, " APPROVED, "GET", "a.test", "/x",
         "allowed"},
        {"'internet': true, 'project_ceiling': {'internet': true}", "GET", "a.test", "/", "denied",
         "'ceiling': {}"},
    };

    check(cases, COUNT(cases));
}

static void a_client_cannot_give_itself_an_approval_or_a_ceiling(void **state) {
    static const char *const members[] = {"approved", "project_ceiling"};
    Error error;

    for (size_t i = 0; i < COUNT(members); i++) {
        AUTO_JSON json_object *policy = JSON_PACK({members[i], i ? json_empty() : json_array()});
        assert_true(policy_normalize(policy, NULL, &error) < 0);
        assert_contains(error.message, members[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asking_comes_between_denying_and_allowing),
        cmocka_unit_test(an_approval_answers_only_what_was_asked),
        cmocka_unit_test(an_approval_for_an_address_is_none_for_a_name),
        cmocka_unit_test(nothing_passes_a_ceiling),
        cmocka_unit_test(a_client_cannot_give_itself_an_approval_or_a_ceiling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
