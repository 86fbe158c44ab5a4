/* Each project's quota, and each organisation's limits. */
#include "services/api/control/space/quota.h"

#include <inttypes.h>

#include "services/api/control/space/space.h"
#include "services/api/store/projects.h"
#include "services/common/id.h"

static LIST_HEAD(, Reservation) reservations;

/* Showing and setting */

int quota_describe(bool of_organisation, int64_t project_id, json_object **ret, Error *error) {
    AUTO_ROW QuotaRow quota = {0};
    Account *account = NULL;

    /* While volumed is down, the last figure will do. */
    if (account_provide(project_id, &account, error) >= 0 && space_refresh(error) < 0)
        accounts_tally();
    if (!account || db_quota_get(of_organisation, project_id, "[]", &quota, error) < 0)
        return -EIO;
    if (!quota.json)
        return ERROR_SET(error, ERR_NOT_FOUND, "the project has gone");
    const StorageUse *use = of_organisation ? account->organisation : &account->own;
    *ret = json_object_get(quota.json);
    json_object_object_add(quota.used, "storage_mib",
                           json_int((use->charged + (int64_t)MIB - 1) / (int64_t)MIB));
    return 0;
}

int quota_set(bool of_organisation, int64_t project_id, json_object *limits, Error *error) {
    int64_t unused = 0;

    if (JSON_UNPACK(limits, error, FIELD_INTEGER("sandboxes", &unused, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("cpus", &unused, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("memory_mib", &unused, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("storage_mib", &unused, OPTIONAL, 0, INT32_MAX)) < 0 ||
        db_quota_set(of_organisation, project_id, limits, error) < 0)
        return -EINVAL;
    return accounts_load(error);
}

int quota_describe_user(int64_t project_id, const char *user, json_object **ret, Error *error) {
    QuotaRow quota = {0};

    int r = db_user_quota_get(project_id, "[]", user, &quota, error);
    *ret = quota.json;
    return r;
}

int quota_set_user(int64_t project_id, const char *user, json_object *limits, Error *error) {
    int64_t unused = 0;

    if (JSON_UNPACK(limits, error, FIELD_INTEGER("sandboxes", &unused, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("cpus", &unused, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("memory_mib", &unused, OPTIONAL, 0, INT32_MAX)) < 0)
        return -EINVAL;
    return db_user_quota_set(project_id, limits, user, error);
}

int quota_limit_organisation(json_object *params, json_object **ret, Error *error) {
    int64_t project_id = 0;
    json_object *limits = NULL;
    const char *name = "";

    if (JSON_UNPACK(params, error, FIELD_STRING("organisation", &name, REQUIRED, 1, 256),
                    FIELD_OBJECT("limits", &limits, OPTIONAL, 0, 4)) < 0 ||
        name_check("organisation", name, error) < 0 ||
        db_organisation_any_project(name, &project_id, error) < 0)
        return -EINVAL;
    if (!project_id)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "no project is in an organisation \"%s\"; `bulkhead key create "
                         "--organisation` makes both",
                         name);
    if (limits && quota_set(true, project_id, limits, error) < 0)
        return -EINVAL;
    return quota_describe(true, project_id, ret, error);
}

/* Reserving */

static json_object *describe_reservation(const Reservation *reservation) {
    return JSON_PACK(
        {"project_id", json_int(reservation->project_id)}, {"owner", json_str(reservation->owner)},
        {"sandboxes", json_int(reservation->sandboxes)}, {"cpus", json_int(reservation->cpus)},
        {"memory_mib", json_int(reservation->memory_mib)});
}

typedef enum Level {
    OF_USER,
    OF_PROJECT,
    OF_ORGANISATION
} Level;

static int check(Level level, const Reservation *reservation, json_object *pending, Error *error) {
    static const char *const names[] = {"sandboxes", "cpus", "memory_mib"};
    static const char *const titles[] = {"user's quota", "project's quota", "organisation's limit"};
    bool of_organisation = level == OF_ORGANISATION;
    const int64_t wanted[] = {reservation->sandboxes, reservation->cpus, reservation->memory_mib};
    AUTO_ROW QuotaRow quota = {0};

    if ((level == OF_USER ? db_user_quota_get(reservation->project_id, json_text(pending),
                                              reservation->owner, &quota, error)
                          : db_quota_get(of_organisation, reservation->project_id,
                                         json_text(pending), &quota, error)) < 0)
        return -EIO;
    const int64_t limits[] = {quota.sandboxes, quota.cpus, quota.memory_mib};
    for (size_t i = 0; i < COUNT(names); i++) {
        int64_t used = json_integer(quota.used, names[i]);

        if (limits[i] >= 0 && wanted[i] > 0 && used + wanted[i] > limits[i])
            return ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                             "the %s of %s is %" PRId64 ", of which %" PRId64
                             " are in use, and this needs %" PRId64
                             " more%s; delete a sandbox, or have %s",
                             titles[level], names[i], limits[i], used, wanted[i],
                             wanted[i] > limits[i] ? "" : ", so " FULL_FOR_NOW,
                             of_organisation ? "root raise the limit" : "an admin raise the quota");
    }
    return 0;
}

int quota_reserve(Reservation *reservation, Error *error) {
    AUTO_JSON json_object *pending = json_array();
    AUTO_ROW LimitCountRow counts = {0};
    const Reservation *other;

    /* Listed before the rows are read: one that ends meanwhile counts twice, and never not at all.
     */
    LIST_FOREACH (other, &reservations, link)
        json_object_array_add(pending, describe_reservation(other));
    LIST_INSERT_HEAD(&reservations, reservation, link);

    if (db_quota_count_limits(reservation->project_id, &counts, error) < 0 ||
        (*reservation->owner && check(OF_USER, reservation, pending, error) < 0) ||
        (counts.quotas && check(OF_PROJECT, reservation, pending, error) < 0) ||
        (counts.limits && check(OF_ORGANISATION, reservation, pending, error) < 0))
        return -EINVAL;
    return 0;
}

void quota_release(Reservation *reservation) {
    if (reservation->link.le_prev)
        LIST_REMOVE(reservation, link);
    reservation->link.le_prev = NULL;
}
