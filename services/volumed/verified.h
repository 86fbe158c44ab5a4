/* Has btrfs compare a snapshot's memory with its checksums, and remembers which blocks it has read,
 * so that a restore reads only what is new. These calls block, and any thread may make them. */
#pragma once

#include "services/volumed/store.h"

/* Reads each block that has not been read within a day, in this snapshot or in its ancestors. */
int verified_read_memory(const Volume *snapshot);
/* The ancestor is the snapshot from which the new one's VM was restored. It existed until the new
 * one was taken, so a block that has the same address in both is the same block. */
void verified_inherit(const char *id, const char *ancestor);
/* For a copy whose memory has just been authenticated, chunk by chunk. */
void verified_assume(const Volume *snapshot);
void verified_forget(const char *id);
