/* Describes a snapshot by what it shares with its parent. */
#include "services/volumed/mover/delta.h"

#include "services/common/blocks.h"

/* A chunk with more patches is stored afresh, and a pack with fewer is made again. So a fetch never
 * reads much more than twice the files' data, however many snapshots came before. */
#define HALF (CHUNK_BLOCKS / 2)
/* It keeps a manifest within its limit. */
#define PATCHES_MAX (MANIFEST_BYTES_MAX / 128)
#define NO_SLOT UINT32_MAX

/* Changes */

static void mark(Changes *changes, uint64_t block) {
    if (block < changes->blocks)
        changes->bits[block / 8] |= (uint8_t)(1 << block % 8);
}

static bool is_changed(const Changes *changes, uint64_t block) {
    return block >= changes->blocks || changes->bits[block / 8] >> block % 8 & 1;
}

typedef struct Cursor {
    const Extent *next, *end;
} Cursor;

static Cursor cursor_on(const Buffer *extents) {
    const Extent *first = (const void *)extents->data;

    return (Cursor){first, first ? first + extents->size / sizeof(Extent) : NULL};
}

/* Returns the extent at that offset, or NULL in a hole, and lowers `until` to where that ends. */
static const Extent *cursor_seek(Cursor *cursor, uint64_t at, uint64_t *until) {
    while (cursor->next != cursor->end && cursor->next->offset + cursor->next->length <= at)
        cursor->next++;
    if (cursor->next == cursor->end)
        return NULL;

    const Extent *extent = cursor->next;
    *until = MIN_OF(*until, extent->offset + (extent->offset <= at ? extent->length : 0));
    return extent->offset <= at ? extent : NULL;
}

static bool have_same_blocks(const Extent *a, const Extent *b) {
    if (!a || !b)
        return a == b;
    return !a->pending && !a->packed && !b->pending && !b->packed &&
           a->start - a->offset == b->start - b->offset;
}

Changes changes_find(const Buffer *extents, const Buffer *parents, uint64_t size) {
    Changes changes = {must(calloc(size / BLOCK_BYTES / 8 + 1, 1)), size / BLOCK_BYTES};
    Cursor ours = cursor_on(extents);
    Cursor theirs = cursor_on(parents);

    /* That one may have data and no extent. */
    mark(&changes, 0);
    for (uint64_t at = 0, until; at < size; at = until) {
        until = size;
        const Extent *extent = cursor_seek(&ours, at, &until);
        if (have_same_blocks(extent, cursor_seek(&theirs, at, &until)))
            continue;
        for (uint64_t block = at / BLOCK_BYTES; block * BLOCK_BYTES < until; block++)
            mark(&changes, block);
    }
    return changes;
}

/* Planning */

static size_t pack_count(const Manifest *manifest) {
    return manifest->files[PACKS].size / CHUNK_BYTES;
}

static void dissolve_sparse_packs(const Manifest *parent, Changes *changes) {
    AUTO_FREE uint32_t *live = must(calloc(pack_count(parent) + 1, sizeof(*live)));

    for (size_t i = 0; i < parent->patch_count; i++) {
        const Patch *patch = &parent->patches[i];
        live[patch->slot / CHUNK_BLOCKS] += !is_changed(&changes[patch->file], patch->block);
    }
    for (size_t i = 0; i < parent->patch_count; i++)
        if (live[parent->patches[i].slot / CHUNK_BLOCKS] < HALF)
            mark(&changes[parent->patches[i].file], parent->patches[i].block);
}

/* A patch gets the parent's slot, or none yet. */
static void inherit_chunk(const Manifest *parent, const Chunk *chunk, const Changes *changes,
                          Manifest *manifest) {
    Patch patches[CHUNK_BLOCKS];
    size_t count = 0;

    for (uint32_t i = 0; i < CHUNK_BLOCKS; i++) {
        uint32_t block = chunk->index * CHUNK_BLOCKS + i;
        const Patch *old = manifest_find_patch(parent, chunk->file, block);
        if (is_changed(changes, block))
            patches[count++] = (Patch){chunk->file, block, NO_SLOT};
        else if (old)
            patches[count++] = *old;
    }
    if (count > HALF || manifest->patch_count + count > PATCHES_MAX)
        return;
    manifest_add(manifest, chunk);
    for (size_t i = 0; i < count; i++)
        manifest_add_patch(manifest, &patches[i]);
}

/* The parent's packs come first, and the new patches fill further ones in their order. */
static void assign_slots(const Manifest *parent, Manifest *manifest) {
    AUTO_FREE uint32_t *numbers = must(calloc(pack_count(parent) + 1, sizeof(*numbers)));
    uint32_t packs = 0;

    for (size_t i = 0; i < manifest->patch_count; i++) {
        Patch *patch = &manifest->patches[i];
        uint32_t old = patch->slot / CHUNK_BLOCKS;
        if (patch->slot == NO_SLOT)
            continue;
        if (numbers[old] == 0) {
            Chunk pack = *manifest_find(parent, PACKS, old);
            pack.index = packs;
            numbers[old] = ++packs;
            manifest_add(manifest, &pack);
        }
        patch->slot = (numbers[old] - 1) * CHUNK_BLOCKS + patch->slot % CHUNK_BLOCKS;
    }

    uint32_t slot = packs * CHUNK_BLOCKS;
    for (size_t i = 0; i < manifest->patch_count; i++)
        if (manifest->patches[i].slot == NO_SLOT)
            manifest->patches[i].slot = slot++;
    manifest->files[PACKS] =
        (StoredFile){slot > 0, (slot + CHUNK_BLOCKS - 1) / CHUNK_BLOCKS * CHUNK_BYTES};
}

void delta_plan(const Manifest *parent, Changes changes[static STORED_FILE_COUNT],
                Manifest *manifest) {
    dissolve_sparse_packs(parent, changes);
    for (size_t i = 0; i < parent->count; i++) {
        const Chunk *chunk = &parent->chunks[i];
        if (chunk->file != PACKS && manifest_chunk_size(parent, chunk) == CHUNK_BYTES &&
            manifest_chunk_size(manifest, chunk) == CHUNK_BYTES)
            inherit_chunk(parent, chunk, &changes[chunk->file], manifest);
    }
    assign_slots(parent, manifest);
}
