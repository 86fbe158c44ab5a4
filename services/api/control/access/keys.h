/* API keys, and the projects that they open. Only a key's hash is stored. */
#pragma once

#include "services/api/control/access/projects.h"
#include "services/api/control/access/roles.h"
#include "services/api/store/keys.h"
#include "services/common/cipher.h"

#define SEED_SIZE 37

/* Whose request it is: a key's, which it has shown or from which its token is derived. */
typedef struct Caller {
    Project project;
    Rights rights;
    char user[NAME_LENGTH_MAX + 1]; /* "" for a service account */
    int64_t user_id;
    bool is_login;    /* the key is a login's */
    int64_t revision; /* the user's, when the request was let in */
    char key_id[ID_SIZE];
    char session_of[ID_SIZE]; /* if that key is a browser's session, the key that has opened it */
    const char *token;        /* the kind of token, or NULL if it has shown the key */
    uint64_t expiry;          /* of the key, or 0 */
    bool reads_values;        /* of variables, and commands' arguments */
    bool is_root;             /* the key is from key_lend() */
    char seed[SEED_SIZE];
    char digest_key[SEED_SIZE]; /* the project's */
} Caller;

/* The user's name, or NULL for a service account. */
static inline const char *caller_user(const Caller *caller) {
    return *caller->user ? caller->user : NULL;
}

/* The key under which the caller is recorded, and which pays for that. */
static inline const char *caller_key(const Caller *caller) {
    return *caller->session_of ? caller->session_of : caller->key_id;
}

/* What a person is told of who has acted: the user, root, or the key. It is allocated. */
char *caller_title(const Caller *caller);
/* It has an admin's say over what belongs to others in its project. */
static inline bool caller_is_admin(const Caller *caller) {
    return caller->rights.role >= ROLE_PROJECT_ADMIN || caller->is_root;
}
/* Adds who asks to the parameters of a change to a secret, and returns them. */
json_object *caller_sign(const Caller *caller, json_object *params);

/* The MAC of the text under a key's seed or a project's digest key. */
void seed_mac(const char *seed, const char *context, const char *text,
              uint8_t out[static MAC_SIZE]);

/* In the project of that name, or without one in the key's own. */
int key_authenticate(const char *key, const char *project, Caller *ret, Error *error);
/* In the key's own project, or if its user has lost the role there, in any other. */
int key_authenticate_anywhere(const char *key, Caller *ret, Error *error);
/* Yields the key that a token may be traded for a child of, and its rule for that token. */
int key_find_trusting(const char *id, Caller *ret, json_object **ret_trust, Error *error);
void key_generate(GeneratedKey *key);
/* Who the caller is, with each project that its key opens. */
int key_describe(const Caller *caller, json_object **ret, Error *error);
/* For after any other statement that may have ended a key or lowered a role. */
void keys_note_revocation(void);

/* How much of a key's id a token begins with. */
#define KEY_TAG_LENGTH 6
/* Offers each good key of the project that has the token's tag to `matches`, and returns whether
 * that has taken one. */
int key_find_by_token(int64_t project_id, const char *token,
                      bool (*matches)(const Caller *key, const void *userdata),
                      const void *userdata, Caller *ret, Error *error);

/* Root calls these on the administration socket, without a caller, and for any organisation. */
int key_create(const Caller *caller, json_object *params, json_object **ret, Error *error);
/* What key_create() yields, without the key itself. */
json_object *key_summary(json_object *created);
int key_list(const Caller *caller, json_object *params, json_object **ret, Error *error);
/* Revokes the keys that it has made too, and theirs, unless they are to be kept. Yields the details
 * for the audit record. Open requests are left to revocation.h. */
int key_revoke(const Caller *caller, const char *id, bool keeps_children, json_object **ret,
               Error *error);

/* Makes a key for one command of root's, which ends within a day. Yields "id" and "key". In a
 * project that has been removed it is an auditor's, and otherwise a user's. */
int key_lend(int64_t project_id, json_object **ret, Error *error);
int key_return(const char *id, Error *error);
/* For a project that has been removed: revokes all of its keys but those of root's that only read.
 * Open requests are left to revocation.h. */
int keys_revoke_all(int64_t project_id, Error *error);
