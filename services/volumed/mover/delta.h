/* Describes a snapshot by what it shares with its parent, which the object store has already. */
#pragma once

#include "services/common/fiemap.h"
#include "services/volumed/mover/manifest.h"

/* A bit for each block of a file, set if the block may differ from the parent's. */
typedef struct Changes {
    uint8_t *bits;
    uint64_t blocks;
} Changes;

/* The buffers are arrays of Extent, of two read-only files on one file system. A block that both
 * have at the same address is the same block. */
Changes changes_find(const Buffer *extents, const Buffer *parents, uint64_t size);

/* Takes a manifest that has only its files, and gives it the parent's chunks and packs that are
 * still of use, and all its patches. The chunks and packs that it then lacks are to be read. */
void delta_plan(const Manifest *parent, Changes changes[static STORED_FILE_COUNT],
                Manifest *manifest);
