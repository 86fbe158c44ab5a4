/* Writes and signs a sandbox's evidence, which docs/evidence.md lays out.
 *
 * Each call yields "lines" and a "state", which api passes to the next call, on any host of the
 * cluster. The state has the last link under a MAC, so api can add, drop or move no line. It
 * chooses only which hosts are read, and which commands' texts are shown. A state lasts for some
 * hours from the header's time. */
#pragma once

#include "services/common/task.h"

/* Takes the host's name in its cluster, or "", which must last. */
void evidence_start(const char *node);

/* Takes a sandbox's "scope", and whether the reader may see "values". Yields the header. */
int evidence_begin(IpcCall *call, Error *error);
/* Yields some of this host's records, and says whether there are "more". The last page ends with a
 * checkpoint. Hosts are read one after another, in the order of their names. "tickets" has one for
 * the digest of each command. */
int evidence_read(IpcCall *call, Answer *answer, Error *error);
/* Takes a command's "text", its "ticket" and the project's "digest_key". */
int evidence_text(IpcCall *call, Error *error);
/* Takes the names of the hosts that are "missing". Yields the last two lines. */
int evidence_sign(IpcCall *call, Error *error);
