/* Offboards a user. */
#include "services/api/control/people/offboarding.h"

#include "services/api/control/cluster/peers.h"
#include "services/api/control/common/chore.h"
#include "services/api/control/common/node.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/people/owned_secrets.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/templates/builds.h"

#define INTERVAL (10 * SEC)
#define RETRY_INTERVAL (500 * MSEC)
#define PATIENCE (120 * SEC)
#define SUSPENDS_AT_ONCE 8
#define REASON "its owner was offboarded"

/* One host's passes do not overlap. */
static Lock clearing;

int offboarding_describe(const char *organisation, const UserRow *user, json_object **ret,
                         Error *error) {
    AUTO_JSON json_object *holdings = NULL;
    AUTO_JSON json_object *secrets = NULL;

    if (db_user_holdings(user->id, &holdings, error) < 0 ||
        owned_secrets_list(organisation, NULL, user->name, &secrets, error) < 0)
        return -EIO;
    *ret = CHANGE(TAKE(holdings), {"user", json_str(user->name)}, FROM(user, offboarded_at),
                  {"secrets", json_array()}, {"shared_secrets", json_array()});
    JSON_FOREACH(secret, secrets) {
        json_object *shown = json_empty();
        JSON_COPY(shown, secret, "name", "project", "sandbox");
        json_object_array_add(
            json_member(*ret, owned_secret_is_private(secret) ? "secrets" : "shared_secrets"),
            shown);
    }
    return 0;
}

/* Sandboxes */

typedef struct Pass {
    IdRows sandboxes;
    int (*step)(Sandbox *sandbox, Error *error);
    int result;
    Error *error;
} Pass;

static int cut_off(Sandbox *sandbox, Error *error) {
    if (!*sandbox->row.orphaned &&
        sandbox_amend(sandbox, CHANGES(SET(orphaned, "cut_off"), CLEAR(shared_with)), error) < 0)
        return -EIO;
    return egress_enforce(sandbox, error);
}

/* The project's secrets are detached too, so that the next owner chooses them anew. One that cannot
 * be suspended, as when the storage is full, is paused until it can. */
static int put_away(Sandbox *sandbox, Error *error) {
    AUTO_JSON json_object *none = json_array();

    if (!*sandbox->row.orphaned)
        return 0;
    if (state_occupies(sandbox->state) &&
        sandbox_move_locked(sandbox, STATE_SUSPENDED, REASON, error) < 0) {
        sandbox_move_locked(sandbox, STATE_PAUSED, REASON, &(Error){0});
        return -EIO;
    }
    if (sandbox_change_own_secrets(sandbox, "secret.delete", false, error) < 0)
        return -EIO;
    return sandbox_amend(sandbox, CHANGES(SET(orphaned, "suspended"), SET(secrets, none)), error);
}

static void take_step(size_t index, void *userdata) {
    Pass *pass = userdata;
    Sandbox *known = sandbox_peek(pass->sandboxes.items[index].id);
    AUTO_SANDBOX Sandbox *sandbox = known ? sandbox_ref(known) : NULL;
    Error error;

    int r = sandbox ? sandbox_lock_for_change(sandbox, &error) : 0;
    if (sandbox && r >= 0) {
        r = pass->step(sandbox, &error);
        sandbox_unlock(sandbox);
    }
    if (r < 0 && sandbox->state != STATE_DELETING)
        pass->result =
            ERROR_SET(pass->error, error.code, "%s: %.600s", sandbox->machine.id, error.message);
}

/* All lose their egress before any takes the time to be suspended. */
static int orphan_sandboxes(Error *error) {
    Pass pass = {.step = cut_off, .error = error};

    if (db_sandboxes_to_orphan(&pass.sandboxes, error) < 0)
        return -EIO;
    task_each(pass.sandboxes.count, pass.sandboxes.count, take_step, &pass);
    pass.step = put_away;
    task_each(pass.sandboxes.count, SUSPENDS_AT_ONCE, take_step, &pass);
    row_done(&pass.sandboxes);
    return pass.result;
}

/* The whole */

static int end_access(int64_t user_id, Error *error) {
    int r = db_user_drop_access(user_id, error);

    keys_note_revocation();
    revocation_enforce();
    return r;
}

/* A request that was under way when its key ended may still add something. So a user is gone over
 * again for an hour, which is longer than any call to a daemon takes. */
static int clear_all(Error *error) {
    AUTO_ROW UserRows users = {0};

    if (lease_check(error) < 0 || db_users_to_clear(&users, error) < 0)
        return -EIO;
    for (size_t i = 0; i < users.count; i++)
        if (end_access(users.items[i].id, error) < 0)
            return -EIO;
    int r = orphan_sandboxes(error);
    for (size_t i = 0; i < users.count; i++)
        if (owned_secrets_revoke(users.items[i].organisation, NULL, users.items[i].name, error) <
                0 ||
            builds_cancel_of(users.items[i].id, error) < 0 ||
            db_user_mark_cleared(users.items[i].id, error) < 0)
            r = -EIO;
    return r;
}

int users_clear(Error *error) {
    lock_acquire(&clearing, NEVER);
    int r = clear_all(error);
    lock_release(&clearing);
    return r;
}

void offboarding_start(void) {
    static Chore chore = {users_clear, INTERVAL, "cannot finish an offboarding yet"};

    chore_start(&chore);
}

typedef struct Round {
    NodeRows nodes;
    int result;
    Error *error;
} Round;

/* The last index is this host's. Those that do not answer get to it by themselves. */
static void clear_on_host(size_t index, void *userdata) {
    Round *round = userdata;
    const NodeRow *node = index < round->nodes.count ? &round->nodes.items[index] : NULL;

    if (!node)
        round->result = users_clear(round->error);
    else if (!node_is_this(node->name) && node->present)
        peer_call(node->name, "users.clear", NULL, PATIENCE, NULL, &(Error){0});
}

int user_offboard(const UserRow *user, Error *error) {
    Error cause = {.message = "a host has not answered"};

    if (db_user_mark_offboarded(user->id, error) < 0 || end_access(user->id, error) < 0)
        return -EIO;
    for (uint64_t deadline = loop_now() + PATIENCE; loop_now() < deadline;
         task_sleep(RETRY_INTERVAL)) {
        Round round = {ROW_REF(*nodes_all()), .error = &cause};
        AUTO_FREE char *left = NULL;

        task_each(round.nodes.count + 1, round.nodes.count + 1, clear_on_host, &round);
        row_done(&round.nodes);
        if (round.result >= 0 && db_sandbox_not_orphaned(user->id, &left, &cause) >= 0 && !left)
            return 0;
    }
    return ERROR_SET(error, ERR_UNAVAILABLE,
                     "the keys of %s have ended, and the rest goes on in the background: %.600s",
                     user->name, cause.message);
}
