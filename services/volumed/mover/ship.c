/* Cuts a job's files into chunks, and packs those and their manifest for the object store. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "services/common/base64.h"
#include "services/common/blocks.h"
#include "services/common/digest.h"
#include "services/volumed/mover/delta.h"
#include "services/volumed/mover/job.h"

static Manifest manifest;
/* The first of the manifest's chunks are the parent's, and api has been told of the first of those.
 */
static size_t inherited, reported;
static const Patch **slots;
static Chunk next; /* how far the reading has come */
static Chunk batch[CHUNKS_AT_ONCE];
static size_t batch_count;

/* The C library's fstat() makes a call that also takes paths, which the filter refuses. */
static int note_files(void) {
    struct stat status;

    for (uint32_t i = 0; i < STORED_FILE_COUNT; i++) {
        int fd = job_file(stored_files[i]);
        if (fd < 0)
            continue;
        if (syscall(SYS_fstat, fd, &status) < 0)
            return negative_errno();
        manifest.files[i] =
            (StoredFile){true, (uint64_t)status.st_size, (uint64_t)status.st_mtim.tv_sec,
                         (uint64_t)status.st_mtim.tv_nsec};
    }
    return 0;
}

/* The parent */

static int compare_file(uint32_t file, int parent, Changes *ret) {
    int fd = job_file(stored_files[file]);
    AUTO_BUFFER Buffer extents = {0};
    AUTO_BUFFER Buffer parents = {0};
    int r = 0;

    if (fd >= 0 && parent >= 0 && (r = file_list_extents(fd, &extents)) >= 0 &&
        (r = file_list_extents(parent, &parents)) >= 0)
        *ret = changes_find(&extents, &parents, manifest.files[file].size);
    return r;
}

int ship_compare(Step *step, Error *error) {
    Changes changes[STORED_FILE_COUNT] = {0};
    AUTO_MANIFEST Manifest parent = {0};

    if (step_manifest(step, &parent, error) < 0)
        return -EBADMSG;
    int r = note_files();
    for (uint32_t i = 0; r >= 0 && i < STORED_FILE_COUNT; i++)
        r = compare_file(i, ipc_fds_get(step->fds, stored_files[i]), &changes[i]);
    if (r >= 0) {
        delta_plan(&parent, changes, &manifest);
        inherited = manifest.count;
        slots = manifest_slots(&manifest);
    }
    for (size_t i = 0; i < STORED_FILE_COUNT; i++)
        free(changes[i].bits);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot compare it with its parent") : 0;
}

int ship_inherit(Step *step, Error *error) {
    json_object *places = json_array();

    while (reported < inherited && json_object_array_length(places) < PLACES_AT_ONCE)
        json_object_array_add(places, json_str(manifest.chunks[reported++].place));
    STEP_YIELD(step, "places", places);
    return 0;
}

static bool is_inherited(const Chunk *chunk) {
    return manifest_find(&(Manifest){.chunks = manifest.chunks, .count = inherited}, chunk->file,
                         chunk->index);
}

/* Reading */

static int read_pack(const Chunk *pack, char *data) {
    const Patch **patches = slots + (size_t)pack->index * CHUNK_BLOCKS;
    int r = 0;

    /* The drive gets them all at once, and nothing between them is read ahead. */
    for (size_t i = 0; i < CHUNK_BLOCKS && patches[i]; i++)
        posix_fadvise(job_file(stored_files[patches[i]->file]),
                      (off_t)(patches[i]->block * BLOCK_BYTES), BLOCK_BYTES, POSIX_FADV_WILLNEED);
    memset(data, 0, CHUNK_BYTES);
    for (size_t i = 0; r >= 0 && i < CHUNK_BLOCKS && patches[i]; i++)
        r = blocks_read(job_file(stored_files[patches[i]->file]), data + i * BLOCK_BYTES,
                        BLOCK_BYTES, (off_t)(patches[i]->block * BLOCK_BYTES));
    return r;
}

/* Returns its size. */
static int read_chunk(const Chunk *chunk, char *data) {
    size_t size = manifest_chunk_size(&manifest, chunk);

    int r = chunk->file == PACKS ? read_pack(chunk, data)
                                 : blocks_read(job_file(stored_files[chunk->file]), data, size,
                                               (off_t)(chunk->index * CHUNK_BYTES));
    return r < 0 ? r : (int)size;
}

/* Moves on to the next chunk that has to be read. Returns whether there is one. */
static int advance(void) {
    while (next.file <= PACKS) {
        off_t at = (off_t)(next.index * CHUNK_BYTES);
        int r = manifest_chunk_size(&manifest, &next) > 0;

        if (r > 0 && next.file != PACKS && !is_inherited(&next))
            r = blocks_next(job_file(stored_files[next.file]), &at);
        next.index = (uint32_t)((uint64_t)at / CHUNK_BYTES);
        if (r == 0)
            next = (Chunk){next.file + 1};
        else if (r > 0 && is_inherited(&next))
            next.index++;
        else
            return r;
    }
    return 0;
}

static int read_batch(uint8_t digests[static CHUNKS_AT_ONCE][SHA256_DIGEST_SIZE]) {
    AUTO_FREE char *data = must(malloc(CHUNK_BYTES));
    int r = 0;

    batch_count = 0;
    for (size_t reads = 0; reads < CHUNKS_AT_ONCE && (r = advance()) > 0; reads++, next.index++) {
        int size = read_chunk(&next, data);
        if (size < 0)
            return size;
        if (next.file == PACKS || data[0] != 0 || memcmp(data, data + 1, (size_t)size - 1) != 0) {
            digest_bytes(data, (size_t)size, digests[batch_count]);
            batch[batch_count++] = next;
        }
    }
    return r;
}

int ship_scan(Step *step, Error *error) {
    uint8_t digests[CHUNKS_AT_ONCE][SHA256_DIGEST_SIZE];

    int r = manifest.count == 0 ? note_files() : 0;
    if (r < 0 || (r = read_batch(digests)) < 0)
        return ERROR_ERRNO(error, r, "cannot read it");
    AUTO_FREE char *text = base64_encode(digests, batch_count * SHA256_DIGEST_SIZE);
    STEP_YIELD(step, "digests", json_str(text));
    STEP_YIELD(step, "more", json_boolean(next.file <= PACKS));
    return 0;
}

int ship_place(Step *step, Error *error) {
    AUTO_BUFFER Buffer keys = {0};
    json_object *places = NULL;
    const char *text = "";

    if (JSON_UNPACK(step->params, error, FIELD_STRING("keys", &text, REQUIRED, 1, IPC_MESSAGE_MAX),
                    FIELD_ARRAY("places", &places, REQUIRED, (int64_t)batch_count,
                                (int64_t)batch_count)) < 0 ||
        base64_decode(text, &keys) < 0 || keys.size != batch_count * KEY_SIZE)
        return ERROR_SET(error, ERR_INTERNAL, "the mover was not given each chunk's key and place");
    for (size_t i = 0; i < batch_count; i++) {
        memcpy(batch[i].key, keys.data + i * KEY_SIZE, KEY_SIZE);
        TEXT_COPY(batch[i].place, json_object_get_string(json_object_array_get_idx(places, i)));
        manifest_add(&manifest, &batch[i]);
    }
    return 0;
}

static int pack(Step *step, const uint8_t key[static KEY_SIZE], const void *data, size_t size) {
    Buffer *body = &step->lane->body;
    char sha256[DIGEST_TEXT_SIZE];

    buffer_consume(body, body->size);
    object_pack(key, data, size, body);
    digest_in_hex(body->data, body->size, sha256);
    STEP_YIELD(step, "sha256", json_str(sha256));
    return 0;
}

int ship_chunk(Step *step, Error *error) {
    AUTO_FREE char *data = must(malloc(CHUNK_BYTES));
    uint64_t index = (uint64_t)json_integer(step->params, "index");

    int size = index < batch_count ? read_chunk(&batch[index], data) : -ERANGE;
    return size < 0 ? ERROR_ERRNO(error, size, "cannot read it")
                    : pack(step, batch[index].key, data, (size_t)size);
}

int ship_manifest(Step *step, Error *error) {
    AUTO_BUFFER Buffer plain = {0};
    uint8_t key[KEY_SIZE];

    manifest_sort(&manifest);
    manifest_format(&manifest, &plain);
    return step_key(step, key, error) < 0 ? -EINVAL : pack(step, key, plain.data, plain.size);
}
