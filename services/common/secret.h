/* What the CLI, api and credd agree on about secrets. */
#pragma once

#include <strings.h>

#include "libipc/text.h"

#define SECRET_VALUE_MIN 4
/* Of one that goes into a request as it is, and of any other. */
#define SECRET_VALUE_MAX 4096
#define SECRET_TEXT_MAX (16 * KIB)
/* A longer value is masked in responses, whatever api says of it. */
#define SECRET_UNMASKED_MAX 11
/* A shorter decoy might turn up by chance. */
#define DECOY_LENGTH_MIN 12
#define DECOY_LENGTH_MAX 200
/* For one sandbox. */
#define SECRETS_ATTACHED_MAX 16

#define KIND_HEADER "header"
#define KIND_AWS "aws"
#define KIND_CERTIFICATE "client-certificate"
#define KIND_OAUTH_CLIENT "oauth-client"
#define KIND_OAUTH_REFRESH "oauth-refresh"
#define KIND_GITHUB_APP "github-app"
#define KIND_GCP "gcp"
#define KIND_IDENTITY "identity"
#define KIND_SSH "ssh"
#define KIND_POSTGRES "postgres"

#define GOOGLE_TOKEN_URL "https://oauth2.googleapis.com/token"
#define GITHUB_API_URL "https://api.github.com"
/* The option "from" is this, a path, # and a field. */
#define FROM_VAULT "vault:"

/* Where a value goes is a header's name, or one of these. A name follows the first three. */
#define PLACE_QUERY "?"
#define PLACE_FORM "form:"
#define PLACE_JSON "json:"
#define PLACE_CERTIFICATE "(certificate)"
#define PLACE_LOGIN "(login)"

/* What a guest has in place of a value. The secret's name follows. */
#define SECRET_PLACEHOLDER "bulkhead-placeholder-for-"
/* A cluster's host reports this if it knows kinds, grants, users and every member of a binding. */
#define SECRET_FEATURES 2
/* And this as "tripwires", if it enforces those and marks. */
#define TRIPWIRE_FEATURES 2

#define SECRET_DEFAULT_HEADER "Authorization: Bearer {}"
/* As a secret's "expires_at", it takes the expiry away. */
#define SECRET_NEVER "never"

/* The copy of oidc.client_secret_file, beside credd's settings. */
#define OIDC_SECRET_FILE "oidc-client-secret"

/* HPKE's `info`. The `aad` is the secret's path. */
#define SECRET_SEAL_INFO "bulkhead secret 1"

/* Where a secret lives. The project and the sandbox are "" for the scopes above them. A user's
 * scope lies between those two. */
typedef struct Scope {
    const char *organisation;
    const char *project;
    const char *sandbox;
    const char *user; /* or NULL */
    bool of_sinks;    /* it is the project's scope for its sinks */
} Scope;

/* In a path, this and the user's name stand in place of the sandbox. */
#define USER_SCOPE_MARK "@"
/* And this, for a sink. */
#define SINKS_SCOPE "+sinks"

/* The length of the scheme, with its space, that a header's value begins with, or 0. Any other
 * text in a header rule is part of its secret. */
static inline size_t secret_scheme_length(const char *value) {
    static const char *const schemes[] = {"Bearer ", "Token ", "Basic "};

    for (size_t i = 0; i < COUNT(schemes); i++)
        if (strncasecmp(value, schemes[i], strlen(schemes[i])) == 0)
            return strlen(schemes[i]);
    return 0;
}

/* ORGANISATION/PROJECT/SANDBOX/NAME, allocated. */
static inline char *secret_path(const Scope *scope, const char *name) {
    bool of_user = scope->user && !*scope->sandbox;

    return text_format("%s/%s/%s%s/%s", scope->organisation, scope->project,
                       of_user ? USER_SCOPE_MARK : "",
                       scope->of_sinks ? SINKS_SCOPE
                       : of_user       ? scope->user
                                       : scope->sandbox,
                       name);
}
