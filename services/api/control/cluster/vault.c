/* Carries changes between this host's credd and the database. */
#include "services/api/control/cluster/vault.h"

#include "services/api/control/cluster/nodes.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/sandbox/egress.h"
#include "services/common/secret.h"

#define PEER_PATIENCE (10 * SEC)
#define TURN_PATIENCE (90 * SEC)
#define TURN_INTERVAL (100 * MSEC)

static Lock lock;
static int64_t cursor;

/* Adds the names of the entries that have changed. Returns how many it has read. */
static int pull(json_object *changed, Error *error) {
    AUTO_JSON json_object *rows = NULL;
    AUTO_ANSWER Answer answer = {0};

    if (db_vault_page(cursor, &rows, error) < 0)
        return -EIO;
    size_t count = json_length(rows);
    if (count == 0)
        return 0;
    if (daemon_call(CREDD, "replica.apply", JSON_PACK({"changes", json_object_get(rows)}), NULL,
                    &answer, error) < 0)
        return -EIO;
    json_extend(changed, json_member(answer.result, "names"));
    cursor = json_integer(json_object_array_get_idx(rows, count - 1), "serial");
    return (int)count;
}

/* Returns how many it has stored. credd offers each again until a pull has brought it back. */
static int push(Error *error) {
    AUTO_ANSWER Answer outbox = {0};

    if (daemon_call(CREDD, "replica.outbox", NULL, NULL, &outbox, error) < 0)
        return -EIO;
    json_object *changes = json_member(outbox.result, "changes");
    size_t count = json_length(changes);
    return count > 0 && db_vault_put(changes, error) < 0 ? -EIO : (int)count;
}

static int exchange(json_object *changed, Error *error) {
    int pushed;
    int r;

    do {
        if ((pushed = push(error)) < 0)
            return pushed;
        while ((r = pull(changed, error)) > 0)
            continue;
    } while (r >= 0 && pushed > 0);
    return r;
}

/* After `bulkhead held all`. A host exchanges before it runs a guest. The request is read first, so
 * a host that finds none gets the changes of the host that has carried it out. */
static int exchange_and_hold(json_object *changed, Error *error) {
    int64_t request = 0;

    if (db_hold_requests_last(&request, error) < 0 || exchange(changed, error) < 0)
        return -EIO;
    if (!request)
        return 0;
    if (daemon_call(CREDD, "held.all", NULL, NULL, NULL, error) < 0 || exchange(changed, error) < 0)
        return -EIO;
    return db_hold_requests_delete(request, error);
}

/* The entry is secret/ORGANISATION/PROJECT/SANDBOX/NAME. A sandbox's own changes on another host
 * when the sandbox is a fork, and its parent is there. */
static int refresh(const char *entry, Error *error) {
    const char *path = after_prefix(entry, "secret/");
    const char *last = strrchr(entry, '/');
    char sandbox[ID_SIZE];

    if (!path || strstr(entry, "/" SINKS_SCOPE "/"))
        return 0;
    if (last[-1] != '/' && !strstr(entry, "/" USER_SCOPE_MARK)) {
        TEXT_COPY(sandbox, last - ID_LENGTH);
        if (!sandbox_peek(sandbox))
            return 0;
    }
    AUTO_FREE char *organisation = must(strndup(path, strcspn(path, "/")));
    return egress_refresh(organisation, last + 1, error);
}

int vault_exchange(Error *error) {
    AUTO_JSON json_object *changed = json_array();

    lock_acquire(&lock, NEVER);
    int r = exchange_and_hold(changed, error);
    lock_release(&lock);
    /* credd goes by the change already, and whatever fails here goes on in the background. */
    for (size_t i = 0; i < json_length(changed); i++)
        refresh(json_object_get_string(json_object_array_get_idx(changed, i)), &(Error){0});
    return r;
}

int vault_minting_turn(const char *name, bool takes, Error *error) {
    uint64_t deadline = loop_now() + TURN_PATIENCE;
    bool taken = false;

    if (!takes)
        return vault_exchange(error) < 0 ? -EIO : db_minting_turn_end(name, error);
    for (;; task_sleep(TURN_INTERVAL)) {
        if (db_minting_turn_take(name, &taken, error) < 0)
            return -EIO;
        if (taken)
            return vault_exchange(error);
        if (loop_now() >= deadline)
            return ERROR_SET(error, ERR_UNAVAILABLE, "another host has not finished minting it");
    }
}

int vault_change_everywhere(const char *method, json_object *params, Answer *ret, Error *error) {
    bool of_sandbox = json_member(json_member(params, "scope"), "sandbox");
    AUTO_JSON json_object *owned = params;
    AUTO_ANSWER Answer unwanted = {0};

    ret = ret ? ret : &unwanted;
    for (size_t i = 0; streq(method, "secret.set") && i < nodes_all()->count; i++) {
        if (json_integer(nodes_all()->items[i].report, "secrets") < SECRET_FEATURES)
            json_object_object_add(params, "older_host", json_str(nodes_all()->items[i].name));
        if (json_integer(nodes_all()->items[i].report, "tripwires") < TRIPWIRE_FEATURES)
            json_object_object_add(params, "unwatching_host", json_str(nodes_all()->items[i].name));
    }
    if (vault_exchange(error) < 0 || daemon_call(CREDD, method, TAKE(owned), NULL, ret, error) < 0)
        return -EIO;

    int r = vault_exchange(error);
    if (r >= 0 && (!of_sandbox || json_member(ret->result, "forks")))
        r = peers_broadcast("vault.exchange", PEER_PATIENCE, NULL, error);
    return r >= 0 ? 0
                  : ERROR_SET(error, ERR_UNAVAILABLE,
                              "the change is stored, and will be in effect on every host within "
                              "cluster.lease: %.600s",
                              error->message);
}
