/* A client's certificate for mutual TLS. */
#include "services/common/client_certificate.h"

#include <gnutls/x509.h>

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define KEY_ID_SIZE 20

static bool key_fits(const ClientCertificate *certificate) {
    unsigned char ids[2][KEY_ID_SIZE];
    gnutls_pubkey_t derived = NULL;

    bool fits = gnutls_pubkey_init(&derived) >= 0 &&
                gnutls_pubkey_import_privkey(derived, certificate->key, 0, 0) >= 0 &&
                gnutls_pubkey_get_key_id(derived, 0, ids[0], &(size_t){KEY_ID_SIZE}) >= 0 &&
                gnutls_pubkey_get_key_id(certificate->chain[0].pubkey, 0, ids[1],
                                         &(size_t){KEY_ID_SIZE}) >= 0 &&
                memcmp(ids[0], ids[1], KEY_ID_SIZE) == 0;
    gnutls_pubkey_deinit(derived);
    return fits;
}

int client_certificate_parse(const char *pem, ClientCertificate *ret, Error *error) {
    const gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};
    unsigned count = CLIENT_CHAIN_MAX;

    *ret = (ClientCertificate){0};
    int r = gnutls_pcert_list_import_x509_raw(ret->chain, &count, &text, GNUTLS_X509_FMT_PEM,
                                              GNUTLS_X509_CRT_LIST_IMPORT_FAIL_IF_EXCEED);
    if (r < 0)
        return REFUSE(error, "the value must have 1 to %d certificates in PEM: %s",
                      CLIENT_CHAIN_MAX, gnutls_strerror(r));
    ret->count = count;
    if (gnutls_privkey_init(&ret->key) < 0 ||
        gnutls_privkey_import_x509_raw(ret->key, &text, GNUTLS_X509_FMT_PEM, NULL, 0) < 0)
        return REFUSE(error, "the value must have the private key in PEM, without a passphrase");
    return key_fits(ret) ? 0 : REFUSE(error, "the private key is not the first certificate's");
}

void client_certificate_done(ClientCertificate *certificate) {
    while (certificate->count > 0)
        gnutls_pcert_deinit(&certificate->chain[--certificate->count]);
    gnutls_privkey_deinit(TAKE(certificate->key));
}
