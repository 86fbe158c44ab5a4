/* People's logins at the operator's OpenID provider, and the tokens of CI jobs. */
#include "services/credd/sign_on.h"

#include <ctype.h>

#include "services/common/base64.h"
#include "services/common/cipher.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/common/secret.h"
#include "services/credd/errands.h"
#include "services/credd/providers.h"
#include "services/credd/store.h"
#include "services/credd/worker/errands/id_token.h"
#include "services/credd/worker/places.h"

#define BOX_FORMAT 1
#define HANDLE_SECONDS 900
#define POLL_SECONDS 5
#define REFUSE(error, ...) ERROR_SET(error, ERR_UNAUTHENTICATED, __VA_ARGS__)

static Locked client_secret;

int sign_on_start(Error *error) {
    AUTO_FREE char *path = daemon_config_path(OIDC_SECRET_FILE);
    AUTO_FREE char *text = NULL;

    if (!*this_daemon.settings.oidc_client_secret_file)
        return 0;
    int r = file_read(AT_FDCWD, path, &text, NULL);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read %s", path);
    const char *start = text + text_bom_size(text);
    start += strspn(start, " \t\r\n");
    return locked_copy(start, strcspn(start, " \t\r\n"), &client_secret, error);
}

static int64_t seconds_now(void) {
    return (int64_t)(time_now() / SEC);
}

/* Boxes */

/* A box opens only for the provider and the client that it was made for. */
static char *context_of(const char *kind) {
    return text_format("%s %s %s", kind, this_daemon.settings.oidc_issuer,
                       this_daemon.settings.oidc_client_id);
}

/* Takes the contents, and adds the box to the object under the name of its kind. */
static int add_box(json_object *object, const char *kind, json_object *contents, Error *error) {
    AUTO_JSON json_object *owned = contents;
    AUTO_FREE char *context = context_of(kind);
    AUTO_LOCKED Locked key = {0};
    AUTO_BUFFER Buffer box = {0};

    if (store_derive("sign-on", &key, error) < 0)
        return -EIO;
    json_object_object_add(contents, "format", json_int(BOX_FORMAT));
    const char *text = json_text(contents);
    box_close(key.data, context, text, strlen(text), &box);
    AUTO_FREE char *encoded = base64_encode(box.data, box.size);
    json_object_object_add(object, kind, json_str(encoded));
    return 0;
}

static int open_box(json_object *object, const char *kind, json_object **ret, Error *error) {
    AUTO_FREE char *context = context_of(kind);
    AUTO_LOCKED Locked key = {0};
    AUTO_BUFFER Buffer box = {0};
    AUTO_BUFFER Buffer text = {0};

    if (store_derive("sign-on", &key, error) < 0)
        return -EIO;
    if (base64_decode(json_string(object, kind), &box) < 0 || box.size <= BOX_OVERHEAD ||
        box_open(key.data, context, box.data, box.size, buffer_reserve(&text, box.size)) < 0 ||
        json_parse_object(text.data, box.size - BOX_OVERHEAD, ret, error) < 0 ||
        json_integer(*ret, "format") != BOX_FORMAT)
        return REFUSE(error, "the %s is not one of this installation's; log in again", kind);
    return 0;
}

/* The provider */

static int describe(json_object **ret, Error *error) {
    if (!*this_daemon.settings.oidc_issuer)
        return ERROR_SET(
            error, ERR_CONFLICT,
            "this installation has no provider to log in with; use an API key, or have "
            "the operator set oidc.issuer");
    return provider_describe(this_daemon.settings.oidc_issuer, ret, error);
}

static const char *scope_of(json_object *provider) {
    const char *given = this_daemon.settings.oidc_scopes;

    return *given ? given : json_string(provider, "scope");
}

/* Takes the form. */
static int post(json_object *provider, const char *endpoint, json_object *form, Answer *ret,
                Error *error) {
    json_object *options = JSON_PACK({"client_id", json_str(this_daemon.settings.oidc_client_id)});

    JSON_COPY(options, provider, "client_auth");
    return errand_send("oidc.post", "POST",
                       JSON_PACK({"url", json_str(json_string(provider, endpoint))}, {"form", form},
                                 {"options", options}, {"value", json_str(client_secret.data)}),
                       ret, error);
}

/* Beginning */

static void add_parameter(Buffer *url, const char *name, const char *value) {
    buffer_printf(url, "%s%s=", strchr(buffer_text(url), '?') ? "&" : "?", name);
    percent_encode(value, strlen(value), "", url);
}

static int check_redirect(const char *uri, Error *error) {
    const char *rest = after_prefix(uri, "http://127.0.0.1");

    rest = rest ? rest : after_prefix(uri, "http://localhost");
    rest = rest ? rest : after_prefix(uri, "http://[::1]");
    rest = rest && *rest == ':' ? rest + 1 + strspn(rest + 1, "0123456789") : rest;
    return (rest && *rest == '/') || after_prefix(uri, "https://")
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT,
                           "\"redirect_uri\" must use HTTPS, or be a path on the loopback address");
}

static int begin_code_flow(json_object *params, json_object *provider, json_object *result,
                           Error *error) {
    const char *endpoint = json_string(provider, "authorization_endpoint");
    const char *scope = scope_of(provider);
    AUTO_BUFFER Buffer url = {0};
    char nonce[2 * 16 + 1];
    uint8_t bytes[16];

    if (check_redirect(json_string(params, "redirect_uri"), error) < 0 ||
        https_url_parse("the provider's authorization_endpoint", endpoint, &(HttpsUrl){0}, error) <
            0)
        return -EINVAL;
    random_bytes(bytes, sizeof(bytes));
    hex_encode(bytes, sizeof(bytes), nonce);
    buffer_add(&url, endpoint);
    add_parameter(&url, "response_type", "code");
    add_parameter(&url, "client_id", this_daemon.settings.oidc_client_id);
    add_parameter(&url, "scope", scope);
    add_parameter(&url, "redirect_uri", json_string(params, "redirect_uri"));
    add_parameter(&url, "state", json_string(params, "state"));
    add_parameter(&url, "nonce", nonce);
    add_parameter(&url, "code_challenge", json_string(params, "code_challenge"));
    add_parameter(&url, "code_challenge_method", "S256");
    /* Without it, a provider may ignore that scope. */
    if (strstr(scope, "offline_access"))
        add_parameter(&url, "prompt", "consent");
    json_object_object_add(result, "url", json_str(buffer_text(&url)));
    json_object_object_add(result, "expires_in", json_int(HANDLE_SECONDS));

    json_object *contents =
        JSON_PACK({"nonce", json_str(nonce)}, {"until", json_int(seconds_now() + HANDLE_SECONDS)});
    JSON_COPY(contents, params, "redirect_uri", "code_challenge");
    return add_box(result, "handle", contents, error);
}

static int begin_device_flow(json_object *provider, json_object *result, Error *error) {
    static const char *const urls[] = {"verification_uri_complete", "verification_uri",
                                       "verification_url"};
    AUTO_ANSWER Answer answer = {0};
    const char *url = "";

    if (!json_member(provider, "device_authorization_endpoint"))
        return ERROR_SET(error, ERR_NOT_IMPLEMENTED,
                         "the provider does not offer the device flow; give a \"redirect_uri\"");
    if (post(provider, "device_authorization_endpoint",
             JSON_PACK({"scope", json_str(scope_of(provider))},
                       {"client_id", client_secret.data && !json_member(provider, "client_auth")
                                         ? json_str(this_daemon.settings.oidc_client_id)
                                         : NULL}),
             &answer, error) < 0)
        return -EIO;
    for (size_t i = 0; !*url && i < COUNT(urls); i++)
        url = json_string(answer.result, urls[i]);
    if (!after_prefix(url, "https://") || !json_member(answer.result, "device_code") ||
        !json_member(answer.result, "user_code"))
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "the provider's answer lacks a code or an address");

    int64_t interval = json_integer(answer.result, "interval");
    int64_t seconds = json_integer(answer.result, "expires_in");
    seconds = seconds > 0 ? MIN_OF(seconds, HANDLE_SECONDS) : HANDLE_SECONDS;
    json_object_object_add(result, "url", json_str(url));
    json_object_object_add(result, "expires_in", json_int(seconds));
    json_object_object_add(result, "interval",
                           json_int(interval > 0 ? MIN_OF(interval, 60) : POLL_SECONDS));
    JSON_COPY(result, answer.result, "user_code");
    json_object *contents = JSON_PACK({"until", json_int(seconds_now() + seconds)});
    JSON_COPY(contents, answer.result, "device_code");
    return add_box(result, "handle", contents, error);
}

int sign_on_begin(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *provider = NULL;

    if (describe(&provider, error) < 0)
        return -EIO;
    answer->result = json_empty();
    return json_member(call->params, "redirect_uri")
               ? begin_code_flow(call->params, provider, answer->result, error)
               : begin_device_flow(provider, answer->result, error);
}

/* Who it is */

static json_object *wanted_claims(void) {
    const char *names[] = {this_daemon.settings.oidc_name_claim, "email", "email_verified",
                           "preferred_username"};
    json_object *claims = json_array();

    for (size_t i = 0; i < COUNT(names); i++)
        json_object_array_add(claims, json_str(names[i]));
    return JSON_PACK({"claims", claims},
                     {"list", json_str(this_daemon.settings.oidc_groups_claim)});
}

/* The nonce may be NULL. */
static int read_id_token(json_object *tokens, const char *nonce, Answer *ret, Error *error) {
    AUTO_JSON json_object *params = wanted_claims();
    AUTO_JSON json_object *more =
        JSON_PACK({"token", json_str(json_string(tokens, "id_token"))}, {"nonce", json_str(nonce)},
                  {"issuer", json_str(this_daemon.settings.oidc_issuer)},
                  {"audience", json_str(this_daemon.settings.oidc_client_id)});

    json_merge(params, more);
    return provider_verify(params, ret, error);
}

/* Many providers give claims only at that endpoint. The ID token's count first. */
static int add_user_info(json_object *provider, json_object *tokens, json_object *facts,
                         Error *error) {
    json_object *claims = json_member(facts, "claims");
    const char *name_claim = this_daemon.settings.oidc_name_claim;
    AUTO_ANSWER Answer answer = {0};

    if (!json_member(provider, "userinfo_endpoint") || !json_member(tokens, "access_token") ||
        (json_member(facts, "list") && json_member(claims, *name_claim ? name_claim : "email")))
        return 0;
    json_object *params = wanted_claims();
    json_object_object_add(params, "url", json_str(json_string(provider, "userinfo_endpoint")));
    json_object_object_add(params, "value", json_str(json_string(tokens, "access_token")));
    if (errand_send("oidc.claims", "GET", params, &answer, error) < 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "%s", error->message);

    json_object *more = json_member(answer.result, "claims");
    if (!more || !streq(json_string(more, "sub"), json_string(claims, "sub")))
        return REFUSE(error, "the provider describes another person than its token does");
    /* An address is verified only by the word of whatever gave it. */
    if (json_member(claims, "email") &&
        !streq(json_string(claims, "email"), json_string(more, "email")))
        json_object_object_del(more, "email_verified");
    json_merge(more, claims);
    JSON_COPY(facts, answer.result, "claims");
    if (!json_member(facts, "list"))
        JSON_COPY(facts, answer.result, "list");
    return 0;
}

static json_object *groups_of(json_object *facts) {
    json_object *list = json_member(facts, "list");

    return json_object_is_type(list, json_type_array) ? json_object_get(list) : json_array();
}

/* A person may choose some claims freely, so those never stand for a user who is known by name, nor
 * for an address that a colleague has yet to log in with. */
static int add_name(json_object *claims, json_object *person, Error *error) {
    const char *chosen = this_daemon.settings.oidc_name_claim;
    const char *verified = json_string(claims, "email_verified");
    const char *nickname = json_string(claims, "preferred_username");
    const char *claim = *chosen                                                     ? chosen
                        : json_member(claims, "email") && !streq(verified, "false") ? "email"
                        : *nickname && !strchr(nickname, '@') ? "preferred_username"
                                                              : "sub";
    AUTO_FREE char *name = must(strndup(json_string(claims, claim), 2 * (size_t)NAME_LENGTH_MAX));

    if (!*name)
        return REFUSE(
            error, "the provider does not give the claim \"%s\" that oidc.name_claim names", claim);
    for (char *at = name; *at; at++)
        *at = (char)(*at < ' ' ? '?' : tolower(*at));
    bool vouched = !streq(claim, "email")
                       ? *chosen || (streq(claim, "sub") && streq(name, json_string(claims, "sub")))
                   : *chosen ? !streq(verified, "false")
                             : streq(verified, "true");
    json_object_object_add(person, "name", json_str(name));
    json_object_object_add(person, "vouched", json_boolean(vouched));
    return 0;
}

static int add_renewal(json_object *result, json_object *tokens, const char *sub, Error *error) {
    json_object *contents = JSON_PACK({"sub", json_str(sub)});

    JSON_COPY(contents, tokens, "refresh_token");
    return add_box(result, "renewal", contents, error);
}

/* Finishing */

/* A provider that does not know PKCE would not notice. */
static bool proves(const char *verifier, const char *challenge) {
    uint8_t digest[SHA256_DIGEST_SIZE];

    digest_bytes(verifier, strlen(verifier), digest);
    AUTO_FREE char *text = base64_encode_for_url(digest, sizeof(digest));
    return secret_equals(text, challenge);
}

static int make_grant(json_object *params, json_object *handle, json_object **ret, Error *error) {
    bool of_device = json_member(handle, "device_code");

    if (json_integer(handle, "until") < seconds_now())
        return REFUSE(error, "the login has taken too long; begin it again");
    if (of_device == (json_member(params, "code") != NULL))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a login with a redirect needs \"code\", and one without takes none");
    if (!of_device &&
        !proves(json_string(params, "code_verifier"), json_string(handle, "code_challenge")))
        return REFUSE(error, "\"code_verifier\" is not the one that the login began with");
    *ret =
        JSON_PACK({"grant_type", json_str(of_device ? "urn:ietf:params:oauth:grant-type:device_code"
                                                    : "authorization_code")});
    JSON_COPY(*ret, handle, "device_code", "redirect_uri");
    if (!of_device)
        JSON_COPY(*ret, params, "code", "code_verifier");
    return 0;
}

int sign_on_finish(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *provider = NULL;
    AUTO_JSON json_object *handle = NULL;
    AUTO_ANSWER Answer tokens = {0};
    AUTO_ANSWER Answer facts = {0};
    json_object *grant = NULL;

    if (open_box(call->params, "handle", &handle, error) < 0 || describe(&provider, error) < 0 ||
        make_grant(call->params, handle, &grant, error) < 0 ||
        post(provider, "token_endpoint", grant, &tokens, error) < 0)
        return -EACCES;
    if (json_member(tokens.result, "pending")) {
        bool slower = streq(json_string(tokens.result, "pending"), "slow_down");
        answer->result =
            JSON_PACK({"pending", json_boolean(true)}, {"slow_down", json_boolean(slower)});
        return 0;
    }
    if (read_id_token(tokens.result, json_object_get_string(json_member(handle, "nonce")), &facts,
                      error) < 0 ||
        add_user_info(provider, tokens.result, facts.result, error) < 0)
        return -EACCES;

    json_object *claims = json_member(facts.result, "claims");
    const char *sub = json_string(claims, "sub");
    AUTO_FREE char *subject = text_format("%s %s", this_daemon.settings.oidc_issuer, sub);
    if (strlen(sub) > 255)
        return REFUSE(error, "the token's subject is longer than 255 bytes");
    answer->result =
        JSON_PACK({"subject", json_str(subject)}, {"groups", groups_of(facts.result)},
                  {"seconds", json_int(json_integer(facts.result, "expires") - seconds_now())});
    if (add_name(claims, answer->result, error) < 0)
        return -EACCES;
    return json_member(tokens.result, "refresh_token")
               ? add_renewal(answer->result, tokens.result, sub, error)
               : 0;
}

/* Renewing */

/* A provider need not send an ID token again, and may have no other way to give the groups. */
static int read_groups(json_object *provider, json_object *tokens, const char *sub,
                       json_object *result, Error *error) {
    AUTO_ANSWER Answer facts = {0};

    if (!json_member(tokens, "id_token"))
        facts.result = JSON_PACK({"claims", JSON_PACK({"sub", json_str(sub)})});
    else if (read_id_token(tokens, NULL, &facts, error) < 0)
        return -EACCES;
    if (!streq(json_string(json_member(facts.result, "claims"), "sub"), sub))
        return REFUSE(error, "the provider has renewed it for another person");
    if (add_user_info(provider, tokens, facts.result, error) < 0)
        return -EIO;
    if (json_member(tokens, "id_token") || json_member(facts.result, "list"))
        json_object_object_add(result, "groups", groups_of(facts.result));
    return 0;
}

int sign_on_renew(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *provider = NULL;
    AUTO_JSON json_object *renewal = NULL;
    AUTO_ANSWER Answer tokens = {0};

    if (open_box(call->params, "renewal", &renewal, error) < 0 || describe(&provider, error) < 0)
        return -EACCES;
    json_object *grant = JSON_PACK({"grant_type", json_str("refresh_token")});
    JSON_COPY(grant, renewal, "refresh_token");
    if (post(provider, "token_endpoint", grant, &tokens, error) < 0)
        return -EACCES;

    /* The old refresh token may be spent now, so the new one is kept whatever else fails. */
    const char *sub = json_string(renewal, "sub");
    answer->result = json_empty();
    if (json_member(tokens.result, "refresh_token") &&
        add_renewal(answer->result, tokens.result, sub, error) < 0)
        return -EIO;
    int r = read_groups(provider, tokens.result, sub, answer->result, error);
    if (r < 0 && !error_is(error, ERR_UNAUTHENTICATED))
        json_object_object_add(answer->result, "failure", json_str(error->message));
    return r < 0 && error_is(error, ERR_UNAUTHENTICATED) ? r : 0;
}

/* CI jobs */

int sign_on_verify(IpcCall *call, Answer *answer, Error *error) {
    const char *text = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("token", &text, REQUIRED, 1, 16 * KIB),
                    FIELD_STRING("issuer", &text, REQUIRED, 1, HTTPS_URL_MAX),
                    FIELD_STRING("audience", &text, REQUIRED, 1, KIB),
                    FIELD_ARRAY("claims", &(json_object *){NULL}, REQUIRED, 1, 16)) < 0 ||
        provider_verify(call->params, answer, error) < 0)
        return -EACCES;
    json_object_object_add(
        answer->result, "until",
        json_int(json_integer(answer->result, "expires") + 2 * (int64_t)CLOCK_SKEW_SECONDS));
    return 0;
}
