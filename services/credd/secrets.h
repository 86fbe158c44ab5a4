/* The stored secrets. No method gives a value back. */
#pragma once

#include "services/common/id.h"
#include "services/common/secret.h"
#include "services/common/task.h"
#include "services/credd/entry.h"
#include "services/credd/kinds.h"
#include "services/credd/locked.h"

/* Before a secret's path, it names its entry of the store. */
#define SECRET_PREFIX "secret/"

/* Valid until the store next changes. */
typedef struct Secret {
    char *path;
    char *rate_name;
    const char *name, *scope, *version;
    char id[ID_SIZE];
    /* One without any is unbound, until its maker first refers to it in a header rule. */
    Bindings bindings;
    const char *source;     /* the name of the project's secret whose value it uses, or "" */
    bool unmasked;          /* it is an ordinary header's value, which may well be in a response */
    uint64_t rate, expires; /* uses in a minute, and a time; each 0 for none */
    Keeping keeping;
    bool logs_in;
    Rules issuers; /* the requests that never get its token, since they would yield another */
    uint64_t recorded_at; /* of a sink's last recorded use, or 0 */
    json_object *entry;
} Secret;

/* Reads them from the store, and makes the key that values are sealed to. For a task. */
int secrets_load(Error *error);

/* Takes note of a change to that entry of the store, which need not be a secret. */
int secrets_review(const char *entry, Error *error);
/* Calls the function that secrets_watch() was given. That keeps pointers to secrets, so every entry
 * of a change must have been reviewed first. */
void secrets_notify(void);
void secrets_watch(void (*changed)(void));

/* The secret of that name in just that scope, or NULL. */
Secret *secret_find(const Scope *scope, const char *name);
Secret *secret_at(const char *path);
/* The secret whose value an attached one uses: itself, or the one that it refers to. NULL if that
 * has gone, or has no bindings and is not the attached one's to use. */
Secret *secret_source(const Scope *scope, Secret *attached);
int secret_reveal(const Secret *secret, Locked *ret, Error *error);
/* The entries in just that scope, as a new array that is sorted by name. */
json_object *secret_entries_of(const Scope *scope);

/* Yields the definition in an envelope that has just been sealed for that path. */
int secret_unseal(const char *sealed, const char *path, json_object **ret, Error *error);
/* Fails if the operator forbids values that are not sealed. */
int secrets_check_plain_allowed(Error *error);

/* Reads {"organisation", "project", "sandbox", "user"}, from which the result borrows. */
int scope_parse(json_object *object, Scope *ret, Error *error);
#define FIELD_SCOPE(out) FIELD_OBJECT("scope", out, REQUIRED, 1, 4)
/* A record for the ledger, about that scope. The key is the id of the API key that asked. */
json_object *scope_record(const Scope *scope, const char *event, const char *key);

/* Takes "plain" or "sealed". With "plain", "traits" may have "unbound", "source", "unmasked",
 * "conceals" and "metadata", which are for E2B's secrets and header rules, and "first_use", the
 * bindings that an unbound source gets.
 *
 * A "user" becomes the secret's owner. With "restricted", this and secret_delete() refuse a
 * project's secret that has another owner.
 *
 * "older_host" names a host of the cluster that knows only the kind "header", and "unwatching_host"
 * one that knows no tripwires.
 *
 * With "forks_since", the time at which the scope's sandbox was created, this and secret_delete()
 * also change the copies that its forks have, and yield the number of those as "forks". */
int secret_set(IpcCall *call, Answer *answer, Error *error);
/* Gives a sandbox copies of the secrets of the one that it is a fork "from". */
int secret_copy(IpcCall *call, Answer *answer, Error *error);
/* Without a name, deletes all of a sandbox's own. */
int secret_delete(IpcCall *call, Answer *answer, Error *error);
/* Those of one scope, in pages, by name; or only the one with that "name". "with_project" adds the
 * project's to a user's, where those leave the name free. */
int secret_list(IpcCall *call, Error *error);
/* Those that users have set, or that one "owner" has, in every scope within an organisation or a
 * project. Each has "name", "scope", "owner", "project", "sandbox", and a "path" for "after". */
int secret_list_owned(IpcCall *call, Error *error);
json_object *secrets_public_key(void);
