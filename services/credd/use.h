/* One use of secrets, as permits.c, values.c and logins.c share it. */
#pragma once

#include "services/credd/holder.h"

#define RECORDED_TEXT_MAX 300

typedef struct Match {
    Secret *secret;         /* whose value it is; NULL if the attached one refers to none */
    const Secret *attached; /* whose binding it is */
    const Binding *binding;
    json_object *token; /* what is used in place of the stored value, or NULL; see tokens.h */
} Match;

typedef struct Use {
    Petition *petition;
    Attempt attempt;
    Match matches[SECRETS_ATTACHED_MAX];
    size_t count;
} Use;

/* use_records.c. The secret may be NULL. */
json_object *use_record(const Use *use, const char *event, const Secret *secret);
void record_add_text(json_object *record, const char *name, const char *text);
/* Returns whether it has a record of its own, and is not only counted. */
bool use_add_refusal(const Use *use, const Secret *secret, const char *reason);
uint64_t holder_wait_for_records(const Holder *holder);

/* permits.c */
/* Checks that the secret may be used now, and yields the time until it may, if that is known. */
int use_check_secret(const Holder *holder, const Secret *secret, uint64_t *ret_wait, Error *error);
/* Counts the use against the rates, and adds its records. It takes one more member for those. */
void use_take(const Use *use, const char *name, json_object *detail);

/* values.c. With -EAGAIN a token is on its way, and the petition says what to wait for. */
int match_find_token(Petition *petition, Match *match, Error *error);
int match_reveal(const Holder *holder, const Match *match, Locked *ret, Error *error);
/* The id by which a worker knows the value. It is allocated. */
char *match_id(const Match *match);
/* Adds what the worker lacks to `values`: the host's other secrets, and then the matches'. Yields
 * the matches' ids. With -EAGAIN the worker has to ask again. */
int values_provide(Use *use, json_object *values, json_object **ret, Error *error);
int values_provide_masks(const Use *use, json_object *values, Error *error);
bool rules_cover_host(const Rules *rules, const Attempt *attempt);
/* Referring to a secret does not bring it to a host that its own bindings lack. */
bool secret_may_reach_host(const Secret *secret, const Attempt *attempt);
