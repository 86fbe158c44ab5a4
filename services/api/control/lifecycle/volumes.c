/* Volumes, and who has each. */
#include "services/api/control/lifecycle/volumes.h"

#include "services/api/control/common/node.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/workshop.h"

#define VOLUMES_PER_PROJECT 1000
/* For another's claim, or a sandbox that is on its way out, to let go. */
#define CLAIM_PATIENCE (120 * SEC)
#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static LIST_HEAD(, Claim) claims;

bool mount_only_reads(json_object *mount) {
    return json_flag(mount, "read_only");
}

bool mount_is_copy(json_object *mount) {
    return json_member(mount, "volume");
}

/* Mounting one for writing replays its journal. */
static int run_volume_tool(int64_t project_id, const char *id, const char *verb, Error *error) {
    AUTO_WORKSHOP Workshop workshop = {0};

    if (workshop_open(&workshop, &(SandboxOptions){project_id}, &(Drives){{id}}, error) < 0 ||
        workshop_start(&workshop, JSON_PACK({"job", json_str("volume")}, {"verb", json_str(verb)}),
                       false, error) < 0)
        return -EIO;
    return workshop_result(&workshop, NULL, error);
}

/* Claims */

/* One of the wanted that the others keep it from, or NULL. */
static json_object *find_conflict(json_object *wanted, json_object *others) {
    JSON_FOREACH(mount, wanted) {
        json_object *other = json_find(others, "id", json_string(mount, "id"));
        if (other && !(mount_only_reads(mount) && mount_only_reads(other)))
            return mount;
    }
    return NULL;
}

/* Returns whether they are free now. It does not give way. */
static int are_free(json_object *mounts, Error *error) {
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    bool free_now = true;
    const Claim *other;

    LIST_FOREACH (other, &claims, link)
        free_now &= !find_conflict(mounts, other->mounts);
    for (size_t i = 0; i < all.count; i++) {
        const Sandbox *sandbox = all.items[i];
        json_object *mount = find_conflict(mounts, sandbox->row.mounts);
        if (mount && sandbox->state != STATE_DELETING && !sandbox->row.helper)
            return ERROR_SET(error, ERR_CONFLICT,
                             "the sandbox %s%s has the volume %s until it is deleted, and a volume "
                             "has one writer or any number of readers",
                             *sandbox->row.owner ? "of " : "",
                             *sandbox->row.owner ? sandbox->row.owner : sandbox->machine.id,
                             json_string(mount, "name"));
        free_now &= !mount;
    }
    return free_now;
}

/* That is one that a host holds in place of a lost one, whose volumes it has. */
static int check_other_hosts(json_object *mounts, Error *error) {
    AUTO_FREE char *holder = NULL;

    if (in_cluster() && db_sandbox_elsewhere_with_volume(mounts, &holder, error) < 0)
        return -EIO;
    return holder ? ERROR_SET(error, ERR_CONFLICT,
                              "the sandbox %s, on another host, has the volume", holder)
                  : 0;
}

static int take(Claim *claim, json_object *mounts, Error *error) {
    int r = check_other_hosts(mounts, error);

    if (r < 0)
        return r;
    for (uint64_t deadline = loop_now() + CLAIM_PATIENCE; (r = are_free(mounts, error)) == 0;
         task_sleep(50 * MSEC))
        if (loop_now() > deadline)
            return ERROR_SET(error, ERR_UNAVAILABLE, "the volume is still busy; try again");
    if (r < 0)
        return r;
    claim->mounts = json_object_get(mounts);
    LIST_INSERT_HEAD(&claims, claim, link);
    return 0;
}

void claim_done(Claim *claim) {
    if (claim->mounts)
        LIST_REMOVE(claim, link);
    json_object_put(TAKE(claim->mounts));
}

/* A reader cannot replay what a writer has left in the journal. */
static int prepare(int64_t project_id, json_object *mount, Error *error) {
    const char *id = json_string(mount, "id");
    AUTO_ROW DiskRow row = {0};
    AUTO_TURN Turn turn = {0};

    turn_take(&turn, text_format("volume %s", id));
    if (db_volume_mark_dirty(id, !mount_only_reads(mount), &row, error) < 0)
        return -EIO;
    if (!row.json)
        return ERROR_SET(error, ERR_VOLUME_NOT_FOUND, "the volume %s has just been deleted",
                         json_string(mount, "name"));
    if (!mount_only_reads(mount) || !row.dirty)
        return 0;
    int r = run_volume_tool(project_id, id, "stat", error);
    return r < 0 ? r : db_volume_mark_clean(id, error);
}

static bool is_within(const char *path, const char *other) {
    const char *rest = after_prefix(path, other);

    return rest && (!*rest || *rest == '/');
}

static int check_path(const char *path, json_object *mounts, Error *error) {
    static const char *const reserved[] = {"/dev", "/proc", "/sys"};
    AUTO_FREE char *closed = text_format("%s/", path);

    if (*path != '/' || strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../"))
        return REFUSE(
            error, "a volume's path must be absolute and plain, such as /data, and not \"%.200s\"",
            path);
    for (size_t i = 0; i < COUNT(reserved) + json_length(mounts); i++) {
        const char *other =
            i < COUNT(reserved)
                ? reserved[i]
                : json_string(json_object_array_get_idx(mounts, i - COUNT(reserved)), "path");
        if (is_within(path, other) || is_within(other, path))
            return REFUSE(error, "a volume cannot be at %.200s, since %.200s is in use", path,
                          other);
    }
    return 0;
}

int mounts_add(json_object *mounts, const char *id, const char *name, const char *given,
               bool read_only, Error *error) {
    AUTO_FREE char *path =
        must(strndup(given, strlen(given) - (given[1] && given[strlen(given) - 1] == '/')));
    int taken = 0;

    if (check_path(path, mounts, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_length(mounts); i++)
        taken += mount_only_reads(json_object_array_get_idx(mounts, i)) == read_only;
    if (taken == DRIVES_OF_EACH_KIND)
        return REFUSE(error, "a sandbox may write %d volumes, and read as many more",
                      DRIVES_OF_EACH_KIND);
    json_object_array_add(
        mounts, JSON_PACK({"id", json_str(id)},
                          {"drive", json_int(taken + (read_only ? DRIVES_OF_EACH_KIND : 0))},
                          {"name", json_str(name)}, {"path", json_str(path)},
                          {"read_only", json_boolean(read_only)}));
    return 0;
}

static int add_wanted(int64_t project_id, json_object *wanted, json_object *mounts, Error *error) {
    AUTO_DISK Disk volume = {0};
    const char *name = "";
    const char *path = "";
    bool read_only = false;

    if (!json_object_is_type(wanted, json_type_object))
        return REFUSE(error, "each volume must be an object with \"name\" and \"path\"");
    if (JSON_UNPACK(wanted, error, FIELDS_OF_MOUNT(&name, &path, &read_only)) < 0 ||
        volume_find(project_id, name, &volume, error) < 0)
        return -EINVAL;
    if (!node_is_this(volume.row.node))
        return ERROR_SET(error, ERR_UNAVAILABLE,
                         "the volume %s is on the host %s, which is lost or lacks the others", name,
                         volume.row.node);
    if (json_find(mounts, "id", volume.hold.id))
        return REFUSE(error, "the volume %s is given twice", name);
    return mounts_add(mounts, volume.hold.id, volume.row.name, path, read_only, error);
}

int volumes_claim(int64_t project_id, json_object *wanted, Claim *claim, Error *error) {
    AUTO_JSON json_object *mounts = json_array();
    int r = 0;

    for (size_t i = 0; r >= 0 && i < json_length(wanted); i++)
        r = add_wanted(project_id, json_object_array_get_idx(wanted, i), mounts, error);
    if (r >= 0 && json_length(mounts) > 0)
        r = take(claim, mounts, error);
    for (size_t i = 0; r >= 0 && i < json_length(mounts); i++)
        r = prepare(project_id, json_object_array_get_idx(mounts, i), error);
    return r;
}

/* In a sandbox */

int volumes_mount(Sandbox *sandbox, Error *error) {
    AUTO_JSON json_object *mounts = json_object_get(sandbox->row.mounts);
    int r = 0;

    for (size_t i = 0; r >= 0 && i < json_length(mounts); i++) {
        json_object *params = json_empty();
        JSON_COPY(params, json_object_array_get_idx(mounts, i), "name", "path", "drive");
        r = guest_ask(&sandbox->machine, "mount", params, AGENT_PATIENCE, NULL, error);
    }
    return r;
}

bool sandbox_writes_volumes(const Sandbox *sandbox) {
    json_object *mounts = sandbox->row.mounts;

    return find_conflict(mounts, mounts) != NULL;
}

bool sandbox_writes_shared_volumes(const Sandbox *sandbox) {
    json_object *mounts = sandbox->row.mounts;

    JSON_FOREACH(mount, mounts) {
        if (!mount_only_reads(mount) && !mount_is_copy(mount))
            return true;
    }
    return false;
}

/* The volumes themselves */

int volume_find(int64_t project_id, const char *name, Disk *ret, Error *error) {
    int r = name_check("volume", name, error) < 0
                ? 0
                : disk_find(project_id, "volume", name, ret, error);

    return r == 0
               ? ERROR_SET(error, ERR_VOLUME_NOT_FOUND, "the project has no volume \"%.80s\"", name)
               : MIN_OF(r, 0);
}

int volume_create(int64_t project_id, const char *name, int64_t mib, Disk *ret, Error *error) {
    int64_t size = mib ? mib : default_size().disk_mib;
    AUTO_ROW DiskRows all = {0};

    if (name_check("volume", name, error) < 0 || db_volumes_list(project_id, &all, error) < 0)
        return -EINVAL;
    if (all.count >= VOLUMES_PER_PROJECT)
        return ERROR_SET(error, ERR_QUOTA_EXCEEDED, "a project may have %d volumes",
                         VOLUMES_PER_PROJECT);
    if (disk_begin(ret, project_id, NULL, size, NULL, error) < 0 ||
        run_volume_tool(project_id, ret->hold.id, "format", error) < 0)
        return -EIO;
    return disk_finish(
        ret,
        &(DiskRow){
            .project_id = project_id, .kind = "volume", .name = name, .bytes = size * (int64_t)MIB},
        error);
}

int volume_claim_alone(const Disk *volume, Claim *claim, Error *error) {
    AUTO_JSON json_object *mounts =
        json_array_of(JSON_PACK(FROM(&volume->row, id), FROM(&volume->row, name)));

    return take(claim, mounts, error);
}

int volume_delete(int64_t project_id, const char *name, Error *error) {
    AUTO_DISK Disk volume = {0};
    AUTO_CLAIM Claim claim = {0};

    if (volume_find(project_id, name, &volume, error) < 0)
        return -ENOENT;
    int r = volume_claim_alone(&volume, &claim, error);
    return r < 0 ? r : db_disk_discard(volume.hold.id, error);
}

json_object *volume_describe(const DiskRow *volume) {
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    json_object *holders = json_array();

    for (size_t i = 0; i < all.count; i++) {
        const SandboxRow *row = &all.items[i]->row;
        if (json_find(row->mounts, "id", volume->id) && !row->helper)
            json_object_array_add(holders, json_str(all.items[i]->machine.id));
    }
    return JSON_PACK(FROM(volume, id), FROM(volume, name), FROM(volume, created_at),
                     FROM(volume, narrowed), {"size_mib", json_int(volume->bytes / (int64_t)MIB)},
                     {"sandboxes", holders});
}
