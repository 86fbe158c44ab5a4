/* Overwrites secrets with asterisks. */
#include "services/credd/worker/mask.h"

#define TELLING_PREFIX 4

void masks_add(Masks *masks, const char *text) {
    for (size_t i = 0; i < masks->texts.count; i++)
        if (streq(masks->texts.items[i], text))
            return;
    STRINGS_ADD(&masks->texts, text);
    if (strlen(text) > masks->longest)
        masks->longest = strlen(text);
}

/* Fills the places of every match, in the same or in another array, including those that overlap.
 */
static void cover(const Masks *masks, const char *data, size_t size, char *places) {
    for (size_t i = 0; i < masks->texts.count; i++) {
        const char *text = masks->texts.items[i];
        size_t length = strlen(text);
        for (const char *at = data; (at = memmem(at, (size_t)(data + size - at), text, length));
             at++)
            memset(places + (at - data), '*', length);
    }
}

void masks_apply(const Masks *masks, char *data, size_t size) {
    AUTO_FREE char *original = memcpy(must(malloc(size + 1)), data, size);

    cover(masks, original, size, data);
}

static void release(MaskStream *stream, size_t end, Buffer *out) {
    if (end <= stream->released)
        return;

    size_t size = end - stream->released;
    const char *covered = stream->covered.data + stream->released;
    buffer_append(out, stream->tail.data + stream->released, size);
    for (const char *at = covered; (at = memchr(at, '*', (size_t)(covered + size - at))); at++)
        out->data[out->size - size + (size_t)(at - covered)] = '*';
    stream->released = end;
}

void mask_feed(MaskStream *stream, const Masks *masks, const char *data, size_t size, Buffer *out) {
    Buffer *tail = &stream->tail;
    size_t kept = 0;

    buffer_append(tail, data, size);
    memset(buffer_reserve(&stream->covered, size), 0, size);
    stream->covered.size += size;
    cover(masks, buffer_text(tail), tail->size, stream->covered.data);

    while (kept + 1 < masks->longest && kept < tail->size &&
           tail->data[tail->size - kept - 1] >= ' ' && tail->data[tail->size - kept - 1] <= '~')
        kept++;
    size_t done = tail->size - kept;
    release(stream, done, out);
    buffer_consume(tail, done);
    buffer_consume(&stream->covered, done);
    stream->released -= done;
}

void mask_relax(MaskStream *stream, const Masks *masks, Buffer *out) {
    size_t end = stream->tail.size;

    for (size_t i = 0; i < masks->texts.count; i++)
        for (size_t at = 0; at < end && at + TELLING_PREFIX <= stream->tail.size; at++) {
            size_t length = stream->tail.size - at;
            if (length < strlen(masks->texts.items[i]) &&
                memcmp(stream->tail.data + at, masks->texts.items[i], length) == 0)
                end = at;
        }
    release(stream, end, out);
}

void mask_flush(MaskStream *stream, Buffer *out) {
    release(stream, stream->tail.size, out);
}

bool mask_holds_back(const MaskStream *stream) {
    return stream->released < stream->tail.size;
}

void mask_done(MaskStream *stream) {
    buffer_done(&stream->tail);
    buffer_done(&stream->covered);
}
