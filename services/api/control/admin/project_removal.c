/* Removes a project. */
#include "services/api/control/admin/project_removal.h"

#include "services/api/control/audit/trail.h"
#include "services/api/control/cluster/nodes.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/cluster/vault.h"
#include "services/api/control/common/chore.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/lifecycle/pools.h"
#include "services/api/control/lifecycle/quarantine.h"
#include "services/api/control/native/sink_delivery.h"
#include "services/api/control/people/owned_secrets.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/templates/builds.h"

#define INTERVAL (30 * SEC)
#define RETRY_INTERVAL (500 * MSEC)
#define PATIENCE (600 * SEC)
#define DELETES_AT_ONCE 8

/* One host's passes do not overlap. */
static Lock clearing;

/* Yields one page of them. */
static int list_secrets(const Project *project, Answer *ret, Error *error) {
    if (in_cluster() && vault_exchange(error) < 0)
        return -EIO;
    return daemon_call(CREDD, "secret.list", project_secret(project, NULL, NULL), NULL, ret, error);
}

static int end_keys(int64_t project_id, Error *error) {
    int r = keys_revoke_all(project_id, error);

    revocation_enforce();
    return r;
}

/* Marking */

/* The keys that its own have made for other projects would end too, so they count. */
static int refuse_unless_empty(const Project *project, Error *error) {
    AUTO_JSON json_object *counts = NULL;
    AUTO_JSON json_object *owned = NULL;
    AUTO_ANSWER Answer secrets = {0};
    AUTO_BUFFER Buffer found = {0};

    if (list_secrets(project, &secrets, error) < 0 ||
        owned_secrets_list(project->organisation, project->name, NULL, &owned, error) < 0 ||
        db_project_count_contents(project->id, &counts, error) < 0)
        return -EIO;
    json_object_object_foreach (counts, kind, count)
        if (json_object_get_int64(count) > 0)
            buffer_printf(&found, ", %s (%s)", kind, json_text(count));
    if (json_length(json_member(secrets.result, "secrets")) + json_length(owned) > 0)
        buffer_add(&found, ", secrets");
    if (found.size == 0)
        return 0;
    return ERROR_SET(error, ERR_CONFLICT,
                     "the project \"%s\" still has %s; --force removes all of that too",
                     project->name, buffer_text(&found) + strlen(", "));
}

int project_remove(const Project *project, bool forced, Error *error) {
    AUTO_FREE char *quarantined = NULL;

    if (project_is_roots(project))
        return ERROR_SET(error, ERR_CONFLICT, "root's own project cannot be removed");
    if (trail_check(error) < 0 || (!forced && refuse_unless_empty(project, error) < 0))
        return -EINVAL;
    /* Should api be killed after the next statement, this is the removal's only record. */
    trail_write(JSON_PACK({"action", json_str("project.remove")}, {"result", json_str("begun")},
                          {"key", json_str("root")}, {"project_id", json_int(project->id)}));
    if (db_project_mark_removed(project->id, &quarantined, error) < 0)
        return -EIO;
    if (quarantined)
        return ERROR_SET(error, ERR_CONFLICT, IN_QUARANTINE, quarantined);
    /* Its streams do not wait for another project to be cleared. A failure is repeated there. */
    end_keys(project->id, &(Error){0});
    return 0;
}

/* Clearing */

static int delete_secrets(const Project *project, Error *error) {
    for (;;) {
        AUTO_ANSWER Answer page = {0};

        if (list_secrets(project, &page, error) < 0)
            return -EIO;
        json_object *secrets = json_member(page.result, "secrets");
        if (json_length(secrets) == 0)
            return owned_secrets_revoke(project->organisation, project->name, NULL, error);
        for (size_t i = 0; i < json_length(secrets); i++) {
            const char *name = json_string(json_object_array_get_idx(secrets, i), "name");
            if (vault_change("secret.delete", project_secret(project, name, NULL), NULL, error) < 0)
                return -EIO;
        }
    }
}

static int cancel_builds(int64_t project_id, Error *error) {
    AUTO_ROW IdRows rows = {0};

    int r = db_builds_unfinished(project_id, &rows, error);
    for (size_t i = 0; r >= 0 && i < rows.count; i++)
        r = build_cancel(rows.items[i].id, error);
    return r;
}

typedef struct Deletion {
    Sandboxes all;
    int64_t project_id;
    int result;
    Error *error;
} Deletion;

/* A quarantine that began while the project was being marked does not hold the removal up. */
static void delete_sandbox(size_t index, void *userdata) {
    Deletion *deletion = userdata;
    Sandbox *sandbox = deletion->all.items[index];
    Error error;

    if (sandbox->project_id != deletion->project_id ||
        ((!sandbox_is_quarantined(sandbox) || sandbox_release(sandbox, &error) >= 0) &&
         sandbox_delete(sandbox, &error) >= 0))
        return;
    deletion->result = -EIO;
    *deletion->error = error;
}

static int delete_sandboxes(int64_t project_id, Error *error) {
    Deletion deletion = {sandboxes_all(), project_id, .error = error};

    task_each(deletion.all.count, DELETES_AT_ONCE, delete_sandbox, &deletion);
    sandboxes_done(&deletion.all);
    return deletion.result;
}

/* A step that fails does not keep the later ones from freeing what they can. */
static int clear(int64_t project_id, Error *error) {
    static int (*const steps[])(int64_t project_id,
                                Error * error) = {sinks_remove_all, pools_remove, delete_sandboxes,
                                                  cancel_builds, db_project_discard_storage};
    Project project;

    if (project_find(project_id, &project, error) < 0 || end_keys(project_id, error) < 0)
        return -EIO;

    int r = delete_secrets(&project, error);
    for (size_t i = 0; i < COUNT(steps); i++)
        if (steps[i](project_id, r < 0 ? &(Error){0} : error) < 0)
            r = -EIO;
    return r;
}

/* A request that was under way when its key ended may still add something. So a project is gone
 * over again for an hour, which is longer than any call to a daemon takes. */
static int clear_all(Error *error) {
    AUTO_ROW ProjectRows rows = {0};
    int result = 0;
    Error cause;

    if (lease_check(error) < 0 || db_projects_to_clear(&rows, error) < 0)
        return -EIO;
    for (size_t i = 0; i < rows.count; i++) {
        int64_t id = rows.items[i].id;
        if (clear(id, &cause) < 0 || db_project_mark_cleared(id, &cause) < 0) {
            *error = cause;
            result = -EIO;
        }
    }
    if (rows.count > 0 && garbage_await(loop_now() + INTERVAL) < 0 && result >= 0)
        return ERROR_SET(error, ERR_UNAVAILABLE, "its storage has not been collected yet");
    return result;
}

int projects_clear(Error *error) {
    lock_acquire(&clearing, NEVER);
    int r = clear_all(error);
    lock_release(&clearing);
    return r;
}

void project_removal_start(void) {
    static Chore chore = {projects_clear, INTERVAL, "cannot clear away a removed project yet"};

    chore_start(&chore);
}

/* Waiting */

/* Those that do not answer get to it by themselves. */
static void clear_on_other_hosts(void) {
    AUTO_ROW NodeRows nodes = ROW_REF(*nodes_all());

    for (size_t i = 0; in_cluster() && i < nodes.count; i++) {
        const NodeRow *node = &nodes.items[i];
        if (!node_is_this(node->name) && node->present)
            peer_call(node->name, "projects.clear", NULL, PATIENCE, NULL, &(Error){0});
    }
}

int project_await_removal(const Project *project, Error *error) {
    Error cause = {.message = "some of it is still in use, or on a host that is lost"};

    for (uint64_t deadline = loop_now() + PATIENCE; loop_now() < deadline;
         task_sleep(RETRY_INTERVAL)) {
        bool left = false;

        int r = projects_clear(&cause);
        clear_on_other_hosts();
        if (r >= 0 && db_project_has_contents(project->id, &left, &cause) >= 0 && !left &&
            garbage_await(deadline) >= 0)
            return 0;
    }
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the project is removed, and the rest of it goes in the background: %.600s",
                     cause.message);
}
