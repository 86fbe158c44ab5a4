/* Forks, snapshots and commands that may be repeated. */
#include "services/api/control/requests/repeats.h"

#include <inttypes.h>

#include "services/api/control/common/node.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/idempotency.h"
#include "services/api/control/requests/privacy.h"
#include "services/common/digest.h"
#include "services/common/quantity.h"

int repeat_begin(Repeat *repeat, const char *body, Error *error) {
    const Request *request = repeat->request;
    AUTO_FREE char *key = request_idempotency_key(request);
    const char *sandbox = request->ids[0];
    int64_t project_id = request->caller.project.id;
    char digest[DIGEST_TEXT_SIZE];

    if (!key || !id_is_valid(sandbox))
        return 0;
    AUTO_FREE char *whole = text_format("%s %s\n%s", request->method->name, sandbox, body);
    digest_text(whole, digest);

    turn_take(&repeat->turn, text_format("repeat %" PRId64 " %s", project_id, key));
    if (db_repeat_insert(project_id, key, digest, sandbox, &repeat->row, error) < 0 ||
        (!repeat->row.json && db_repeat_find(project_id, key, &repeat->row, error) < 0))
        return -EIO;
    if (repeat->row.json && !streq(repeat->row.request_sha256, digest))
        return ERROR_SET(error, ERR_CONFLICT,
                         "this " IDEMPOTENCY_KEY " has been used for a different request");
    return 0;
}

void repeat_done(Repeat *repeat) {
    row_done(&repeat->row);
    turn_end(&repeat->turn);
}

const char *repeat_mark(const Repeat *repeat) {
    return repeat->row.json ? repeat->row.mark : NULL;
}

static void note_repeated(const Repeat *repeat) {
    action_note(repeat->request, "repeated", json_boolean(true));
}

/* Forks and snapshots */

int repeat_find_forks(const Repeat *repeat, SandboxRows *ret_rows, Error *error) {
    AUTO_ROW SandboxRows rows = {0};

    if (!repeat->row.json)
        return false;
    if (db_sandboxes_made_by(repeat_mark(repeat), &rows, error) < 0)
        return -EIO;
    if (rows.count == 0)
        return false;
    for (size_t i = 0; i < rows.count; i++)
        if (request_check_repeat(repeat->request, OWNERSHIP(&rows.items[i]), error) < 0)
            return -EPERM;
    note_repeated(repeat);
    *ret_rows = ROW_REF(rows);
    return true;
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(json_string(*(json_object *const *)a, "id"),
                  json_string(*(json_object *const *)b, "id"));
}

int repeat_fork(const Repeat *repeat, Sandbox *parent, size_t count, json_object *columns,
                SandboxRows *ret_rows, Error *error) {
    AUTO_SANDBOXES Sandboxes forks = {0};

    CHANGE(columns, SET(made_by, repeat_mark(repeat)),
           SET(owner, request_new_owner(repeat->request)));
    if (sandbox_fork(parent, count, columns, &forks, error) < 0)
        return -EINVAL;
    if (!repeat->row.json && stream_abandoned(&repeat->request->stream)) {
        action_abandon(repeat->request, parent);
        for (size_t i = 0; i < forks.count; i++)
            sandbox_discard(forks.items[i]);
        return ERROR_SET(error, ERR_BAD_REQUEST, "the client left before the forks were ready");
    }

    json_object *rows = json_array();
    for (size_t i = 0; i < forks.count; i++) {
        json_object *copy = json_empty();
        json_merge(copy, forks.items[i]->row.json);
        json_object_array_add(rows, copy);
    }
    json_object_array_sort(rows, compare_ids);
    ret_rows->json = rows;
    return SandboxRows_fill(ret_rows, 0);
}

int repeat_find_snapshot(const Repeat *repeat, Snapshot *ret, Error *error) {
    AUTO_FREE char *id = NULL;

    if (repeat->row.json && db_snapshot_made_by(repeat_mark(repeat), &id, error) < 0)
        return -EIO;
    if (!id)
        return false;
    /* The first request may have been cut short before the object store had it. */
    if (snapshot_find(repeat->request->caller.project.id, "", id, ret, error) < 0 ||
        request_check_repeat(repeat->request, OWNERSHIP(&ret->row), error) < 0 ||
        (node_is_this(ret->row.node) && snapshot_publish(ret, error) < 0))
        return -EIO;
    note_repeated(repeat);
    return true;
}

/* Commands. The guest and the database cannot commit together, so the row is marked first: a
 * command may then be in doubt, but never runs twice. */

int repeat_prepare_command(Repeat *repeat, json_object *earlier, Error *error) {
    const RepeatRow *row = &repeat->row;

    if (!row->json)
        return 0;
    if (row->pid < 0) {
        int r = db_repeat_set_command(row->mark, "0", 0, error);
        if (r < 0)
            repeat_finish_command(repeat, 0, 0, &(Error){0});
        return r;
    }
    note_repeated(repeat);
    turn_end(&repeat->turn);
    if (row->pid == 0)
        return ERROR_SET(error, ERR_CONFLICT,
                         "the first request with this " IDEMPOTENCY_KEY " was cut short, and its "
                         "command may have started; list the sandbox's commands, or use a new key");
    CHANGE(earlier, FROM(row, pid), FROM(row, started));
    return 0;
}

int repeat_finish_command(Repeat *repeat, int64_t pid, int64_t started, Error *error) {
    int r = repeat->row.json && (started || !pid)
                ? db_repeat_set_command(repeat->row.mark, pid ? NUMBER(pid) : NULL, started, error)
                : 0;

    /* Others with the same key need not wait for the command to end. */
    turn_end(&repeat->turn);
    return r;
}
