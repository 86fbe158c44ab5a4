/* A secret as the store holds it: a JSON object with the members that a listing shows, and
 *
 *   "value"        wrapped for the secret's path
 * "decoy"        the value again, if it is a decoy's, which guests are given
 *   "guest_key"    of the kind ssh; see guest_key.h
 *   "source_id"    with "source": the id that this name had when the header rule was set
 *   "source_user"  with "source": the user in whose scope that is
 *   "ancestors"    in a fork's copy: the sandboxes whose changes to the secret reach this copy
 *
 * An entry of store format 1 has no "id", "source_id", "ancestors" or "maker". */
#pragma once

#include "services/common/id.h"
#include "services/common/secret.h"

/* A request to set or delete one secret. */
typedef struct Change {
    Scope scope;
    const char *name;
    const char *key; /* the id of the API key that asks, or NULL */
    char *path;
    json_object *traits;         /* see secret_set() */
    uint64_t forks_since;        /* the same; 0 if the change is for this scope alone */
    const char *older_host;      /* the same, or NULL */
    const char *unwatching_host; /* the same */
    const char *user;            /* the same */
    bool restricted;             /* the same */
} Change;

const char *scope_name(const Scope *scope);

/* The id stays the same from a secret's creation to its removal, and in forks' copies of it. */
void entry_id(json_object *entry, char out[static ID_SIZE]);
/* An entry of the store in today's form. */
json_object *entry_upgrade(json_object *stored);
/* Whether that project of its organisation may use it. */
bool entry_is_granted(json_object *entry, const char *project);
/* What a listing or a record may show. */
json_object *entry_describe(json_object *entry);
/* Hides a header rule's literal text in a record that is read back. Records that were written with
 * store format 1 have it. */
void entry_redact_record(json_object *record);

/* Makes the entry for a definition, as the API takes one. What that leaves out is kept from the old
 * entry, which may be NULL. */
int entry_make(const Change *change, json_object *old, json_object *definition, json_object **ret,
               Error *error);
/* Yields a copy of an unbound entry that has these bindings of header rules. */
int entry_bind(json_object *entry, json_object *bindings, json_object **ret, Error *error);
/* Yields a copy of the entry at one path that belongs at another. */
int entry_copy(json_object *entry, const char *from, const char *to, json_object **ret,
               Error *error);
