/* Each project's limits. */
#include "services/api/quota.h"

#include <inttypes.h>

#include "services/api/database.h"

#define UNLIMITED (-1)
#define HAS_VM "state IN ('running', 'paused', 'rebooting', 'creating')"

static LIST_HEAD(, Reservation) reservations;

/* What this host is creating has a reservation instead. */
int quota_describe(int64_t project_id, json_object **ret, Error *error) {
    static Statement read = {
        "SELECT quota_sandboxes AS sandboxes, quota_cpus AS cpus, quota_memory_mib AS memory_mib, ("
        "    SELECT json_build_object('sandboxes', count(*), "
        "        'cpus', coalesce(sum(cpus) FILTER (WHERE " HAS_VM "), 0), "
        "        'memory_mib', "
        "        coalesce(sum(memory_mib) FILTER (WHERE " HAS_VM "), 0)) "
        "    FROM sandboxes WHERE project_id = $1 AND state <> 'deleting' "
        "    AND (state <> 'creating' OR node <> this_node())"
        ") AS used FROM projects WHERE id = $1"};

    return database_get(&read, PARAMS(NUMBER(project_id)), ret, error);
}

int quota_set(int64_t project_id, json_object *limits, Error *error) {
    static Statement update = {
        "UPDATE projects SET quota_sandboxes = nullif($2::bigint, -1), "
        "quota_cpus = nullif($3::bigint, -1), quota_memory_mib = nullif($4::bigint, -1) "
        "WHERE id = $1"};
    int64_t sandboxes = UNLIMITED;
    int64_t cpus = UNLIMITED;
    int64_t memory = UNLIMITED;

    if (JSON_UNPACK(limits, error, FIELD_INTEGER("sandboxes", &sandboxes, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("cpus", &cpus, OPTIONAL, 0, INT32_MAX),
                    FIELD_INTEGER("memory_mib", &memory, OPTIONAL, 0, INT32_MAX)) < 0)
        return -EINVAL;
    return database_run(&update,
                        PARAMS(NUMBER(project_id), NUMBER(sandboxes), NUMBER(cpus), NUMBER(memory)),
                        NULL, error);
}

static int check(json_object *quota, const char *name, int64_t wanted, int64_t pending,
                 Error *error) {
    int64_t limit = json_integer(quota, name);
    int64_t used = json_integer(json_member(quota, "used"), name) + pending;

    if (!json_member(quota, name) || wanted == 0 || used + wanted <= limit)
        return 0;
    return ERROR_SET(error, "quota_exceeded",
                     "the project's quota of %s is %" PRId64 ", of which %" PRId64
                     " are in use, and this needs %" PRId64
                     " more; delete a sandbox, or have an admin raise the quota",
                     name, limit, used, wanted);
}

int quota_reserve(Reservation *reservation, Error *error) {
    static Statement limited = {"SELECT id FROM projects WHERE id = $1 AND num_nonnulls("
                                "quota_sandboxes, quota_cpus, quota_memory_mib) > 0"};
    AUTO_JSON json_object *project = NULL;
    AUTO_JSON json_object *quota = NULL;
    const Reservation *other;
    Reservation pending = {0};

    /* Summed before the rows are read: one that ends meanwhile counts twice, and never not at all.
     */
    LIST_FOREACH (other, &reservations, link)
        if (other->project_id == reservation->project_id) {
            pending.sandboxes += other->sandboxes;
            pending.cpus += other->cpus;
            pending.memory_mib += other->memory_mib;
        }
    LIST_INSERT_HEAD(&reservations, reservation, link);

    int r = database_get(&limited, PARAMS(NUMBER(reservation->project_id)), &project, error);
    if (r < 0 || !project)
        return r;
    if (quota_describe(reservation->project_id, &quota, error) < 0 ||
        check(quota, "sandboxes", reservation->sandboxes, pending.sandboxes, error) < 0 ||
        check(quota, "cpus", reservation->cpus, pending.cpus, error) < 0 ||
        check(quota, "memory_mib", reservation->memory_mib, pending.memory_mib, error) < 0)
        return -EINVAL;
    return 0;
}

void quota_release(Reservation *reservation) {
    if (reservation->link.le_prev)
        LIST_REMOVE(reservation, link);
    reservation->link.le_prev = NULL;
}
