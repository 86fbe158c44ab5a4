/* The rows of snapshots. */
#include "services/api/control/lifecycle/snapshots.h"

#include <inttypes.h>

#include "services/api/control/common/node.h"
#include "services/api/control/sandbox/events.h"
#include "services/api/control/sandbox/listing.h"
#include "services/api/control/space/space.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

void snapshot_done(Snapshot *snapshot) {
    row_done(&snapshot->row);
    gc_release(&snapshot->hold);
}

const char *snapshot_title(const Snapshot *snapshot) {
    return *snapshot->row.name ? snapshot->row.name : snapshot->row.id;
}

bool snapshot_has_memory(const Snapshot *snapshot) {
    return !*snapshot->row.without_memory;
}

/* Holds the snapshot whose row has just been looked up. */
static int hold(Snapshot *snapshot, const char *title, Error *error) {
    if (!snapshot->row.json)
        return ERROR_SET(error, ERR_SNAPSHOT_NOT_FOUND,
                         "there is no snapshot \"%.64s\" in this project; `bulkhead snapshot ls` "
                         "lists them",
                         title);
    gc_hold(&snapshot->hold, snapshot->row.id);
    return 0;
}

int snapshot_find(int64_t project_id, const char *user, const char *title, Snapshot *ret,
                  Error *error) {
    title = text_is_utf8(title, strlen(title)) ? title : "?";
    if (snapshots_expire(error) < 0 ||
        db_snapshot_find(project_id, title, user, &ret->row, error) < 0)
        return -EIO;
    return hold(ret, title, error);
}

int snapshot_behind(const Sandbox *sandbox, Snapshot *ret, Error *error) {
    char id[ID_SIZE];

    TEXT_COPY(id, sandbox->row.snapshot_id);
    bool has_its_volumes = sandbox->row.owes_volumes;
    int r = db_snapshot_get(id, &ret->row, error) < 0 ? -EIO : hold(ret, id, error);
    if (r >= 0 && ret->row.mounts && !has_its_volumes)
        ROW_SET(&ret->row, without_memory, "the sandbox was rolled back without its volumes");
    return r;
}

int snapshots_list(int64_t project_id, const char *viewer, const char *sandbox, const char *cursor,
                   const char *size, json_object **ret, Error *error) {
    AUTO_ROW SnapshotRows rows = {0};
    const char *id = "";
    int64_t time = 0;
    int64_t limit = 0;

    if ((cursor && listing_parse_cursor(cursor, &time, &id, error) < 0) ||
        listing_parse_limit(size, &limit, error) < 0 || snapshots_expire(error) < 0 ||
        db_snapshots_page(project_id, (PageSpan){time, id, limit + 1}, sandbox, viewer, &rows,
                          error) < 0)
        return -EINVAL;

    json_object *snapshots = json_array();
    size_t count = MIN_OF(rows.count, (size_t)limit);
    for (size_t i = 0; i < count; i++)
        json_object_array_add(snapshots, snapshot_describe(&rows.items[i]));
    const char *next = count < rows.count ? rows.items[count - 1].cursor : NULL;
    *ret = JSON_PACK({"snapshots", snapshots}, {"next_cursor", json_str(next)});
    return 0;
}

static int announce_unlisted(const IdRows *rows) {
    for (size_t i = 0; i < rows->count; i++) {
        events_announce(rows->items[i].project_id);
        garbage_collect();
    }
    return 0;
}

int snapshot_unlist(const Snapshot *snapshot, Error *error) {
    AUTO_FREE char *holder = NULL;
    AUTO_ROW IdRows rows = {0};

    if (db_snapshot_quarantine_holder(snapshot->row.sandbox_id, snapshot->hold.id, &holder, error) <
        0)
        return -EIO;
    if (holder)
        return ERROR_SET(error, ERR_CONFLICT, IN_QUARANTINE, holder);
    return db_snapshot_unlist(snapshot->hold.id, &rows, error) < 0 ? -EIO
                                                                   : announce_unlisted(&rows);
}

int snapshots_expire(Error *error) {
    AUTO_ROW IdRows rows = {0};

    return db_snapshots_unlist_expired(&rows, error) < 0 ? -EIO : announce_unlisted(&rows);
}

int snapshot_rename(Snapshot *snapshot, const char *name, Error *error) {
    AUTO_TURN Turn turn = {0};
    AUTO_ROW IdRows rows = {0};
    int64_t project = snapshot->row.project_id;

    turn_take(&turn, text_format("snapshot %" PRId64 " %s", project, name));
    if (db_snapshot_unlist_named(project, name, snapshot->row.owner, &rows, error) < 0 ||
        announce_unlisted(&rows) < 0 || db_snapshot_rename(snapshot->hold.id, name, error) < 0)
        return -EIO;
    ROW_SET(&snapshot->row, name, name);
    return 0;
}

static int name_is_taken(const char *name, Error *error) {
    return ERROR_SET(
        error, ERR_ALREADY_EXISTS,
        "the project has a snapshot \"%s\" already; delete that, or choose another name", name);
}

static int check_listing(int64_t project_id, const ListedOptions *listed, Error *error) {
    uint64_t most = this_daemon.settings.limits_snapshots;
    AUTO_ROW SnapshotCountRow row = {0};

    if ((listed->name && name_check("snapshot", listed->name, error) < 0) ||
        snapshots_expire(error) < 0 ||
        db_snapshots_count(project_id, listed->name, listed->owner, &row, error) < 0)
        return -EINVAL;
    if (row.taken)
        return name_is_taken(listed->name, error);
    if ((uint64_t)row.count >= most && !listed->exempt)
        return ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                         "the project has as many snapshots as limits.snapshots allows (%" PRIu64
                         "); delete one, or raise the limit",
                         most);
    return 0;
}

int snapshot_begin(int64_t project_id, const ListedOptions *listed, Snapshot *ret, Error *error) {
    char expiry[TIME_TEXT_SIZE];

    if ((listed && check_listing(project_id, listed, error) < 0) ||
        gc_hold_new(&ret->hold, "snapshot", error) < 0)
        return -EINVAL;
    ret->row.json = json_empty();
    ROW_UPDATE(SnapshotRow, &ret->row, SET_IN(SnapshotRow, id, ret->hold.id),
               SET_IN(SnapshotRow, project_id, project_id),
               SET_IN(SnapshotRow, listed, listed != NULL),
               SET_IN(SnapshotRow, name, listed ? listed->name : NULL),
               SET_IN(SnapshotRow, owner, listed ? listed->owner : NULL),
               SET_IN(SnapshotRow, made_by, listed ? listed->made_by : NULL),
               SET_IN(SnapshotRow, expires_at,
                      listed && listed->expiry ? time_format(listed->expiry, expiry) : NULL));
    return 0;
}

int snapshot_finish(Snapshot *snapshot, const Origin *origin, Error *error) {
    const char *id = snapshot->hold.id;
    AUTO_ANSWER Answer answer = {0};
    SnapshotRow row = {0};

    if (daemon_call(VOLUMED, "snapshot.create",
                    JSON_PACK({"id", json_str(id)}, {origin->kind, json_str(origin->id)},
                              {"mapped", json_str(origin->mapped)}),
                    NULL, &answer, error) < 0)
        return -EIO;
    stored_assign(id, snapshot->row.project_id);
    /* An import was put together in a sandbox of the same id. */
    if (streq(origin->id, id) && daemon_tell(VOLUMED, "sandbox.delete", id, error) < 0)
        return -EIO;

    ROW_SET(&snapshot->row, seal, json_string(answer.result, "seal"));
    if (db_snapshot_insert(snapshot->row.json, &row, error) < 0)
        return -EIO;
    if (!row.json)
        return name_is_taken(snapshot_title(snapshot), error);
    row_done(&snapshot->row);
    snapshot->row = row;
    log_about(LOG_INFO, origin->id, "stored as the snapshot %s", id);
    events_announce(row.project_id);
    return 0;
}

int snapshot_ship(const Snapshot *snapshot, Error *error) {
    json_object *mounts = snapshot->row.mounts;
    int64_t project_id = snapshot->row.project_id;

    for (size_t i = 0; i < json_length(mounts); i++)
        if (object_ship(STORAGE_DISKS, json_string(json_object_array_get_idx(mounts, i), "id"),
                        project_id, error) < 0)
            return -EIO;
    return object_ship(STORAGE_SNAPSHOTS, snapshot->hold.id, project_id, error);
}

int snapshot_publish(const Snapshot *snapshot, Error *error) {
    int r = snapshot_ship(snapshot, error);

    if (r < 0)
        snapshot_unlist(snapshot, &(Error){0});
    return r;
}

json_object *snapshot_describe(const SnapshotRow *row) {
    return JSON_PACK(FROM(row, id), FROM(row, name), FROM(row, template), FROM(row, cpus),
                     FROM(row, memory_mib), FROM(row, disk_mib), FROM(row, engine),
                     FROM(row, engine_version), FROM(row, cpu), FROM(row, host_kernel),
                     FROM(row, created_at), FROM(row, expires_at), FROM(row, owner),
                     FROM(row, shared_with), FROM(row, narrowed),
                     {"memory", json_boolean(!*row->without_memory)},
                     {"volumes", row->mounts ? mounts_describe(row->mounts) : NULL},
                     {"sandbox", json_str(*row->sandbox_id ? row->sandbox_id : NULL)},
                     {"reason", json_str(*row->without_memory ? row->without_memory : NULL)});
}
