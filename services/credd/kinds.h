/* The kinds of secret, and what each needs in its value, its options and its bindings. The
 * functions take an entry of the store, or a definition. */
#pragma once

#include "services/common/secret.h"
#include "services/credd/binding.h"

/* Where the value that a request gets is kept, if it is not the stored one. */
typedef enum Keeping {
    KEEPING_NONE,
    KEEPING_FETCHED, /* from Vault, briefly in memory */
    KEEPING_SIGNED,  /* each sandbox's own token, in memory */
    KEEPING_LENT,    /* each sandbox's own token, in this host's store until it has been revoked */
    KEEPING_SHARED,  /* one token for all, in every host's store */
} Keeping;

const char *kind_of(json_object *entry);
Keeping kind_keeping(json_object *entry);
/* Whether a worker logs in with it, in a protocol other than HTTP. */
bool kind_logs_in(json_object *entry);
/* Whether it stands on the sandbox's identity, and so is given no value. */
bool kind_is_keyless(json_object *entry);
/* The URL at which its tokens are minted, or NULL. It is borrowed. */
const char *kind_token_url(json_object *entry);

/* These check an entry that is about to be stored. */
int kind_check_options(json_object *entry, Error *error);
int kind_check_stored_value(json_object *entry, const char *value, Error *error);
int kind_check_bindings(json_object *entry, Error *error);
/* Checks the value itself, which may have come from Vault. */
int kind_check_value(json_object *entry, const char *value, Error *error);

/* Adapts bindings that have just been parsed. */
int kind_adapt(json_object *entry, Bindings *bindings, Error *error);
/* Adds rules for the requests that would trade its token for another. */
void kind_list_issuers(json_object *entry, const Bindings *bindings, Rules *rules);
/* The names of the variables in which a sandbox gets a placeholder, or NULL. */
json_object *kind_variables(json_object *entry);
/* Yields what a worker needs to use the value or token, as worker/worker.h describes. */
json_object *kind_render(json_object *entry, const Binding *binding, const char *value);
/* Whether a release without kinds would misread the entry. */
bool kind_is_extended(json_object *entry);
