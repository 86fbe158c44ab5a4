/* Makes certificates that pass the strictest verifiers. */
#include "services/credd/x509.h"

#include <arpa/inet.h>
#include <time.h>

#include "services/common/id.h"
#include "services/credd/store.h"

/* For guests and clients whose clocks are behind. */
#define BACKDATING (2 * DAY)
#define COMMON_NAME_MAX 64

static void crt_deinitp(gnutls_x509_crt_t *certificate) {
    gnutls_x509_crt_deinit(*certificate);
}
#define AUTO_CRT CLEANUP(crt_deinitp)

static gnutls_datum_t datum_of(const char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static int failure(Error *error, const char *action, int code) {
    return ERROR_SET(error, ERR_INTERNAL, "cannot %s: %s", action, gnutls_strerror(code));
}

static int read_certificate(const char *pem, gnutls_x509_crt_t *ret) {
    gnutls_datum_t text = datum_of(pem);

    int r = gnutls_x509_crt_init(ret);
    return r < 0 ? r : gnutls_x509_crt_import(*ret, &text, GNUTLS_X509_FMT_PEM);
}

static int read_key(const char *pem, gnutls_privkey_t *ret) {
    gnutls_datum_t text = datum_of(pem);

    int r = gnutls_privkey_init(ret);
    return r < 0 ? r : gnutls_privkey_import_x509_raw(*ret, &text, GNUTLS_X509_FMT_PEM, NULL, 0);
}

static int set_subject(gnutls_x509_crt_t certificate, const char *common_name) {
    int r = gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_ORGANIZATION_NAME, 0,
                                          "Bulkhead", 8);
    if (r < 0 || strlen(common_name) > COMMON_NAME_MAX)
        return r;
    return gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, common_name,
                                         (unsigned)strlen(common_name));
}

static int add_name(gnutls_x509_crt_t certificate, const char *name) {
    uint8_t address[16];

    unsigned size = inet_pton(AF_INET, name, address) == 1    ? 4
                    : inet_pton(AF_INET6, name, address) == 1 ? 16
                                                              : 0;
    return size ? gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, address,
                                                       size, GNUTLS_FSAN_APPEND)
                : gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name,
                                                       (unsigned)strlen(name), GNUTLS_FSAN_APPEND);
}

static int describe_server(gnutls_x509_crt_t certificate, const Profile *profile) {
    int r = set_subject(certificate, profile->names[0]);

    for (const char *const *name = profile->names; r >= 0 && *name; name++)
        r = add_name(certificate, *name);
    if (r >= 0)
        r = gnutls_x509_crt_set_basic_constraints(certificate, 0, -1);
    if (r >= 0)
        r = gnutls_x509_crt_set_key_usage(certificate, GNUTLS_KEY_DIGITAL_SIGNATURE);
    if (r >= 0 && profile->kind == CERTIFICATE_PEER)
        r = gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_CLIENT, 0);
    return r < 0 ? r
                 : gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_SERVER, 0);
}

static int describe_authority(gnutls_x509_crt_t certificate, const Profile *profile) {
    char id[ID_SIZE];

    /* Verifiers find an issuer by its name, so no two may share one. */
    id_generate(id);
    AUTO_FREE char *name = text_format("%s %.8s", profile->title, id);
    int r = set_subject(certificate, name);
    if (r >= 0)
        r = gnutls_x509_crt_set_basic_constraints(certificate, 1,
                                                  profile->kind == CERTIFICATE_ROOT ? 1 : 0);
    return r < 0 ? r
                 : gnutls_x509_crt_set_key_usage(certificate,
                                                 GNUTLS_KEY_KEY_CERT_SIGN | GNUTLS_KEY_CRL_SIGN);
}

static int describe(gnutls_x509_crt_t certificate, const Profile *profile, gnutls_pubkey_t key) {
    uint8_t serial[16];
    uint8_t key_id[32];
    size_t size = sizeof(key_id);
    time_t now = time(NULL);

    random_bytes(serial, sizeof(serial));
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and without a leading zero */

    int r = gnutls_x509_crt_set_version(certificate, 3);
    if (r >= 0)
        r = gnutls_x509_crt_set_serial(certificate, serial, sizeof(serial));
    if (r >= 0)
        r = gnutls_x509_crt_set_activation_time(certificate, now - BACKDATING);
    if (r >= 0)
        r = gnutls_x509_crt_set_expiration_time(certificate, now + profile->lifetime);
    if (r >= 0)
        r = gnutls_x509_crt_set_pubkey(certificate, key);
    if (r >= 0)
        r = gnutls_pubkey_get_key_id(key, GNUTLS_KEYID_USE_SHA1, key_id, &size);
    if (r >= 0)
        r = gnutls_x509_crt_set_subject_key_id(certificate, key_id, size);
    if (r < 0)
        return r;
    return profile->names ? describe_server(certificate, profile)
                          : describe_authority(certificate, profile);
}

/* Without an issuer's certificate, the new one is its own. */
static int sign(const Profile *profile, gnutls_pubkey_t key, const char *issuer_pem,
                gnutls_privkey_t issuer_key, char **ret, Error *error) {
    AUTO_CRT gnutls_x509_crt_t certificate = NULL;
    AUTO_CRT gnutls_x509_crt_t issuer = NULL;
    AUTO_DATUM gnutls_datum_t pem = {0};
    uint8_t key_id[32];
    size_t size = sizeof(key_id);

    int r = gnutls_x509_crt_init(&certificate);
    if (r >= 0)
        r = describe(certificate, profile, key);
    if (r >= 0 && issuer_pem)
        r = read_certificate(issuer_pem, &issuer);

    gnutls_x509_crt_t signer = issuer ? issuer : certificate;
    if (r >= 0)
        r = gnutls_x509_crt_get_subject_key_id(signer, key_id, &size, NULL);
    if (r >= 0)
        r = gnutls_x509_crt_set_authority_key_id(certificate, key_id, size);
    if (r >= 0)
        r = gnutls_x509_crt_privkey_sign(certificate, signer, issuer_key, GNUTLS_DIG_SHA256, 0);
    if (r >= 0)
        r = gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &pem);
    if (r < 0)
        return failure(error, "make a certificate", r);
    *ret = must(strndup((const char *)pem.data, pem.size));
    return 0;
}

int identity_key(json_object *identity, gnutls_privkey_t *ret, Error *error) {
    AUTO_PRIVKEY gnutls_privkey_t key = NULL;
    AUTO_LOCKED Locked pem = {0};

    int r = store_unwrap(json_string(identity, "certificate"), json_string(identity, "key"), &pem,
                         error);
    if (r < 0)
        return r;
    r = read_key(pem.data, &key);
    if (r < 0)
        return failure(error, "read a private key", r);
    *ret = TAKE(key);
    return 0;
}

int certificate_issue(const Profile *profile, gnutls_pubkey_t key, json_object *issuer, char **ret,
                      Error *error) {
    AUTO_PRIVKEY gnutls_privkey_t signer = NULL;

    int r = identity_key(issuer, &signer, error);
    return r < 0 ? r : sign(profile, key, json_string(issuer, "certificate"), signer, ret, error);
}

static json_object *pack_identity(const char *certificate, gnutls_datum_t key, time_t expires) {
    return JSON_PACK({"certificate", json_str(certificate)},
                     {"key", store_wrap(certificate, key.data, key.size)},
                     {"expires", json_int(expires)});
}

int key_generate(gnutls_pk_algorithm_t algorithm, unsigned bits, gnutls_privkey_t *ret,
                 gnutls_pubkey_t *ret_public, gnutls_datum_t *pem) {
    gnutls_x509_privkey_t exported = NULL;

    int r = gnutls_privkey_init(ret);
    if (r >= 0)
        r = gnutls_privkey_generate(*ret, algorithm, bits, 0);
    if (r >= 0)
        r = gnutls_pubkey_init(ret_public);
    if (r >= 0)
        r = gnutls_pubkey_import_privkey(*ret_public, *ret, 0, 0);
    if (r >= 0)
        r = gnutls_privkey_export_x509(*ret, &exported);
    if (r >= 0)
        r = gnutls_x509_privkey_export2(exported, GNUTLS_X509_FMT_PEM, pem);
    gnutls_x509_privkey_deinit(exported);
    return r;
}

int identity_create(const Profile *profile, json_object *issuer, json_object **ret, Error *error) {
    AUTO_PRIVKEY gnutls_privkey_t key = NULL;
    AUTO_PUBKEY gnutls_pubkey_t public = NULL;
    AUTO_DATUM gnutls_datum_t pem = {0};
    AUTO_FREE char *certificate = NULL;

    int r = key_generate(GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), &key,
                         &public, &pem);
    if (r < 0)
        return failure(error, "make a key", r);
    r = issuer ? certificate_issue(profile, public, issuer, &certificate, error)
               : sign(profile, public, NULL, key, &certificate, error);
    if (r >= 0)
        *ret = pack_identity(certificate, pem, time(NULL) + profile->lifetime);
    return r;
}

/* Writes the certificates afresh, so that a private key in the same file goes no further. */
static int rewrite_chain(const char *pem, Buffer *out) {
    gnutls_datum_t text = datum_of(pem);
    gnutls_x509_crt_t chain[8];
    unsigned count = COUNT(chain);

    int r = gnutls_x509_crt_list_import(chain, &count, &text, GNUTLS_X509_FMT_PEM,
                                        GNUTLS_X509_CRT_LIST_IMPORT_FAIL_IF_EXCEED);
    if (r < 0)
        return r;
    for (unsigned i = 0; i < count; i++) {
        AUTO_DATUM gnutls_datum_t one = {0};

        if (r >= 0)
            r = gnutls_x509_crt_export2(chain[i], GNUTLS_X509_FMT_PEM, &one);
        buffer_append(out, one.data, one.size);
        gnutls_x509_crt_deinit(chain[i]);
    }
    return r;
}

static bool is_pair(gnutls_x509_crt_t certificate, gnutls_privkey_t key) {
    const gnutls_datum_t text = datum_of("test");
    AUTO_PUBKEY gnutls_pubkey_t public = NULL;
    AUTO_DATUM gnutls_datum_t signature = {0};

    gnutls_sign_algorithm_t algorithm =
        gnutls_pk_to_sign(gnutls_privkey_get_pk_algorithm(key, NULL), GNUTLS_DIG_SHA256);
    return gnutls_pubkey_init(&public) >= 0 &&
           gnutls_pubkey_import_x509(public, certificate, 0) >= 0 &&
           gnutls_privkey_sign_data2(key, algorithm, 0, &text, &signature) >= 0 &&
           gnutls_pubkey_verify_data2(public, algorithm, 0, &text, &signature) >= 0;
}

int identity_import(const char *chain, const char *key, json_object **ret, Error *error) {
    AUTO_PRIVKEY gnutls_privkey_t private = NULL;
    AUTO_CRT gnutls_x509_crt_t first = NULL;
    AUTO_BUFFER Buffer clean = {0};

    int r = rewrite_chain(chain, &clean);
    if (r < 0 || (r = read_certificate(buffer_text(&clean), &first)) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the certificate file must hold 1 to 8 certificates in PEM: %s",
                         gnutls_strerror(r));
    r = read_key(key, &private);
    if (r < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the key file must hold a private key in PEM, without a password: %s",
                         gnutls_strerror(r));

    int algorithm = gnutls_privkey_get_pk_algorithm(private, NULL);
    if (algorithm != GNUTLS_PK_RSA && algorithm != GNUTLS_PK_ECDSA)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the key must be RSA or ECDSA, not %s",
                         gnutls_pk_get_name(algorithm));
    if (!is_pair(first, private))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the key does not belong to the first certificate in the file");
    if (gnutls_x509_crt_get_expiration_time(first) < time(NULL))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the certificate has expired");
    *ret = pack_identity(clean.data, datum_of(key), gnutls_x509_crt_get_expiration_time(first));
    return 0;
}
