/* Vouches for exported snapshots. VMMs trust what they restore, so memory is taken only from a file
 * that this installation wrote. api hashes the file, and credd sees only the digest. */
#pragma once

#include "libipc/server.h"

/* Takes "digest"; yields "mac". */
int attest_sign(IpcCall *call, Error *error);
/* Takes both; yields "authentic". */
int attest_verify(IpcCall *call, Error *error);
