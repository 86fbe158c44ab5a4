/* Snapshots that are stored as patches to their parents. A block's contents here are its address,
 * which is new at each write, and 0 in a hole. */
#include "services/common/blocks.h"
#include "services/volumed/mover/delta.h"
#include "tests/unit/support.h"

#define FILE_NUMBER 4
#define CHUNKS 16
#define BLOCKS (CHUNKS * CHUNK_BLOCKS)

typedef struct Snapshot {
    uint32_t blocks[BLOCKS];
    Manifest manifest;
    size_t sent;
} Snapshot;

static uint32_t store[4096][CHUNK_BLOCKS];
static uint32_t stored, last_address;

static void write_blocks(Snapshot *snapshot, uint32_t first, uint32_t count) {
    for (uint32_t block = first; block < first + count && block < BLOCKS; block++)
        snapshot->blocks[block] = ++last_address;
}

static void list_extents(const Snapshot *snapshot, Buffer *out) {
    const uint32_t *blocks = snapshot->blocks;

    for (uint32_t first = 0, end; first < BLOCKS; first = end) {
        for (end = first + 1; end < BLOCKS && blocks[first] && blocks[end] == blocks[end - 1] + 1;)
            end++;
        const Extent extent = {blocks[first] * BLOCK_BYTES, (end - first) * BLOCK_BYTES,
                               .offset = first * BLOCK_BYTES};
        if (blocks[first])
            buffer_append(out, &extent, sizeof(extent));
    }
}

static void send_chunk(Snapshot *snapshot, const Patch **slots, Chunk chunk) {
    for (uint32_t i = 0, at = chunk.index * CHUNK_BLOCKS; i < CHUNK_BLOCKS; i++, at++)
        store[stored][i] = chunk.file != PACKS ? snapshot->blocks[at]
                           : slots[at]         ? snapshot->blocks[slots[at]->block]
                                               : 0;
    snprintf(chunk.place, sizeof(chunk.place), "%036u", stored++);
    assert_true(stored < COUNT(store));
    manifest_add(&snapshot->manifest, &chunk);
    manifest_sort(&snapshot->manifest);
    snapshot->sent++;
}

/* Its manifest goes through the stored form. */
static void send(Snapshot *snapshot, const Snapshot *parent) {
    Changes changes[STORED_FILE_COUNT] = {0};
    Manifest *manifest = &snapshot->manifest;
    AUTO_BUFFER Buffer extents = {0};
    AUTO_BUFFER Buffer parents = {0};
    AUTO_BUFFER Buffer text = {0};

    *manifest = (Manifest){.files[FILE_NUMBER] = {true, CHUNKS * CHUNK_BYTES}};
    snapshot->sent = 0;
    list_extents(snapshot, &extents);
    list_extents(parent, &parents);
    changes[FILE_NUMBER] = changes_find(&extents, &parents, CHUNKS * CHUNK_BYTES);
    delta_plan(&parent->manifest, changes, manifest);
    free(changes[FILE_NUMBER].bits);

    AUTO_FREE const Patch **slots = manifest_slots(manifest);
    for (uint32_t file = 0; file <= PACKS; file++)
        for (Chunk chunk = {file}; manifest_chunk_size(manifest, &chunk) > 0; chunk.index++)
            if (!manifest_find(manifest, file, chunk.index))
                send_chunk(snapshot, slots, chunk);
    manifest_format(manifest, &text);
    manifest_done(manifest);
    assert_int_equal(manifest_parse(text.data, text.size, manifest), 0);
}

static void assert_comes_back(const Snapshot *snapshot) {
    const Manifest *manifest = &snapshot->manifest;

    for (uint32_t block = 0; block < BLOCKS; block++) {
        const Patch *patch = manifest_find_patch(manifest, FILE_NUMBER, block);
        uint32_t at = patch ? patch->slot : block;
        const Chunk *chunk =
            manifest_find(manifest, patch ? PACKS : FILE_NUMBER, at / CHUNK_BLOCKS);
        assert_int_equal(store[strtoul(chunk->place, NULL, 10)][at % CHUNK_BLOCKS],
                         snapshot->blocks[block]);
    }
}

static void send_first(Snapshot *snapshot) {
    static const Snapshot nothing;

    stored = 0;
    write_blocks(snapshot, 0, BLOCKS);
    send(snapshot, &nothing);
    assert_int_equal(snapshot->sent, CHUNKS);
}

static void send_child(Snapshot *child, Snapshot *parent) {
    send(child, parent);
    assert_comes_back(child);
    manifest_done(&parent->manifest);
    *parent = *child;
}

static void scattered_changes_take_one_pack_and_dense_ones_their_chunk(void **state) {
    static Snapshot parent;
    static Snapshot child;

    send_first(&parent);
    child = parent;
    for (uint32_t chunk = 0; chunk < CHUNKS; chunk++)
        write_blocks(&child, chunk * CHUNK_BLOCKS + 7, 10);
    send_child(&child, &parent);
    assert_int_equal(child.sent, 1);

    /* That pack is kept, so the new one has only the first block. */
    write_blocks(&child, 3 * CHUNK_BLOCKS, 200);
    send_child(&child, &parent);
    assert_int_equal(child.sent, 2);
    assert_int_equal(child.manifest.count, CHUNKS + 2);
    assert_null(manifest_find_patch(&child.manifest, FILE_NUMBER, 3 * CHUNK_BLOCKS + 7));
    manifest_done(&parent.manifest);
}

static void a_long_line_of_snapshots_comes_back_and_stays_small(void **state) {
    static Snapshot parent;
    static Snapshot child;
    unsigned seed = 1;

    send_first(&parent);
    child = parent;
    for (int generation = 0; generation < 300; generation++) {
        for (int i = rand_r(&seed) % 40; i > 0; i--) {
            uint32_t first = (uint32_t)rand_r(&seed) % (BLOCKS - 8);
            if (i % 5 == 0)
                memset(child.blocks + first, 0, 8 * sizeof(child.blocks[0]));
            else
                write_blocks(&child, first, (uint32_t)rand_r(&seed) % (i == 39 ? 600 : 8));
        }
        send_child(&child, &parent);
        assert_true(child.manifest.count <= 2 * CHUNKS + 1);
    }
    manifest_done(&parent.manifest);
}

static void a_block_without_a_sure_address_counts_as_changed(void **state) {
    static const Extent sure = {BLOCK_BYTES, BLOCK_BYTES, .offset = BLOCK_BYTES};
    Extent doubtful[] = {sure, sure, sure};
    const Buffer parents = {(char *)&sure, sizeof(sure)};

    doubtful[1].packed = doubtful[2].pending = true;
    for (size_t i = 0; i < COUNT(doubtful); i++) {
        const Buffer extents = {(char *)&doubtful[i], sizeof(sure)};
        AUTO_FREE uint8_t *bits = changes_find(&extents, &parents, 3 * BLOCK_BYTES).bits;
        assert_int_equal(bits[0], i == 0 ? 1 : 3);
    }
}

static void patches_must_fit_their_manifest(void **state) {
    static const Patch sound = {1, 5, 0};
    static const Patch wrong[] = {
        {1, 6, 0},            /* its slot is taken */
        {1, 4, 1},            /* out of order */
        {1, 6, CHUNK_BLOCKS}, /* beyond the packs */
        {1, CHUNK_BLOCKS, 1}, /* in a short chunk */
        {2, 0, 1},            /* in no chunk */
        {PACKS, 1, 1},
    };

    for (size_t i = 0; i <= COUNT(wrong); i++) {
        AUTO_MANIFEST Manifest manifest = {
            .files = {[1] = {true, CHUNK_BYTES + BLOCK_BYTES}, [PACKS] = {true, CHUNK_BYTES}}};
        static const uint32_t chunks[][2] = {{1, 0}, {1, 1}, {PACKS, 0}};
        AUTO_MANIFEST Manifest parsed = {0};
        AUTO_BUFFER Buffer text = {0};

        for (size_t c = 0; c < COUNT(chunks); c++)
            manifest_add(&manifest, &(Chunk){chunks[c][0], chunks[c][1],
                                             .place = "01234567-89ab-cdef-0123-456789abcdef"});
        manifest_add_patch(&manifest, &sound);
        if (i < COUNT(wrong))
            manifest_add_patch(&manifest, &wrong[i]);
        manifest_format(&manifest, &text);
        assert_int_equal(manifest_parse(text.data, text.size, &parsed),
                         i < COUNT(wrong) ? -EBADMSG : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scattered_changes_take_one_pack_and_dense_ones_their_chunk),
        cmocka_unit_test(a_long_line_of_snapshots_comes_back_and_stays_small),
        cmocka_unit_test(a_block_without_a_sure_address_counts_as_changed),
        cmocka_unit_test(patches_must_fit_their_manifest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
