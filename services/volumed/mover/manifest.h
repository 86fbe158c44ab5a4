/* What the object store holds: chunks and manifests. Each object is one of those, compressed with
 * zstd and then put in a box (services/common/cipher.h) under a key of its own.
 *
 * A patch replaces one block of a chunk, so a chunk that has changed little need not be sent again.
 * The patches' blocks make up one more file, whose chunks are called packs. */
#pragma once

#include "services/common/cipher.h"
#include "services/common/mover.h"
#include "services/common/storage.h"

#define CHUNK_BLOCKS 256
/* The number of that file. */
#define PACKS STORED_FILE_COUNT

typedef struct StoredFile {
    bool exists;
    uint64_t size, seconds, nanoseconds;
} StoredFile;

/* One that is all zeroes is left out, unless it is a pack. */
typedef struct Chunk {
    uint32_t file, index;
    uint8_t key[KEY_SIZE];
    char place[PLACE_SIZE];
} Chunk;

typedef struct Patch {
    uint32_t file, block;
    uint32_t slot; /* the block of the packs' file that has the bytes */
} Patch;

typedef struct Manifest {
    StoredFile files[PACKS + 1];
    Chunk *chunks; /* by file, and then by index */
    size_t count;
    Patch *patches; /* by file, and then by block */
    size_t patch_count;
} Manifest;

extern const char *const stored_files[STORED_FILE_COUNT];

void manifest_add(Manifest *manifest, const Chunk *chunk);
void manifest_add_patch(Manifest *manifest, const Patch *patch);
/* For chunks that were added out of order. */
void manifest_sort(Manifest *manifest);
const Chunk *manifest_find(const Manifest *manifest, uint32_t file, uint32_t index);
const Patch *manifest_find_patch(const Manifest *manifest, uint32_t file, uint32_t block);
/* Returns an allocated array with the patch in each slot, or NULL for a slot without one. */
const Patch **manifest_slots(const Manifest *manifest);
/* The last of a file may be short, and one beyond its end has no bytes. */
size_t manifest_chunk_size(const Manifest *manifest, const Chunk *chunk);
void manifest_done(Manifest *manifest);
#define AUTO_MANIFEST CLEANUP(manifest_done)

void manifest_format(const Manifest *manifest, Buffer *out);
/* -EPROTONOSUPPORT for one of a later release, and -EBADMSG for any other fault. */
int manifest_parse(const char *data, size_t size, Manifest *ret);

/* Both append, and any thread may call them. The second decompresses only what is authentic, and
 * fails with -EBADMSG. */
void object_pack(const uint8_t key[static KEY_SIZE], const void *data, size_t size, Buffer *out);
int object_unpack(const uint8_t key[static KEY_SIZE], const Buffer *box, size_t most, Buffer *out);
