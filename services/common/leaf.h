/* The key with which a worker stands in for a server towards a guest. It is made on first use, and
 * ends with the worker. credd certifies it. */
#pragma once

#include <gnutls/gnutls.h>

#include "libipc/fields.h"

/* Yields {"x", "y"}, which is borrowed. */
int leaf_public_key(json_object **ret, Error *error);
/* Takes credd's chain for that key, in PEM. Even after a failure the result may need freeing. */
int leaf_credentials(const char *chain, gnutls_certificate_credentials_t *ret, Error *error);
