/* The page on this machine's loopback address to which a browser comes back from a login. */
#pragma once

#include "libipc/text.h"

#define CALLBACK_PATH "/callback"

/* Waits for a request with that "state", answers it, and yields its "code". Any other program or
 * page on this machine may connect too, so other requests are turned away. The deadline is a time
 * of loop_now(). */
int callback_await(int listener, const char *state, uint64_t deadline, char **ret, Error *error);
