/* Moves a host's sandboxes to the others. */
#include "services/api/control/cluster/drain.h"

#include "services/api/control/cluster/locate.h"
#include "services/api/control/cluster/moves.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/lifecycle/lifecycle.h"

#define MOVES_AT_ONCE 16
#define REASONS_MAX 20
/* For the requests that a sandbox is serving. New ones wait, and go to its new host. */
#define REQUEST_GRACE (10 * SEC)
#define CREATE_GRACE (120 * SEC)
#define ARRIVAL_PATIENCE (600 * SEC)
#define POLL_INTERVAL (20 * MSEC)

typedef struct Drain {
    Sandboxes all;
    int64_t moved;
    json_object *reasons;       /* of all that stayed */
    json_object *resume_errors; /* of those that moved, and did not go on */
} Drain;

static int check_movable(const Sandbox *sandbox, Error *error) {
    if (sandbox->row.helper)
        return ERROR_SET(error, ERR_CONFLICT, "it is a step of a build, or works on a volume");
    if (sandbox->row.mounts)
        return ERROR_SET(error, ERR_CONFLICT, "it has volumes, which stay on their host");
    if (sandbox->state == STATE_FAILED)
        return ERROR_SET(error, ERR_CONFLICT, "it has failed; reboot it or delete it");
    return sandbox_check_here(sandbox, error);
}

/* The version of its VMM is known only once it has been saved. */
static int suspend_if_wanted_elsewhere(Sandbox *sandbox, Error *error) {
    AUTO_FREE char *reason = text_format("its host %s was drained", node_name());

    if (engine_identify(&(Engine){0}, error) < 0)
        return -EIO;
    AUTO_JSON json_object *platform = engine_describe();
    if (!nodes_could_take(&(Requirements){sandbox->size, NULL, platform}))
        return ERROR_SET(error, ERR_NO_CAPACITY, NO_OTHER_HOST);
    return sandbox_move_locked(sandbox, STATE_SUSPENDED, reason, error);
}

/* One that has nowhere to go runs on here. */
static int move_locked(Sandbox *sandbox, char node[static NODE_NAME_SIZE], Error *error) {
    bool resumes = sandbox->state == STATE_RUNNING && !sandbox_is_quarantined(sandbox);
    Error later;

    if (check_movable(sandbox, error) < 0 ||
        (sandbox->state != STATE_SUSPENDED && suspend_if_wanted_elsewhere(sandbox, error) < 0))
        return -EINVAL;
    if (move_choose(sandbox, node, error) < 0) {
        if (resumes && sandbox_move_locked(sandbox, STATE_RUNNING, NULL, &later) < 0)
            error_format(error, error->code, "%.300s; it did not resume here either: %.400s",
                         error->message, later.message);
        return -EINVAL;
    }
    return move_to(sandbox, node, resumes ? STATE_RUNNING : STATE_SUSPENDED, error) < 0 ? -EIO
                                                                                        : resumes;
}

static int move(Drain *drain, Sandbox *sandbox, Error *error) {
    char node[NODE_NAME_SIZE];

    sandbox->leaving = check_movable(sandbox, error) >= 0;
    for (uint64_t deadline = loop_now() + REQUEST_GRACE;
         sandbox->leaving && sandbox->pins > 0 && loop_now() < deadline;)
        task_sleep(POLL_INTERVAL);

    int r = sandbox_lock_for_change(sandbox, error);
    if (r >= 0) {
        r = move_locked(sandbox, node, error);
        sandbox_unlock(sandbox);
    }
    sandbox->leaving = false;
    event_raise(&sandbox->gone);
    /* It has moved, whatever this says. */
    if (r > 0 && peer_call(node, "sandbox.await", JSON_PACK({"id", json_str(sandbox->machine.id)}),
                           ARRIVAL_PATIENCE, NULL, error) < 0)
        json_object_object_add(drain->resume_errors, sandbox->machine.id, json_str(error->message));
    return r;
}

static bool is_wanted(const Drain *drain, const Sandbox *sandbox) {
    return sandbox->project_id && sandbox->state != STATE_DELETING && !sandbox->removed &&
           !json_member(drain->reasons, sandbox->machine.id);
}

static void move_one(size_t index, void *userdata) {
    Drain *drain = userdata;
    Sandbox *sandbox = drain->all.items[index];
    Error error;

    if (!is_wanted(drain, sandbox))
        return;
    if (move(drain, sandbox, &error) >= 0)
        drain->moved++;
    else if (is_wanted(drain, sandbox))
        json_object_object_add(drain->reasons, sandbox->machine.id, json_str(error.message));
}

/* Returns whether there was any. */
static bool move_all(Drain *drain) {
    bool any = false;

    drain->all = sandboxes_all();
    for (size_t i = 0; i < drain->all.count; i++)
        any |= is_wanted(drain, drain->all.items[i]);
    task_each(drain->all.count, MOVES_AT_ONCE, move_one, drain);
    sandboxes_done(&drain->all);
    return any;
}

static json_object *first_of(json_object *reasons) {
    json_object *first = json_empty();

    json_object_object_foreach (reasons, id, reason)
        if (json_object_object_length(first) < REASONS_MAX)
            json_object_object_add(first, id, json_object_get(reason));
    return first;
}

json_object *drain_this_host(void) {
    AUTO_JSON json_object *reasons = json_empty();
    AUTO_JSON json_object *resume_errors = json_empty();
    Drain drain = {.reasons = reasons, .resume_errors = resume_errors};
    AUTO_TURN Turn turn = {0};

    turn_take(&turn, must(strdup("drain")));
    for (uint64_t deadline = loop_now() + CREATE_GRACE;
         cluster_creates_under_way() > 0 && loop_now() < deadline;)
        task_sleep(POLL_INTERVAL);
    /* Forks may be made meanwhile. */
    while (move_all(&drain) && node_is_closing())
        continue;

    return JSON_PACK({"moved", json_int(drain.moved)},
                     {"stayed", json_int(json_object_object_length(reasons))},
                     {"reasons", first_of(reasons)},
                     {"not_resumed", json_int(json_object_object_length(resume_errors))},
                     {"resume_errors", first_of(resume_errors)});
}
