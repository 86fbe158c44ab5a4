/* The secrets that a restore brings back. */
#include "services/credd/held.h"

#include "services/common/files.h"
#include "services/common/log.h"
#include "services/common/restore.h"
#include "services/credd/issuer.h"
#include "services/credd/ledger.h"
#include "services/credd/replica.h"
#include "services/credd/secrets.h"
#include "services/credd/store.h"
#include "services/credd/tokens.h"
#include "services/credd/wrapping.h"

#define PREFIX "secret/"
#define PAGE_SIZE 50

/* The store of the state directory that the restore replaced. */
static struct {
    json_object *entries;
    Locked data_key, lineage;
    bool complete;
} previous;

static bool is_held(const char *name) {
    return after_prefix(name, PREFIX) && json_member(store_get(name), "held");
}

static json_object *with_hold(json_object *entry, bool held) {
    json_object *copy = json_empty();

    json_merge(copy, entry);
    if (held)
        json_object_object_add(copy, "held", json_boolean(true));
    else
        json_object_object_del(copy, "held");
    return copy;
}

/* The entry's name is secret/ORGANISATION/PROJECT/SANDBOX/NAME. */
static json_object *record_about(const char *name, json_object *entry, const char *event,
                                 const char *reason) {
    AUTO_FREE char *path = must(strdup(name + strlen(PREFIX)));
    char *rest = path;
    Scope scope = {0};

    scope.organisation = strsep(&rest, "/");
    scope.project = strsep(&rest, "/");
    scope.sandbox = strsep(&rest, "/");
    scope.user = after_prefix(scope.sandbox, USER_SCOPE_MARK);
    scope.sandbox = scope.user || streq(scope.sandbox, SINKS_SCOPE) ? "" : scope.sandbox;
    json_object *record = scope_record(&scope, event, NULL);
    json_object_object_add(record, "secret", json_str(rest));
    JSON_COPY(record, entry, "scope", "version");
    json_object_object_add(record, "result", json_str("ok"));
    json_object_object_add(record, "reason", json_str(reason));
    return record;
}

/* Takes the record. The caller holds the store's lock. */
static int commit(json_object *record, json_object *changes, Error *error) {
    json_object *copy = json_empty();

    json_merge(copy, changes);
    int r = ledger_change(record, copy, error);
    json_object_object_foreach (changes, name, entry) {
        (void)entry;
        r = r < 0 ? r : secrets_review(name, error);
    }
    return r;
}

/* After a restore */

void held_read_restore(int directory, MasterKeys *keys) {
    AUTO_CLOSE int restored =
        openat(directory, RESTORED_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int file = openat(restored, STORE_FILE, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int complete = openat(restored, RESTORED_COMPLETE, O_RDONLY | O_CLOEXEC);
    Error error;

    if (file < 0) {
        master_done(keys);
        return;
    }
    if (store_open(restored, keys, &error) < 0 ||
        store_derive("lineage", &previous.lineage, &error) < 0 ||
        locked_copy(store_data_key(), KEY_SIZE, &previous.data_key, &error) < 0) {
        log_warning("cannot read the store from before the restore: %s", error.message);
    } else {
        previous.entries = json_object_get(store_entries());
        previous.complete = complete >= 0;
    }
    store_close();
}

/* Yields the earlier entries under this store's key, or NULL if they are another installation's. */
static int take_previous(json_object **ret, Error *error) {
    AUTO_JSON json_object *entries = TAKE(previous.entries);
    AUTO_LOCKED Locked lineage = {0};

    int r = entries ? store_derive("lineage", &lineage, error) : 0;
    if (r >= 0 && entries && memcmp(lineage.data, previous.lineage.data, KEY_SIZE) == 0)
        r = entries_rewrap(entries, previous.data_key.data, store_data_key(), ret, error);
    locked_done(&previous.data_key);
    locked_done(&previous.lineage);
    return r;
}

/* The backup's refresh tokens have been spent, and its key for identities may have been replaced.
 */
static void follow_later_keys(json_object *later, json_object *changes) {
    json_object_object_foreach (store_entries(), old, unused) {
        if (unused && after_prefix(old, SIGNER_PREFIX))
            json_without(changes, old);
    }
    json_object_object_foreach (later, name, entry) {
        if (token_name_after_prefix(name) || after_prefix(name, SIGNER_PREFIX))
            json_object_object_add(changes, name, json_object_get(entry));
    }
}

static int review_secrets(Error *error) {
    AUTO_JSON json_object *known = NULL;
    AUTO_JSON json_object *changes = json_empty();

    if (take_previous(&known, error) < 0)
        return -EIO;
    if (known)
        follow_later_keys(known, changes);
    json_object *later = known ? known : store_entries();
    bool holds = later != known || !previous.complete;
    json_object_object_foreach (store_entries(), name, entry) {
        if (!after_prefix(name, PREFIX))
            continue;
        json_object *last = json_member(later, name);
        if (!last)
            ledger_add(record_about(name, entry, "delete", "it was removed after the backup"));
        else if (!streq(json_string(last, "version"), json_string(entry, "version")))
            ledger_add(record_about(name, last, "set", "it was set again after the backup"));
        json_object_object_add(changes, name,
                               last ? with_hold(last, holds || json_member(last, "held")) : NULL);
    }
    if (holds)
        log_warning("each secret " IS_HELD);
    return commit(JSON_PACK({"event", json_str("restore")},
                            {"reason", json_str(holds ? "the secrets are held" : NULL)}),
                  changes, error);
}

static int remove_file(const char *entry, void *directory) {
    return checked(unlinkat(*(int *)directory, entry, 0));
}

/* If this is cut short it is done again, and then holds no less. */
int held_finish_restore(int directory, Error *error) {
    AUTO_CLOSE int restored =
        checked(openat(directory, RESTORED_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    if (restored < 0)
        return restored == -ENOENT
                   ? 0
                   : ERROR_ERRNO(error, restored, "cannot open " RESTORED_DIRECTORY);
    store_lock();
    int r = review_secrets(error);
    store_unlock();
    if (r < 0)
        return r;
    r = directory_each(restored, ".", remove_file, &restored);
    if (r >= 0 &&
        (unlinkat(directory, RESTORED_DIRECTORY, AT_REMOVEDIR) < 0 || fsync(directory) < 0))
        r = negative_errno();
    return r < 0 ? ERROR_ERRNO(error, r, "cannot remove " RESTORED_DIRECTORY) : 0;
}

/* What root asks */

static json_object *describe(const char *name, json_object *entry) {
    AUTO_JSON json_object *place = record_about(name, entry, "", "");
    json_object *description =
        JSON_PACK({"kind", json_str("secret")}, {"id", json_str(name + strlen(PREFIX))},
                  {"set_at", json_str(json_string(entry, "updated_at"))});

    JSON_COPY(description, entry, "name");
    JSON_COPY(description, place, "organisation", "project", "sandbox");
    return description;
}

int held_list(IpcCall *call, Error *error) {
    int64_t skip = 0;

    if (JSON_UNPACK(call->params, error, FIELD_INTEGER("skip", &skip, REQUIRED, 0, INT32_MAX)) < 0)
        return -EINVAL;
    json_object *page = json_array();
    json_object_object_foreach (store_entries(), name, entry) {
        if (is_held(name) && skip-- <= 0 && json_object_array_length(page) < PAGE_SIZE)
            json_object_array_add(page, describe(name, entry));
    }
    ipc_reply(call, JSON_PACK({"held", page}), NULL);
    return 0;
}

int held_remove(IpcCall *call, Answer *answer, Error *error) {
    const char *path = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("id", &path, REQUIRED, 1, 512)) < 0)
        return -EINVAL;
    AUTO_FREE char *name = text_format(PREFIX "%s", path);
    AUTO_JSON json_object *changes = json_without(json_empty(), name);

    store_lock();
    int r = is_held(name) ? commit(record_about(name, store_get(name), "delete",
                                                "root did not confirm it after a restore"),
                                   changes, error)
                          : ERROR_SET(error, ERR_NOT_FOUND,
                                      "no secret %s is held; `bulkhead held ls` lists them", path);
    store_unlock();
    return r;
}

/* A secret that this host knows to have been removed is removed anew, since the database has
 * forgotten that, and would give it to the next host that joins. */
int held_all(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *changes = json_empty();

    store_lock();
    json_object_object_foreach (store_entries(), name, entry) {
        const char *stamped = after_prefix(name, STAMPS);
        if (after_prefix(name, PREFIX))
            json_object_object_add(changes, name, with_hold(entry, true));
        else if (stamped && after_prefix(stamped, PREFIX) && !store_get(stamped))
            json_without(changes, stamped);
    }
    int r = commit(JSON_PACK({"event", json_str("held.all")}), changes, error);
    store_unlock();
    return r;
}

int held_confirm(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *changes = json_empty();

    store_lock();
    json_object_object_foreach (store_entries(), name, entry) {
        if (is_held(name))
            json_object_object_add(changes, name, with_hold(entry, false));
    }
    int r = commit(JSON_PACK({"event", json_str("held.confirm")}), changes, error);
    store_unlock();
    answer->result = JSON_PACK({"count", json_int(json_object_object_length(changes))});
    return r;
}
