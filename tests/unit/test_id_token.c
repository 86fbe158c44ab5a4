/* services/credd/worker/errands/id_token.c. The clock stands at 1000. */
#include <cjose/cjose.h>

#include "services/credd/worker/errands/id_token.h"
#include "tests/unit/support.h"

static cjose_jwk_t *curve, *weak, *mac;
static json_object *published;

static int make_keys(void **state) {
    curve = cjose_jwk_create_EC_random(CJOSE_JWK_EC_P_256, NULL);
    weak = cjose_jwk_create_RSA_random(1024, NULL, 0, NULL);
    mac = cjose_jwk_create_oct_random(256, NULL);
    published = json_array();
    for (cjose_jwk_t **key = (cjose_jwk_t *[]){curve, weak, mac, NULL}; *key; key++) {
        AUTO_FREE char *text = cjose_jwk_to_json(*key, *key == mac, NULL);
        json_object_array_add(published, json_tokener_parse(text));
    }
    return 0;
}

static int free_keys(void **state) {
    cjose_jwk_release(curve);
    cjose_jwk_release(weak);
    cjose_jwk_release(mac);
    json_object_put(published);
    return 0;
}

/* The changes are set over claims that are good. */
static int verify(const cjose_jwk_t *key, const char *algorithm, const char *changes,
                  Error *error) {
    AUTO_JSON json_object *claims =
        json_tokener_parse("{'iss': 'https://a.test', 'aud': 'us', 'sub': 's', 'nonce': 'n', "
                           "'iat': 990, 'exp': 1100}");
    AUTO_JSON json_object *more = json_tokener_parse(changes);
    AUTO_JSON json_object *found = NULL;
    cjose_header_t *header = cjose_header_new(NULL);
    char digest[DIGEST_TEXT_SIZE];
    const char *token = NULL;

    json_merge(claims, more);
    cjose_header_set(header, CJOSE_HDR_ALG, algorithm, NULL);
    const char *text = json_text(claims);
    cjose_jws_t *jws = cjose_jws_sign(key, header, (const uint8_t *)text, strlen(text), NULL);
    assert_true(cjose_jws_export(jws, &token, NULL));
    int r = id_token_verify(token, &(Expected){published, "https://a.test", "us", "n", true, 1000},
                            &found, digest, error);
    cjose_jws_release(jws);
    cjose_header_release(header);
    return r;
}

static void the_claims_are_checked_with_a_minute_of_skew(void **state) {
    static const char *const good[] = {"{}", "{'exp': 941}", "{'iat': 1060, 'nbf': 1060}",
                                       "{'aud': ['us']}", "{'aud': ['them', 'us'], 'azp': 'us'}"};
    static const char *const bad[][2] = {
        {"{'exp': 940}", "expired"},
        {"{'exp': '1100'}", "lacks"},
        {"{'iat': 1061}", "not valid yet"},
        {"{'nbf': 1061}", "not valid yet"},
        {"{'iss': 'https://a.test/'}", "issuer"},
        {"{'aud': ['them', 'us']}", "audience"},
        {"{'azp': 'them'}", "audience"},
        {"{'nonce': 'm'}", "nonce"},
        {"{'sub': ''}", "lacks"},
    };
    Error error;

    for (size_t i = 0; i < COUNT(good); i++)
        assert_int_equal(verify(curve, "ES256", good[i], &error), 0);
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_true(verify(curve, "ES256", bad[i][0], &error) < 0);
        assert_error(&error, ERR_UNAUTHENTICATED, bad[i][1]);
    }
}

static void a_published_mac_key_or_a_short_one_signs_nothing(void **state) {
    Error error;

    assert_true(verify(mac, "HS256", "{}", &error) < 0);
    assert_error(&error, ERR_UNAUTHENTICATED, "RSA or ECDSA");
    assert_true(verify(weak, "RS256", "{}", &error) < 0);
    assert_error(&error, ERR_STALE, "not signed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_claims_are_checked_with_a_minute_of_skew),
        cmocka_unit_test(a_published_mac_key_or_a_short_one_signs_nothing),
    };
    return cmocka_run_group_tests(tests, make_keys, free_keys);
}
