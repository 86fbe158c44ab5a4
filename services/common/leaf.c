/* The key with which a worker stands in for a server. */
#include "services/common/leaf.h"

#include <gnutls/x509.h>

#include "services/common/base64.h"

static gnutls_x509_privkey_t key;
static json_object *public_key;

static json_object *encode(gnutls_datum_t *number) {
    AUTO_FREE char *text = base64_encode(number->data, number->size);

    gnutls_free(number->data);
    return json_str(text);
}

static int make_key(void) {
    gnutls_datum_t x;
    gnutls_datum_t y;

    int r = gnutls_x509_privkey_init(&key);
    if (r >= 0)
        r = gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                         GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
    if (r >= 0)
        r = gnutls_x509_privkey_export_ecc_raw(key, NULL, &x, &y, NULL);
    if (r >= 0)
        public_key = JSON_PACK({"x", encode(&x)}, {"y", encode(&y)});
    return r;
}

static int load(const char *pem, gnutls_certificate_credentials_t *ret) {
    const gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};
    gnutls_x509_crt_t chain[4];
    unsigned count = COUNT(chain);

    int r = gnutls_x509_crt_list_import(chain, &count, &text, GNUTLS_X509_FMT_PEM, 0);
    if (r < 0)
        return r;
    r = gnutls_certificate_allocate_credentials(ret);
    if (r >= 0) {
        gnutls_certificate_set_flags(*ret, GNUTLS_CERTIFICATE_SKIP_KEY_CERT_MATCH);
        r = gnutls_certificate_set_x509_key(*ret, chain, (int)count, key);
    }
    while (count > 0)
        gnutls_x509_crt_deinit(chain[--count]);
    return r;
}

int leaf_public_key(json_object **ret, Error *error) {
    int r = public_key ? 0 : make_key();

    *ret = public_key;
    return r < 0 ? ERROR_SET(error, ERR_INTERNAL, "cannot make a key: %s", gnutls_strerror(r)) : 0;
}

int leaf_credentials(const char *chain, gnutls_certificate_credentials_t *ret, Error *error) {
    int r = load(chain, ret);

    return r < 0
               ? ERROR_SET(error, ERR_INTERNAL, "cannot use a certificate: %s", gnutls_strerror(r))
               : 0;
}
