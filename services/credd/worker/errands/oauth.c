/* Gets a token from an OAuth 2.0 server (RFC 6749), or from Google's by a signed assertion. */
#include "services/common/base64.h"
#include "services/credd/worker/errands/errand.h"
#include "services/credd/worker/errands/jwt.h"

#define GOOGLE_SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define GOOGLE_SECONDS 3600
#define ASSERTION_SECONDS 600

static const char *const causes[][2] = {
    {"invalid_client", "invalid_client, so the client's id or secret is wrong"},
    {"invalid_grant", "invalid_grant, so the grant or key has expired, is revoked or is wrong"},
    {"invalid_scope", "invalid_scope, so the client may not have that scope"},
    {"invalid_target", "invalid_target, so the client may not have that audience"},
    {"invalid_request", "invalid_request"},
    {"unauthorized_client", "unauthorized_client, so the client may not use this grant"},
    {"unsupported_grant_type", "unsupported_grant_type, so it does not offer this kind"},
    {"access_denied", "access_denied"},
    {"bad_refresh_token", "bad_refresh_token, so the refresh token has expired or is wrong"},
};

const char *oauth_cause(const char *code) {
    for (size_t i = 0; i < COUNT(causes); i++)
        if (streq(causes[i][0], code))
            return causes[i][1];
    return NULL;
}

static int post(Errand *errand, const char *fields, Buffer *form, Error *error) {
    AUTO_FREE char *all = text_format("Accept: application/json\r\n%s", fields);

    return errand_ask(
        errand, &(ErrandRequest){"POST", errand_target(errand), all, FORM_TYPE, buffer_text(form)},
        error);
}

/* The member names the token. Some servers refuse with 200, and some write a number as a string. */
static int yield_token(Errand *errand, int status, const char *member, Error *error) {
    if (status < 0)
        return status;
    if (status != 200 || json_member(errand->json, "error"))
        return errand_refused(status, oauth_cause(json_string(errand->json, "error")), error);

    json_object *seconds = json_member(errand->json, "expires_in");
    AUTO_JSON json_object *result =
        JSON_PACK({"token", json_str(json_string(errand->json, member))},
                  {"seconds", seconds ? json_int(json_object_get_int64(seconds)) : NULL});
    json_merge(errand->result, result);
    return 0;
}

/* A client without a secret only names itself. */
int oauth_post_as_client(Errand *errand, const char *secret, Buffer *form, Error *error) {
    const char *id = json_string(errand->options, "client_id");
    AUTO_BUFFER Buffer login = {0};

    if (!*secret || streq(json_string(errand->options, "client_auth"), "post")) {
        form_add(form, "client_id", id);
        form_add(form, "client_secret", secret);
        return post(errand, "", form, error);
    }
    percent_encode(id, strlen(id), "", &login);
    buffer_add(&login, ":");
    percent_encode(secret, strlen(secret), "", &login);
    AUTO_FREE char *encoded = base64_encode(login.data, login.size);
    AUTO_FREE char *field = text_format("Authorization: Basic %s\r\n", encoded);
    return post(errand, field, form, error);
}

static int ask_as_client(Errand *errand, const char *secret, Buffer *form, Error *error) {
    form_add(form, "scope", json_string(errand->options, "scope"));
    form_add(form, "audience", json_string(errand->options, "audience"));
    return yield_token(errand, oauth_post_as_client(errand, secret, form, error), "access_token",
                       error);
}

int oauth_client_mint(Errand *errand, Error *error) {
    AUTO_BUFFER Buffer form = {0};

    form_add(&form, "grant_type", "client_credentials");
    return ask_as_client(errand, errand->value, &form, error);
}

/* The value is the first refresh token and, on a second line, the client's secret. */
int oauth_refresh_mint(Errand *errand, Error *error) {
    const char *rotated = json_string(errand->params, "refresh");
    AUTO_FREE char *first = must(strndup(errand->value, strcspn(errand->value, "\r\n")));
    const char *rest = errand->value + strlen(first);
    AUTO_BUFFER Buffer form = {0};

    form_add(&form, "grant_type", "refresh_token");
    form_add(&form, "refresh_token", *rotated ? rotated : first);
    if (ask_as_client(errand, rest + strspn(rest, "\r\n"), &form, error) < 0)
        return -EIO;
    const char *next = json_string(errand->json, "refresh_token");
    if (*next && !streq(next, *rotated ? rotated : first))
        json_object_object_add(errand->result, "refresh", json_str(next));
    return 0;
}

int gcp_mint(Errand *errand, Error *error) {
    const char *audience = json_string(errand->options, "audience");
    const char *scope = json_string(errand->options, "scope");
    AUTO_JSON json_object *account = NULL;
    AUTO_BUFFER Buffer form = {0};
    AUTO_FREE char *assertion = NULL;

    if (json_parse_bounded(errand->value, strlen(errand->value), &account, error) < 0 ||
        !*json_string(account, "client_email"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the secret is not a service account's JSON");
    AUTO_JSON json_object *claims =
        JSON_PACK({"iss", json_str(json_string(account, "client_email"))},
                  {"aud", json_str(json_string(errand->params, "url"))},
                  {"target_audience", *audience ? json_str(audience) : NULL},
                  {"scope", *audience ? NULL : json_str(*scope ? scope : GOOGLE_SCOPE)});
    const char *key_id = json_string(account, "private_key_id");
    if (jwt_sign(json_string(account, "private_key"), *key_id ? key_id : NULL, claims,
                 ASSERTION_SECONDS, &assertion, error) < 0)
        return -EINVAL;

    form_add(&form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    form_add(&form, "assertion", assertion);
    /* An ID token comes without its lifetime. */
    json_object_object_add(errand->result, "seconds", json_int(GOOGLE_SECONDS));
    return yield_token(errand, post(errand, "", &form, error),
                       *audience ? "id_token" : "access_token", error);
}
