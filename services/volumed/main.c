/* bulkhead-volumed(8). */
#include <inttypes.h>
#include <malloc.h>
#include <sys/socket.h>

#include "services/common/blocks.h"
#include "services/common/daemon.h"
#include "services/common/files.h"
#include "services/common/spawner.h"
#include "services/common/storage.h"
#include "services/volumed/meter.h"
#include "services/volumed/movers.h"
#include "services/volumed/orders.h"
#include "services/volumed/replicas.h"
#include "services/volumed/verified.h"

#define FIELD_SOURCE(name, out) FIELD_STRING(name, out, OPTIONAL, ID_LENGTH, ID_LENGTH)
#define FIELD_DISK(out, required)                                                                  \
    FIELD_INTEGER("disk_mib", out, required, DISK_MIB_MIN, DISK_MIB_MAX)
#define FIELD_KIND(out) FIELD_STRING("kind", out, REQUIRED, 1, 32)
#define FIELD_FILES FIELD_OBJECT("files", &(json_object *){NULL}, REQUIRED, 1, STORED_FILE_COUNT)
#define FIELD_MEMORY(out) FIELD_INTEGER("memory_mib", out, REQUIRED, MEMORY_MIB_MIN, MEMORY_MIB_MAX)

static int name_volume(const char *kind, const char *id, Volume *ret, Error *error) {
    *ret = (Volume){.kind = kind};
    TEXT_COPY(ret->id, id);
    return id_check(id, error);
}

/* For a method that takes only an id. */
static int place_for(IpcCall *call, const char *kind, Order order, Error *error) {
    const char *id = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id)) < 0 ||
        name_volume(kind, id, &order.volume, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int check_free(uint64_t wanted, const char *what, ErrorCode code, Error *error) {
    Space space;

    int r = store_space(&space, error);
    if (r < 0 || space.available >= wanted)
        return r;
    return ERROR_SET(error, code,
                     "the storage has %" PRIu64 " MiB free, which is under %s (%" PRIu64
                     " MiB); delete sandboxes or snapshots, or add space",
                     space.available / MIB, what, wanted / MIB);
}

/* api shares the storage out among the projects. This also holds for what is the host's own. */
static int check_reserve(ErrorCode code, Error *error) {
    return check_free(this_daemon.settings.storage_reserve, "storage.reserve", code, error);
}

/* What the threads do */

static int run_import(Order *order, Error *error) {
    return store_import(&order->volume, &order->call->fds, error);
}

static int run_clone(Order *order, Error *error) {
    if (store_snapshot(&order->volume, &order->source, error) < 0 ||
        contents_drop_dump(&order->volume, error) < 0 ||
        (*order->disk.id && contents_share_disk(&order->volume, &order->disk, error) < 0))
        return -EIO;
    return order->disk_mib ? contents_grow_disk(&order->volume, order->disk_mib, error) : 0;
}

static int run_freeze(Order *order, Error *error) {
    if ((streq(order->source.kind, STORAGE_SANDBOXES) &&
         contents_take_dump(&order->source, error) < 0) ||
        store_snapshot(&order->volume, &order->source, error) < 0)
        return -EIO;
    verified_inherit(order->volume.id, order->mapped);
    return contents_seal(&order->volume, order->seal, error);
}

static int run_clear(Order *order, Error *error) {
    return contents_clear(&order->volume, order->memory_mib, error);
}

static int run_prepare_boot(Order *order, Error *error) {
    return contents_extend_disk(&order->volume, order->disk_mib, error) < 0
               ? -EIO
               : run_clear(order, error);
}

static int run_blank(Order *order, Error *error) {
    if (store_snapshot(&order->volume, &order->source, error) < 0 ||
        contents_clear_disk(&order->volume, order->disk_mib, error) < 0 ||
        run_clear(order, error) < 0)
        return -EIO;
    return contents_open(&order->volume, O_WRONLY, &order->fds, error);
}

static int run_trim(Order *order, Error *error) {
    return contents_drop_dump(&order->volume, error);
}

static int run_verify(Order *order, Error *error) {
    return contents_verify(&order->volume, order->seal, error);
}

static int run_open(Order *order, Error *error) {
    return contents_open(&order->volume, O_RDONLY, &order->fds, error);
}

static int run_disk(Order *order, Error *error) {
    const Volume *disk = &order->volume;

    if (store_create(disk, error) < 0 ||
        (*order->source.id ? contents_share_disk(disk, &order->source, error)
                           : contents_clear_disk(disk, 0, error)) < 0 ||
        (order->disk_mib && contents_grow_disk(disk, order->disk_mib, error) < 0) ||
        contents_finish_disk(disk, error) < 0)
        return -EIO;
    if (!order->opens && (order->disk_mib || *order->source.id))
        return 0;
    int r = ipc_fds_put(&order->fds, FILE_DISK, store_open_file(disk, FILE_DISK, O_WRONLY));
    return r < 0 ? ERROR_ERRNO(error, r, "cannot open the disk %s", disk->id) : 0;
}

static int run_revert(Order *order, Error *error) {
    return contents_revert_disk(&order->volume, &order->source, error);
}

static int run_seal(Order *order, Error *error) {
    return contents_finish_disk(&order->volume, error) < 0 ? -EIO
                                                           : store_seal(&order->volume, error);
}

static int run_delete(Order *order, Error *error) {
    verified_forget(order->volume.id);
    return store_delete(&order->volume, error);
}

/* The methods */

static int status(IpcCall *call, Error *error) {
    Space space;

    int r = store_space(&space, error);
    if (r < 0)
        return r;

    json_object *result = daemon_describe();
    json_object_object_add(result, "available_bytes", json_int((int64_t)space.available));
    json_object_object_add(result, "size_bytes", json_int((int64_t)space.size));
    ipc_reply(call, result, NULL);
    return 0;
}

static int storage_check(IpcCall *call, Error *error) {
    int64_t mib = 0;

    if (JSON_UNPACK(call->params, error, FIELD_INTEGER("mib", &mib, REQUIRED, 0, INT32_MAX)) < 0 ||
        check_free((uint64_t)mib * MIB, "what this may need", ERR_DISK_FULL, error) < 0)
        return -EINVAL;
    ipc_reply(call, NULL, NULL);
    return 0;
}

static int storage_list(IpcCall *call, Error *error) {
    AUTO_STRINGS Strings ids = {0};
    const char *kind = "";
    const char *after = "";
    const char *owner = "";

    if (JSON_UNPACK(call->params, error, FIELD_KIND(&kind),
                    FIELD_STRING("after", &after, OPTIONAL, 0, ID_LENGTH),
                    FIELD_STRING("owner", &owner, REQUIRED, 1, 64)) < 0 ||
        store_claim(owner, error) < 0 || store_list(kind, &ids, error) < 0)
        return -EINVAL;
    ipc_reply(call, JSON_PACK({"ids", ids_page(&ids, after)}), NULL);
    return 0;
}

static int template_create(IpcCall *call, Error *error) {
    int r = check_reserve(ERR_NO_CAPACITY, error);
    return r < 0 ? r : place_for(call, STORAGE_TEMPLATES, (Order){run_import}, error);
}

/* Freezes the sandbox that has the same id. */
static int base_create(IpcCall *call, Error *error) {
    Order order = {run_freeze};

    int r = name_volume(STORAGE_SANDBOXES, json_string(call->params, "id"), &order.source, error);
    return r < 0 ? r : place_for(call, STORAGE_BASES, order, error);
}

/* Freezes a sandbox, or copies a snapshot. Yields the seal. */
static int snapshot_create(IpcCall *call, Error *error) {
    Order order = {run_freeze};
    const char *id = "";
    const char *sandbox = "";
    const char *snapshot = NULL;
    const char *mapped = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_SOURCE("sandbox", &sandbox),
                    FIELD_SOURCE("snapshot", &snapshot), FIELD_SOURCE("mapped", &mapped)) < 0 ||
        (mapped && id_check(mapped, error) < 0) ||
        name_volume(STORAGE_SNAPSHOTS, id, &order.volume, error) < 0 ||
        name_volume(snapshot ? STORAGE_SNAPSHOTS : STORAGE_SANDBOXES, snapshot ? snapshot : sandbox,
                    &order.source, error) < 0)
        return -EINVAL;
    TEXT_COPY(order.mapped, mapped ? mapped : "");
    return order_place(call, &order);
}

static int snapshot_verify(IpcCall *call, Error *error) {
    Order order = {run_verify};

    TEXT_COPY(order.seal, json_string(call->params, "seal"));
    json_object_object_del(call->params, "seal");
    return place_for(call, STORAGE_SNAPSHOTS, order, error);
}

static int snapshot_open(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_SNAPSHOTS, (Order){run_open}, error);
}

static int sandbox_create(IpcCall *call, Error *error) {
    Order order = {run_clone};
    const char *id = "";
    const char *template = "";
    const char *base = NULL;
    const char *snapshot = NULL;
    const char *disk = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_SOURCE("template", &template),
                    FIELD_SOURCE("disk", &disk), FIELD_SOURCE("base", &base),
                    FIELD_SOURCE("snapshot", &snapshot),
                    FIELD_DISK(&order.disk_mib, OPTIONAL)) < 0 ||
        name_volume(STORAGE_SANDBOXES, id, &order.volume, error) < 0 ||
        (disk && name_volume(STORAGE_DISKS, disk, &order.disk, error) < 0) ||
        (base       ? name_volume(STORAGE_BASES, base, &order.source, error)
         : snapshot ? name_volume(STORAGE_SNAPSHOTS, snapshot, &order.source, error)
                    : name_volume(STORAGE_TEMPLATES, template, &order.source, error)) < 0 ||
        check_reserve(ERR_NO_CAPACITY, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

/* A new sandbox with only the template's kernel, and its other files open for an import to fill. */
static int sandbox_blank(IpcCall *call, Error *error) {
    Order order = {run_blank};
    const char *id = "";
    const char *template = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_ID("template", &template),
                    FIELD_DISK(&order.disk_mib, REQUIRED), FIELD_MEMORY(&order.memory_mib)) < 0 ||
        name_volume(STORAGE_SANDBOXES, id, &order.volume, error) < 0 ||
        name_volume(STORAGE_TEMPLATES, template, &order.source, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int sandbox_clear(IpcCall *call, Error *error) {
    Order order = {run_prepare_boot};
    const char *id = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_MEMORY(&order.memory_mib),
                    FIELD_DISK(&order.disk_mib, OPTIONAL)) < 0 ||
        name_volume(STORAGE_SANDBOXES, id, &order.volume, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int sandbox_trim(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_SANDBOXES, (Order){run_trim}, error);
}

static int sandbox_names(IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};
    const char *id = "";
    Volume volume;

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id)) < 0 ||
        name_volume(STORAGE_SANDBOXES, id, &volume, error) < 0)
        return -EINVAL;
    int r = ipc_fds_put(&fds, "names", store_open_file(&volume, FILE_NAMES, O_RDWR));
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot open the names of %s", id);
    ipc_reply(call, NULL, &fds);
    return 0;
}

/* Of zeroes, or a copy of another's. With neither a size nor a source it is empty, and the answer
 * has its descriptor, for an upload. With "open" it has that in any case, for an import. */
static int disk_create(IpcCall *call, Error *error) {
    static const char *const kinds[] = {STORAGE_DISKS, STORAGE_TEMPLATES, STORAGE_SNAPSHOTS};
    const char *sources[COUNT(kinds)] = {0};
    Order order = {run_disk};
    const char *id = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_SOURCE("disk", &sources[0]),
                    FIELD_SOURCE("template", &sources[1]), FIELD_SOURCE("snapshot", &sources[2]),
                    FIELD_INTEGER("mib", &order.disk_mib, OPTIONAL, 1, DISK_MIB_MAX),
                    FIELD_BOOLEAN("open", &order.opens, OPTIONAL)) < 0 ||
        name_volume(STORAGE_DISKS, id, &order.volume, error) < 0 ||
        check_reserve(ERR_DISK_FULL, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (sources[i] && name_volume(kinds[i], sources[i], &order.source, error) < 0)
            return -EINVAL;
    return order_place(call, &order);
}

/* For the kinds that never change, and so may be on several hosts. */
static int name_replica(const char *kind, const char *id, Volume *ret, Error *error) {
    static const char *const kinds[] = {STORAGE_DISKS, STORAGE_TEMPLATES, STORAGE_SNAPSHOTS};

    for (size_t i = 0; i < COUNT(kinds); i++)
        if (streq(kinds[i], kind))
            return name_volume(kinds[i], id, ret, error);
    return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                     "only a disk, a template or a snapshot has copies");
}

static int open_replica(IpcCall *call, Error *error) {
    Order order = {replica_open};
    const char *kind = "";
    const char *id = "";

    if (JSON_UNPACK(call->params, error, FIELD_KIND(&kind), FIELD_ID("id", &id)) < 0 ||
        name_replica(kind, id, &order.volume, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int stage_replica(IpcCall *call, Error *error) {
    Order order = {replica_stage};
    const char *id = "";
    const char *template = NULL;
    const char *disk = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_FILES,
                    FIELD_SOURCE("template", &template), FIELD_SOURCE("disk", &disk)) < 0 ||
        name_volume(STORAGE_SANDBOXES, id, &order.volume, error) < 0 ||
        name_volume(STORAGE_TEMPLATES, template ? template : id, &order.source, error) < 0 ||
        (disk && name_volume(STORAGE_DISKS, disk, &order.disk, error) < 0) ||
        check_reserve(ERR_DISK_FULL, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int commit_replica(IpcCall *call, Error *error) {
    Order order = {replica_commit};
    const char *kind = "";
    const char *id = "";
    const char *stage = "";

    if (JSON_UNPACK(call->params, error, FIELD_KIND(&kind), FIELD_ID("id", &id),
                    FIELD_ID("stage", &stage), FIELD_FILES) < 0 ||
        name_replica(kind, id, &order.volume, error) < 0 ||
        name_volume(STORAGE_SANDBOXES, stage, &order.source, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int disk_seal(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_DISKS, (Order){run_seal}, error);
}

static int disk_revert(IpcCall *call, Error *error) {
    Order order = {run_revert};
    const char *id = "";
    const char *source = "";

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id), FIELD_ID("disk", &source)) < 0 ||
        name_volume(STORAGE_DISKS, id, &order.volume, error) < 0 ||
        name_volume(STORAGE_DISKS, source, &order.source, error) < 0)
        return -EINVAL;
    return order_place(call, &order);
}

static int disk_delete(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_DISKS, (Order){run_delete}, error);
}

static int template_delete(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_TEMPLATES, (Order){run_delete}, error);
}

static int base_delete(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_BASES, (Order){run_delete}, error);
}

static int snapshot_delete(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_SNAPSHOTS, (Order){run_delete}, error);
}

static int sandbox_delete(IpcCall *call, Error *error) {
    return place_for(call, STORAGE_SANDBOXES, (Order){run_delete}, error);
}

static const IpcMethod methods[] = {
    {"status", status},
    {"storage.check", storage_check},
    {"storage.list", storage_list},
    {"storage.measure", meter_measure},
    {"template.create", template_create},
    {"template.delete", template_delete},
    {"base.create", base_create},
    {"base.delete", base_delete},
    {"snapshot.create", snapshot_create},
    {"snapshot.verify", snapshot_verify},
    {"snapshot.open", snapshot_open},
    {"snapshot.delete", snapshot_delete},
    {"sandbox.create", sandbox_create},
    {"sandbox.blank", sandbox_blank},
    {"sandbox.clear", sandbox_clear},
    {"sandbox.trim", sandbox_trim},
    {"sandbox.names", sandbox_names},
    {"sandbox.delete", sandbox_delete},
    {"disk.create", disk_create},
    {"disk.seal", disk_seal},
    {"disk.revert", disk_revert},
    {"disk.delete", disk_delete},
    {"replica.open", open_replica},
    {"replica.stage", stage_replica},
    {"replica.commit", commit_replica},
    {"mover.start", movers_start},
    {0},
};

int main(int argc, char **argv) {
    Error error;

    daemon_init(&policy_volumed, argc, argv);
    int listener = daemon_take_socket(SOCK_SEQPACKET);
    movers_fork();
    /* Otherwise the C library keeps each thread's freed buffers, a MiB or two for each. */
    mallopt(M_MMAP_THRESHOLD, BLOCKS_CHUNK / 8);
    daemon_confine(&policy_volumed, NULL);

    AUTO_FREE char *path = text_format("%s/" STORAGE_DIRECTORY, this_daemon.state_dir);
    if (store_open(path, &error) < 0)
        daemon_fail(&error);
    helpers_watch();
    daemon_ready(listener, methods);
    return daemon_run();
}
