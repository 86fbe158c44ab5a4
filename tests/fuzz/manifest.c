/* A manifest from the object store. Each chunk of one that is accepted lies within its file and
 * can be found, each patch lies within a chunk, and what is written of it reads back the same. */
#include "services/volumed/mover/manifest.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_MANIFEST Manifest manifest = {0};
    AUTO_MANIFEST Manifest reread = {0};
    AUTO_BUFFER Buffer copy = {0};
    AUTO_BUFFER Buffer again = {0};

    if (manifest_parse((const char *)data, size, &manifest) < 0)
        return 0;
    for (size_t i = 0; i < manifest.count; i++) {
        const Chunk *chunk = &manifest.chunks[i];
        size_t bytes = manifest_chunk_size(&manifest, chunk);

        require(bytes > 0 && bytes <= CHUNK_BYTES);
        require((uint64_t)chunk->index * CHUNK_BYTES + bytes <= manifest.files[chunk->file].size);
        require(strlen(chunk->place) == PLACE_SIZE - 1 && !strpbrk(chunk->place, "/.?%"));
        require(manifest_find(&manifest, chunk->file, chunk->index) == chunk);
    }
    for (size_t i = 0; i < manifest.patch_count; i++) {
        const Patch *patch = &manifest.patches[i];

        require(patch->file < PACKS && manifest_find(&manifest, PACKS, patch->slot / CHUNK_BLOCKS));
        require(patch->block / CHUNK_BLOCKS < manifest.files[patch->file].size / CHUNK_BYTES);
    }
    manifest_format(&manifest, &copy);
    require(copy.size == size && manifest_parse(copy.data, copy.size, &reread) >= 0);
    manifest_format(&reread, &again);
    require(again.size == size && memcmp(copy.data, again.data, size) == 0);
    return 0;
}
