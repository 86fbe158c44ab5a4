/* The installation as an OpenID Connect issuer. */
#include "services/credd/issuer.h"

#include "services/common/base64.h"
#include "services/common/daemon.h"
#include "services/common/https_url.h"
#include "services/credd/ledger.h"
#include "services/credd/store.h"
#include "services/credd/worker/errands/jwt.h"
#include "services/credd/x509.h"

/* RS256 is the one algorithm that every cloud takes. */
#define KEY_BITS 2048

static const char *own_name;

void issuer_start(const char *host_name) {
    own_name = host_name;
}

/* It is allocated. Without the setting, it is the first name in the API's certificate. */
static char *issuer_url(void) {
    const Settings *settings = &this_daemon.settings;
    const char *name = *settings->api_names ? settings->api_names : own_name;

    return *settings->secrets_issuer
               ? must(strdup(settings->secrets_issuer))
               : text_format("https://%.*s", (int)strcspn(name, ", \t"), name);
}

/* Keys */

static json_object *signers(void) {
    static json_object *found;
    static uint64_t generation;

    if (generation == store_generation())
        return found;
    generation = store_generation();
    json_object_put(found);
    found = json_array();
    json_object_object_foreach (store_entries(), name, entry) {
        if (after_prefix(name, SIGNER_PREFIX))
            json_object_array_add(found, json_object_get(entry));
    }
    return found;
}

const char *issuer_key_id(void) {
    return json_string(json_member(json_object_array_get_idx(signers(), 0), "public"), "kid");
}

typedef struct NewKey {
    gnutls_datum_t pem, modulus, exponent;
    int result;
} NewKey;

static void generate(void *userdata) {
    AUTO_PRIVKEY gnutls_privkey_t key = NULL;
    AUTO_PUBKEY gnutls_pubkey_t public = NULL;
    NewKey *made = userdata;

    made->result = key_generate(GNUTLS_PK_RSA, KEY_BITS, &key, &public, &made->pem);
    if (made->result >= 0)
        made->result = gnutls_pubkey_export_rsa_raw2(public, &made->modulus, &made->exponent,
                                                     GNUTLS_EXPORT_FLAG_NO_LZ);
}

static json_object *take_number(gnutls_datum_t *number) {
    AUTO_FREE char *text = base64_encode_for_url(number->data, number->size);

    datum_done(number);
    return json_str(text);
}

static int replace_keys(Error *error) {
    NewKey made = {0};
    char id[ID_SIZE];

    if (task_offload(generate, &made) < 0 || made.result < 0)
        return ERROR_SET(error, ERR_INTERNAL, "cannot make a key for identity tokens");
    id_generate(id);
    AUTO_DATUM gnutls_datum_t pem = made.pem;
    AUTO_FREE char *own = text_format(SIGNER_PREFIX "%s", id);
    json_object *public =
        JSON_PACK({"kty", json_str("RSA")}, {"alg", json_str("RS256")}, {"use", json_str("sig")},
                  {"kid", json_str(id)}, {"n", take_number(&made.modulus)},
                  {"e", take_number(&made.exponent)});
    json_object *changes = JSON_PACK(
        {own, JSON_PACK({"key", store_wrap(own, pem.data, pem.size)}, {"public", public})});

    json_object_object_foreach (store_entries(), name, entry) {
        if (entry && after_prefix(name, SIGNER_PREFIX))
            json_without(changes, name);
    }
    return ledger_change(JSON_PACK({"event", json_str("issuer.rotate")}, {"version", json_str(id)}),
                         changes, error);
}

int issuer_prepare(Error *error) {
    AUTO_FREE char *url = issuer_url();

    if (https_url_parse("secrets.issuer", url, &(HttpsUrl){0}, error) < 0)
        return -EINVAL;
    return *issuer_key_id() ? 0 : replace_keys(error);
}

int issuer_rotate(IpcCall *call, Answer *answer, Error *error) {
    store_lock();
    int r = replace_keys(error);
    store_unlock();
    return r;
}

int issuer_describe(IpcCall *call, Error *error) {
    AUTO_FREE char *url = issuer_url();
    json_object *keys = json_array();

    for (size_t i = 0; i < json_object_array_length(signers()); i++)
        json_object_array_add(
            keys, json_object_get(json_member(json_object_array_get_idx(signers(), i), "public")));
    ipc_reply(call, JSON_PACK({"issuer", json_str(url)}, {"keys", keys}), NULL);
    return 0;
}

/* Tokens */

int issuer_sign(const Scope *scope, const char *audience, const char *mark, char **ret,
                Error *error) {
    AUTO_FREE char *name = text_format(SIGNER_PREFIX "%s", issuer_key_id());
    AUTO_FREE char *issuer = issuer_url();
    AUTO_LOCKED Locked key = {0};
    char id[ID_SIZE];
    HttpsUrl url;

    if (!store_get(name))
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "there is no key to sign with; run `bulkhead rotate identity-key`");
    if (https_url_parse("secrets.issuer", issuer, &url, error) < 0 ||
        store_unwrap(name, json_string(store_get(name), "key"), &key, error) < 0)
        return -EINVAL;

    id_generate(id);
    AUTO_FREE char *serial = text_format("%s-%s", mark, id);
    AUTO_FREE char *subject = text_format("spiffe://%s/%s/%s/%s", url.endpoint.host,
                                          scope->organisation, scope->project, scope->sandbox);
    AUTO_JSON json_object *claims = JSON_PACK(
        {"iss", json_str(issuer)}, {"sub", json_str(subject)}, {"aud", json_str(audience)},
        {"jti", json_str(serial)}, {"organisation", json_str(scope->organisation)},
        {"project", json_str(scope->project)}, {"sandbox", json_str(scope->sandbox)});
    return jwt_sign(key.data, issuer_key_id(), claims, IDENTITY_SECONDS, ret, error);
}
