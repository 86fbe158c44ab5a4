/* Overwrites secrets with asterisks, in texts and in streams. Lengths stay as they are.
 *
 * A secret may be cut by the end of a piece, so a stream holds back a tail. If that tail depended
 * on how much of a secret it matched, a guest could guess a secret byte by byte from what it is
 * sent. So it is whatever could be part of any secret: the printable bytes at the end. */
#pragma once

#include "services/common/buffer.h"
#include "services/common/string_list.h"

typedef struct Masks {
    Strings texts;
    size_t longest;
} Masks;

void masks_add(Masks *masks, const char *text);
void masks_apply(const Masks *masks, char *data, size_t size);

typedef struct MaskStream {
    Buffer tail;     /* the last bytes, as they came */
    Buffer covered;  /* for each of those, whether it is part of a secret */
    size_t released; /* how many of them have been passed on */
} MaskStream;

/* Passes on all but the tail. */
void mask_feed(MaskStream *stream, const Masks *masks, const char *data, size_t size, Buffer *out);
/* For a stream that has gone quiet: passes on the tail, unless it ends in four or more bytes of the
 * start of a secret. Should fewer prove to be one, the rest of it is still masked. */
void mask_relax(MaskStream *stream, const Masks *masks, Buffer *out);
/* Passes on everything. */
void mask_flush(MaskStream *stream, Buffer *out);
bool mask_holds_back(const MaskStream *stream);
void mask_done(MaskStream *stream);
