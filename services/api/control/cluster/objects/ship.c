/* Has a mover send a snapshot, a template or a layer to the object store, in batches of chunks. */
#include <inttypes.h>
#include <sys/stat.h>

#include "services/api/control/cluster/objects/objects.h"
#include "services/api/control/cluster/objects/s3.h"
#include "services/api/control/common/daemons.h"
#include "services/api/store/objects.h"
#include "services/common/base64.h"
#include "services/common/cipher.h"
#include "services/common/digest.h"
#include "services/common/log.h"

typedef struct Shipment {
    const char *id;
    int64_t project_id;
    Lanes *lanes;
    bool alone; /* without a parent */
    size_t chunks, scans, chunks_max;
} Shipment;

typedef struct Batch {
    size_t count;
    bool more;
    const char *digests;                     /* in base64 */
    char wanted[CHUNKS_AT_ONCE][PLACE_SIZE]; /* a chunk's place, if the store lacks it */
} Batch;

/* The method is the mover's that makes the object. */
static int send_object(Lane *lane, const char *method, json_object *params, const char *place,
                       Error *error) {
    AUTO_ANSWER Answer packed = {0};
    const char *sha256 = "";

    if (lane_call(lane, method, params, NULL, &packed, error) < 0 ||
        MOVER_UNPACK(&packed, error, FIELD_DIGEST("sha256", &sha256, REQUIRED)) < 0)
        return -EIO;
    return s3_put(lane, place, sha256, error);
}

/* Chunks */

static int send_chunk(Lane *lane, size_t index, void *userdata, Error *error) {
    const char *place = ((const Batch *)userdata)->wanted[index];

    return *place ? send_object(lane, "ship.chunk", JSON_PACK({"index", json_int((int64_t)index)}),
                                place, error)
                  : 0;
}

/* Yields the batch's keys in a project, and an array of SQL's with the names that go with them. */
static int derive(const Batch *batch, int64_t project_id, Buffer *keys, Buffer *names,
                  Error *error) {
    AUTO_ANSWER Answer answer = {0};
    char name[DIGEST_TEXT_SIZE];

    if (daemon_call(
            CREDD, "chunk.keys",
            JSON_PACK({"project", json_int(project_id)}, {"digests", json_str(batch->digests)}),
            NULL, &answer, error) < 0)
        return -EIO;
    if (base64_decode(json_string(answer.result, "keys"), keys) < 0 ||
        keys->size != batch->count * KEY_SIZE)
        return ERROR_SET(error, ERR_INTERNAL, "credd gave too few keys");
    for (size_t i = 0; i < batch->count; i++) {
        digest_in_hex(keys->data + i * KEY_SIZE, KEY_SIZE, name);
        buffer_printf(names, "%c%s", i ? ',' : '{', name);
    }
    buffer_add(names, "}");
    return 0;
}

/* Gives the mover each chunk's key and place. Yields an array of the places to be filled. */
static int claim(Shipment *shipment, Batch *batch, json_object *unfilled, Error *error) {
    AUTO_BUFFER Buffer shared_keys = {0};
    AUTO_BUFFER Buffer shared_names = {0};
    AUTO_BUFFER Buffer own_keys = {0};
    AUTO_BUFFER Buffer own_names = {0};
    AUTO_ROW ChunkRows rows = {0};
    AUTO_JSON json_object *seen = json_empty();
    AUTO_JSON json_object *places = json_array();

    if (derive(batch, 0, &shared_keys, &shared_names, error) < 0 ||
        derive(batch, shipment->project_id, &own_keys, &own_names, error) < 0 ||
        db_chunks_claim(shipment->id, buffer_text(&shared_names), buffer_text(&own_names), &rows,
                        error) < 0)
        return -EIO;
    if (rows.count != batch->count)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "some of its chunks were being deleted; try again");

    for (size_t i = 0; i < batch->count; i++) {
        const ChunkRow *row = &rows.items[i];
        const char *place = row->place;
        if (row->is_shared)
            memcpy(own_keys.data + i * KEY_SIZE, shared_keys.data + i * KEY_SIZE, KEY_SIZE);
        json_object_array_add(places, json_str(place));
        if (row->stored || json_member(seen, place))
            continue;
        json_object_object_add(seen, place, json_boolean(true));
        json_object_array_add(unfilled, json_str(place));
        TEXT_COPY(batch->wanted[i], place);
    }
    AUTO_FREE char *keys = base64_encode(own_keys.data, own_keys.size);
    return mover_call(&shipment->lanes->mover, "ship.place",
                      JSON_PACK({"keys", json_str(keys)}, {"places", TAKE(places)}), NULL, NULL,
                      error);
}

/* The batch borrows from the answer. */
static int scan(Shipment *shipment, Answer *answer, Batch *batch, Error *error) {
    AUTO_BUFFER Buffer digests = {0};

    if (mover_call(&shipment->lanes->mover, "ship.scan", NULL, NULL, answer, error) < 0 ||
        MOVER_UNPACK(answer, error,
                     FIELD_STRING("digests", &batch->digests, REQUIRED, 0, IPC_MESSAGE_MAX),
                     FIELD_BOOLEAN("more", &batch->more, REQUIRED)) < 0)
        return -EIO;
    if (base64_decode(batch->digests, &digests) < 0 || digests.size % SHA256_DIGEST_SIZE != 0)
        return mover_misbehaved(error);
    batch->count = digests.size / SHA256_DIGEST_SIZE;
    shipment->chunks += batch->count;
    return batch->count > CHUNKS_AT_ONCE ||
                   shipment->scans++ > 2 * shipment->chunks_max / CHUNKS_AT_ONCE
               ? mover_misbehaved(error)
               : 0;
}

/* Returns whether there may be more. */
static int send_batch(Shipment *shipment, Error *error) {
    AUTO_JSON json_object *places = json_array();
    AUTO_ANSWER Answer scanned = {0};
    Batch batch = {0};

    if (scan(shipment, &scanned, &batch, error) < 0 ||
        (batch.count > 0 && claim(shipment, &batch, places, error) < 0))
        return -EIO;
    if (json_length(places) > 0 &&
        (lanes_run(shipment->lanes, batch.count, send_chunk, &batch, error) < 0 ||
         db_chunks_mark_stored(places, error) < 0))
        return -EIO;
    return batch.more;
}

/* The parent */

static int open_stored(const char *kind, const char *id, Answer *ret, Error *error) {
    return daemon_call(VOLUMED, "replica.open",
                       JSON_PACK({"kind", json_str(kind)}, {"id", json_str(id)}), NULL, ret, error);
}

/* Records the parent's objects that the mover goes on using. PostgreSQL checks their form. */
static int inherit(Shipment *shipment, const char *parent, Error *error) {
    for (size_t count = 0; count <= 2 * shipment->chunks_max; count += PLACES_AT_ONCE) {
        AUTO_ANSWER Answer answer = {0};
        json_object *places = NULL;
        bool kept = false;

        if (mover_call(&shipment->lanes->mover, "ship.inherit", NULL, NULL, &answer, error) < 0 ||
            MOVER_UNPACK(&answer, error,
                         FIELD_ARRAY("places", &places, REQUIRED, 0, PLACES_AT_ONCE)) < 0)
            return -EIO;
        if (json_length(places) == 0)
            return 0;
        if (db_object_inherit(shipment->id, parent, places, &kept, error) < 0)
            return -EIO;
        if (!kept)
            return ERROR_SET(error, ERR_STALE, "%s was deleted meanwhile", parent);
    }
    return mover_misbehaved(error);
}

/* Spares the mover the blocks that a snapshot shares with something that the store has. */
static int compare_with_parent(Shipment *shipment, Error *error) {
    AUTO_ROW IdRows rows = {0};

    int r = db_object_parents(shipment->id, MANIFEST_FORMAT, &rows, error);
    for (size_t i = 0; r >= 0 && i < rows.count; i++) {
        const IdRow *parent = &rows.items[i];
        AUTO_ANSWER Answer opened = {0};

        if (open_stored(parent->kind, parent->id, &opened, error) < 0)
            continue;
        r = manifest_read(lanes_get(shipment->lanes, 0), parent->id, "ship.compare", json_empty(),
                          &opened.fds, error);
        if (r >= 0)
            return inherit(shipment, parent->id, error);
    }
    return r;
}

/* The whole */

static int open_files(Shipment *shipment, const char *kind, Error *error) {
    AUTO_ANSWER Answer opened = {0};
    struct stat status;

    if (open_stored(kind, shipment->id, &opened, error) < 0)
        return -EIO;
    for (size_t i = 0; i < opened.fds.count; i++)
        if (fstat(opened.fds.items[i].fd, &status) == 0)
            shipment->chunks_max += (size_t)status.st_size / CHUNK_BYTES + 1;
    return mover_call(&shipment->lanes->mover, "files.take", NULL, &opened.fds, NULL, error);
}

/* A second attempt goes on with the first one's row, so its manifest has the same key and place. */
static int begin(const char *id, Answer *key, ObjectRow *ret, Error *error) {
    AUTO_ANSWER Answer fresh = {0};

    if (manifest_key(id, NULL, &fresh, error) < 0 ||
        db_object_insert(id, json_string(fresh.result, "wrapped"), ret, error) < 0)
        return -EIO;
    return manifest_key(id, ret->key, key, error);
}

/* -ESTALE if its parent is of no use. */
static int ship(const char *kind, Shipment *shipment, Error *error) {
    AUTO_ROW ObjectRow object = {0};
    bool finished = false;
    AUTO_ANSWER Answer key = {0};

    int r =
        open_files(shipment, kind, error) < 0 ? -EIO : begin(shipment->id, &key, &object, error);
    if (r >= 0 && !shipment->alone && compare_with_parent(shipment, error) < 0)
        return error_is(error, ERR_UNAVAILABLE) ? -EIO : -ESTALE;
    while (r >= 0 && (r = send_batch(shipment, error)) > 0)
        continue;
    const char *place = object.place;
    if (r < 0 ||
        send_object(lanes_get(shipment->lanes, 0), "ship.manifest",
                    JSON_PACK({"key", json_str(json_string(key.result, "key"))}), place,
                    error) < 0 ||
        db_object_mark_whole(shipment->id, place, &finished, error) < 0)
        return -EIO;
    return finished ? 0 : ERROR_SET(error, ERR_UNAVAILABLE, "it was deleted meanwhile");
}

int object_send(const char *kind, const char *id, int64_t project_id, Error *error) {
    bool stored = false;
    AUTO_TURN Turn turn = {0};
    uint64_t began = loop_now();

    turn_take(&turn, text_format("ship %s", id));
    int r = db_object_is_stored(id, &stored, error);
    if (r < 0 || stored)
        return r;

    AUTO_LANES Lanes lanes = {0};
    Shipment shipment = {id, project_id, &lanes, !streq(kind, STORAGE_SNAPSHOTS)};
    r = ship(kind, &shipment, error);
    if (r == -ESTALE) {
        log_about(LOG_WARNING, id, "is sent without its parent: %s", error->message);
        lanes_done(&lanes);
        lanes = (Lanes){0};
        shipment = (Shipment){id, project_id, &lanes, .alone = true};
        r = ship(kind, &shipment, error);
    }
    if (r >= 0)
        log_about(LOG_INFO, id,
                  "sent %" PRIu64 " KiB for %zu chunks to the object store in %" PRIu64 " ms",
                  lanes.mover.bytes / KIB, shipment.chunks, (loop_now() - began) / MSEC);
    return r;
}
