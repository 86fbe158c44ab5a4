/* The certificate of the API's listener. */
#include "services/credd/listener.h"

#include "services/common/base64.h"
#include "services/common/daemon.h"
#include "services/common/hosts.h"
#include "services/common/id.h"
#include "services/common/string_list.h"
#include "services/credd/ledger.h"
#include "services/credd/node_identity.h"
#include "services/credd/store.h"
#include "services/credd/x509.h"

#define ROOT "api/root"
#define OWN "api/own"
#define IMPORTED "api/imported"
#define RENEW_WITH (30 * DAY)

static char own_name[HOST_SIZE];

int listener_open(const char *host_name, Error *error) {
    static const Profile root = {CERTIFICATE_ROOT, "Bulkhead API root", .lifetime = 7300 * DAY};
    json_object *identity = NULL;

    TEXT_COPY(own_name, host_name);
    if (store_get(ROOT))
        return 0;
    int r = identity_create(&root, NULL, &identity, error);
    return r < 0 ? r : store_change(JSON_PACK({ROOT, identity}), error);
}

const char *listener_root(void) {
    return store_get(IMPORTED) ? NULL : json_string(store_get(ROOT), "certificate");
}

int64_t listener_expiry(void) {
    return json_integer(store_get(store_get(IMPORTED) ? IMPORTED : ROOT), "expires");
}

static json_object *current(void) {
    return store_get(store_get(IMPORTED) ? IMPORTED : OWN);
}

static json_object *with_id(json_object *identity) {
    char id[ID_SIZE];

    id_generate(id);
    json_object_object_add(identity, "id", json_str(id));
    return identity;
}

static int renew_own(const char *list, Error *error) {
    AUTO_FREE char *copy = must(strdup(list));
    AUTO_STRINGS Strings names = {0};
    json_object *identity = NULL;
    char name[HOST_SIZE];
    Address address;

    for (char *rest = copy, *word; (word = strsep(&rest, ", \t"));)
        if (address_parse(word, &address))
            STRINGS_ADD(&names, word);
        else if (*word && name_normalize(word, name, error) >= 0)
            STRINGS_ADD(&names, name);

    const Profile profile = {CERTIFICATE_SERVER, .names = (const char *const *)names.items,
                             .lifetime = 365 * DAY};
    int r = identity_create(&profile, store_get(ROOT), &identity, error);
    if (r < 0)
        return r;
    json_object_object_add(identity, "names", json_str(list));
    return store_change(JSON_PACK({OWN, with_id(identity)}), error);
}

int listener_certificate(IpcCall *call, Answer *answer, Error *error) {
    AUTO_FREE char *listen = must(strdup(this_daemon.settings.api_listen));
    char *host = NULL;
    char *port = NULL;
    int r = 0;

    authority_split(listen, &host, &port);
    AUTO_FREE char *names = text_format("%s %s localhost 127.0.0.1 ::1 %s",
                                        this_daemon.settings.api_names, own_name, host);
    store_lock();
    if (!store_get(IMPORTED) && (!streq(json_string(current(), "names"), names) ||
                                 json_integer(current(), "expires") < time(NULL) + RENEW_WITH))
        r = renew_own(names, error);
    store_unlock();
    answer->result = JSON_PACK({"id", json_str(json_string(current(), "id"))},
                               {"chain", json_str(json_string(current(), "certificate"))});
    return r;
}

int listener_sign(IpcCall *call, Error *error) {
    AUTO_PRIVKEY gnutls_privkey_t key = NULL;
    AUTO_DATUM gnutls_datum_t signature = {0};
    AUTO_BUFFER Buffer hash = {0};
    const char *id = "";
    const char *algorithm = NULL;
    const char *encoded = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id),
                    FIELD_STRING("algorithm", &algorithm, OPTIONAL, 1, 64),
                    FIELD_STRING("hash", &encoded, REQUIRED, 1, 128)) < 0)
        return -EINVAL;
    json_object *identity =
        streq(id, json_string(current(), "id")) ? current() : store_get(NODE_OWN);
    if (!streq(id, json_string(identity, "id")))
        return ERROR_SET(error, ERR_CONFLICT, "the certificate has been replaced");
    if (identity_key(identity, &key, error) < 0)
        return -EIO;

    int r = base64_decode(encoded, &hash) < 0
                ? GNUTLS_E_BASE64_DECODING_ERROR
                : gnutls_privkey_sign_hash2(
                      key, algorithm ? gnutls_sign_get_id(algorithm) : GNUTLS_SIGN_RSA_RAW,
                      algorithm ? 0 : GNUTLS_PRIVKEY_SIGN_FLAG_TLS1_RSA,
                      &(gnutls_datum_t){(uint8_t *)hash.data, (unsigned)hash.size}, &signature);
    if (r < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "cannot sign: %s", gnutls_strerror(r));
    AUTO_FREE char *text = base64_encode(signature.data, signature.size);
    ipc_reply(call, JSON_PACK({"signature", json_str(text)}), NULL);
    return 0;
}

int listener_import(IpcCall *call, Answer *answer, Error *error) {
    json_object *identity = NULL;
    const char *chain = NULL;
    const char *key = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("chain", &chain, OPTIONAL, 0, 32 * KIB),
                    FIELD_STRING("key", &key, OPTIONAL, 0, 16 * KIB)) < 0)
        return -EINVAL;

    store_lock();
    int r = chain ? identity_import(chain, key, &identity, error) : 0;
    if (r >= 0) {
        json_object *changes = json_empty();
        json_object_object_add(changes, IMPORTED, identity ? with_id(identity) : NULL);
        r = ledger_change(JSON_PACK({"event", json_str(chain ? "tls.import" : "tls.reset")}),
                          changes, error);
    }
    store_unlock();
    return r;
}
