/* The mover's table of methods, and the files of its job. */
#include <malloc.h>

#include "libipc/loop.h"
#include "libipc/server.h"
#include "services/common/base64.h"
#include "services/common/job.h"
#include "services/volumed/mover/job.h"
#include "services/volumed/mover/mover.h"

static IpcFds files, volumes;
static Lane lanes[LANES];

int job_file(const char *name) {
    return ipc_fds_get(&files, name);
}

int job_volume(size_t index) {
    AUTO_FREE char *name = text_format("%zu", index);

    return ipc_fds_get(&volumes, name);
}

int step_key(const Step *step, uint8_t ret[static KEY_SIZE], Error *error) {
    return hex_decode(json_string(step->params, "key"), ret, KEY_SIZE) < 0
               ? ERROR_SET(error, ERR_INTERNAL, "the mover was given no key")
               : 0;
}

int step_manifest(const Step *step, Manifest *ret, Error *error) {
    const char *id = json_string(step->params, "id");
    AUTO_BUFFER Buffer plain = {0};
    uint8_t key[KEY_SIZE];

    if (step_key(step, key, error) < 0)
        return -EINVAL;
    int r = object_unpack(key, &step->lane->body, MANIFEST_BYTES_MAX, &plain);
    r = r < 0 ? r : manifest_parse(plain.data, plain.size, ret);
    if (r == -EPROTONOSUPPORT)
        return ERROR_SET(error, ERR_CONFLICT, "%s was stored by a later release; upgrade this host",
                         id);
    return r < 0 ? COPY_DAMAGED(error, id, "its manifest is not authentic") : 0;
}

static int files_take(Step *step, Error *error) {
    files = ipc_fds_move(step->fds);
    return 0;
}

static int volumes_take(Step *step, Error *error) {
    volumes = ipc_fds_move(step->fds);
    return 0;
}

typedef struct Call {
    IpcCall *call;
    int (*run)(Step *step, Error *error);
    Step step;
    int result;
    Error error;
} Call;

static void work(void *userdata) {
    Call *call = userdata;

    call->result = call->run(&call->step, &call->error);
}

static void answer(void *userdata) {
    AUTO_FREE Call *call = userdata;
    AUTO_JSON json_object *result = call->step.result;

    if (call->result < 0)
        ipc_reply_error(call->call, &call->error);
    else
        ipc_reply(call->call, TAKE(result), NULL);
}

static int start(IpcCall *from, int (*run)(Step *step, Error *error)) {
    Lane *lane = &lanes[(uint64_t)json_integer(from->params, "lane") % LANES];
    Call *call = NEW(Call);

    *call = (Call){from, run, {from->params, &from->fds, lane, json_empty()}};
    int r = job_start(work, answer, call);
    if (r < 0) {
        call->result = ERROR_ERRNO(&call->error, r, "cannot start a thread");
        answer(call);
    }
    return 0;
}

#define METHODS(EACH)                                                                              \
    EACH("files.take", files_take)                                                                 \
    EACH("volumes.take", volumes_take)                                                             \
    EACH("store.request", store_request)                                                           \
    EACH("body.set", body_set)                                                                     \
    EACH("body.get", body_get)                                                                     \
    EACH("ship.compare", ship_compare)                                                             \
    EACH("ship.inherit", ship_inherit)                                                             \
    EACH("ship.scan", ship_scan)                                                                   \
    EACH("ship.place", ship_place)                                                                 \
    EACH("ship.chunk", ship_chunk)                                                                 \
    EACH("ship.manifest", ship_manifest)                                                           \
    EACH("fetch.manifest", fetch_manifest)                                                         \
    EACH("fetch.plan", fetch_plan)                                                                 \
    EACH("fetch.locate", fetch_locate)                                                             \
    EACH("fetch.chunk", fetch_chunk)                                                               \
    EACH("export.write", export_write)                                                             \
    EACH("export.end", export_end)                                                                 \
    EACH("import.begin", import_begin)                                                             \
    EACH("import.write", import_write)

#define HANDLER(name, run)                                                                         \
    static int start_##run(IpcCall *call, Error *error) {                                          \
        return start(call, run);                                                                   \
    }
#define ROW(name, run) {name, start_##run},

METHODS(HANDLER)
static const IpcMethod methods[] = {METHODS(ROW){0}};

static void end(void *userdata) {
    _exit(EXIT_SUCCESS);
}

void mover_run(json_object *params, IpcFds *fds) {
    /* Each chunk takes several buffers, which would otherwise be mapped and faulted in afresh. */
    mallopt(M_MMAP_THRESHOLD, 4 * CHUNK_BYTES);
    mallopt(M_TRIM_THRESHOLD, 16 * CHUNK_BYTES);
    ipc_server_adopt(ipc_fds_take(fds, "channel"), methods, end, NULL);
    sd_event_loop(loop());
}
