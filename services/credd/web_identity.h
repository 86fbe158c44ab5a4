/* The object store's temporary credentials, where s3.role is set. A worker gets them from the token
 * service, on a socket that api has connected. They are kept only in memory. */
#pragma once

#include "services/common/task.h"

/* In credd's directory. Whoever issues the token replaces it there, and it is read at each use. */
#define WEB_IDENTITY_FILE "web-identity/token"

typedef struct TemporaryCredentials {
    const char *key_id, *secret, *session_token;
    bool renew; /* half of their time is over */
} TemporaryCredentials;

/* Takes credd's directory and the host's name, which must both last. */
void web_identity_start(int directory, const char *node);

/* They are borrowed until the caller next waits. The error has the code ERR_STALE while there are
 * none that are valid. */
int web_identity_credentials(TemporaryCredentials *ret, Error *error);
/* Takes the socket "server". */
int web_identity_renew(IpcCall *call, Answer *answer, Error *error);
