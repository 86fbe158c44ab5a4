/* Checks a signed token. cjose reads it and verifies its signature. */
#include "services/credd/worker/errands/id_token.h"

#include <cjose/cjose.h>

#define REFUSE(error, ...) ERROR_SET(error, ERR_UNAUTHENTICATED, "the token " __VA_ARGS__)
#define RSA_BITS_MIN 2048

static void jws_releasep(cjose_jws_t **jws) {
    cjose_jws_release(*jws);
}

/* Neither "none" nor a MAC, whose key might be one that is public. */
static const char *key_type_for(const char *algorithm) {
    static const char *const types[][2] = {{"RS256", "RSA"}, {"RS384", "RSA"}, {"RS512", "RSA"},
                                           {"PS256", "RSA"}, {"PS384", "RSA"}, {"PS512", "RSA"},
                                           {"ES256", "EC"},  {"ES384", "EC"},  {"ES512", "EC"}};

    for (size_t i = 0; algorithm && i < COUNT(types); i++)
        if (streq(types[i][0], algorithm))
            return types[i][1];
    return NULL;
}

static bool has_signed(json_object *key, cjose_jws_t *jws, const char *algorithm, const char *id) {
    const char *text = json_text(key);

    if (!streq(json_string(key, "kty"), key_type_for(algorithm)) ||
        (id && !streq(json_string(key, "kid"), id)) ||
        (json_member(key, "alg") && !streq(json_string(key, "alg"), algorithm)))
        return false;
    cjose_jwk_t *jwk = cjose_jwk_import(text, strlen(text), NULL);
    bool good = jwk && (*algorithm == 'E' || cjose_jwk_get_keysize(jwk, NULL) >= RSA_BITS_MIN) &&
                cjose_jws_verify(jws, jwk, NULL);
    if (jwk)
        cjose_jwk_release(jwk);
    return good;
}

static int check_signature(cjose_jws_t *jws, json_object *keys, Error *error) {
    cjose_header_t *header = cjose_jws_get_protected(jws);
    const char *algorithm = cjose_header_get(header, CJOSE_HDR_ALG, NULL);
    const char *id = cjose_header_get(header, CJOSE_HDR_KID, NULL);
    AUTO_FREE char *critical = cjose_header_get_raw(header, "crit", NULL);

    if (!key_type_for(algorithm) || critical)
        return REFUSE(error, "must be signed with RSA or ECDSA, and need no extension");
    for (size_t i = 0; i < json_object_array_length(keys); i++)
        if (has_signed(json_object_array_get_idx(keys, i), jws, algorithm, id))
            return 0;
    return ERROR_SET(error, ERR_STALE, "the token is not signed by any of its issuer's keys");
}

static bool has_text(json_object *claims, const char *name, const char *text) {
    json_object *value = json_member(claims, name);

    return json_object_is_type(value, json_type_string) &&
           streq(json_object_get_string(value), text);
}

static bool is_for(json_object *claims, const Expected *expected) {
    json_object *audiences = json_member(claims, "aud");
    size_t count =
        json_object_is_type(audiences, json_type_array) ? json_object_array_length(audiences) : 0;
    bool listed = has_text(claims, "aud", expected->audience);

    for (size_t i = 0; i < count; i++) {
        const char *each = json_object_get_string(json_object_array_get_idx(audiences, i));
        listed |= each && streq(each, expected->audience);
    }
    return listed && (!expected->is_client || (count <= 1 && !json_member(claims, "azp")) ||
                      has_text(claims, "azp", expected->audience));
}

static bool is_number(json_object *value) {
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double);
}

static int check_claims(json_object *claims, const Expected *expected, Error *error) {
    int64_t latest = expected->now + CLOCK_SKEW_SECONDS;

    if (!has_text(claims, "iss", expected->issuer))
        return REFUSE(error, "is from another issuer");
    if (!is_for(claims, expected))
        return REFUSE(error, "is for another audience");
    if (!is_number(json_member(claims, "exp")) || !is_number(json_member(claims, "iat")) ||
        !json_object_is_type(json_member(claims, "sub"), json_type_string) ||
        !*json_string(claims, "sub"))
        return REFUSE(error, "lacks one of the claims exp, iat and sub");
    if (json_object_get_int64(json_member(claims, "exp")) <= expected->now - CLOCK_SKEW_SECONDS)
        return REFUSE(error, "has expired");
    if (json_object_get_int64(json_member(claims, "iat")) > latest ||
        json_object_get_int64(json_member(claims, "nbf")) > latest)
        return REFUSE(error, "is not valid yet; check the host's clock");
    return !expected->nonce || has_text(claims, "nonce", expected->nonce)
               ? 0
               : REFUSE(error, "is from another login, since its nonce differs");
}

int id_token_verify(const char *token, const Expected *expected, json_object **ret,
                    char ret_digest[static DIGEST_TEXT_SIZE], Error *error) {
    CLEANUP(jws_releasep) cjose_jws_t *jws = cjose_jws_import(token, strlen(token), NULL);
    AUTO_JSON json_object *claims = NULL;
    uint8_t *payload = NULL;
    size_t size = 0;

    if (!jws)
        return REFUSE(error, "is not a signed JWT");
    if (check_signature(jws, expected->keys, error) < 0)
        return -EACCES;
    if (!cjose_jws_get_plaintext(jws, &payload, &size, NULL) ||
        json_parse_bounded((const char *)payload, size, &claims, error) < 0)
        return REFUSE(error, "has no claims in JSON");
    if (check_claims(claims, expected, error) < 0)
        return -EACCES;
    /* One signature can be written in several ways, so only the claims tell tokens apart. */
    digest_in_hex(payload, size, ret_digest);
    *ret = TAKE(claims);
    return 0;
}
