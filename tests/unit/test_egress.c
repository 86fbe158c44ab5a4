/* services/common/egress/, and services/common/bucket.h */
#include "services/common/bucket.h"
#include "services/common/egress/override.h"
#include "services/common/egress/path.h"
#include "services/common/egress/ruleset.h"
#include "tests/unit/support.h"

static const char *kind_of(const char *text) {
    Address address;

    assert_true(address_parse(text, &address));
    return address_internal_kind(&address);
}

static void internal_addresses_are_known_in_every_spelling(void **state) {
    static const char *const internal[] = {"127.0.0.1",
                                           "127.255.0.9",
                                           "0.0.0.0",
                                           "10.0.0.1",
                                           "172.31.255.255",
                                           "192.168.1.1",
                                           "169.254.169.254",
                                           "100.100.100.200",
                                           "168.63.129.16",
                                           "192.0.0.192",
                                           "198.19.0.1",
                                           "28.198.0.0",
                                           "28.199.255.255",
                                           "64:ff9b::1cc6:1",
                                           "224.0.0.1",
                                           "255.255.255.255",
                                           "::1",
                                           "::",
                                           "fe80::1",
                                           "fd00:ec2::254",
                                           "ff02::1",
                                           "::ffff:169.254.169.254",
                                           "::ffff:a9fe:a9fe",
                                           "::127.0.0.1",
                                           "64:ff9b::a9fe:a9fe",
                                           "64:ff9b:1::1",
                                           "2002:a9fe:a9fe::1",
                                           "2001::1",
                                           "fec0::1"};
    static const char *const public[] = {"28.197.255.255", "28.200.0.0",  "2001:db8::1cc6:1",
                                         "203.0.113.1",    "172.32.0.0",  "100.128.0.0",
                                         "198.20.0.0",     "2001:db8::1", "64:ff9b::cb00:7101"};
    static const char *const malformed[] = {"0x7f.0.0.1", "2130706433", "127.1", "0177.0.0.1",
                                            "::1%lo"};
    Address address;

    for (size_t i = 0; i < COUNT(internal); i++)
        if (!kind_of(internal[i]))
            fail_msg("%s is taken for public", internal[i]);
    for (size_t i = 0; i < COUNT(public); i++)
        assert_null(kind_of(public[i]));
    for (size_t i = 0; i < COUNT(malformed); i++)
        assert_false(address_parse(malformed[i], &address) || name_is_normal(malformed[i]));
}

static void a_rule_has_one_normal_spelling(void **state) {
    static const char *const spellings[][2] = {
        {" EXAMPLE.test. \r\n", "example.test"},
        {"get wss://*.Example.test:443/*", "GET https://*.example.test"},
        {"tcp://example.test:22", "tcp://example.test:22"},
        {"203.0.113.0/24:8000-8099", "203.0.113.0/24:8000-8099"},
        {"[2001:DB8:0::/32]:443", "[2001:db8::/32]:443"},
        {"::ffff:203.0.113.1", "203.0.113.1"},
    };
    Error error;

    for (size_t i = 0; i < 2 * COUNT(spellings); i++) {
        AUTO_RULE Rule rule = {0};
        assert_int_equal(rule_parse(spellings[i / 2][i % 2], &rule, &error), 0);
        assert_string_equal(rule.text, spellings[i / 2][1]);
    }
}

static void a_network_is_not_taken_for_a_path(void **state) {
    AUTO_RULE Rule rule = {0};
    Error error;

    assert_int_not_equal(rule_parse("https://203.0.113.0/24", &rule, &error), 0);
    assert_contains(error.message, "a network or a path");
    assert_int_not_equal(rule_parse("GET http://203.0.113.0/24:8080/a", &rule, &error), 0);
    assert_int_equal(rule_parse("https://203.0.113.7/24", &rule, &error), 0);
}

static void a_doubtful_path_is_enough_to_deny_and_not_to_allow(void **state) {
    assert_int_equal(path_match("/v1/*", "/v1/a/b?c=/../d"), PATH_MATCHES);
    assert_int_equal(path_match("/*/b", "/a/b"), PATH_MATCHES);
    assert_int_equal(path_match("/*/b", "/a/a/b"), PATH_DIFFERS);
    assert_int_equal(path_match("/v1/*", "/v2/a"), PATH_DIFFERS);
    assert_int_equal(path_match("/v2/a", "/v2/ab"), PATH_DIFFERS);
    assert_int_equal(path_match("/v2/a", "/v2/a?b"), PATH_MATCHES);
    assert_int_not_equal(path_match("/v1/*", "/v1/%2E%2e/a"), PATH_MATCHES);
    assert_int_equal(path_match("/admin", "/a/..;/admin"), PATH_MAY_MATCH);
}

static void an_escape_within_a_star_hides_no_other_doubt(void **state) {
    static const char *const paths[] = {"/p/a%2Fb/keys/",  "//p/a%2fb/keys", "/p/a%2Fb/KEYS",
                                        "/p/a%2Fb/keys;x", "/p/a%3F/keys/",  "/p/a%252Fb/keys/",
                                        "/p/a\\b/keys/",   "/p%2Fa%23/keys"};

    for (size_t i = 0; i < COUNT(paths); i++)
        if (path_match("/p/*/keys", paths[i]) != PATH_MAY_MATCH)
            fail_msg("%s passes a deny rule", paths[i]);
    assert_int_equal(path_match("/p/*/keys", "/p/a%2Fb/issues"), PATH_DIFFERS);
}

static Passage decide(const char *json, const char *host, uint16_t port, const char *method) {
    Attempt attempt = {.port = port, .scheme = method ? SCHEME_HTTPS : SCHEME_ANY, method, "/a"};
    AUTO_JSON json_object *object = NULL;
    AUTO_REGIME Regime regime = {0};
    AUTO_FREE char *text = must(strdup(json));
    Address literal;
    Error error;

    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    assert_int_equal(json_parse_object(text, strlen(text), &object, &error), 0);
    assert_int_equal(regime_parse(object, &regime, &error), 0);
    assert_true(attempt_aim(&attempt, host, &literal));
    return regime_decide(&regime, &attempt).passage;
}

static void the_decision_for_each_kind_of_rule(void **state) {
    static const struct {
        const char *regime, *host;
        uint16_t port;
        const char *method;
        Passage expected;
    } cases[] = {
        {"{}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['a.test']}}", "a.test", 443, NULL, PASSAGE_INSPECTED},
        {"{'policy':{'allow':['a.test']}}", "a.test", 22, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['*.a.test']}}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['*.a.test']}}", "ba.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['*.a.test']}}", "c.b.a.test", 443, "GET", PASSAGE_INSPECTED},
        {"{'policy':{'allow':['tcp://a.test:22']}}", "a.test", 22, NULL, PASSAGE_OPAQUE},
        {"{'policy':{'allow':['0.0.0.0/0']}}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['0.0.0.0/0']}}", "a.test", 443, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['a.test'],'deny':['a.test']}}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'internet':true}}", "a.test", 443, NULL, PASSAGE_OPAQUE},
        {"{'policy':{'internet':true,'deny':['GET a.test']}}", "a.test", 443, NULL,
         PASSAGE_INSPECTED},
        {"{'policy':{'internet':true,'deny':['GET a.test']}}", "a.test", 443, "HEAD",
         PASSAGE_DENIED},
        {"{'policy':{'internet':true},'credentials':['https://a.test']}", "a.test", 443, NULL,
         PASSAGE_INSPECTED},
        {"{'policy':{'internet':true},'ceiling':{}}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'allow':['tcp://a.test:443']},'credentials':['https://a.test']}", "a.test",
         443, NULL, PASSAGE_OPAQUE},
        {"{'policy':{'allow':['tcp://a.test:443']},'credentials':['https://a.test']}", "a.test",
         443, "GET", PASSAGE_INSPECTED},
        {"{'policy':{'allow':['0.0.0.0/0:443']},'credentials':['https://a.test']}", "a.test", 443,
         NULL, PASSAGE_INSPECTED},
        {"{'credentials':['https://a.test'],'ceiling':{}}", "a.test", 443, "GET", PASSAGE_DENIED},
        {"{'policy':{'internet':true,'deny':['b.test']}}", "a.test", 22, NULL, PASSAGE_INSPECTED},
        {"{'policy':{'internet':true,'deny':['203.0.113.1']}}", "a.test", 22, NULL, PASSAGE_OPAQUE},
        {"{'policy':{'allow':['tcp://a.test:22'],'deny':['b.test']}}", "a.test", 22, NULL,
         PASSAGE_OPAQUE},
        {"{'policy':{'allow':['tcp://a.test:22']},'ceiling':{'internet':true,'deny':['b.test']}}",
         "a.test", 22, NULL, PASSAGE_INSPECTED},
        {"{'policy':{'internet':true,'deny':['PUT a.test']}}", "a.test", 8443, "PUT",
         PASSAGE_DENIED},
        {"{'policy':{'allow':['GET a.test']}}", "a.test", 443, "WS", PASSAGE_DENIED},
        {"{'policy':{'allow':['GET a.test']}}", "a.test", 443, "GET+BODY", PASSAGE_DENIED},
        {"{'policy':{'allow':['get+body a.test']}}", "a.test", 443, "GET+BODY", PASSAGE_INSPECTED},
        {"{'policy':{'allow':['GET+BODY a.test']}}", "a.test", 443, "GET", PASSAGE_INSPECTED},
        {"{'policy':{'allow':['GET+BODY a.test']}}", "a.test", 443, "WS", PASSAGE_DENIED},
        {"{'policy':{'allow':['a.test'],'deny':['GET a.test']}}", "a.test", 443, "HEAD+BODY",
         PASSAGE_DENIED},
        {"{'policy':{'allow':['a.test'],'deny':['GET+BODY a.test']}}", "a.test", 443, "GET",
         PASSAGE_INSPECTED},
        {"{'policy':{'allow':['a.test']},'ceiling':{'allow':['GET a.test']}}", "a.test", 443, "WS",
         PASSAGE_DENIED},
        {"{'policy':{'allow':['a.test']},'ceiling':{'allow':['WS a.test']}}", "a.test", 443, "WS",
         PASSAGE_INSPECTED},
        {"{'policy':{'internet':true,'within':{}}}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'within':{'internet':true}}}", "a.test", 0, NULL, PASSAGE_DENIED},
        {"{'policy':{'internet':true,'within':{'allow':['a.test']}}}", "a.test", 443, NULL,
         PASSAGE_INSPECTED},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        if (decide(cases[i].regime, cases[i].host, cases[i].port, cases[i].method) !=
            cases[i].expected)
            fail_msg("case %zu: %s", i, cases[i].regime);
}

static bool note_method(const char *method, void *userdata) {
    text_copy(userdata, METHOD_SIZE, method);
    return true;
}

static void a_login_is_allowed_only_as_a_connection_within_every_limit(void **state) {
#define LOGIN "{'credentials':['tcp://a.test:22']"
    assert_int_equal(decide(LOGIN "}", "a.test", 22, NULL), PASSAGE_INSPECTED);
    assert_int_equal(decide(LOGIN "}", "a.test", 22, "GET"), PASSAGE_DENIED);
    assert_int_equal(decide(LOGIN "}", "a.test", 23, NULL), PASSAGE_DENIED);
    assert_int_equal(decide(LOGIN ",'policy':{'deny':['a.test']}}", "a.test", 22, NULL),
                     PASSAGE_DENIED);
    assert_int_equal(
        decide(LOGIN ",'ceiling':{'allow':['https://a.test:22']}}", "a.test", 22, NULL),
        PASSAGE_DENIED);
    assert_int_equal(decide(LOGIN ",'ceiling':{'allow':['tcp://a.test:22']}}", "a.test", 22, NULL),
                     PASSAGE_INSPECTED);
}

static void an_override_is_found_wherever_its_body_is_cut(void **state) {
    static const struct {
        const char *type, *body, *found;
    } cases[] = {
        {"", "a=b&_method=delete&c=d", "DELETE"},
        {"", "a;%5f%4DETHOD=%50UT", "PUT"},
        {"", "+.method%00x=PUT", "PUT"},
        {"", "[_method]=PUT", "PUT"},
        {"", "_method[]=PUT", "PUT"},
        {"", "X-HTTP-Method-Override=PUT", "PUT"},
        {"", "%&_method=+PUT", "*"},
        {"", "payment_method=PUT&a=_method=PUT&method=PUT&_method=", ""},
        {"multipart/form-data", "--b\r\ncontent-disposition: a;\r\n name=_method\r\n\r\n", "*"},
        {"multipart/form-data", "Content-Disposition: a; name=\"_me\\thod\"\n\n", "*"},
        {"multipart/form-data", "Content-Disposition: a; name=pay_method\r\n\r\n\"_method\"", ""},
        {"application/json", "{\"a\":\"}\\\"\\\\\",\"\\u005fmethod\" :1}", "*"},
        {"application/json", "{\"a\":{\"_method\":1},\"b\":\"_method\",\"_methods\":1}", ""},
        {"text/plain", "_method=PUT", ""},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t cut = 0, size = strlen(cases[i].body); cut <= size; cut++) {
            char found[METHOD_SIZE] = "";
            OverrideScanner scanner = {override_formats(cases[i].type), note_method, found};

            assert_true(override_scan(&scanner, cases[i].body, cut));
            assert_true(override_scan(&scanner, cases[i].body + cut, size - cut));
            if (!streq(found, cases[i].found))
                fail_msg("%s, cut at %zu, has \"%s\"", cases[i].body, cut, found);
        }
}

static void a_bucket_gives_its_rate_at_once_and_then_refills(void **state) {
    Bucket bucket = {0};

    for (int i = 0; i < 4; i++)
        assert_int_equal(bucket_take(&bucket, 4, SEC, 9 * SEC), 0);
    assert_int_equal(bucket_take(&bucket, 4, SEC, 9 * SEC), SEC / 4);
    assert_int_equal(bucket_take(&bucket, 4, SEC, 9 * SEC + SEC / 4), 0);
    assert_int_not_equal(bucket_take(&bucket, 4, SEC, 9 * SEC + SEC / 4), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(internal_addresses_are_known_in_every_spelling),
        cmocka_unit_test(a_rule_has_one_normal_spelling),
        cmocka_unit_test(a_network_is_not_taken_for_a_path),
        cmocka_unit_test(a_doubtful_path_is_enough_to_deny_and_not_to_allow),
        cmocka_unit_test(an_escape_within_a_star_hides_no_other_doubt),
        cmocka_unit_test(the_decision_for_each_kind_of_rule),
        cmocka_unit_test(a_login_is_allowed_only_as_a_connection_within_every_limit),
        cmocka_unit_test(an_override_is_found_wherever_its_body_is_cut),
        cmocka_unit_test(a_bucket_gives_its_rate_at_once_and_then_refills),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
