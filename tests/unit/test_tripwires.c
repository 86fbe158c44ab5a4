/* services/common/egress: what trips, what narrows, and where a decoy is found. */
#include "services/common/base64.h"
#include "services/common/egress/decoys.h"
#include "services/common/egress/ruleset.h"
#include "tests/unit/support.h"

#define VALUE "made/up+value>>>???"

/* The policy's members have ' for ". */
static Regime parse(const char *policy) {
    AUTO_FREE char *text = text_format("{'policy': {%s}}", policy);
    Regime regime = {0};

    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    AUTO_JSON json_object *orders = json_tokener_parse(text);
    assert_non_null(orders);
    assert_int_equal(regime_parse(orders, &regime, &(Error){0}), 0);
    return regime;
}

/* Without a method it is about the connection. */
static const char *decide(const char *policy, const char *method, const char *host) {
    Attempt attempt = {.port = 443, .scheme = SCHEME_HTTPS, .method = method, .target = "/x"};
    AUTO_REGIME Regime regime = parse(policy);
    Address literal;

    attempt_aim(&attempt, host, &literal);
    Verdict verdict = regime_decide(&regime, &attempt);
    if (verdict.passage == PASSAGE_DENIED)
        return verdict.trips ? "trips" : "denied";
    if (verdict.narrows)
        return "narrows";
    return verdict.passage == PASSAGE_OPAQUE ? "unread" : "read";
}

static void nothing_wins_over_a_tripwire(void **state) {
    static const char policy[] = "'allow': ['tcp://a.test:443'], 'precedence': 'allow', "
                                 "'project_tripwires': {'tripwires': ['POST https://a.test']}";

    assert_string_equal(decide(policy, "POST", "a.test"), "trips");
    assert_string_not_equal(decide(policy, "GET", "a.test"), "trips");
    assert_string_equal(decide(policy, NULL, "a.test"), "read");
    assert_string_equal(decide("'within': {'tripwires': ['a.test']}", NULL, "a.test"), "trips");
    assert_string_equal(decide("'internet': true", NULL, "b.test"), "unread");
    assert_string_equal(decide("'internet': true, 'decoys': [{}]", NULL, "b.test"), "read");
}

#define MARK "'narrowed': [{'profile': 'in', 'rules': {'allow': ['a.test']}}]"

static void a_mark_is_a_ceiling_and_a_rule_that_narrows_allows_nothing(void **state) {
    assert_string_equal(decide("'narrow': ['in=a.test']", "GET", "a.test"), "denied");
    assert_string_equal(decide("'internet': true, 'narrow': ['in=a.test']", "GET", "a.test"),
                        "narrows");
    assert_string_equal(decide("'internet': true, 'narrow': ['in=a.test']", "GET", "b.test"),
                        "read");
    assert_string_equal(decide("'internet': true, 'narrow': ['in=a.test'], " MARK, "GET", "a.test"),
                        "read");
    assert_string_equal(decide("'internet': true, " MARK, "GET", "b.test"), "denied");
    assert_string_equal(
        decide("'ask': ['*'], 'approved': [{'rule': 'b.test'}], " MARK, "GET", "b.test"), "denied");
    assert_string_equal(decide(MARK, "GET", "a.test"), "denied");
    assert_string_equal(
        decide("'internet': true, 'narrowed': [{'rules': {'allow': 1}}]", "GET", "a.test"),
        "denied");
}

#define NAMES_ADDRESS "'allow': ['tcp://192.0.2.1:443']"
#define NARROW "'narrow': ['in=a.test']"
#define TRIPWIRE "'tripwires': ['a.test']"

/* Whether the gateway would make sure that 192.0.2.1 is not an address of a rule's name. */
static bool checks_address(const char *own, const char *more) {
    AUTO_FREE char *policy = text_format("%s, %s", own, more);
    AUTO_REGIME Regime regime = parse(policy);
    const Rule *rules[ALIAS_RULES_MAX];
    Attempt attempt = {.port = 443};
    Address literal;

    attempt_aim(&attempt, "192.0.2.1", &literal);
    return regime_alias_rules(&regime, &attempt, rules) > 0;
}

static void only_its_ceiling_waives_a_projects_rule_for_an_address(void **state) {
    static const char *const own[] = {NAMES_ADDRESS,
                                      "'allow': ['192.0.2.0/24:443'], 'precedence': 'allow'",
                                      "'within': {" NAMES_ADDRESS "}"};

    for (size_t i = 0; i < COUNT(own); i++) {
        assert_false(checks_address(own[i], NARROW ", " TRIPWIRE));
        assert_true(checks_address(own[i], "'project_ceiling': {" NARROW "}"));
        assert_true(checks_address(own[i], NARROW ", 'project_ceiling': {" NARROW "}"));
        assert_true(checks_address(own[i], "'project_ceiling': {" TRIPWIRE "}"));
        assert_true(checks_address(own[i], "'project_tripwires': {" TRIPWIRE "}"));
        assert_false(checks_address(own[i], "'project_tripwires': {" TRIPWIRE "}, "
                                            "'project_ceiling': {" NAMES_ADDRESS ", " NARROW "}"));
    }
    assert_true(checks_address(NARROW, "'project_ceiling': {" NAMES_ADDRESS ", " NARROW "}"));
}

static void a_decoy_is_found_in_each_spelling_wherever_it_is_split(void **state) {
    AUTO_JSON json_object *list =
        json_tokener_parse("[{\"name\": \"key\", \"decoy\": \"" VALUE "\"}]");
    CLEANUP(decoys_done) Decoys decoys = {0};
    char *texts[] = {text_format("a=" VALUE "&b"),
                     text_format("made%%2Fup%%2Bvalue%%3E%%3E%%3E%%3F%%3F%%3F"),
                     text_format("%%20%%zz made/up%%2bvalue%%3E>%%3e???%%"),
                     text_format("bWFkZS91cCt2YWx1ZT4%%2BPj8%%2FPw%%3D%%3D"),
                     base64_encode(VALUE "z", sizeof(VALUE)),
                     base64_encode("u:" VALUE, sizeof(VALUE) + 1),
                     base64_encode_for_url(":" VALUE, sizeof(VALUE))};

    decoys_add(&decoys, list);
    assert_null(decoys_find(&decoys, VALUE, strlen(VALUE) - 1));
    assert_null(decoys_find(&decoys, "made%2Fup+value>>>??%3F", 22));
    for (size_t i = 0; i < COUNT(texts); i++) {
        for (size_t cut = 0; cut <= strlen(texts[i]); cut++) {
            AUTO_BUFFER Buffer tail = {0};
            assert_true(
                decoys_find_in_stream(&decoys, &tail, texts[i], cut) ||
                decoys_find_in_stream(&decoys, &tail, texts[i] + cut, strlen(texts[i]) - cut));
        }
        free(texts[i]);
    }
}

static void a_decoy_is_found_in_a_form_among_other_escapes(void **state) {
    AUTO_JSON json_object *list =
        json_tokener_parse("[{\"name\": \"key\", \"decoy\": \"a made/up value\"}]");
    CLEANUP(decoys_done) Decoys decoys = {0};

    decoys_add(&decoys, list);
    for (int gap = 0; gap < 100; gap++) {
        AUTO_FREE char *form = text_format("%%41%*sa+made%%2Fup+value%*s", gap, "", gap, "");
        assert_string_equal(decoys_find(&decoys, form, strlen(form)), "key");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_wins_over_a_tripwire),
        cmocka_unit_test(a_mark_is_a_ceiling_and_a_rule_that_narrows_allows_nothing),
        cmocka_unit_test(only_its_ceiling_waives_a_projects_rule_for_an_address),
        cmocka_unit_test(a_decoy_is_found_in_each_spelling_wherever_it_is_split),
        cmocka_unit_test(a_decoy_is_found_in_a_form_among_other_escapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
