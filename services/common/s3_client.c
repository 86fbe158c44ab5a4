/* A connection to the object store or its token service. */
#include "services/common/s3_client.h"

#include "services/common/daemon.h"

#define SYSTEM_ROOTS "/etc/ssl/certs/ca-certificates.crt"

static gnutls_certificate_credentials_t roots;

void s3_client_load_roots(void) {
    AUTO_FREE char *own = daemon_config_path(S3_ROOTS_FILE);

    if (gnutls_certificate_allocate_credentials(&roots) < 0)
        abort();
    gnutls_certificate_set_x509_trust_file(roots, SYSTEM_ROOTS, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_set_x509_trust_file(roots, own, GNUTLS_X509_FMT_PEM);
}

int s3_client_open(BlockingSocket *socket, int fd, const S3Url *url, Error *error) {
    socket_close(socket);
    *socket = (BlockingSocket){true, fd};
    int r = url->secure ? socket_connect_tls(socket, url->endpoint.host, roots, error) : 0;
    if (r < 0)
        socket_close(socket);
    return r;
}
