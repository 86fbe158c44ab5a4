/* Gets a secret's token when it is first needed, and again before it ends. However many ask at
 * once, one errand gets it, after that has been recorded. A value from Vault is treated alike. */
#pragma once

#include "services/credd/secrets.h"

/* Who needs it. The owner is as token_name() takes it. */
typedef struct Bearer {
    const Scope *scope;
    const char *owner;
} Bearer;

/* Yields the token to use now, as tokens.h describes one. With -EAGAIN it is on its way. */
int minting_obtain(Bearer bearer, const Secret *secret, json_object **ret, Error *error);
/* Begins a mint even if there is a token, or has just been a failure. */
void minting_force(Bearer bearer, const Secret *secret);
/* How the last mint went: 0, a failure, or -EAGAIN while it runs. */
int minting_outcome(Bearer bearer, const Secret *secret, Error *error);

/* How many mints have ended. The second is for a task, and waits until more than so many have. */
uint64_t minting_count(void);
int minting_await(uint64_t count, uint64_t deadline);
/* Runs the call's handler again once more than so many have ended, or after some seconds, unless
 * its server has gone. Returns 0. */
int minting_defer(IpcCall *call, IpcHandler handler, uint64_t count);
/* The function is told the name of each set that has got a new token. */
void minting_watch(void (*minted)(const char *name));
