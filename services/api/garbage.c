/* Removes templates and bases that nothing needs. */
#include "services/api/garbage.h"

#include "services/api/database.h"
#include "services/api/machine.h"
#include "services/common/log.h"

/* Of the bases that no sandbox uses, the most recently used stay. */
#define SPARE_BASES 16

#define SUPERSEDED                                                                                 \
    "EXISTS (SELECT FROM templates n WHERE n.name = t.name AND n.version > t.version)"

static LIST_HEAD(, Draft) drafts;
static bool collecting, wanted;

int draft_begin(Draft *draft, const char *kind, Error *error) {
    static Statement insert = {"INSERT INTO garbage (id, kind) VALUES ($1, $2)"};

    id_generate(draft->id);
    LIST_INSERT_HEAD(&drafts, draft, link);
    return database_run(&insert, PARAMS(draft->id, kind), NULL, error);
}

void draft_end(Draft *draft) {
    if (!*draft->id)
        return;
    LIST_REMOVE(draft, link);
    garbage_collect();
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
        "INSERT INTO garbage SELECT id, 'base' FROM gone"};
    static Statement templates = {
        "WITH gone AS ("
        "    DELETE FROM templates t WHERE " SUPERSEDED
        "    AND NOT EXISTS (SELECT FROM bases WHERE template_id = t.id) "
        "    AND NOT EXISTS (SELECT FROM sandboxes WHERE template_id = t.id) RETURNING id) "
        "INSERT INTO garbage SELECT id, 'template' FROM gone"};
    Engine engine;

    int r = engine_identify(&engine, error);
    if (r >= 0)
        r = database_run(&bases, PARAMS(engine.lineage, NUMBER(SPARE_BASES)), NULL, error);
    return r < 0 ? r : database_run(&templates, NO_PARAMS, NULL, error);
}

static int remove_one(const char *id, Error *error) {
    static Statement find = {"SELECT kind FROM garbage WHERE id = $1"};
    static Statement forget = {"DELETE FROM garbage WHERE id = $1"};
    AUTO_JSON json_object *row = NULL;
    const Draft *draft;
    Machine machine;

    LIST_FOREACH (draft, &drafts, link)
        if (streq(draft->id, id))
            return 0;
    /* It may have been completed since it was listed. */
    int r = database_get(&find, PARAMS(id), &row, error);
    if (r < 0 || !row)
        return r;

    /* A base is made with a machine of the same id. */
    bool is_base = streq(json_string(row, "kind"), "base");
    machine_init(&machine, id);
    if (is_base)
        r = machine_remove(&machine, error);
    if (r >= 0)
        r = daemon_tell(VOLUMED, is_base ? "base.delete" : "template.delete", id, error);
    return r < 0 ? r : database_run(&forget, PARAMS(id), NULL, error);
}

static int sweep(Error *error) {
    static Statement list = {"SELECT id FROM garbage"};
    AUTO_JSON json_object *rows = NULL;

    int r = condemn(error);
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
