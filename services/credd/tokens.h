/* The tokens that have been minted for a secret, and the values that have been fetched for one.
 *
 * They belong to one version of the secret, so its copies in forks share them. Each set is an entry
 * of its own, since a mint on one host must not undo a change to the secret on another:
 *
 *   "tokens"    [{"id", "renew_at", "use_until", "mask_until"}], with the newest last
 *   "refresh"   the id of the refresh token that has taken the place of the secret's own
 *   "value"     {ID: TEXT}, wrapped
 *   "record"    what a record about it says, and "url" where it is revoked; only if it is lent
 *
 * Its name is a prefix, ORGANISATION/PROJECT/VERSION and, if it is one sandbox's, /OWNER. The
 * prefix says where it is kept; see Keeping. */
#pragma once

#include "services/credd/secrets.h"

#define SHARED_PREFIX "token/"
#define LENT_PREFIX "lent/"
#define TOKEN_NAME_SIZE 256
#define TOKEN_MAX (6 * KIB)
/* Of all the texts of a set, so that it fits in a message between a cluster's daemons. */
#define TOKENS_BYTES_MAX (22 * KIB)

/* The owner is a sandbox's id, or one that stands in for it. */
void token_name(const Secret *secret, const char *owner, char out[static TOKEN_NAME_SIZE]);
/* What follows the prefix, or NULL for the name of an entry that holds no tokens. */
const char *token_name_after_prefix(const char *name);
/* One of the parts after the prefix, from 0. It is allocated, and empty if there is none. */
char *token_name_part(const char *name, size_t index);

/* These are borrowed until the caller next waits, and may be NULL. */
json_object *tokens_get(const char *name);
json_object *token_at(json_object *set, size_t index);
/* The newest, if it may still be used. */
json_object *token_to_use(json_object *set, uint64_t now);
int token_reveal(const char *name, const char *id, Locked *ret, Error *error);

typedef struct NewToken {
    const char *text;    /* NULL for only a refresh token */
    const char *refresh; /* NULL unless it has changed */
    uint64_t renew_at, use_until, mask_until;
    json_object *more; /* further members of the set, or NULL */
} NewToken;

/* These are for tasks, and return once the change is on the disk, if it belongs there. */
int tokens_add(const char *name, const NewToken *token, Error *error);
/* Keeps the tokens from being used, or removes the one with that id. */
int tokens_withdraw(const char *name, Error *error);
int tokens_remove(const char *name, const char *id, Error *error);
int tokens_delete(const char *name, Error *error);
/* Forgets what is in memory and has ended. */
void tokens_expire(void);
