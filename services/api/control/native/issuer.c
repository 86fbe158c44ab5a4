/* What a cloud reads in order to trust the sandboxes' identity tokens: OpenID Connect's discovery
 * document, and the public keys. */
#include "services/api/control/common/daemons.h"
#include "services/api/control/native/native.h"

/* Anyone may ask, so credd is asked at most this often. */
#define KEPT_FOR (200 * MSEC)

/* The result is borrowed until the caller next waits. */
static int describe(json_object **ret, Error *error) {
    static json_object *kept;
    static Error failure;
    static uint64_t until;
    static Lock lock;
    AUTO_ANSWER Answer answer = {0};

    lock_acquire(&lock, NEVER);
    if (loop_now() >= until) {
        daemon_call(CREDD, "issuer.describe", NULL, NULL, &answer, &failure);
        json_object_put(kept);
        kept = TAKE(answer.result);
        until = loop_now() + KEPT_FOR;
    }
    lock_release(&lock);
    *ret = kept;
    return kept ? 0 : ERROR_SET(error, ERR_UNAVAILABLE, "%s", failure.message);
}

int route_issuer(Request *request, Error *error) {
    json_object *issuer = NULL;

    if (describe(&issuer, error) < 0)
        return -EIO;
    const char *url = json_string(issuer, "issuer");
    AUTO_BUFFER Buffer keys = {0};
    buffer_add(&keys, url);
    keys.size -= keys.size > 0 && url[keys.size - 1] == '/';
    buffer_add(&keys, "/.well-known/jwks.json");
    return respond_json(
        request, 200,
        JSON_PACK({"issuer", json_str(url)}, {"jwks_uri", json_str(buffer_text(&keys))},
                  {"response_types_supported", json_split("id_token", " ")},
                  {"subject_types_supported", json_split("public", " ")},
                  {"id_token_signing_alg_values_supported", json_split("RS256", " ")},
                  {"claims_supported",
                   json_split("iss sub aud iat exp jti organisation project sandbox", " ")}));
}

int route_issuer_keys(Request *request, Error *error) {
    json_object *issuer = NULL;

    return describe(&issuer, error) < 0
               ? -EIO
               : respond_json(request, 200,
                              JSON_PACK({"keys", json_object_get(json_member(issuer, "keys"))}));
}
