/* Revokes the tokens that were lent to a sandbox which no longer has their secret, and forgets the
 * tokens that have ended or whose secret has gone. What fails is tried again. */
#pragma once

#include <stdbool.h>

/* The function says whether that owner still has a secret of that version. */
void sweeper_start(bool (*is_in_use)(const char *owner, const char *version));
/* For when there may be work. It also looks by itself, every few seconds. */
void sweeper_wake(void);
