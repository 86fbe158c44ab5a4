/* A browser keeps its session's key in two halves, and either alone says nothing of the key.
 *
 * One is a cookie, which no script can read. The other is the proof, which only pages of the API's
 * origin can read, and which they send as a header. So another page cannot use the session, and
 * neither can a server on another port of the same host, to which browsers do send the cookie. */
#pragma once

#include "services/common/id.h"

#define SESSION_COOKIE "__Host-bulkhead_session"
#define SESSION_HEADER "X-Bulkhead-Session"
#define SESSION_HALF_SIZE (2 * KEY_BYTES + 1)
#define SESSION_KEY_SIZE (sizeof(KEY_PREFIX) + 2 * (size_t)KEY_BYTES)

typedef struct SessionHalves {
    char cookie[SESSION_HALF_SIZE], proof[SESSION_HALF_SIZE];
} SessionHalves;

/* The key must be well formed. */
SessionHalves session_split(const char *key);
/* -EINVAL if a half is not well formed. Halves that do not belong together give an unknown key. */
int session_join(const char *cookie, const char *proof, char ret[static SESSION_KEY_SIZE]);
