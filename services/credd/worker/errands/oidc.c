/* Reads an OpenID provider's answers. Each yields only the members that credd's parent needs, and
 * only if they are short. */
#include "services/common/clock.h"
#include "services/credd/worker/errands/errand.h"
#include "services/credd/worker/errands/id_token.h"

#define KEYS_BYTES_MAX (24 * KIB)
#define CLAIMS_BYTES_MAX (32 * KIB)
#define TOKEN_BYTES_MAX (16 * KIB)
#define ACCEPT "Accept: application/json\r\n"

static int get_object(Errand *errand, const char *fields, Error *error) {
    int status = errand_ask(errand, &(ErrandRequest){"GET", errand_target(errand), fields}, error);

    if (status < 0)
        return status;
    if (status != 200)
        return errand_refused(status, NULL, error);
    return errand->json ? 0 : ERROR_SET(error, ERR_UNAVAILABLE, "its answer is no JSON object");
}

static void yield_texts(Errand *errand, size_t most, const char *const *names) {
    for (; *names; names++) {
        json_object *value = json_member(errand->json, *names);
        if (json_object_is_type(value, json_type_string) &&
            (size_t)json_object_get_string_len(value) <= most)
            json_object_object_add(errand->result, *names, json_object_get(value));
    }
}
#define YIELD_TEXTS(errand, most, ...)                                                             \
    yield_texts(errand, most, (const char *const[]){__VA_ARGS__, NULL})

/* Discovery */

int oidc_discover(Errand *errand, Error *error) {
    static const char *const useful[] = {"email", "profile", "groups", "offline_access"};
    AUTO_BUFFER Buffer scopes = {0};

    if (get_object(errand, ACCEPT, error) < 0)
        return -EIO;
    if (!streq(json_string(errand->json, "issuer"), json_string(errand->params, "issuer")))
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "its configuration names another issuer; the two must be the same letter "
                         "for letter, with any slash at the end");
    YIELD_TEXTS(errand, HTTPS_URL_MAX, "authorization_endpoint", "token_endpoint", "jwks_uri",
                "userinfo_endpoint", "device_authorization_endpoint");

    json_object *supported = json_member(errand->json, "scopes_supported");
    json_object *methods = json_member(errand->json, "token_endpoint_auth_methods_supported");
    buffer_add(&scopes, "openid");
    for (size_t i = 0; i < COUNT(useful); i++)
        if (json_lists(supported, useful[i]))
            buffer_printf(&scopes, " %s", useful[i]);
    json_object_object_add(errand->result, "scope", json_str(buffer_text(&scopes)));
    if (json_lists(methods, "client_secret_post") && !json_lists(methods, "client_secret_basic"))
        json_object_object_add(errand->result, "client_auth", json_str("post"));
    return 0;
}

int oidc_fetch_keys(Errand *errand, Error *error) {
    json_object *keys = json_array();

    json_object_object_add(errand->result, "keys", keys);
    if (get_object(errand, ACCEPT, error) < 0)
        return -EIO;
    json_object *all = json_member(errand->json, "keys");
    for (size_t i = 0;
         json_object_is_type(all, json_type_array) && i < json_object_array_length(all); i++) {
        json_object *given = json_object_array_get_idx(all, i);
        if (json_member(given, "use") && !streq(json_string(given, "use"), "sig"))
            continue;
        json_object *key = json_empty();
        JSON_COPY(key, given, "kty", "kid", "alg", "n", "e", "crv", "x", "y");
        json_object_array_add(keys, key);
    }
    return strlen(json_text(keys)) <= KEYS_BYTES_MAX
               ? 0
               : ERROR_SET(error, ERR_UNAVAILABLE, "it has more than %d KiB of keys",
                           (int)(KEYS_BYTES_MAX / KIB));
}

/* Grants */

static int refuse_grant(int status, const char *code, Error *error) {
    if (streq(code, "invalid_grant") || streq(code, "expired_token") ||
        streq(code, "access_denied"))
        return ERROR_SET(error, ERR_UNAUTHENTICATED, "it answers %s, so the login %s", code,
                         streq(code, "access_denied") ? "was declined"
                                                      : "has expired, has been used or has ended");
    errand_refused(status, oauth_cause(code), error);
    error->code = ERR_UNAVAILABLE;
    return -EIO;
}

int oidc_post(Errand *errand, Error *error) {
    AUTO_BUFFER Buffer form = {0};

    json_object_object_foreach (json_member(errand->params, "form"), name, value)
        form_add(&form, name, json_object_get_string(value));
    int status = oauth_post_as_client(errand, errand->value, &form, error);
    if (status < 0)
        return status;

    const char *code = json_string(errand->json, "error");
    if (streq(code, "authorization_pending") || streq(code, "slow_down")) {
        json_object_object_add(errand->result, "pending", json_str(code));
        return 0;
    }
    if (status != 200 || *code)
        return refuse_grant(status, code, error);
    YIELD_TEXTS(errand, TOKEN_BYTES_MAX, "id_token", "access_token", "refresh_token");
    YIELD_TEXTS(errand, 2 * KIB, "device_code", "user_code", "verification_uri", "verification_url",
                "verification_uri_complete");
    json_object_object_add(
        errand->result, "expires_in",
        json_int(json_object_get_int64(json_member(errand->json, "expires_in"))));
    json_object_object_add(errand->result, "interval",
                           json_int(json_object_get_int64(json_member(errand->json, "interval"))));
    return 0;
}

/* Claims */

static json_object *as_text(json_object *value) {
    bool simple = value && !json_object_is_type(value, json_type_object) &&
                  !json_object_is_type(value, json_type_array);

    return simple ? json_str(json_object_get_string(value)) : NULL;
}

/* Yields the "claims" that the parameters name, as strings, and their "list" as an array of those.
 */
static int yield_claims(Errand *errand, json_object *claims, Error *error) {
    json_object *names = json_member(errand->params, "claims");
    json_object *given = json_member(claims, json_string(errand->params, "list"));
    json_object *chosen = JSON_PACK({"sub", as_text(json_member(claims, "sub"))});
    json_object *list = given ? json_array() : NULL;
    bool is_array = json_object_is_type(given, json_type_array);

    for (size_t i = 0; i < json_object_array_length(names); i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(names, i));
        json_object *text = as_text(json_member(claims, name));
        if (text)
            json_object_object_add(chosen, name, text);
    }
    for (size_t i = 0; given && i < (is_array ? json_object_array_length(given) : 1); i++) {
        json_object *text = as_text(is_array ? json_object_array_get_idx(given, i) : given);
        if (text)
            json_object_array_add(list, text);
    }
    json_object_object_add(errand->result, "claims", chosen);
    json_object_object_add(errand->result, "list", list);
    return strlen(json_text(errand->result)) <= CLAIMS_BYTES_MAX
               ? 0
               : ERROR_SET(error, ERR_UNAVAILABLE,
                           "the claims that are needed have more than %d KiB",
                           (int)(CLAIMS_BYTES_MAX / KIB));
}

int oidc_fetch_claims(Errand *errand, Error *error) {
    AUTO_FREE char *fields = text_format(ACCEPT "Authorization: Bearer %s\r\n", errand->value);

    if (strpbrk(errand->value, "\r\n"))
        return ERROR_SET(error, ERR_UNAVAILABLE, "its access token is not one line");
    return get_object(errand, fields, error) < 0 ? -EIO : yield_claims(errand, errand->json, error);
}

int oidc_verify(Errand *errand, Error *error) {
    json_object *params = errand->params;
    const Expected expected = {
        json_member(params, "keys"),     json_string(params, "issuer"),
        json_string(params, "audience"), json_object_get_string(json_member(params, "nonce")),
        json_member(params, "list"),     (int64_t)(time_now() / SEC)};
    AUTO_JSON json_object *claims = NULL;
    char digest[DIGEST_TEXT_SIZE];

    if (id_token_verify(json_string(params, "token"), &expected, &claims, digest, error) < 0)
        return -EACCES;
    int64_t end =
        MIN_OF(json_object_get_int64(json_member(claims, "exp")), INT32_MAX * INT64_C(16));
    json_object_object_add(errand->result, "digest", json_str(digest));
    json_object_object_add(errand->result, "expires", json_int(end));
    return yield_claims(errand, claims, error);
}
