/* The installation as an OpenID Connect issuer, which vouches for its sandboxes.
 *
 * Each key is the entry SIGNER_PREFIX ID, which every host of a cluster has. There are two only if
 * two hosts have made the first at once, and then both are published. */
#pragma once

#include "services/common/secret.h"
#include "services/common/task.h"

#define SIGNER_PREFIX "signer/"
#define IDENTITY_SECONDS 600

/* The host's name must last. */
void issuer_start(const char *host_name);
/* Makes a key unless there is one. For a task that holds the store's lock. */
int issuer_prepare(Error *error);
/* The id of the key that signs, or "". It is borrowed until the store next changes. */
const char *issuer_key_id(void);

/* The mark becomes part of the token's "jti". Masking it spoils every token that has it, so a
 * sandbox cannot learn another's from a server that shows it. The token is allocated. */
int issuer_sign(const Scope *scope, const char *audience, const char *mark, char **ret,
                Error *error);

/* Yields the "issuer", and its public "keys" as RFC 7517 has them. */
int issuer_describe(IpcCall *call, Error *error);
/* Replaces every key with a new one. */
int issuer_rotate(IpcCall *call, Answer *answer, Error *error);
