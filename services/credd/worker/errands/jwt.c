/* Signs a JSON Web Token. */
#include "services/credd/worker/errands/jwt.h"

#include <gnutls/abstract.h>
#include <time.h>

#include "services/common/base64.h"

/* For a verifier whose clock is behind. */
#define BACKDATING 30

static char *encode(json_object *object) {
    const char *text = json_text(object);

    return base64_encode_for_url(text, strlen(text));
}

static gnutls_datum_t datum_of(const char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static int sign(const char *pem, const char *text, gnutls_datum_t *ret) {
    const gnutls_datum_t key_text = datum_of(pem);
    const gnutls_datum_t data = datum_of(text);
    gnutls_privkey_t key = NULL;

    int r = gnutls_privkey_init(&key);
    if (r >= 0)
        r = gnutls_privkey_import_x509_raw(key, &key_text, GNUTLS_X509_FMT_PEM, NULL, 0);
    if (r >= 0 && gnutls_privkey_get_pk_algorithm(key, NULL) != GNUTLS_PK_RSA)
        r = GNUTLS_E_INVALID_REQUEST;
    if (r >= 0)
        r = gnutls_privkey_sign_data2(key, GNUTLS_SIGN_RSA_SHA256, 0, &data, ret);
    gnutls_privkey_deinit(key);
    return r;
}

int jwt_sign(const char *pem, const char *key_id, json_object *claims, int64_t seconds, char **ret,
             Error *error) {
    AUTO_JSON json_object *header =
        JSON_PACK({"alg", json_str("RS256")}, {"typ", json_str("JWT")}, {"kid", json_str(key_id)});
    gnutls_datum_t signature = {0};
    int64_t issued = time(NULL) - BACKDATING;

    json_object_object_add(claims, "iat", json_int(issued));
    json_object_object_add(claims, "exp", json_int(issued + BACKDATING + seconds));
    AUTO_FREE char *first = encode(header);
    AUTO_FREE char *second = encode(claims);
    AUTO_FREE char *both = text_format("%s.%s", first, second);
    if (sign(pem, both, &signature) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the secret has no RSA key in PEM that is without a passphrase");

    AUTO_FREE char *third = base64_encode_for_url(signature.data, signature.size);
    gnutls_free(signature.data);
    *ret = text_format("%s.%s", both, third);
    return 0;
}
