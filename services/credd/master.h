/* The keys that may open the store. Their text is one key a line, in 64 hexadecimal digits. The
 * store is kept under the first; the others are there to carry it through a rotation. */
#pragma once

#include "services/common/cipher.h"
#include "services/credd/locked.h"

#define MASTER_FILE "master.key"
#define MASTER_CREDENTIAL "master-key"
#define MASTER_KEYS_MAX 8

typedef struct MasterKeys {
    Locked memory;
    size_t count;
} MasterKeys;

/* Adds the keys of a text, which it spoils. The name is for messages. */
int master_parse(MasterKeys *keys, Buffer *text, const char *name, Error *error);
/* Adds the keys of a file. -ENOENT if there is none. */
int master_read(MasterKeys *keys, int directory, const char *name, Error *error);
bool master_lists(const MasterKeys *keys, const void *key);
/* Adds a new key. */
int master_generate(MasterKeys *keys, Error *error);
int master_add(MasterKeys *keys, const void *key, Error *error);

static inline const char *master_key(const MasterKeys *keys, size_t index) {
    return keys->memory.data + index * KEY_SIZE;
}

/* Writes the first so many keys to MASTER_FILE, blocking. */
int master_write(const MasterKeys *keys, size_t count, int directory, Error *error);

void master_done(MasterKeys *keys);
#define AUTO_MASTER CLEANUP(master_done)
