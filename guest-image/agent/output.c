/* What a command has written, as far as it is kept. */
#include <sys/sysinfo.h>

#include "guest-image/agent/command.h"

#define CHUNK_MAX (64 * KIB)
#define KEPT_MAX (16 * MIB)
/* How far a command may get ahead of a reader. */
#define LEAD_MAX MIB

typedef struct Chunk {
    TAILQ_ENTRY(Chunk) link;
    FrameType stream;
    uint64_t offset;
    Buffer bytes;
} Chunk;

/* Of all commands, with what the chunks themselves take. */
static uint64_t kept;
#define OVERHEAD (2 * sizeof(Chunk))

static uint64_t slowest(const Output *output) {
    uint64_t offset = output->end;
    const Reader *reader;

    LIST_FOREACH (reader, &output->readers, link)
        offset = MIN_OF(offset, reader->offset);
    return offset;
}

bool output_has_room(const Output *output) {
    return output->end - slowest(output) < LEAD_MAX;
}

static void drop_first(Output *output) {
    Chunk *chunk = TAILQ_FIRST(&output->chunks);

    TAILQ_REMOVE(&output->chunks, chunk, link);
    output->first += chunk->bytes.size;
    kept -= chunk->bytes.size + OVERHEAD;
    buffer_done(&chunk->bytes);
    free(chunk);
}

void output_trim(Output *output) {
    static uint64_t kept_max;
    uint64_t needed = slowest(output);
    struct sysinfo system;

    if (kept_max == 0 && sysinfo(&system) == 0)
        kept_max = system.totalram * system.mem_unit / 16;
    while (!TAILQ_EMPTY(&output->chunks) &&
           (kept > kept_max || output->end - output->first > KEPT_MAX) &&
           output->first + TAILQ_FIRST(&output->chunks)->bytes.size <= needed)
        drop_first(output);
}

void output_append(Output *output, FrameType stream, const char *data, size_t size) {
    Chunk *chunk = TAILQ_LAST(&output->chunks, Chunks);

    if (!chunk || chunk->stream != stream || chunk->bytes.size + size > CHUNK_MAX) {
        chunk = NEW(Chunk);
        *chunk = (Chunk){.stream = stream, .offset = output->end};
        TAILQ_INSERT_TAIL(&output->chunks, chunk, link);
        kept += OVERHEAD;
    }
    buffer_append(&chunk->bytes, data, size);
    output->end += size;
    kept += size;
}

bool output_read(const Output *output, Reader *reader, Buffer *out) {
    if (reader->offset >= output->end)
        return false;
    if (reader->offset < output->first) {
        frame_put_numbers(out, FRAME_GAP, output->first - reader->offset);
        reader->offset = output->first;
        return true;
    }

    const Chunk *chunk = TAILQ_LAST(&output->chunks, Chunks);
    while (chunk->offset > reader->offset)
        chunk = TAILQ_PREV(chunk, Chunks, link);
    for (; chunk && out->size < 2 * CHUNK_MAX; chunk = TAILQ_NEXT(chunk, link)) {
        size_t skipped = reader->offset - chunk->offset;
        frame_put(out, chunk->stream, chunk->bytes.data + skipped, chunk->bytes.size - skipped);
        reader->offset = chunk->offset + chunk->bytes.size;
    }
    return true;
}

void output_done(Output *output) {
    while (!TAILQ_EMPTY(&output->chunks))
        drop_first(output);
}
