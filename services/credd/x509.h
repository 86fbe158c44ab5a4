/* Makes certificates that pass the strictest verifiers. Their keys are ECDSA P-256. */
#pragma once

#include <gnutls/abstract.h>
#include <gnutls/x509.h>

#include "libipc/fields.h"

#define HOUR 3600L
#define DAY (24 * HOUR)

typedef enum CertificateKind {
    CERTIFICATE_ROOT,
    CERTIFICATE_INTERMEDIATE,
    CERTIFICATE_SERVER,
    CERTIFICATE_PEER, /* a server that is a client too */
} CertificateKind;

typedef struct Profile {
    CertificateKind kind;
    const char *title;        /* the common name of a CA */
    const char *const *names; /* a server's host names and addresses, ending with NULL */
    time_t lifetime;
} Profile;

/* Returns GnuTLS's code. The results may need releasing even after a failure. */
int key_generate(gnutls_pk_algorithm_t algorithm, unsigned bits, gnutls_privkey_t *ret,
                 gnutls_pubkey_t *ret_public, gnutls_datum_t *pem);

/* An identity is an entry of the store: {"certificate": PEM, "key": wrapped, "expires": time}. */

/* Makes a key and its certificate. The issuer is NULL for a root. */
int identity_create(const Profile *profile, json_object *issuer, json_object **ret, Error *error);
/* Takes a chain and the private key of its first certificate, both in PEM. */
int identity_import(const char *chain, const char *key, json_object **ret, Error *error);
/* The caller releases the key as soon as it has signed. */
int identity_key(json_object *identity, gnutls_privkey_t *ret, Error *error);

/* Certifies another's public key. Returns allocated PEM. */
int certificate_issue(const Profile *profile, gnutls_pubkey_t key, json_object *issuer, char **ret,
                      Error *error);

static inline void privkey_deinitp(gnutls_privkey_t *key) {
    gnutls_privkey_deinit(*key);
}
#define AUTO_PRIVKEY CLEANUP(privkey_deinitp)

static inline void pubkey_deinitp(gnutls_pubkey_t *key) {
    gnutls_pubkey_deinit(*key);
}
#define AUTO_PUBKEY CLEANUP(pubkey_deinitp)

static inline void datum_done(gnutls_datum_t *datum) {
    gnutls_free(datum->data);
}
#define AUTO_DATUM CLEANUP(datum_done)
