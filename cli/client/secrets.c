/* How the client stores and lists secrets. */
#include "cli/client/secrets.h"

#include "services/common/base64.h"
#include "services/common/clock.h"
#include "services/common/hpke.h"
#include "services/common/secret.h"

char *secret_route(const char *name, const char *scope, const char *sandbox) {
    char *url = text_format("/secrets%s%s", name ? "/" : "", name ? name : "");

    query_add(&url, "scope", scope);
    query_add(&url, "sandbox", sandbox);
    return url;
}

/* Yields a request's body. The key comes from credd itself or from the environment, and never from
 * api. */
static int seal(Api *api, const char *path, json_object *definition, json_object **ret,
                Error *error) {
    AUTO_JSON json_object *public_keys = NULL;
    AUTO_BUFFER Buffer envelope = {0};
    char now[TIME_TEXT_SIZE];
    uint8_t key[HPKE_KEY_SIZE];

    if (api_public_keys(api, &public_keys, error) < 0)
        return -EINVAL;
    if (hex_decode(json_string(public_keys, "seal_key"), key, sizeof(key)) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "BULKHEAD_SEAL_KEY must hold credd's public key, to which the value is "
                         "sealed; `bulkhead env` on the host prints it");
    json_object_object_add(definition, "sealed_at", json_str(time_format(time_now(), now)));
    const char *text = json_text(definition);
    if (hpke_seal(key, (HpkeContext){SECRET_SEAL_INFO, path}, text, strlen(text), &envelope) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "BULKHEAD_SEAL_KEY is not a usable key");

    AUTO_FREE char *sealed = base64_encode(envelope.data, envelope.size);
    *ret = JSON_PACK({"sealed", json_str(sealed)});
    return 0;
}

int sink_seal(Api *api, const char *name, json_object *definition, json_object **ret,
              Error *error) {
    AUTO_JSON json_object *owner = NULL;

    if (api_request(api, &(Request){"GET", "/project"}, &owner, error) < 0)
        return -EINVAL;
    AUTO_FREE char *path =
        secret_path(&(Scope){json_string(owner, "organisation"), json_string(owner, "project"), "",
                             .of_sinks = true},
                    name);
    return seal(api, path, definition, ret, error);
}

int secret_store(Api *api, const char *name, const char *scope, const char *sandbox,
                 json_object *definition, Error *error) {
    AUTO_JSON json_object *owner = NULL;
    AUTO_JSON json_object *body = NULL;

    if (api_request(api, &(Request){"GET", "/project"}, &owner, error) < 0)
        return -EINVAL;

    bool is_own = !sandbox && (scope ? streq(scope, "user") : json_member(owner, "user") != NULL);
    AUTO_FREE char *path = secret_path(
        &(Scope){json_string(owner, "organisation"),
                 scope && streq(scope, "organisation") ? "" : json_string(owner, "project"),
                 sandbox ? sandbox : "", is_own ? json_string(owner, "user") : NULL},
        name);
    if (seal(api, path, definition, &body, error) < 0)
        return -EINVAL;
    AUTO_FREE char *url = secret_route(name, scope, sandbox);
    return api_request(api, &(Request){"PUT", url, body}, NULL, error);
}

int secrets_list_wider(Api *api, json_object *secrets, Error *error) {
    AUTO_JSON json_object *caller = NULL;

    if (api_request(api, &(Request){"GET", "/project"}, &caller, error) < 0 ||
        (json_member(caller, "user") &&
         api_list(api, "/secrets?scope=project", "secrets", secrets, error) < 0))
        return -EIO;
    return api_list(api, "/secrets?scope=organisation", "secrets", secrets, error);
}
