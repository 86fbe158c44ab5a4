/* /api/v1/sandboxes */
#include "services/api/database.h"
#include "services/api/environment.h"
#include "services/api/lifecycle.h"
#include "services/api/routes.h"
#include "services/common/daemon.h"
#include "services/common/quantity.h"

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000
/* Sandboxes with large environments make a page shorter. */
#define PAGE_BYTES (4 * MIB)

int route_sandbox_create(Request *request, Error *error) {
    SandboxOptions options = {
        .project_id = request->caller.project_id,
        .template = "base",
        .cpus = (int64_t)this_daemon.settings.sandbox_cpus,
        .memory_mib = (int64_t)(this_daemon.settings.sandbox_memory / MIB),
    };
    AUTO_JSON json_object *body = NULL;
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error,
                    FIELD_STRING("template", &options.template, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_INTEGER("cpus", &options.cpus, OPTIONAL, 1, CPUS_MAX),
                    FIELD_INTEGER("memory_mib", &options.memory_mib, OPTIONAL, MEMORY_MIB_MIN,
                                  MEMORY_MIB_MAX),
                    FIELD_ENV(&options.env)) < 0 ||
        environment_check(options.env, error) < 0 || sandbox_create(&options, &sandbox, error) < 0)
        return -EINVAL;

    if (request_abandoned(request)) {
        sandbox_discard(sandbox);
        return ERROR_SET(error, "bad_request", "the client left before the sandbox was ready");
    }
    respond_json(request, 201, sandbox_describe(sandbox->record));
    return 0;
}

/* A cursor is the last sandbox's time of creation in microseconds, a dash, and its id. */
static int parse_cursor(const char *cursor, int64_t *ret_time, const char **ret_id, Error *error) {
    size_t digits = strspn(cursor, "0123456789");

    if (digits == 0 || digits > 16 || cursor[digits] != '-' || !id_is_valid(cursor + digits + 1))
        return ERROR_SET(error, "invalid_argument",
                         "\"cursor\" must be the \"next_cursor\" of an earlier page");
    *ret_time = strtoll(cursor, NULL, 10);
    *ret_id = cursor + digits + 1;
    return 0;
}

int route_sandbox_list(Request *request, Error *error) {
    static Statement page = {
        "SELECT * FROM ("
        "    SELECT *, (extract(epoch FROM created_at) * 1000000)::bigint || '-' || id AS cursor, "
        "           lead(true, 1, false) OVER oldest_first AS more, "
        "           sum(length(env::text)) OVER oldest_first - length(env::text) AS bytes_before "
        "    FROM sandboxes WHERE project_id = $1 AND (created_at, id) > "
        "        (timestamptz 'epoch' + $2::bigint * interval '1 microsecond', $3) "
        "    WINDOW oldest_first AS (ORDER BY created_at, id) ORDER BY created_at, id LIMIT $4) "
        "page "
        "WHERE bytes_before < $5 ORDER BY created_at, id"};
    AUTO_JSON json_object *query = NULL;
    AUTO_JSON json_object *rows = NULL;
    const char *limit_text = NULL;
    const char *cursor = NULL;
    const char *after_id = "";
    int64_t after_time = 0;
    uint64_t limit = PAGE_DEFAULT;

    if (request_query(request, &query, error) < 0 ||
        JSON_UNPACK(query, error, FIELD_STRING("limit", &limit_text, OPTIONAL, 1, 20),
                    FIELD_STRING("cursor", &cursor, OPTIONAL, 1, 64)) < 0 ||
        (cursor && parse_cursor(cursor, &after_time, &after_id, error) < 0))
        return -EINVAL;
    if (limit_text && (parse_count(limit_text, &limit, error) < 0 || limit < 1 || limit > PAGE_MAX))
        return ERROR_SET(error, "invalid_argument", "\"limit\" must be from 1 to %d", PAGE_MAX);

    int r = database_run(&page,
                         PARAMS(NUMBER(request->caller.project_id), NUMBER(after_time), after_id,
                                NUMBER((int64_t)limit), NUMBER(PAGE_BYTES)),
                         &rows, error);
    if (r < 0)
        return r;

    json_object *sandboxes = json_array();
    json_object *row = NULL;
    for (size_t i = 0; i < json_object_array_length(rows); i++) {
        row = json_object_array_get_idx(rows, i);
        json_object_array_add(sandboxes, sandbox_describe(row));
    }
    bool more = json_object_get_boolean(json_member(row, "more"));
    respond_json(request, 200,
                 JSON_PACK({"sandboxes", sandboxes},
                           {"next_cursor", json_str(more ? json_string(row, "cursor") : NULL)}));
    return 0;
}

int route_sandbox_get(Request *request, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    int r = sandbox_find(request->caller.project_id, request->ids[0], &sandbox, error);
    if (r >= 0)
        respond_json(request, 200, sandbox_describe(sandbox->record));
    return r;
}

int route_sandbox_delete(Request *request, Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    int r = sandbox_find(request->caller.project_id, request->ids[0], &sandbox, error);
    if (r >= 0)
        r = sandbox_delete(sandbox, error);
    if (r >= 0)
        respond(request, 204, NULL, NULL, 0);
    return r;
}
