/* What the CLI, api and credd agree on about secrets. */
#pragma once

#include "libipc/text.h"

#define SECRET_VALUE_MIN 4
#define SECRET_VALUE_MAX 4096
/* A longer value is masked in responses, whatever api says of it. */
#define SECRET_UNMASKED_MAX 11
/* For one sandbox. */
#define SECRETS_ATTACHED_MAX 16

/* HPKE's `info`. The `aad` is the secret's path. */
#define SECRET_SEAL_INFO "bulkhead secret 1"

/* Where a secret lives. The project and the sandbox are "" for the scopes above them. */
typedef struct Scope {
    const char *organisation;
    const char *project;
    const char *sandbox;
} Scope;

/* ORGANISATION/PROJECT/SANDBOX/NAME, allocated. */
static inline char *secret_path(const Scope *scope, const char *name) {
    return text_format("%s/%s/%s/%s", scope->organisation, scope->project, scope->sandbox, name);
}
