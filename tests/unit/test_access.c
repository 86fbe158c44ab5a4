/* services/api/control/access: roles, ownership, and the rule for a CI job's token. */
#include "services/api/control/access/ownership.h"
#include "services/api/control/access/trust.h"
#include "tests/unit/support.h"

static Rights rights_of(const char *role) {
    Rights rights;

    assert_int_equal(rights_parse(role, &rights, &(Error){0}), 0);
    return rights;
}

static void a_users_key_has_the_lesser_of_its_role_and_the_grant(void **state) {
    static const char *const cases[][3] = {
        {"admin", "user", "user"},
        {"user", "admin", "user"},
        {"admin", "project-admin", "project-admin"},
        {"admin", "organisation-auditor", "organisation-auditor"},
        {"user", "organisation-auditor", "auditor"},
        {"organisation-auditor", "user", "auditor"},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(
            rights_name(rights_limit(rights_of(cases[i][0]), rights_of(cases[i][1]))), cases[i][2]);
    assert_false(rights_limit(rights_of("auditor"), rights_of("user")).oversees);
    assert_false(rights_limit(rights_of("user"), rights_of("admin")).oversees);
    assert_true(rights_cover(rights_of("project-admin"), rights_of("project-admin")));
    assert_false(rights_cover(rights_of("project-admin"), rights_of("organisation-auditor")));
}

/* Each letter is the standing for one need: hidden, refused, needs a reason, or allowed. */
static void ownership_decides_by_role_and_sharing(void **state) {
    static const char *const cases[][5] = {
        {"one", "user", "one", "[]", "aaaa"},
        {"two", "user", "", "[]", "aaaa"},
        {"two", "user", "one", "[\"three\"]", "hhhh"},
        {"", "user", "one", "[\"two\"]", "hhhh"},
        {"two", "user", "one", "[\"two\"]", "aara"},
        {"", "user", "one", "[\"*\"]", "aara"},
        {"two", "auditor", "one", "[]", "arrr"},
        {"two", "project-admin", "one", "[]", "aaan"},
        {"", "admin", "one", "[]", "aaan"},
        {"two", "admin", "one", "[\"two\"]", "aaaa"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_JSON json_object *shared_with = json_tokener_parse(cases[i][3]);
        Caller caller = {.rights = rights_of(cases[i][1])};
        char found[NEED_USE + 2] = "";

        TEXT_COPY(caller.user, cases[i][0]);
        for (Need need = NEED_SEE; need <= NEED_USE; need++)
            found[need] =
                "hrna"[ownership_decide(&caller, (Ownership){cases[i][2], shared_with}, need)];
        assert_string_equal(found, cases[i][4]);
    }
}

static json_object *trust_with(const char *claims) {
    return JSON_PACK({"issuer", json_str("https://ci.test")}, {"audience", json_str("builds")},
                     {"claims", json_tokener_parse(claims)});
}

static void a_rule_must_say_whose_job_it_is(void **state) {
    static const char *const bad[] = {
        "{}",           "{\"sub\": \"*\"}", "{\"sub\": \"\"}", "{\"sub\": \"a*b\"}",
        "{\"sub\": 1}", "{\"sub\": null}"};
    AUTO_JSON json_object *good = trust_with("{\"sub\": \"a*\"}");
    Error error;

    assert_int_equal(trust_check(good, &error), 0);
    for (size_t i = 0; i < COUNT(bad); i++) {
        AUTO_JSON json_object *trust = trust_with(bad[i]);
        assert_true(trust_check(trust, &error) < 0);
        assert_error(&error, ERR_INVALID_ARGUMENT, "claim");
    }
}

static void every_claim_must_match_whole_or_by_its_prefix(void **state) {
    static const char *const cases[][2] = {
        {"app:main", "v1"}, {"apple:main", "v1"}, {"app:main", "v11"}, {"app:main", NULL}};
    AUTO_JSON json_object *trust = trust_with("{\"sub\": \"app:*\", \"ref\": \"v1\"}");

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_JSON json_object *claims =
            JSON_PACK({"sub", json_str(cases[i][0])}, {"ref", json_str(cases[i][1])});
        assert_int_equal(trust_match(trust, claims, &(Error){0}) >= 0, i == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_users_key_has_the_lesser_of_its_role_and_the_grant),
        cmocka_unit_test(ownership_decides_by_role_and_sharing),
        cmocka_unit_test(a_rule_must_say_whose_job_it_is),
        cmocka_unit_test(every_claim_must_match_whole_or_by_its_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
