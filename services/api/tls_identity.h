/* The listener's certificate. Its private key stays in credd, which makes each signature. */
#pragma once

#include <gnutls/gnutls.h>

#include "libipc/text.h"

typedef struct TlsIdentity TlsIdentity;

/* Returns a reference to the certificate that credd has now. For use in a task. */
int tls_identity_get(TlsIdentity **ret, Error *error);
void tls_identity_release(TlsIdentity *identity);

/* The session's handshake must then run in a task, since it waits for credd. */
int tls_identity_use(const TlsIdentity *identity, gnutls_session_t session);
