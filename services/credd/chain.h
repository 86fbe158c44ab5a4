/* The files of the audit record. These calls block, and any thread may make them.
 *
 * A segment is named for the number of its first record. Its first line is CHAIN_MAGIC and the MAC
 * of the record before. Each other line is a MAC, a space and a record in JSON, and that MAC covers
 * the one before it and the record. So nothing can be changed, added or taken out unnoticed, except
 * from either end; the file ANCHOR_FILE, which has a MAC too, says where those ends are. */
#pragma once

#include "libipc/fields.h"
#include "services/common/cipher.h"

#define CHAIN_MAGIC "bulkhead audit 1 "
#define ANCHOR_FILE "anchor"

typedef struct Chain {
    int directory;
    const void *key;
} Chain;

/* A record's place in the chain. The one before the first has the number 0. */
typedef struct Mark {
    uint64_t number;
    char mac[MAC_TEXT_SIZE];
} Mark;

typedef struct Anchor {
    uint64_t first; /* older records may have been dropped for their age */
    Mark last;      /* is on the disk, and newer ones may be */
} Anchor;

/* The first numbers of the segments, in order. */
typedef struct Segments {
    uint64_t *items;
    size_t count;
} Segments;

int segments_list(const Chain *chain, Segments *ret);
void segments_done(Segments *segments);
#define AUTO_SEGMENTS CLEANUP(segments_done)
const char *segment_name(uint64_t first, char out[static 32]);

typedef struct Reader {
    FILE *file;
    char *line; /* without its newline */
    size_t capacity, size;
} Reader;

int reader_open(Reader *reader, const Chain *chain, uint64_t first, uint64_t offset);
/* False at the end of the segment's whole lines. */
bool reader_next(Reader *reader);
/* The text of the line's record, or NULL. */
const char *reader_record(const Reader *reader, Mark *ret);
void reader_done(Reader *reader);
#define AUTO_READER CLEANUP(reader_done)

/* Returns a new segment for the records after that one, open for appending. */
int segment_create(const Chain *chain, const Mark *previous);
/* Numbers the record, appends its line, and moves the mark to it. */
void chain_append(const Chain *chain, Mark *mark, json_object *record, Buffer *out);
/* The last whole record that there is, which is not checked. */
int chain_find_end(const Chain *chain, Mark *ret);

int anchor_write(const Chain *chain, const Anchor *anchor);
/* -EBADMSG if it is not authentic. */
int anchor_read(const Chain *chain, Anchor *ret);

/* Checks every record between the anchor's ends. The error has the code ERR_AUDIT_DAMAGED. */
int chain_verify(const Chain *chain, const Anchor *anchor, Error *error);

/* Whether the text of a record is that of one from api: an action, or a fact for evidence. */
bool chain_is_action(const char *text);
bool chain_is_fact(const char *text);
