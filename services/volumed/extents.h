/* Where a volume's blocks are, as btrfs tells any process. These calls block. */
#pragma once

#include "services/common/fiemap.h"
#include "services/volumed/store.h"

typedef struct VolumeStatus {
    uint64_t number; /* btrfs's, which is higher for a later one */
    uint64_t generation;
    uint64_t written; /* changes with each write to one of its files */
    bool read_only;
} VolumeStatus;

int volume_status(const Volume *volume, VolumeStatus *ret);
/* Calls the function for each extent of all the volume's files. */
int volume_each_extent(const Volume *volume, void (*visit)(const Extent *extent, void *userdata),
                       void *userdata);
