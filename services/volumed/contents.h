/* What is in a volume's files. These calls block, and any thread may make them. */
#pragma once

#include "services/volumed/store.h"

#define SEAL_SIZE 65

/* Gives a sandbox blank memory of that size, and no saved state: for a boot. */
int contents_clear(const Volume *sandbox, int64_t memory_mib, Error *error);
/* The same for the disk. */
int contents_clear_disk(const Volume *sandbox, int64_t disk_mib, Error *error);
/* Replaces a volume's disk with a reflink of another's. */
int contents_share_disk(const Volume *volume, const Volume *source, Error *error);
/* The same in one step, so that a crash leaves the old contents or the new. No VM may have it. */
int contents_revert_disk(const Volume *volume, const Volume *source, Error *error);
/* Flushes the disk, and pads it to whole blocks, which an upload need not be. */
int contents_finish_disk(const Volume *volume, Error *error);
/* The guest grows the file system itself, when it boots. */
int contents_grow_disk(const Volume *sandbox, int64_t disk_mib, Error *error);
/* The same, but a disk that is larger already is left so. */
int contents_extend_disk(const Volume *sandbox, int64_t disk_mib, Error *error);

/* A Firecracker that an earlier release started saves all its memory to the dump. If there is one,
 * the first makes it the memory. Both empty the dump. */
int contents_take_dump(const Volume *sandbox, Error *error);
int contents_drop_dump(const Volume *sandbox, Error *error);

/* A digest that changes if anything is written to one of a snapshot's files. */
int contents_seal(const Volume *snapshot, char ret[static SEAL_SIZE], Error *error);
/* Also has btrfs test the memory's checksums; see verified.h. The error has the code
 * "snapshot_damaged". */
int contents_verify(const Volume *snapshot, const char *seal, Error *error);

/* Opens the files that an export has. */
int contents_open(const Volume *volume, int flags, IpcFds *fds, Error *error);
