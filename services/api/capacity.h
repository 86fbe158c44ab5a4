/* Decides whether the host has room for one more sandbox. */
#pragma once

#include "services/common/settings.h"

typedef struct Load {
    uint64_t sandboxes;
    uint64_t memory_mib;
} Load;

typedef struct Hardware {
    uint64_t cpus;
    uint64_t memory_mib;
} Hardware;

Hardware hardware_measure(void);

int capacity_check(const Settings *settings, const Hardware *host, const Load *load,
                   const Hardware *wanted, Error *error);
