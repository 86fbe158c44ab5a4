/* Changes to secrets that are recorded and made together. */
#include "services/credd/batch.h"

#include "services/common/clock.h"
#include "services/credd/ledger.h"
#include "services/credd/replica.h"
#include "services/credd/store.h"
#include "services/credd/tokens.h"

#define PROJECT_BYTES_MAX (8 * MIB)

void batch_done(Batch *batch) {
    json_object_put(batch->entries);
    json_object_put(batch->records);
}

void batch_add(Batch *batch, const Change *change, json_object *entry) {
    AUTO_FREE char *name = text_format(SECRET_PREFIX "%s", change->path);
    AUTO_JSON json_object *shown = entry ? entry_describe(entry) : NULL;
    json_object *record = scope_record(&change->scope, entry ? "set" : "delete", change->key);

    json_object_object_add(record, "secret", json_str(change->name));
    json_object_object_add(record, "scope", json_str(scope_name(&change->scope)));
    if (change->user)
        json_object_object_add(record, "user", json_str(change->user));
    JSON_COPY(record, shown, "version", "bindings", "kind", "options", "projects");
    if (!batch->entries)
        *batch = (Batch){json_empty(), json_array()};
    json_object_array_add(batch->records, record);
    json_object_object_add(batch->entries, name, entry);
}

/* Tokens count like the secrets that they are of. */
static bool is_within(const char *name, const char *project) {
    const char *rest = after_prefix(name, SECRET_PREFIX);

    rest = rest ? rest : token_name_after_prefix(name);
    return rest && after_prefix(rest, project);
}

int batch_check_room(const char *path, json_object *changes, size_t more, Error *error) {
    size_t bytes = more;
    AUTO_FREE char *project =
        must(strndup(path, (size_t)(strchr(strchr(path, '/') + 1, '/') + 1 - path)));

    json_object_object_foreach (changes, changed, entry) {
        (void)changed;
        bytes += entry ? strlen(json_text(entry)) : 0;
    }
    if (bytes == 0)
        return 0;
    json_object_object_foreach (store_entries(), name, other) {
        const char *stamped = after_prefix(name, STAMPS);
        if (is_within(stamped ? stamped : name, project) && !json_member(changes, name))
            bytes += strlen(json_text(other)) + (stamped ? strlen(name) : 0);
    }
    return bytes <= PROJECT_BYTES_MAX
               ? 0
               : ERROR_SET(error, ERR_QUOTA_EXCEEDED,
                           "a project's secrets, with its sandboxes', may take %d MiB; delete some",
                           (int)(PROJECT_BYTES_MAX / MIB));
}

/* The records are on the disk before the changes are made. */
static int write_batch(const Batch *batch, const char *path, Error *error) {
    size_t last = json_object_array_length(batch->records) - 1;

    if (batch_check_room(path, batch->entries, 0, error) < 0)
        return -ENOSPC;
    for (size_t i = 0; i < last; i++) {
        json_object *record = json_object_get(json_object_array_get_idx(batch->records, i));
        json_object_object_add(record, "result", json_str("ok"));
        ledger_add(record);
    }
    json_object *changes = json_empty();
    json_merge(changes, batch->entries);
    int r = ledger_change(json_object_get(json_object_array_get_idx(batch->records, last)), changes,
                          error);
    json_object_object_foreach (batch->entries, name, entry) {
        (void)entry;
        r = r < 0 ? r : secrets_review(name, error);
    }
    secrets_notify();
    return r;
}

/* Adds the same change for each copy of the old secret that a fork, or a fork's fork, still has. A
 * fork that has set the secret itself has another version. Returns the number of copies. */
static int add_forks(Batch *batch, const Change *change, const Secret *old, json_object *entry,
                     Error *error) {
    const Scope *scope = &change->scope;
    AUTO_FREE char *prefix =
        text_format(SECRET_PREFIX "%s/%s/", scope->organisation, scope->project);
    uint64_t updated = 0;
    int count = 0;

    /* Copies of store format 1 name no ancestors. All come from the sandbox that set the secret. */
    bool original =
        !json_member(old->entry, "ancestors") &&
        time_parse_exactly(json_string(old->entry, "updated_at"), &updated, error) >= 0 &&
        updated >= change->forks_since;
    json_object_object_foreach (store_entries(), name, other) {
        const char *rest = after_prefix(name, prefix);
        json_object *ancestors = rest ? json_member(other, "ancestors") : NULL;
        if (!rest || !streq(json_string(other, "version"), old->version) ||
            streq(name + strlen(SECRET_PREFIX), old->path) ||
            !(original || json_lists(ancestors, scope->sandbox)))
            continue;

        AUTO_FREE char *sandbox = must(strndup(rest, strcspn(rest, "/")));
        Change fork = {{scope->organisation, scope->project, sandbox},
                       change->name,
                       change->key,
                       name + strlen(SECRET_PREFIX)};
        json_object *copy = NULL;
        if (entry && entry_copy(entry, change->path, fork.path, &copy, error) < 0)
            return -EIO;
        if (copy)
            json_object_object_add(copy, "ancestors",
                                   ancestors ? json_object_get(ancestors) : json_array());
        batch_add(batch, &fork, copy);
        count++;
    }
    return count;
}

int batch_commit(Batch *batch, const Change *change, json_object *entry, json_object *result,
                 Error *error) {
    AUTO_JSON json_object *owned = entry;
    const Secret *old = secret_find(&change->scope, change->name);

    int forks = old && change->forks_since ? add_forks(batch, change, old, entry, error) : 0;
    if (forks < 0)
        return forks;
    if (forks > 0)
        json_object_object_add(result, "forks", json_int(forks));
    batch_add(batch, change, TAKE(owned));
    return write_batch(batch, change->path, error);
}
