/* TLS on a link. GnuTLS reads and writes memory only, so none of its calls is ever left half done
 * by a full socket, and many records cost one system call. */
#include <gnutls/x509.h>

#include "services/common/hosts.h"
#include "services/common/relay/link.h"

#define RECORD_MAX (16 * KIB)
#define PRIORITIES                                                                                 \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:"        \
    "+GROUP-SECP384R1:+GROUP-SECP521R1"

static const gnutls_datum_t protocols[] = {{(unsigned char *)"h2", 2},
                                           {(unsigned char *)"http/1.1", 8}};
static gnutls_certificate_credentials_t roots;
static gnutls_priority_t priorities;

/* The bytes that tls_receive() is working through. */
static struct {
    const char *data;
    size_t size;
} arriving;

/* NOLINTNEXTLINE(readability-function-size): GnuTLS fixes the parameters */
static int choose_certificate(gnutls_session_t session, const gnutls_datum_t *issuers,
                              int issuer_count, const gnutls_pk_algorithm_t *algorithms,
                              int algorithm_count, gnutls_pcert_st **ret_chain, unsigned *ret_count,
                              gnutls_privkey_t *ret_key) {
    const Link *link = gnutls_session_get_ptr(session);
    ClientCertificate *certificate = link ? upstream_options(link->upstream)->certificate : NULL;

    *ret_chain = certificate ? certificate->chain : NULL;
    *ret_count = certificate ? certificate->count : 0;
    *ret_key = certificate ? certificate->key : NULL;
    return 0;
}

int relay_load_tls(const char *ca_file, Error *error) {
    int r = gnutls_priority_init(&priorities, PRIORITIES, NULL);

    if (r >= 0)
        r = gnutls_certificate_allocate_credentials(&roots);
    if (r < 0)
        return ERROR_SET(error, ERR_INTERNAL, "cannot prepare TLS: %s", gnutls_strerror(r));
    gnutls_certificate_set_retrieve_function2(roots, choose_certificate);
    /* A host need have no roots. Each handshake then says that the issuer is unknown. */
    gnutls_certificate_set_x509_system_trust(roots);
    if (access(ca_file, F_OK) == 0 &&
        gnutls_certificate_set_x509_trust_file(roots, ca_file, GNUTLS_X509_FMT_PEM) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "egress.ca_file is not certificates in PEM");
    return 0;
}

gnutls_certificate_credentials_t relay_roots(void) {
    return roots;
}

void relay_add_root(const char *pem) {
    const gnutls_datum_t text = {(unsigned char *)pem, (unsigned)strlen(pem)};

    gnutls_certificate_set_x509_trust_mem(roots, &text, GNUTLS_X509_FMT_PEM);
}

static ssize_t pull(gnutls_transport_ptr_t pointer, void *data, size_t size) {
    size = MIN_OF(size, arriving.size);
    if (size == 0) {
        gnutls_transport_set_errno(((Link *)pointer)->tls, EAGAIN);
        return -1;
    }
    memcpy(data, arriving.data, size);
    arriving.data += size;
    arriving.size -= size;
    return (ssize_t)size;
}

static ssize_t push(gnutls_transport_ptr_t pointer, const void *data, size_t size) {
    buffer_append(&((Link *)pointer)->sealed, data, size);
    return (ssize_t)size;
}

static bool begin(Link *link, unsigned role, gnutls_certificate_credentials_t credentials,
                  const char *host, bool http2) {
    link->host = must(strdup(host));
    link->handshaking = true;
    if (gnutls_init(&link->tls, role | GNUTLS_NONBLOCK) < 0 ||
        gnutls_priority_set(link->tls, priorities) < 0 ||
        gnutls_credentials_set(link->tls, GNUTLS_CRD_CERTIFICATE, credentials) < 0 ||
        gnutls_alpn_set_protocols(link->tls, protocols + !http2, 1U + http2, 0) < 0) {
        link_break(link, ERR_INTERNAL, "cannot begin a TLS session");
        return false;
    }
    gnutls_session_set_ptr(link->tls, link);
    gnutls_transport_set_ptr(link->tls, link);
    gnutls_transport_set_pull_function(link->tls, pull);
    gnutls_transport_set_push_function(link->tls, push);
    gnutls_handshake_set_timeout(link->tls, 0);
    return true;
}

/* A client need send no name, since its address has already told which it means. */
static int check_server_name(gnutls_session_t session) {
    Link *link = gnutls_transport_get_ptr(session);
    char name[HOST_SIZE + 2];
    size_t size = sizeof(name);
    unsigned type = 0;

    int r = gnutls_server_name_get(session, name, &size, &type, 0);
    if (r == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE ||
        (r >= 0 && authority_agrees(name, link->host, 443)))
        return 0;
    error_format(link->error = NEW(Error), ERR_HANDSHAKE, "the TLS server name is not %s",
                 link->host);
    return GNUTLS_E_UNRECOGNIZED_NAME;
}

void tls_accept(Link *link, gnutls_certificate_credentials_t credentials, const char *host) {
    /* It is made after the fork, so a ticket is good only with this sandbox's worker. */
    static gnutls_datum_t ticket_key;

    if (!begin(link, GNUTLS_SERVER, credentials, host, true))
        return;
    gnutls_handshake_set_post_client_hello_function(link->tls, check_server_name);
    if ((!ticket_key.data && gnutls_session_ticket_key_generate(&ticket_key) < 0) ||
        gnutls_session_ticket_enable_server(link->tls, &ticket_key) < 0)
        link_break(link, ERR_INTERNAL, "cannot begin a TLS session");
}

void tls_connect(Link *link, const char *host, bool offer_http2) {
    static const char purpose[] = GNUTLS_KP_TLS_WWW_SERVER;
    Address address;

    if (!begin(link, GNUTLS_CLIENT | GNUTLS_KEY_SHARE_TOP | GNUTLS_NO_TICKETS, roots, host,
               offer_http2))
        return;
    link->wanted[0] = (gnutls_typed_vdata_st){GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)link->host};
    link->wanted[1] = (gnutls_typed_vdata_st){GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)purpose};
    gnutls_session_set_verify_cert2(link->tls, link->wanted, COUNT(link->wanted), 0);
    if (!address_parse(host, &address))
        gnutls_server_name_set(link->tls, GNUTLS_NAME_DNS, host, strlen(host));
    tls_receive(link, NULL, 0);
}

static const char *certificate_fault(unsigned status) {
    if (status & GNUTLS_CERT_SIGNER_NOT_FOUND)
        return "its issuer is unknown; egress.ca_file adds roots";
    if (status & GNUTLS_CERT_UNEXPECTED_OWNER)
        return "it is for another name";
    if (status & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED))
        return "it has expired, or is not valid yet";
    return "its chain does not verify";
}

static const char *describe_failure(const Link *link, int code) {
    const char *alert = gnutls_alert_get_name(gnutls_alert_get(link->tls));

    return code == GNUTLS_E_FATAL_ALERT_RECEIVED && alert ? alert : gnutls_strerror(code);
}

/* The link lives on until the alert is out. */
static void fail_handshake(Link *link, int code) {
    if (!link->error && code == GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR)
        error_format(link->error = NEW(Error), ERR_HANDSHAKE,
                     "the certificate of %s is not trusted: %s", link->host,
                     certificate_fault(gnutls_session_get_verify_cert_status(link->tls)));
    else if (!link->error)
        error_format(link->error = NEW(Error), ERR_HANDSHAKE, "the TLS handshake failed: %s",
                     describe_failure(link, code));
    gnutls_alert_send_appropriate(link->tls, code);
    link_finish(link);
}

static bool goes_on(ssize_t result) {
    return result > 0 || (result < 0 && arriving.size > 0 && !gnutls_error_is_fatal((int)result));
}

void tls_receive(Link *link, const char *data, size_t size) {
    ssize_t r = 0;

    if (link->finished)
        return;
    arriving.data = data;
    arriving.size = size;
    if (link->handshaking) {
        do
            r = gnutls_handshake(link->tls);
        while (goes_on(r));
        link->handshaking = r < 0;
        if (r < 0 && gnutls_error_is_fatal((int)r))
            fail_handshake(link, (int)r);
    }
    while (!link->handshaking && (arriving.size > 0 || gnutls_record_check_pending(link->tls))) {
        r = gnutls_record_recv(link->tls, buffer_reserve(&link->in, RECORD_MAX), RECORD_MAX);
        if (r > 0)
            link->in.size += (size_t)r;
        else if (r == 0)
            link->at_end = true;
        else if (gnutls_error_is_fatal((int)r))
            link_break(link, ERR_INTERNAL, "TLS failed: %s", describe_failure(link, (int)r));
        if (!goes_on(r))
            break;
    }
    arriving.size = 0;
    /* A peer can make us answer, by asking for new keys, and never read. */
    if (link->sealed.size > 16 * MIB)
        link_break(link, ERR_INTERNAL, "the peer does not read");
}

void tls_seal(Link *link) {
    while (link->out.size > 0) {
        ssize_t r = gnutls_record_send(link->tls, link->out.data, link->out.size);
        if (r < 0) {
            link_break(link, ERR_INTERNAL, "TLS failed: %s", gnutls_strerror((int)r));
            return;
        }
        buffer_consume(&link->out, (size_t)r);
    }
    if (link->finished && !link->cut && !link->shut && !link->said_goodbye)
        gnutls_bye(link->tls, GNUTLS_SHUT_WR);
    link->said_goodbye = link->finished;
}

bool tls_chose_http2(const Link *link) {
    gnutls_datum_t chosen;

    return gnutls_alpn_get_selected_protocol(link->tls, &chosen) >= 0 &&
           chosen.size == protocols[0].size && !memcmp(chosen.data, protocols[0].data, chosen.size);
}
