/* The store: named JSON entries in one encrypted file, which each change replaces whole.
 *
 * The master key encrypts the entries and a data key. Values and private keys are wrapped once more
 * under that, and stay wrapped in memory, so only a few keys have to be locked there. */
#pragma once

#include "libipc/fields.h"
#include "services/credd/master.h"

#define STORE_FILE "store"
/* A host has it once it has been given a cluster's key. */
#define MEMBERSHIP_ENTRY "cluster/membership"

/* Opens the store in the directory, or makes one, blocking. The keys are those of a systemd
 * credential, perhaps none, and are taken. The directory must stay open. */
int store_open(int directory, MasterKeys *keys, Error *error);
void store_close(void);

/* Borrowed until the next change, and not to be altered. NULL if there is no such entry. */
json_object *store_get(const char *name);
json_object *store_entries(void);
/* Grows with every change. */
uint64_t store_generation(void);

/* A task holds this from before it reads what it will change, until after it has changed it. */
void store_lock(void);
void store_unlock(void);

/* Takes an object of entries to set, in which null deletes. They take effect together, once they
 * are on the disk. For a task that holds the lock. */
int store_change(json_object *changes, Error *error);
/* Replaces the master key and the data key, and so every entry. For a task that holds the lock,
 * which must read anew what it has kept of the entries before it next waits, even after a failure.
 * Where the master key is a credential, root has sealed the new one and gives its text, or else "".
 */
int store_rotate_master(const char *sealed, Error *error);

/* Appends what the file would be under another master key. */
void store_copy(const void *master, Buffer *file);

/* A JSON string that unwraps only in the same context. */
json_object *store_wrap(const char *context, const void *data, size_t size);
int store_unwrap(const char *context, const char *wrapped, Locked *ret, Error *error);

/* The key that a cluster's hosts have in common, and that the derived ones follow from. It is the
 * data key, until a host of a cluster replaces that. */
int store_shared_key(Locked *ret, Error *error);
/* A key of KEY_SIZE bytes for that purpose, which stays the same for as long as it is needed. */
int store_derive(const char *purpose, Locked *ret, Error *error);

/* For a host that enters a cluster, whose data key then takes the place of its own. After a swap,
 * the next change must replace all that was wrapped. */
const void *store_data_key(void);
void store_swap_data_key(Locked *key);
/* Adds a change that keeps store_derive() yielding that key for the purpose. */
void store_keep_derived(const char *purpose, const Locked *key, json_object *changes);
