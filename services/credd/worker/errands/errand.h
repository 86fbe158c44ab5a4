/* A worker of credd's that has one conversation with one server, and is then ended. It blocks.
 *
 * Each method takes the socket "server", and verifies the server before it sends anything. Those
 * named for a kind of secret, and "vault", take the server's "url", the secret's "options" and its
 * "value". They yield a "token", and the "seconds" that it lasts if the server says. No failure
 * quotes the server. */
#pragma once

#include "libipc/server.h"
#include "services/common/http_client.h"
#include "services/common/https_url.h"
#include "services/credd/worker/places.h"

/* Serves the socket "orders". */
void errand_worker_run(IpcFds *fds);

typedef struct Errand {
    json_object *params, *options;
    const char *value;
    HttpsUrl url;
    BlockingSocket socket;
    Buffer body;       /* of the last answer */
    json_object *json; /* the same, or NULL if it is no object */
    json_object *result;
} Errand;

typedef struct ErrandRequest {
    const char *method, *target;
    const char *fields; /* lines that each end in CRLF */
    const char *type, *body;
} ErrandRequest;

/* Returns the answer's status. */
int errand_ask(Errand *errand, const ErrandRequest *request, Error *error);
/* The URL's own target, which is never empty. */
const char *errand_target(const Errand *errand);
/* Ends with the cause, which may be NULL for none that is known. */
int errand_refused(int status, const char *cause, Error *error);
/* Yields the token. The end is a time as RFC 3339 has it. */
int errand_yield_until(Errand *errand, const char *token, const char *end, Error *error);

/* Leaves the field out if the value is empty. */
void form_add(Buffer *form, const char *name, const char *value);

/* oauth.c. A new refresh token is yielded as "refresh", even if there is no "token". The second
 * takes the one to use as "refresh", if that is no longer the value's. */
int oauth_client_mint(Errand *errand, Error *error);
int oauth_refresh_mint(Errand *errand, Error *error);
int gcp_mint(Errand *errand, Error *error);
/* Sends the form with the client's id and secret, and returns the answer's status. */
int oauth_post_as_client(Errand *errand, const char *secret, Buffer *form, Error *error);
/* What an error's code means, or NULL. */
const char *oauth_cause(const char *code);

/* oidc.c. The first takes the "issuer". The third takes a "form", and the client's secret as its
 * "value", and the fourth an access token. The last two take the names of the "claims" to yield,
 * and of one that is a "list". The last has no server, and takes a "token" and what id_token.h
 * expects of it. */
int oidc_discover(Errand *errand, Error *error);
int oidc_fetch_keys(Errand *errand, Error *error);
int oidc_post(Errand *errand, Error *error);
int oidc_fetch_claims(Errand *errand, Error *error);
int oidc_verify(Errand *errand, Error *error);

/* github.c. The second takes the token as its "value". */
int github_mint(Errand *errand, Error *error);
int github_revoke(Errand *errand, Error *error);

/* sts.c. Both take the "session"'s name. The token is the key's id, its secret and the session's
 * token, with spaces between. Without an "access_key_id", the value is an identity token. */
int sts_assume_role(Errand *errand, Error *error);
/* For s3.role. It takes an identity token as its "value", and nothing else. */
int sts_assume_own_role(Errand *errand, int server, Error *error);

/* vault.c */
int vault_read(Errand *errand, Error *error);
