/* How often each secret and each sandbox has used a secret lately. It survives a restart. */
#pragma once

#include "libipc/text.h"

/* A limit of so many uses in a minute, or none if that is 0. Another rate starts afresh. */
typedef struct Rate {
    const char *name;
    uint64_t per_minute;
} Rate;

/* Reads the counts from the directory, and keeps them there. For a task. */
void rates_start(int directory);
/* For when credd ends. */
void rates_save(void);

/* How long until there is room for one more use, which is 0 if there is now. */
uint64_t rate_wait(Rate rate);
void rate_take(Rate rate);
