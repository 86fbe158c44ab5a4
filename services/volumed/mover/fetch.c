/* Fills a job's files from the object store's chunks. The files begin as reflinks of seeds, so only
 * the chunks that differ are fetched, and the rest takes no room. */
#include <fcntl.h>

#include "services/common/blocks.h"
#include "services/volumed/mover/job.h"

static Manifest manifests[MANIFEST_LAYER + 1];
static Manifest work; /* with no place for a chunk of the seed's that has to be cleared */
static const Patch **slots;

int fetch_manifest(Step *step, Error *error) {
    uint64_t role = (uint64_t)json_integer(step->params, "role");

    return step_manifest(step, &manifests[role % COUNT(manifests)], error);
}

/* Planning */

static bool is_same(const Chunk *chunk, const Chunk *other) {
    return other && memcmp(chunk->key, other->key, KEY_SIZE) == 0;
}

/* Whether the seed has more of the file than would have to be cleared away. */
static bool is_of_use(const Manifest *seed, const Manifest *wanted, uint32_t file) {
    int64_t gain = 0;

    for (const Chunk *chunk = seed->chunks; chunk && chunk < seed->chunks + seed->count; chunk++) {
        const Chunk *other = manifest_find(wanted, file, chunk->index);
        if (chunk->file == file)
            gain += is_same(chunk, other) - !other;
    }
    return gain > 0;
}

/* Adds the work for one file, and returns what volumed is told of it. */
static json_object *plan_file(uint32_t file) {
    bool of_layer = streq(stored_files[file], FILE_DISK) && manifests[MANIFEST_LAYER].count > 0;
    const Manifest *seed = &manifests[of_layer ? MANIFEST_LAYER : MANIFEST_TEMPLATE];
    const Manifest *wanted = &manifests[MANIFEST_WANTED];
    bool seeded = seed->patch_count == 0 && is_of_use(seed, wanted, file);

    for (size_t i = 0; i < wanted->count; i++) {
        const Chunk *chunk = &wanted->chunks[i];
        if (chunk->file == file &&
            !(seeded && is_same(chunk, manifest_find(seed, file, chunk->index))))
            manifest_add(&work, chunk);
    }
    for (size_t i = 0; seeded && i < seed->count; i++)
        if (seed->chunks[i].file == file && !manifest_find(wanted, file, seed->chunks[i].index))
            manifest_add(&work, &(Chunk){file, seed->chunks[i].index});
    return JSON_PACK({"size", json_int((int64_t)wanted->files[file].size)},
                     {"seconds", json_int((int64_t)wanted->files[file].seconds)},
                     {"nanoseconds", json_int((int64_t)wanted->files[file].nanoseconds)},
                     {"seeded", json_boolean(seeded)});
}

int fetch_plan(Step *step, Error *error) {
    const Manifest *wanted = &manifests[MANIFEST_WANTED];
    json_object *files = json_empty();

    for (uint32_t file = 0; file < STORED_FILE_COUNT; file++)
        if (wanted->files[file].exists)
            json_object_object_add(files, stored_files[file], plan_file(file));
    for (size_t i = 0; i < wanted->count; i++)
        if (wanted->chunks[i].file == PACKS)
            manifest_add(&work, &wanted->chunks[i]);
    slots = manifest_slots(wanted);
    STEP_YIELD(step, "files", files);
    STEP_YIELD(step, "has_layer", json_boolean(manifests[MANIFEST_LAYER].count > 0));
    STEP_YIELD(step, "count", json_int((int64_t)work.count));
    return 0;
}

/* Chunks */

/* Returns its size. */
static int find_chunk(const Step *step, const Chunk **ret, Error *error) {
    uint64_t index = (uint64_t)json_integer(step->params, "index");

    if (index >= work.count)
        return ERROR_SET(error, ERR_INTERNAL, "the mover has no such chunk");
    *ret = &work.chunks[index];
    return (int)manifest_chunk_size(&manifests[MANIFEST_WANTED], *ret);
}

int fetch_locate(Step *step, Error *error) {
    const Chunk *chunk = NULL;

    int size = find_chunk(step, &chunk, error);
    if (size < 0)
        return size;
    STEP_YIELD(step, "size", json_int(size));
    STEP_YIELD(step, "place", json_str(*chunk->place ? chunk->place : NULL));
    return 0;
}

/* Blocks that are right already stay holes, or stay shared. Those that have a patch are left to its
 * pack, so the order of the work makes no difference. */
static int write_chunk(const Chunk *chunk, const char *data, size_t size) {
    int fd = job_file(stored_files[chunk->file]);
    off_t at = (off_t)(chunk->index * CHUNK_BYTES);
    size_t whole = size / BLOCK_BYTES * BLOCK_BYTES;
    int r = 0;

    for (size_t first = 0, end; r >= 0 && first < whole; first = end + BLOCK_BYTES) {
        for (end = first; end < whole; end += BLOCK_BYTES)
            if (manifest_find_patch(&manifests[MANIFEST_WANTED], chunk->file,
                                    (uint32_t)(((size_t)at + end) / BLOCK_BYTES)))
                break;
        r = blocks_update(fd, fd, data + first, end - first, at + (off_t)first);
    }
    /* The drive takes this while the next are fetched. */
    sync_file_range(fd, at, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return r < 0 ? r : blocks_write(fd, data + whole, size - whole, at + (off_t)whole);
}

static int write_pack(const Chunk *pack, const char *data) {
    const Patch **patches = slots + (size_t)pack->index * CHUNK_BLOCKS;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < CHUNK_BLOCKS; i++) {
        int fd = patches[i] ? job_file(stored_files[patches[i]->file]) : -EBADF;
        if (patches[i])
            r = blocks_update(fd, fd, data + i * BLOCK_BYTES, BLOCK_BYTES,
                              (off_t)(patches[i]->block * BLOCK_BYTES));
    }
    return r;
}

int fetch_chunk(Step *step, Error *error) {
    AUTO_BUFFER Buffer plain = {0};
    const Chunk *chunk = NULL;

    int r = find_chunk(step, &chunk, error);
    if (r < 0)
        return r;
    size_t size = (size_t)r;
    if (!*chunk->place)
        memset(buffer_reserve(&plain, size), 0, size);
    else if (object_unpack(chunk->key, &step->lane->body, CHUNK_BYTES, &plain) < 0 ||
             plain.size != size)
        return COPY_DAMAGED(error, json_string(step->params, "id"), "a part is not authentic");
    r = chunk->file == PACKS ? write_pack(chunk, plain.data) : write_chunk(chunk, plain.data, size);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot store what was fetched") : 0;
}
