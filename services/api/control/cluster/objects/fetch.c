/* Has a mover make a copy of what is in the object store. Its files begin as reflinks of its
 * template's, the seeds. */
#include <inttypes.h>

#include "services/api/control/cluster/objects/objects.h"
#include "services/api/control/cluster/objects/s3.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/space/garbage.h"
#include "services/api/control/space/space.h"
#include "services/api/store/objects.h"
#include "services/common/log.h"

/* A disk and a memory of the largest sizes have fewer. */
#define JOB_CHUNKS_MAX (INT64_C(2) * DISK_MIB_MAX)

int object_is_here(const char *kind, const char *id, Error *error) {
    int r =
        daemon_call(VOLUMED, "replica.open",
                    JSON_PACK({"kind", json_str(kind)}, {"id", json_str(id)}), NULL, NULL, error);

    return r >= 0 ? true : error_is(error, ERR_NOT_FOUND) ? false : r;
}

static int get(Lane *lane, const char *id, const char *place, size_t most, Error *error) {
    int r = s3_get(lane, place, most + most / 64, error);

    return r < 0 && error_is(error, ERR_NOT_FOUND) ? COPY_DAMAGED(error, id, "a part is missing")
                                                   : r;
}

int manifest_read(Lane *lane, const char *id, const char *method, json_object *params, IpcFds *fds,
                  Error *error) {
    AUTO_JSON json_object *owned = params;
    AUTO_ROW ObjectRow row = {0};
    AUTO_ANSWER Answer key = {0};

    if (db_object_get(id, &row, error) < 0)
        return -EIO;
    if (!row.json)
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "the host that made %s has not sent it to the object store yet", id);
    if (manifest_key(id, row.key, &key, error) < 0 ||
        get(lane, id, row.place, MANIFEST_BYTES_MAX, error) < 0)
        return -EIO;
    json_object_object_add(params, "id", json_str(id));
    JSON_COPY(params, key.result, "key");
    return lane_call(lane, method, TAKE(owned), fds, NULL, error);
}

/* The id is empty for a seed that the copy does not have. */
static int read_manifest(Lane *lane, const char *id, ManifestRole role, Error *error) {
    return *id ? manifest_read(lane, id, "fetch.manifest", JSON_PACK({"role", json_int(role)}),
                               NULL, error)
               : 0;
}

typedef struct Plan {
    json_object *files;
    bool has_layer;
    int64_t count;
} Plan;

/* The files go on to volumed, so they are checked to the last member. They are the answer's. */
static int get_plan(Mover *mover, Answer *answer, Plan *plan, Error *error) {
    static const char *const names[] = {STORED_FILES};
    int known = 0;

    if (mover_call(mover, "fetch.plan", NULL, NULL, answer, error) < 0 ||
        MOVER_UNPACK(answer, error,
                     FIELD_OBJECT("files", &plan->files, REQUIRED, 1, STORED_FILE_COUNT),
                     FIELD_BOOLEAN("has_layer", &plan->has_layer, REQUIRED),
                     FIELD_INTEGER("count", &plan->count, REQUIRED, 0, JOB_CHUNKS_MAX)) < 0)
        return -EIO;
    for (size_t i = 0; i < COUNT(names); i++)
        known +=
            file_traits_parse(json_member(plan->files, names[i]), &(FileTraits){0}, error) >= 0;
    return known == json_object_object_length(plan->files) ? 0 : mover_misbehaved(error);
}

static int fetch_chunk(Lane *lane, size_t index, void *id, Error *error) {
    AUTO_JSON json_object *chunk =
        JSON_PACK({"id", json_str(id)}, {"index", json_int((int64_t)index)});
    AUTO_ANSWER Answer found = {0};
    const char *place = NULL;
    int64_t size = 0;

    if (lane_call(lane, "fetch.locate", json_object_get(chunk), NULL, &found, error) < 0 ||
        MOVER_UNPACK(&found, error, FIELD_INTEGER("size", &size, REQUIRED, 0, CHUNK_BYTES),
                     FIELD_STRING("place", &place, OPTIONAL, PLACE_SIZE - 1, PLACE_SIZE - 1)) < 0)
        return -EIO;
    if (place && place[strspn(place, PLACE_LETTERS)])
        return mover_misbehaved(error);
    if (space_spend(HOST_OWNED, (size_t)size, error) < 0 ||
        (place && get(lane, id, place, CHUNK_BYTES, error) < 0))
        return -EIO;
    return lane_call(lane, "fetch.chunk", TAKE(chunk), NULL, NULL, error);
}

/* The seeds have "template" and "disk", or fewer. */
static int copy(const char *kind, const char *id, json_object *seeds, Error *error) {
    AUTO_GC_HOLD GcHold stage = {0};
    AUTO_LANES Lanes lanes = {0};
    AUTO_ANSWER Answer planned = {0};
    Plan plan = {0};
    AUTO_ANSWER Answer opened = {0};
    Lane *lane = lanes_get(&lanes, 0);
    uint64_t began = loop_now();

    if (read_manifest(lane, id, MANIFEST_WANTED, error) < 0 ||
        read_manifest(lane, json_string(seeds, "template"), MANIFEST_TEMPLATE, error) < 0 ||
        read_manifest(lane, json_string(seeds, "disk"), MANIFEST_LAYER, error) < 0 ||
        get_plan(&lanes.mover, &planned, &plan, error) < 0 ||
        gc_hold_new(&stage, "sandbox", error) < 0)
        return -EIO;

    json_object *order =
        JSON_PACK({"id", json_str(stage.id)}, {"files", json_object_get(plan.files)});
    JSON_COPY(order, seeds, "template");
    if (plan.has_layer)
        JSON_COPY(order, seeds, "disk");
    if (daemon_call(VOLUMED, "replica.stage", order, NULL, &opened, error) < 0 ||
        mover_call(&lanes.mover, "files.take", NULL, &opened.fds, NULL, error) < 0 ||
        lanes_run(&lanes, (size_t)plan.count, fetch_chunk, (void *)id, error) < 0 ||
        daemon_call(VOLUMED, "replica.commit",
                    JSON_PACK({"kind", json_str(kind)}, {"id", json_str(id)},
                              {"stage", json_str(stage.id)},
                              {"files", json_object_get(plan.files)}),
                    NULL, NULL, error) < 0)
        return -EIO;
    log_about(LOG_INFO, id, "fetched %" PRIu64 " KiB from the object store in %" PRIu64 " ms",
              lanes.mover.bytes / KIB, (loop_now() - began) / MSEC);
    return 0;
}

static int provide(const char *kind, const char *id, json_object *seeds, Error *error) {
    AUTO_TURN Turn turn = {0};

    turn_take(&turn, text_format("fetch %s", id));
    int r = object_is_here(kind, id, error);
    return r != 0 ? MIN_OF(r, 0) : copy(kind, id, seeds, error);
}

int object_receive(const char *kind, const char *id, Error *error) {
    AUTO_JSON json_object *seeds = NULL;
    AUTO_JSON json_object *first = json_empty();

    int r = object_is_here(kind, id, error);
    if (r != 0)
        return MIN_OF(r, 0);
    if (db_object_seeds(id, &seeds, error) < 0)
        return -EIO;
    JSON_COPY(first, seeds, "template");
    if ((json_member(seeds, "template") &&
         provide(STORAGE_TEMPLATES, json_string(seeds, "template"), NULL, error) < 0) ||
        (json_member(seeds, "disk") &&
         provide(STORAGE_DISKS, json_string(seeds, "disk"), first, error) < 0))
        return -EIO;
    return provide(kind, id, seeds, error);
}
