/* Chunks and manifests. A manifest is its first line, four numbers for each file, and then the
 * chunks: two numbers, the key and the place. One with patches has format 2. There the files are
 * followed by the numbers of packs and of patches, and by three numbers for each patch. Each number
 * has 64 bits, and is big-endian. */
#include "services/volumed/mover/manifest.h"

#include <endian.h>
#include <zstd.h>

#define FAMILY "bulkhead manifest "
#define MAGIC FAMILY "1\n"
#define MAGIC_WITH_PATCHES FAMILY "2\n"
#define CONTEXT "bulkhead object 1"
#define ZSTD_LEVEL 1
#define FILES_BYTES (sizeof(uint64_t) * 4 * STORED_FILE_COUNT)
#define PATCH_RECORD_BYTES (3 * sizeof(uint64_t))
#define CHUNK_RECORD_BYTES (2 * sizeof(uint64_t) + KEY_SIZE + PLACE_SIZE - 1)

const char *const stored_files[STORED_FILE_COUNT] = {STORED_FILES};

/* The room doubles whenever the count reaches a power of two. */
static void *make_room(void *items, size_t count, size_t size) {
    return (count & (count - 1)) == 0 ? must(reallocarray(items, 2 * count + 1, size)) : items;
}

void manifest_add(Manifest *manifest, const Chunk *chunk) {
    manifest->chunks = make_room(manifest->chunks, manifest->count, sizeof(Chunk));
    manifest->chunks[manifest->count++] = *chunk;
}

void manifest_add_patch(Manifest *manifest, const Patch *patch) {
    manifest->patches = make_room(manifest->patches, manifest->patch_count, sizeof(Patch));
    manifest->patches[manifest->patch_count++] = *patch;
}

static int compare(const void *a, const void *b) {
    const Chunk *first = a;
    const Chunk *second = b;

    return first->file != second->file
               ? (first->file > second->file ? 1 : -1)
               : (first->index > second->index) - (first->index < second->index);
}

static int compare_patches(const void *a, const void *b) {
    const Patch *first = a;
    const Patch *second = b;

    return first->file != second->file
               ? (first->file > second->file ? 1 : -1)
               : (first->block > second->block) - (first->block < second->block);
}

void manifest_sort(Manifest *manifest) {
    if (manifest->count > 0)
        qsort(manifest->chunks, manifest->count, sizeof(Chunk), compare);
}

const Patch *manifest_find_patch(const Manifest *manifest, uint32_t file, uint32_t block) {
    return manifest->patch_count == 0
               ? NULL
               : bsearch(&(Patch){file, block}, manifest->patches, manifest->patch_count,
                         sizeof(Patch), compare_patches);
}

const Patch **manifest_slots(const Manifest *manifest) {
    size_t count = manifest->files[PACKS].size / CHUNK_BYTES * CHUNK_BLOCKS;
    const Patch **slots = must(calloc(count + 1, sizeof(const Patch *)));

    for (size_t i = 0; i < manifest->patch_count; i++)
        slots[manifest->patches[i].slot] = &manifest->patches[i];
    return slots;
}

const Chunk *manifest_find(const Manifest *manifest, uint32_t file, uint32_t index) {
    return manifest->count == 0 ? NULL
                                : bsearch(&(Chunk){file, index}, manifest->chunks, manifest->count,
                                          sizeof(Chunk), compare);
}

size_t manifest_chunk_size(const Manifest *manifest, const Chunk *chunk) {
    uint64_t size = manifest->files[chunk->file].size;
    uint64_t at = chunk->index * CHUNK_BYTES;

    return at >= size ? 0 : MIN_OF(size - at, CHUNK_BYTES);
}

void manifest_done(Manifest *manifest) {
    free(manifest->chunks);
    free(manifest->patches);
    *manifest = (Manifest){0};
}

static void put(Buffer *out, uint64_t number) {
    buffer_append(out, &(uint64_t){htobe64(number)}, sizeof(number));
}

static uint64_t take(const char **at) {
    uint64_t number;

    memcpy(&number, *at, sizeof(number));
    *at += sizeof(number);
    return be64toh(number);
}

void manifest_format(const Manifest *manifest, Buffer *out) {
    buffer_add(out, manifest->patch_count > 0 ? MAGIC_WITH_PATCHES : MAGIC);
    for (const StoredFile *file = manifest->files; file < manifest->files + STORED_FILE_COUNT;
         file++) {
        put(out, file->exists);
        put(out, file->size);
        put(out, file->seconds);
        put(out, file->nanoseconds);
    }
    if (manifest->patch_count > 0) {
        put(out, manifest->files[PACKS].size / CHUNK_BYTES);
        put(out, manifest->patch_count);
    }
    for (size_t i = 0; i < manifest->patch_count; i++) {
        put(out, manifest->patches[i].file);
        put(out, manifest->patches[i].block);
        put(out, manifest->patches[i].slot);
    }
    for (size_t i = 0; i < manifest->count; i++) {
        put(out, manifest->chunks[i].file);
        put(out, manifest->chunks[i].index);
        buffer_append(out, manifest->chunks[i].key, KEY_SIZE);
        buffer_append(out, manifest->chunks[i].place, PLACE_SIZE - 1);
    }
}

static int take_chunk(const char **at, Manifest *manifest) {
    uint64_t file = take(at);
    uint64_t index = take(at);
    Chunk chunk = {(uint32_t)file, (uint32_t)index};

    memcpy(chunk.key, *at, KEY_SIZE);
    memcpy(chunk.place, *at + KEY_SIZE, PLACE_SIZE - 1);
    *at += KEY_SIZE + PLACE_SIZE - 1;
    if (file > PACKS || index > UINT32_MAX || !manifest->files[file].exists ||
        manifest_chunk_size(manifest, &chunk) == 0 ||
        strspn(chunk.place, PLACE_LETTERS) != PLACE_SIZE - 1 ||
        (manifest->count > 0 && compare(&manifest->chunks[manifest->count - 1], &chunk) >= 0))
        return -EBADMSG;
    manifest_add(manifest, &chunk);
    return 0;
}

static int take_patches(const char **at, const char *end, Manifest *manifest) {
    if ((size_t)(end - *at) < 2 * sizeof(uint64_t))
        return -EBADMSG;
    uint64_t packs = take(at);
    uint64_t count = take(at);
    if (count == 0 || count > (size_t)(end - *at) / PATCH_RECORD_BYTES || packs > count)
        return -EBADMSG;

    manifest->files[PACKS] = (StoredFile){true, packs * CHUNK_BYTES};
    for (uint64_t i = 0; i < count; i++) {
        uint64_t file = take(at);
        uint64_t block = take(at);
        uint64_t slot = take(at);
        const Patch patch = {(uint32_t)file, (uint32_t)block, (uint32_t)slot};
        if (file >= PACKS || block > UINT32_MAX || slot >= packs * CHUNK_BLOCKS ||
            (i > 0 && compare_patches(&manifest->patches[i - 1], &patch) >= 0))
            return -EBADMSG;
        manifest_add_patch(manifest, &patch);
    }
    return 0;
}

/* Each lies in a whole chunk, and has a slot of its own in a pack that is there. */
static bool patches_are_sound(const Manifest *manifest) {
    for (uint32_t i = 0; i < manifest->files[PACKS].size / CHUNK_BYTES; i++)
        if (!manifest_find(manifest, PACKS, i))
            return false;

    AUTO_FREE const Patch **slots = manifest_slots(manifest);
    for (size_t i = 0; i < manifest->patch_count; i++) {
        const Patch *patch = &manifest->patches[i];
        const Chunk *chunk = manifest_find(manifest, patch->file, patch->block / CHUNK_BLOCKS);
        if (!chunk || manifest_chunk_size(manifest, chunk) != CHUNK_BYTES ||
            slots[patch->slot] != patch)
            return false;
    }
    return true;
}

int manifest_parse(const char *data, size_t size, Manifest *ret) {
    AUTO_MANIFEST Manifest manifest = {0};

    if (size < strlen(MAGIC) + FILES_BYTES || memcmp(data, FAMILY, strlen(FAMILY)) != 0)
        return -EBADMSG;
    bool has_patches = memcmp(data, MAGIC_WITH_PATCHES, strlen(MAGIC)) == 0;
    if (!has_patches && memcmp(data, MAGIC, strlen(MAGIC)) != 0)
        return -EPROTONOSUPPORT;

    const char *at = data + strlen(MAGIC);
    for (StoredFile *file = manifest.files; file < manifest.files + STORED_FILE_COUNT; file++) {
        file->exists = take(&at);
        file->size = take(&at);
        file->seconds = take(&at);
        file->nanoseconds = take(&at);
    }
    if ((has_patches && take_patches(&at, data + size, &manifest) < 0) ||
        (size_t)(data + size - at) % CHUNK_RECORD_BYTES != 0)
        return -EBADMSG;
    while (at < data + size)
        if (take_chunk(&at, &manifest) < 0)
            return -EBADMSG;
    if (!patches_are_sound(&manifest))
        return -EBADMSG;
    *ret = manifest;
    manifest = (Manifest){0};
    return 0;
}

void object_pack(const uint8_t key[static KEY_SIZE], const void *data, size_t size, Buffer *out) {
    AUTO_FREE char *packed = must(malloc(ZSTD_compressBound(size)));
    size_t length = ZSTD_compress(packed, ZSTD_compressBound(size), data, size, ZSTD_LEVEL);

    /* With that much room, only a lack of memory fails. */
    box_close(key, CONTEXT, must(ZSTD_isError(length) ? NULL : packed), length, out);
}

int object_unpack(const uint8_t key[static KEY_SIZE], const Buffer *box, size_t most, Buffer *out) {
    AUTO_FREE char *packed = must(malloc(box->size + 1));

    if (box_open(key, CONTEXT, box->data, box->size, packed) < 0)
        return -EBADMSG;
    unsigned long long size = ZSTD_getFrameContentSize(packed, box->size - BOX_OVERHEAD);
    if (size > most ||
        ZSTD_decompress(buffer_reserve(out, size), size, packed, box->size - BOX_OVERHEAD) != size)
        return -EBADMSG;
    out->size += size;
    return 0;
}
