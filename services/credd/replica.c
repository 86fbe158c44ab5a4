/* The entries that all of a cluster's stores have. */
#include "services/credd/replica.h"

#include <inttypes.h>

#include "services/common/base64.h"
#include "services/common/clock.h"
#include "services/credd/evidence_keys.h"
#include "services/credd/holder.h"
#include "services/credd/issuer.h"
#include "services/credd/membership.h"
#include "services/credd/secrets.h"
#include "services/credd/store.h"
#include "services/credd/tokens.h"
#include "services/credd/wrapping.h"

/* The entry STAMPS NAME is {"at", "unsent"}, and outlives the entry NAME by this long. Until then,
 * no earlier copy brings it back. A sandbox's own need only outlast the skew of the hosts' clocks.
 */
#define STAMP_LIFETIME (86400 * SEC * 7)
#define PASSING_LIFETIME (600 * SEC)
/* That of an entry from before the host was in a cluster. */
#define FIRST_STAMP "0"
#define PAGE_BYTES (16 * KIB)

static bool is_shared(const char *name) {
    return after_prefix(name, "secret/") || after_prefix(name, SHARED_PREFIX) ||
           after_prefix(name, SIGNER_PREFIX) || after_prefix(name, EVIDENCE_KEY_PREFIX) ||
           streq(name, "api/imported");
}

/* A sandbox's own secrets come and go with it, so the stamps of those that have gone do too.
 * Tokens that came back would only be swept away again. */
static bool is_passing(const char *name) {
    const char *last = strrchr(name, '/');

    return (after_prefix(name, "secret/") && last[-1] != '/' &&
            !strstr(name, "/" USER_SCOPE_MARK) && !strstr(name, "/" SINKS_SCOPE "/")) ||
           after_prefix(name, SHARED_PREFIX);
}

static json_object *stamp_of(const char *name) {
    AUTO_FREE char *entry = text_format(STAMPS "%s", name);

    return store_get(entry);
}

static bool is_spent(const char *name, const char *stamp) {
    return strtoull(stamp, NULL, 10) + (is_passing(name) ? PASSING_LIFETIME : STAMP_LIFETIME) <
           time_now();
}

/* Takes the stamp, which may be NULL. */
static void set_stamp(json_object *changes, const char *name, json_object *stamp) {
    AUTO_FREE char *entry = text_format(STAMPS "%s", name);

    json_object_object_add(changes, entry, stamp);
}

void replica_stamp(json_object *changes) {
    AUTO_JSON json_object *stamps = json_empty();

    if (membership_check(&(Error){0}) < 0)
        return;
    json_object_object_foreach (changes, name, entry) {
        (void)entry;
        if (!is_shared(name))
            continue;
        /* It is later than the last, whatever the hosts' clocks say. */
        uint64_t last = strtoull(json_string(stamp_of(name), "at"), NULL, 10);
        AUTO_FREE char *at = text_format(
            "%020" PRIu64 "-%s", time_now() > last ? time_now() : last + 1, membership_identity());
        set_stamp(stamps, name, JSON_PACK({"at", json_str(at)}, {"unsent", json_boolean(true)}));
    }
    json_merge(changes, stamps);
}

/* A box is closed with the first. What is in it is wrapped under the second. */
typedef struct Keys {
    Locked replica, shared;
} Keys;

static int keys_load(Keys *keys, Error *error) {
    return store_derive("replica", &keys->replica, error) < 0
               ? -EIO
               : store_shared_key(&keys->shared, error);
}

static void keys_done(Keys *keys) {
    locked_done(&keys->replica);
    locked_done(&keys->shared);
}

/* Sending */

/* Returns NULL after a failure. */
static json_object *pack(const Keys *keys, const char *name, const char *stamp, Error *error) {
    AUTO_FREE char *context = text_format("bulkhead replica 1 %s %s", stamp, name);
    AUTO_JSON json_object *entry = NULL;
    AUTO_BUFFER Buffer box = {0};

    if (entry_rewrap(name, store_get(name), store_data_key(), keys->shared.data, &entry, error) < 0)
        return NULL;
    const char *text = entry ? json_text(entry) : "";
    box_close(keys->replica.data, context, text, strlen(text), &box);
    AUTO_FREE char *encoded = base64_encode(box.data, box.size);
    return JSON_PACK({"name", json_str(name)}, {"stamp", json_str(stamp)},
                     {"box", json_str(encoded)},
                     {"passing", json_boolean(!*text && is_passing(name))});
}

int replica_outbox(IpcCall *call, Error *error) {
    static uint64_t emptied; /* the generation at which there was last nothing to send */
    CLEANUP(keys_done) Keys keys = {0};
    size_t bytes = 0;

    if (membership_check(error) < 0 || keys_load(&keys, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *page = json_array();
    json_object_object_foreach (store_entries(), name, entry) {
        const char *stamped = after_prefix(name, STAMPS);
        if (emptied == store_generation() || bytes >= PAGE_BYTES)
            break;
        if (stamped ? !json_member(entry, "unsent") : !is_shared(name) || stamp_of(name))
            continue;
        json_object *change = pack(&keys, stamped ? stamped : name,
                                   stamped ? json_string(entry, "at") : FIRST_STAMP, error);
        if (!change)
            return -EIO;
        bytes += strlen(json_text(change));
        json_object_array_add(page, change);
    }
    emptied = bytes == 0 ? store_generation() : emptied;
    ipc_reply(call, JSON_PACK({"changes", TAKE(page)}), NULL);
    return 0;
}

/* Receiving */

/* Yields NULL for an entry that has been deleted. */
static int unpack(const Keys *keys, json_object *change, json_object **ret, Error *error) {
    AUTO_JSON json_object *entry = NULL;
    const char *name = json_string(change, "name");
    AUTO_FREE char *context =
        text_format("bulkhead replica 1 %s %s", json_string(change, "stamp"), name);
    AUTO_BUFFER Buffer box = {0};

    int r = base64_decode(json_string(change, "box"), &box);
    AUTO_FREE char *text = must(malloc(box.size + 1));
    if (r < 0 || !is_shared(name) || strchr(json_string(change, "stamp"), ' ') ||
        box_open(keys->replica.data, context, box.data, box.size, text) < 0)
        return ERROR_SET(error, ERR_INTERNAL, "the database's copy of %.200s is not authentic",
                         name);
    if (box.size > BOX_OVERHEAD &&
        json_parse_object(text, box.size - BOX_OVERHEAD, &entry, error) < 0)
        return -EINVAL;
    return entry_rewrap(name, entry, keys->shared.data, store_data_key(), ret, error);
}

static int weigh(const Keys *keys, json_object *change, json_object *changes, json_object *names,
                 Error *error) {
    const char *name = json_string(change, "name");
    const char *stamp = json_string(change, "stamp");
    json_object *known = stamp_of(name);
    AUTO_JSON json_object *entry = NULL;

    int order = strcmp(stamp, json_string(known, "at"));
    if (order < 0 || (order == 0 && !json_member(known, "unsent")))
        return 0;
    if (unpack(keys, change, &entry, error) < 0)
        return -EINVAL;

    bool kept = entry || !is_spent(name, stamp);
    if (kept || known)
        set_stamp(changes, name, kept ? JSON_PACK({"at", json_str(stamp)}) : NULL);
    /* With an equal stamp, it is this host's own change coming back. */
    if (order > 0 && !json_object_equal(entry, store_get(name))) {
        json_object_object_add(changes, name, TAKE(entry));
        json_object_array_add(names, json_str(name));
    }
    return 0;
}

static void drop_spent(json_object *changes) {
    json_object_object_foreach (store_entries(), entry, stamp) {
        const char *name = after_prefix(entry, STAMPS);
        if (name && !store_get(name) && !json_member(stamp, "unsent") &&
            is_spent(name, json_string(stamp, "at")) &&
            !json_object_object_get_ex(changes, entry, NULL))
            set_stamp(changes, name, NULL);
    }
}

static int apply(json_object *page, json_object *names, Error *error) {
    AUTO_JSON json_object *changes = json_empty();
    CLEANUP(keys_done) Keys keys = {0};

    int r = keys_load(&keys, error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(page); i++)
        r = weigh(&keys, json_object_array_get_idx(page, i), changes, names, error);
    if (r < 0 || json_object_object_length(changes) == 0)
        return r;

    drop_spent(changes);
    /* The host on which a change was made has its record. */
    r = store_change(TAKE(changes), error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(names); i++)
        r = secrets_review(json_object_get_string(json_object_array_get_idx(names, i)), error);
    secrets_notify();
    for (size_t i = 0; i < json_object_array_length(names); i++)
        holders_mask_tokens(json_object_get_string(json_object_array_get_idx(names, i)));
    return r;
}

int replica_apply(IpcCall *call, Answer *answer, Error *error) {
    json_object *names = json_array();
    json_object *page = NULL;

    answer->result = JSON_PACK({"names", names});
    if (membership_check(error) < 0 ||
        JSON_UNPACK(call->params, error, FIELD_ARRAY("changes", &page, REQUIRED, 0, 1000)) < 0)
        return -EINVAL;
    store_lock();
    int r = apply(page, names, error);
    store_unlock();
    return r;
}
