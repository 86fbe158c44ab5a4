/* A client's certificate for mutual TLS, with its chain and its key. */
#pragma once

#include <gnutls/abstract.h>

#include "libipc/text.h"

#define CLIENT_CHAIN_MAX 8

typedef struct ClientCertificate {
    gnutls_pcert_st chain[CLIENT_CHAIN_MAX];
    unsigned count;
    gnutls_privkey_t key;
} ClientCertificate;

/* Takes PEM that has them all. The result needs client_certificate_done() even after a failure. */
int client_certificate_parse(const char *pem, ClientCertificate *ret, Error *error);
void client_certificate_done(ClientCertificate *certificate);
