/* Revokes and forgets tokens. */
#include "services/credd/sweeper.h"

#include "services/common/clock.h"
#include "services/credd/errands.h"
#include "services/credd/ledger.h"
#include "services/credd/membership.h"
#include "services/credd/store.h"
#include "services/credd/tokens.h"

#define INTERVAL (10 * SEC)
#define REST (200 * MSEC)
#define AT_ONCE 16
/* After a failure to revoke, so that a server that is down does not fill the records. */
#define RETRY_INTERVAL (60 * SEC)

static bool (*in_use)(const char *owner, const char *version);
static Event woken;
static bool has_work;
/* For each shared set without a secret, the time at which it was first found so. */
static json_object *orphans;
/* Has a member for each token whose revocation has failed since that time. */
static json_object *failed;
static uint64_t failed_since;

void sweeper_wake(void) {
    has_work = true;
    event_raise(&woken);
}

/* Lent tokens */

static int record(json_object *about, const Error *failure) {
    json_object *copy =
        JSON_PACK({"event", json_str("revoke")}, {"result", json_str(failure ? "failed" : "ok")},
                  {"reason", failure ? json_str(failure->message) : NULL});

    JSON_COPY(copy, about, "organisation", "project", "sandbox", "secret", "scope", "version");
    ledger_add(copy);
    return ledger_commit(&(Error){0});
}

static int revoke_one(const char *name, json_object *set, const char *id, Error *error) {
    AUTO_LOCKED Locked token = {0};

    if (json_member(failed, id) || token_reveal(name, id, &token, error) < 0 ||
        record(json_member(set, "record"), NULL) < 0)
        return -EIO;
    int r = errand_send(
        "revoke", NULL,
        JSON_PACK({"url", json_str(json_string(set, "url"))}, {"value", json_str(token.data)}),
        NULL, error);
    if (r < 0) {
        record(json_member(set, "record"), error);
        json_object_object_add(failed, id, json_boolean(true));
    }
    return r;
}

static bool has_any_out(json_object *set) {
    for (size_t i = 0; token_at(set, i); i++)
        if (json_integer(token_at(set, i), "use_until"))
            return true;
    return false;
}

/* A sandbox may come back meanwhile, and then gets a new token beside those that are withdrawn. */
static void sweep_lent(size_t index, void *names) {
    const char *name = ((const Strings *)names)->items[index];
    AUTO_FREE char *version = token_name_part(name, 2);
    AUTO_FREE char *owner = token_name_part(name, 3);
    json_object *token;
    Error error;

    if (!in_use(owner, version) && has_any_out(tokens_get(name)) &&
        tokens_withdraw(name, &error) < 0)
        return;
    AUTO_JSON json_object *set = json_object_get(tokens_get(name));
    for (size_t i = 0; (token = token_at(set, i)); i++) {
        const char *id = json_string(token, "id");
        if ((uint64_t)json_integer(token, "mask_until") <= time_now() ||
            (!json_integer(token, "use_until") && revoke_one(name, set, id, &error) >= 0))
            tokens_remove(name, id, &error);
    }
}

/* Shared tokens */

/* A host that is catching up with its cluster may get a set before the secret. */
static bool has_lost_secret(const char *name, json_object *versions, json_object *still) {
    AUTO_FREE char *version = token_name_part(name, 2);
    int64_t now = (int64_t)loop_now();
    int64_t since = json_member(orphans, name) ? json_integer(orphans, name) : now;

    if (json_member(versions, version))
        return false;
    json_object_object_add(still, name, json_int(since));
    return membership_check(&(Error){0}) < 0 || now - since >= (int64_t)(3 * INTERVAL);
}

static void sweep_shared(const Strings *names) {
    AUTO_JSON json_object *versions = json_empty();
    json_object *still = json_empty();

    json_object_object_foreach (store_entries(), name, entry) {
        if (names->count > 0 && after_prefix(name, SECRET_PREFIX))
            json_object_object_add(versions, json_string(entry, "version"), json_boolean(true));
    }
    for (size_t i = 0; i < names->count; i++)
        if (has_lost_secret(names->items[i], versions, still))
            tokens_delete(names->items[i], &(Error){0});
    json_object_put(orphans);
    orphans = still;
}

static void sweep(void) {
    AUTO_STRINGS Strings lent = {0};
    AUTO_STRINGS Strings shared = {0};

    tokens_expire();
    if (!failed || loop_now() >= failed_since + RETRY_INTERVAL) {
        json_object_put(failed);
        failed = json_empty();
        failed_since = loop_now();
    }
    json_object_object_foreach (store_entries(), name, entry) {
        if (entry && token_name_after_prefix(name))
            STRINGS_ADD(after_prefix(name, LENT_PREFIX) ? &lent : &shared, name);
    }
    sweep_shared(&shared);
    task_each(lent.count, AT_ONCE, sweep_lent, &lent);
}

static void keep_sweeping(void *userdata) {
    for (;; task_sleep(REST)) {
        if (!has_work)
            task_wait(NULL, 0, &woken, loop_now() + INTERVAL);
        has_work = false;
        sweep();
    }
}

void sweeper_start(bool (*is_in_use)(const char *owner, const char *version)) {
    in_use = is_in_use;
    task_start(keep_sweeping, NULL);
}
