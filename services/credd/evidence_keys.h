/* The Ed25519 keys that sign evidence.
 *
 * The first is derived, so that a cluster's hosts agree on it without a word. Each rotation adds an
 * entry EVIDENCE_KEY_PREFIX ID, which they share. An earlier entry keeps only its public half. */
#pragma once

#include "services/common/task.h"

#define EVIDENCE_KEY_PREFIX "evidence/"

/* Yields the last line of a file, given its last link. */
int evidence_keys_sign(const char *link, json_object **ret, Error *error);

/* Yields the public "keys", with the one that signs first. */
int evidence_keys_list(IpcCall *call, Error *error);
int evidence_keys_rotate(IpcCall *call, Answer *answer, Error *error);
