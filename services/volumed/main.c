/* bulkhead-volumed(8). */
#include <inttypes.h>
#include <sys/socket.h>

#include "services/common/daemon.h"
#include "services/common/storage.h"
#include "services/volumed/orders.h"

static int name_volume(const char *kind, const char *id, Volume *ret, Error *error) {
    *ret = (Volume){.kind = kind};
    TEXT_COPY(ret->id, id);
    return id_check(id, error);
}

static int read_volume(IpcCall *call, const char *kind, Volume *ret, Error *error) {
    const char *id = "";

    int r = JSON_UNPACK(call->params, error, FIELD_ID("id", &id));
    return r < 0 ? r : name_volume(kind, id, ret, error);
}

static int check_room(Error *error) {
    uint64_t reserve = this_daemon.settings.storage_reserve;
    uint64_t available = 0;
    uint64_t size = 0;

    int r = store_space(&available, &size, error);
    if (r >= 0 && available < reserve)
        return ERROR_SET(error, "no_capacity",
                         "the storage has %" PRIu64
                         " MiB free, which is under storage.reserve (%" PRIu64
                         " MiB); delete sandboxes or add space",
                         available / MIB, reserve / MIB);
    return r;
}

static int status(IpcCall *call, Error *error) {
    uint64_t available = 0;
    uint64_t size = 0;

    int r = store_space(&available, &size, error);
    if (r < 0)
        return r;

    json_object *result = daemon_describe();
    json_object_object_add(result, "available_bytes", json_int((int64_t)available));
    json_object_object_add(result, "size_bytes", json_int((int64_t)size));
    ipc_reply(call, result, NULL);
    return 0;
}

static int template_create(IpcCall *call, Error *error) {
    Volume volume;

    if (read_volume(call, STORAGE_TEMPLATES, &volume, error) < 0 || check_room(error) < 0)
        return -EINVAL;
    order_place(call, ACTION_IMPORT, &volume, NULL);
    return 0;
}

/* Freezes the sandbox that has the same id. */
static int base_create(IpcCall *call, Error *error) {
    Volume volume;

    int r = read_volume(call, STORAGE_BASES, &volume, error);
    if (r < 0)
        return r;

    Volume source = volume;
    source.kind = STORAGE_SANDBOXES;
    order_place(call, ACTION_SNAPSHOT, &volume, &source);
    return 0;
}

static int sandbox_create(IpcCall *call, Error *error) {
    const char *id = "";
    const char *template = "";
    const char *base = NULL;
    int64_t disk_mib = 0;
    Volume volume;
    Volume source;

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id),
                    FIELD_STRING("template", &template, OPTIONAL, ID_LENGTH, ID_LENGTH),
                    FIELD_STRING("base", &base, OPTIONAL, ID_LENGTH, ID_LENGTH),
                    FIELD_INTEGER("disk_mib", &disk_mib, OPTIONAL, DISK_MIB_MIN, DISK_MIB_MAX)) <
            0 ||
        name_volume(STORAGE_SANDBOXES, id, &volume, error) < 0 ||
        name_volume(base ? STORAGE_BASES : STORAGE_TEMPLATES, base ? base : template, &source,
                    error) < 0 ||
        check_room(error) < 0)
        return -EINVAL;
    volume.disk_mib = disk_mib;
    order_place(call, ACTION_SNAPSHOT, &volume, &source);
    return 0;
}

static int sandbox_names(IpcCall *call, Error *error) {
    AUTO_FDS IpcFds fds = {0};
    Volume volume;

    if (read_volume(call, STORAGE_SANDBOXES, &volume, error) < 0 ||
        ipc_fds_put(&fds, "names", store_open_names(&volume, error)) < 0)
        return -EINVAL;
    ipc_reply(call, NULL, &fds);
    return 0;
}

static int delete_volume(IpcCall *call, const char *kind, Error *error) {
    Volume volume;

    int r = read_volume(call, kind, &volume, error);
    if (r >= 0)
        order_place(call, ACTION_DELETE, &volume, NULL);
    return r;
}

static int template_delete(IpcCall *call, Error *error) {
    return delete_volume(call, STORAGE_TEMPLATES, error);
}

static int base_delete(IpcCall *call, Error *error) {
    return delete_volume(call, STORAGE_BASES, error);
}

static int sandbox_delete(IpcCall *call, Error *error) {
    return delete_volume(call, STORAGE_SANDBOXES, error);
}

static const IpcMethod methods[] = {
    {"status", status},
    {"template.create", template_create},
    {"template.delete", template_delete},
    {"base.create", base_create},
    {"base.delete", base_delete},
    {"sandbox.create", sandbox_create},
    {"sandbox.names", sandbox_names},
    {"sandbox.delete", sandbox_delete},
    {0},
};

int main(int argc, char **argv) {
    Error error;

    daemon_init(&policy_volumed, argc, argv);
    int listener = daemon_take_socket(SOCK_SEQPACKET);
    daemon_confine(&policy_volumed, NULL);

    AUTO_FREE char *path = text_format("%s/" STORAGE_DIRECTORY, this_daemon.state_dir);
    if (store_open(path, &error) < 0)
        daemon_fail(&error);
    daemon_ready(listener, methods);
    return daemon_run();
}
