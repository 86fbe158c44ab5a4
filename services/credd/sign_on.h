/* People's logins at the operator's OpenID provider, and the tokens of CI jobs. Each is a method of
 * api's.
 *
 * credd keeps nothing of a login. What a later step needs goes to api in a box that only the credds
 * of this installation can open: the "handle" of one that has begun, and the "renewal" of one that
 * has finished. Each box is {"format": 1, ...}. */
#pragma once

#include "services/common/task.h"

/* Reads the client's secret. */
int sign_on_start(Error *error);

/* With "redirect_uri", "code_challenge" and "state" it begins the code flow, and otherwise the
 * device flow. Yields what the API's answer has. */
int sign_on_begin(IpcCall *call, Answer *answer, Error *error);
/* Takes the "handle", and for the code flow "code" and "code_verifier". Yields "pending", or else
 * the person's "subject", "name" and "groups", whether the provider has "vouched" for the name, the
 * "seconds" that the ID token has left, and a "renewal" if there is one. */
int sign_on_finish(IpcCall *call, Answer *answer, Error *error);
/* Takes the "renewal", and yields the next one. With that come the "groups", or else the "failure"
 * to read them. The error has the code ERR_UNAUTHENTICATED if the login is over. */
int sign_on_renew(IpcCall *call, Answer *answer, Error *error);
/* Takes "token", "issuer", "audience" and the names of "claims". Yields those, the token's
 * "digest", and the time "until" which it would be accepted. */
int sign_on_verify(IpcCall *call, Answer *answer, Error *error);
