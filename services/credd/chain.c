/* The files of the audit record. */
#include "services/credd/chain.h"

#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>

#include "services/common/files.h"
#include "services/credd/durable.h"

#define MAC_LENGTH (MAC_TEXT_SIZE - 1)
#define NUMBER_PREFIX "{\"number\":"
#define DAMAGED(error, ...) ERROR_SET(error, ERR_AUDIT_DAMAGED, __VA_ARGS__)

/* Segments */

const char *segment_name(uint64_t first, char out[static 32]) {
    snprintf(out, 32, "%020" PRIu64 ".log", first);
    return out;
}

static int add_segment(const char *entry, void *userdata) {
    Segments *segments = userdata;
    uint64_t first = strtoull(entry, NULL, 10);
    char name[32];

    if (streq(entry, segment_name(first, name))) {
        segments->items = must(reallocarray(segments->items, segments->count + 1, sizeof(first)));
        segments->items[segments->count++] = first;
    }
    return 0;
}

static int compare(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

int segments_list(const Chain *chain, Segments *ret) {
    int r = directory_each(chain->directory, ".", add_segment, ret);

    if (ret->count > 0)
        qsort(ret->items, ret->count, sizeof(ret->items[0]), compare);
    return r;
}

void segments_done(Segments *segments) {
    free(segments->items);
}

/* One of the same name can only be one without a whole record. */
int segment_create(const Chain *chain, const Mark *previous) {
    AUTO_FREE char *line = text_format(CHAIN_MAGIC "%s\n", previous->mac);
    char name[32];

    segment_name(previous->number + 1, name);
    int r = durable_replace(chain->directory, name, line, strlen(line));
    return r < 0 ? r : checked(openat(chain->directory, name, O_WRONLY | O_APPEND | O_CLOEXEC));
}

void reader_done(Reader *reader) {
    fclosep(&reader->file);
    free(reader->line);
}

int reader_open(Reader *reader, const Chain *chain, uint64_t first, uint64_t offset) {
    char name[32];
    int fd = openat(chain->directory, segment_name(first, name), O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return negative_errno();
    reader->file = must(fdopen(fd, "r"));
    return checked(fseeko(reader->file, (off_t)offset, SEEK_SET));
}

/* A line without its end is being written, or was when the power failed. */
bool reader_next(Reader *reader) {
    ssize_t size = getline(&reader->line, &reader->capacity, reader->file);

    if (size <= 0 || reader->line[size - 1] != '\n')
        return false;
    reader->size = (size_t)size - 1;
    reader->line[reader->size] = '\0';
    return true;
}

const char *reader_record(const Reader *reader, Mark *ret) {
    const char *number = reader->size > MAC_LENGTH
                             ? after_prefix(reader->line + MAC_LENGTH, " " NUMBER_PREFIX)
                             : NULL;

    if (!number)
        return NULL;
    ret->number = strtoull(number, NULL, 10);
    TEXT_COPY(ret->mac, reader->line);
    return reader->line + MAC_LENGTH + 1;
}

/* The chain */

void chain_append(const Chain *chain, Mark *mark, json_object *record, Buffer *out) {
    AUTO_FREE char *text =
        text_format(NUMBER_PREFIX "%" PRIu64 ",%s", ++mark->number, json_text(record) + 1);

    mac_format(chain->key, mark->mac, text, strlen(text), mark->mac);
    buffer_add(out, mark->mac);
    buffer_add(out, " ");
    buffer_add(out, text);
    buffer_add(out, "\n");
}

int chain_find_end(const Chain *chain, Mark *ret) {
    AUTO_SEGMENTS Segments segments = {0};
    Mark last = {0};

    int r = segments_list(chain, &segments);
    for (size_t i = segments.count; r >= 0 && last.number == 0 && i-- > 0;) {
        AUTO_READER Reader reader = {0};
        r = reader_open(&reader, chain, segments.items[i], 0);
        while (r >= 0 && reader_next(&reader))
            reader_record(&reader, &last);
    }
    if (r >= 0)
        *ret = last;
    return r;
}

static char *anchor_format(const Chain *chain, const Anchor *anchor) {
    AUTO_FREE char *text = text_format("%" PRIu64 " %" PRIu64 " %s", anchor->first,
                                       anchor->last.number, anchor->last.mac);
    char mac[MAC_TEXT_SIZE];

    mac_format(chain->key, CHAIN_MAGIC ANCHOR_FILE, text, strlen(text), mac);
    return text_format("%s %s\n", text, mac);
}

int anchor_write(const Chain *chain, const Anchor *anchor) {
    AUTO_FREE char *text = anchor_format(chain, anchor);

    return durable_replace(chain->directory, ANCHOR_FILE, text, strlen(text));
}

int anchor_read(const Chain *chain, Anchor *ret) {
    AUTO_BUFFER Buffer text = {0};
    Anchor anchor = {0};
    char *rest = NULL;

    int r = durable_read(chain->directory, ANCHOR_FILE, KIB, &text);
    if (r < 0)
        return r;
    anchor.first = strtoull(buffer_text(&text), &rest, 10);
    anchor.last.number = strtoull(rest, &rest, 10);
    rest += *rest == ' ';
    text_copy(anchor.last.mac, MIN_OF(strcspn(rest, " ") + 1, MAC_TEXT_SIZE), rest);

    AUTO_FREE char *expected = anchor_format(chain, &anchor);
    if (text.size != strlen(expected) || gnutls_memcmp(text.data, expected, text.size) != 0)
        return -EBADMSG;
    *ret = anchor;
    return 0;
}

static int missing(Error *error, uint64_t first, uint64_t last) {
    return first == last
               ? DAMAGED(error, "record %" PRIu64 " is missing", first)
               : DAMAGED(error, "records %" PRIu64 " to %" PRIu64 " are missing", first, last);
}

static int verify_segment(const Chain *chain, uint64_t first, const Anchor *anchor, Mark *mark,
                          Error *error) {
    AUTO_READER Reader reader = {0};
    Mark written = {0};

    int r = reader_open(&reader, chain, first, 0);
    const char *previous =
        r >= 0 && reader_next(&reader) ? after_prefix(reader.line, CHAIN_MAGIC) : NULL;
    if (!previous)
        return DAMAGED(error, "the segment that starts at record %" PRIu64 " is unreadable", first);
    /* What came before the first record is gone, but that record's MAC vouches for this one. */
    if (mark->number + 1 == anchor->first)
        TEXT_COPY(mark->mac, previous);

    while (mark->number < anchor->last.number && reader_next(&reader)) {
        const char *text = reader_record(&reader, &written);
        if (text && written.number > mark->number + 1)
            return missing(error, mark->number + 1, written.number - 1);
        if (text)
            mac_format(chain->key, mark->mac, text, reader.size - MAC_LENGTH - 1, mark->mac);
        if (!text || written.number != ++mark->number || !streq(written.mac, mark->mac))
            return DAMAGED(error, "record %" PRIu64 " has been altered", mark->number + !text);
    }
    return 0;
}

int chain_verify(const Chain *chain, const Anchor *anchor, Error *error) {
    AUTO_SEGMENTS Segments segments = {0};
    Mark mark = {anchor->first - 1};

    int r = segments_list(chain, &segments);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot list the audit record's files");
    for (size_t i = 0; r >= 0 && i < segments.count; i++)
        if (segments.items[i] >= anchor->first)
            r = verify_segment(chain, segments.items[i], anchor, &mark, error);
    if (r >= 0 && mark.number < anchor->last.number)
        return missing(error, mark.number + 1, anchor->last.number);
    if (r >= 0 && !streq(mark.mac, anchor->last.mac))
        return DAMAGED(error, "record %" PRIu64 " has been replaced", mark.number);
    return r;
}

bool chain_is_action(const char *text) {
    return after_prefix(text + strcspn(text, ","), ",\"action\":");
}

bool chain_is_fact(const char *text) {
    return after_prefix(text + strcspn(text, ","), ",\"fact\":");
}
