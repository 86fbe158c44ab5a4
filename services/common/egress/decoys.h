/* Finds decoys in what a guest sends: as they are, in hexadecimal and in base64, each with or
 * without percent escapes. All of it is pure. */
#pragma once

#include "libipc/fields.h"
#include "services/common/buffer.h"

/* All zeroes is none. */
typedef struct Decoys {
    struct DecoySpelling *spellings;
    size_t count, longest;
} Decoys;

/* Takes [{"name", "decoy"}], which may be NULL. */
void decoys_add(Decoys *decoys, json_object *list);
void decoys_done(Decoys *decoys);

/* Each of these returns the name of a decoy that it has found, or NULL. */
const char *decoys_find(const Decoys *decoys, const char *data, size_t size);
/* A host name has lost its letter case. */
const char *decoys_find_in_name(const Decoys *decoys, const char *name);
/* For the next part of a stream. The tail starts empty, and keeps the end of the earlier parts. */
const char *decoys_find_in_stream(const Decoys *decoys, Buffer *tail, const char *data,
                                  size_t size);
