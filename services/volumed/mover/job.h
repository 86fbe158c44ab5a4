/* The one job of a mover, and the methods by which api takes it through that, step by step.
 *
 * Each call runs on a thread of its own, and blocks. api has only one open at a time, except that
 * calls which name different lanes may overlap. */
#pragma once

#include "libipc/message.h"
#include "services/common/cipher.h"
#include "services/common/mover.h"
#include "services/common/s3_client.h"
#include "services/volumed/mover/manifest.h"

typedef struct Lane {
    BlockingSocket client;
    Buffer body;
} Lane;

typedef struct Step {
    json_object *params;
    IpcFds *fds;
    Lane *lane;          /* the one that "lane" names, or the first */
    json_object *result; /* an object, which begins empty */
} Step;

#define STEP_YIELD(step, name, value) json_object_object_add((step)->result, name, value)

/* main.c */

/* A file that "files.take" has brought, or -EBADF. */
int job_file(const char *name);
/* The same for "volumes.take", which names them by their numbers. */
int job_volume(size_t index);
/* Reads the step's "key", which is in hexadecimal. */
int step_key(const Step *step, uint8_t ret[static KEY_SIZE], Error *error);
/* Reads the lane's body with that key, as the manifest of "id". */
int step_manifest(const Step *step, Manifest *ret, Error *error);

/* store.c */

/* Takes "method", "name", "sha256", credd's "signature" of those, and the socket "server" unless
 * the lane is connected. A PUT sends the lane's body, and a GET replaces it with at most "most"
 * bytes. Yields "status", S3's "code" for an error, "connected", and the body's "size". */
int store_request(Step *step, Error *error);
/* These take and yield "body", in base64. The second yields none if it is too large. */
int body_set(Step *step, Error *error);
int body_get(Step *step, Error *error);

/* ship.c */

/* Takes the files of the snapshot's parent, whose manifest is the lane's body. */
int ship_compare(Step *step, Error *error);
/* Yields the next "places" of the parent's objects that it goes on using, or none. */
int ship_inherit(Step *step, Error *error);
/* Reads the next CHUNKS_AT_ONCE chunks. Yields the "digests" of the batch, which is those that are
 * not zeroes, and whether there may be "more". */
int ship_scan(Step *step, Error *error);
/* Takes the batch's "keys" and "places", for the manifest. */
int ship_place(Step *step, Error *error);
/* These make the lane's body and yield its "sha256": of the chunk with that "index" in the batch,
 * and of the manifest under its "key". */
int ship_chunk(Step *step, Error *error);
int ship_manifest(Step *step, Error *error);

/* fetch.c */

/* Takes the lane's body as the manifest that has that "role". */
int fetch_manifest(Step *step, Error *error);
/* Yields the "files" for volumed to make, whether the layer is a seed ("has_layer"), and the
 * "count" of chunks to write. */
int fetch_plan(Step *step, Error *error);
/* Yields the "size" of the chunk with that "index" and, unless it is zeroes, its "place". */
int fetch_locate(Step *step, Error *error);
/* Writes that chunk of "id" from the lane's body. */
int fetch_chunk(Step *step, Error *error);

/* transfer.c */

/* Writes the "description" and the files to the socket "stream", and yields their "digest". */
int export_write(Step *step, Error *error);
/* Takes credd's "mac" of that, and ends the stream with both. */
int export_end(Step *step, Error *error);
/* Takes the socket "stream", and yields the "description" with which it begins. */
int import_begin(Step *step, Error *error);
/* Fills the files from the rest of the stream. */
int import_write(Step *step, Error *error);
