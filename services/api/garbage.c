/* Removes templates, bases and snapshots that nothing needs. */
#include "services/api/garbage.h"

#include "services/api/database.h"
#include "services/api/machine.h"
#include "services/common/log.h"

/* Of the bases that no sandbox uses, the most recently used stay. */
#define SPARE_BASES 16

#define SUPERSEDED                                                                                 \
    "EXISTS (SELECT FROM templates n WHERE n.name = t.name AND n.version > t.version)"

#define IS_RECORDED                                                                                \
    "(EXISTS (SELECT FROM sandboxes WHERE id = g.id) OR EXISTS (SELECT FROM bases WHERE id = "     \
    "g.id) "                                                                                       \
    " OR EXISTS (SELECT FROM templates WHERE id = g.id) "                                          \
    " OR EXISTS (SELECT FROM snapshots WHERE id = g.id))"
#define IS_ABANDONED "NOT listed AND NOT EXISTS (SELECT FROM sandboxes WHERE snapshot_id = s.id)"

static LIST_HEAD(, Draft) drafts;
static bool collecting, wanted;

int draft_begin(Draft *draft, const char *kind, Error *error) {
    static Statement insert = {"INSERT INTO garbage (id, kind) VALUES ($1, $2)"};

    id_generate(draft->id);
    LIST_INSERT_HEAD(&drafts, draft, link);
    return database_run(&insert, PARAMS(draft->id, kind), NULL, error);
}

void draft_hold(Draft *draft, const char *id) {
    TEXT_COPY(draft->id, id);
    LIST_INSERT_HEAD(&drafts, draft, link);
}

static bool is_held(const char *id) {
    const Draft *draft;

    LIST_FOREACH (draft, &drafts, link)
        if (streq(draft->id, id))
            return true;
    return false;
}

void draft_end(Draft *draft) {
    if (!*draft->id)
        return;
    LIST_REMOVE(draft, link);
    *draft->id = '\0';
    garbage_collect();
}

int garbage_report(json_object *ids, const char *kind, Error *error) {
    static Statement insert = {
        "INSERT INTO garbage SELECT id, $2 FROM json_array_elements_text($1) g (id) "
        "WHERE NOT " IS_RECORDED " ON CONFLICT DO NOTHING RETURNING id"};
    AUTO_JSON json_object *rows = NULL;

    for (size_t i = json_object_array_length(ids); i-- > 0;)
        if (is_held(json_object_get_string(json_object_array_get_idx(ids, i))))
            json_object_array_del_idx(ids, i, 1);
    if (json_object_array_length(ids) == 0)
        return 0;
    int r = database_run(&insert, PARAMS(json_text(ids), kind), &rows, error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(rows); i++)
        log_about(LOG_INFO, json_string(json_object_array_get_idx(rows, i), "id"),
                  "nothing refers to this %s", kind);
    return r;
}

/* One at a time, since a snapshot is held from before it has a row. */
static int condemn_snapshots(Error *error) {
    static Statement list = {"SELECT id FROM snapshots s WHERE " IS_ABANDONED};
    static Statement condemn_one = {
        "WITH gone AS (DELETE FROM snapshots s WHERE id = $1 AND " IS_ABANDONED " RETURNING id) "
        "INSERT INTO garbage SELECT id, 'snapshot' FROM gone ON CONFLICT DO NOTHING"};
    AUTO_JSON json_object *rows = NULL;

    int r = database_run(&list, NO_PARAMS, &rows, error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(rows); i++) {
        const char *id = json_string(json_object_array_get_idx(rows, i), "id");
        r = is_held(id) ? 0 : database_run(&condemn_one, PARAMS(id), NULL, error);
    }
    return r;
}

/* A sandbox that is being created has yet to record which base it took. */
static int condemn(Error *error) {
    static Statement bases = {
        "WITH idle AS ("
        "    SELECT b.id, b.used_at, b.fingerprint <> $1 OR " SUPERSEDED " AS stale "
        "    FROM bases b JOIN templates t ON t.id = b.template_id "
        "    WHERE NOT EXISTS (SELECT FROM sandboxes s WHERE s.base_id = b.id) "
        "      AND NOT EXISTS (SELECT FROM sandboxes s "
        "                      WHERE s.template_id = t.id AND s.state = 'creating')), "
        "gone AS ("
        "    DELETE FROM bases WHERE id IN (SELECT id FROM idle WHERE stale) OR id IN ("
        "        SELECT id FROM idle WHERE NOT stale ORDER BY used_at DESC OFFSET $2) "
        "    RETURNING id) "
        "INSERT INTO garbage SELECT id, 'base' FROM gone ON CONFLICT DO NOTHING"};
    static Statement templates = {
        "WITH gone AS ("
        "    DELETE FROM templates t WHERE " SUPERSEDED
        "    AND NOT EXISTS (SELECT FROM bases WHERE template_id = t.id) "
        "    AND NOT EXISTS (SELECT FROM sandboxes WHERE template_id = t.id) RETURNING id) "
        "INSERT INTO garbage SELECT id, 'template' FROM gone ON CONFLICT DO NOTHING"};
    Engine engine;

    int r = engine_identify(&engine, error);
    if (r >= 0)
        r = database_run(&bases, PARAMS(engine.lineage, NUMBER(SPARE_BASES)), NULL, error);
    return r < 0 ? r : database_run(&templates, NO_PARAMS, NULL, error);
}

/* A base or an import is made in a sandbox of the same id. */
static int remove_storage(const char *id, const char *kind, Error *error) {
    AUTO_FREE char *method = text_format("%s.delete", kind);
    AUTO_MACHINE Machine machine;

    machine_init(&machine, id);
    int r = machine_remove(&machine, error);
    return r < 0 ? r : daemon_tell(VOLUMED, method, id, error);
}

static int remove_one(const char *id, Error *error) {
    static Statement find = {"SELECT kind, " IS_RECORDED " AS recorded FROM garbage g "
                             "WHERE id = $1 FOR SHARE"};
    static Statement forget = {"DELETE FROM garbage WHERE id = $1"};
    AUTO_JSON json_object *row = NULL;

    if (is_held(id))
        return 0;
    /* It may have been completed since it was listed. */
    int r = database_get(&find, PARAMS(id), &row, error);
    if (r < 0 || !row)
        return r;
    if (!json_object_get_boolean(json_member(row, "recorded")))
        r = remove_storage(id, json_string(row, "kind"), error);
    return r < 0 ? r : database_run(&forget, PARAMS(id), NULL, error);
}

static int sweep(Error *error) {
    static Statement list = {"SELECT id FROM garbage"};
    AUTO_JSON json_object *rows = NULL;

    int r = condemn_snapshots(error);
    if (r >= 0)
        r = condemn(error);
    if (r >= 0)
        r = database_run(&list, NO_PARAMS, &rows, error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(rows); i++)
        r = remove_one(json_string(json_object_array_get_idx(rows, i), "id"), error);
    return r;
}

static void collect(void *userdata) {
    unsigned attempts = 0;
    Error error;

    while (wanted) {
        wanted = false;
        if (sweep(&error) >= 0)
            continue;
        if (attempts == 0)
            log_warning("cannot remove unused storage yet: %s", error.message);
        wanted = true;
        task_back_off(&attempts);
    }
    collecting = false;
}

void garbage_collect(void) {
    wanted = true;
    if (!collecting)
        task_start(collect, NULL);
    collecting = true;
}
