/* Checks a file of evidence, which may be anyone's. docs/evidence.md has the format. */
#pragma once

#include "libipc/fields.h"
#include "services/common/buffer.h"

/* Appends each public key of a PEM file, as its 32 bytes. */
int evidence_keys_read(const char *path, Buffer *keys, Error *error);

/* Yields the header's "sandbox", "organisation", "project" and "values"; the end's "time",
 * "records", "intact" and "missing"; the "hosts" that were read; the latest "since"; and the "key".
 * The error names the first line that is wrong. */
int evidence_check(FILE *file, const Buffer *keys, json_object **ret, Error *error);
