/* The stored secrets. Each is the entry "secret/PATH" of the store. */
#include "services/credd/secrets.h"

#include <search.h>

#include "services/common/base64.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"
#include "services/common/hpke.h"
#include "services/credd/batch.h"
#include "services/credd/issuer.h"
#include "services/credd/literal.h"
#include "services/credd/store.h"

#define PER_SCOPE_MAX 1000
#define OWNED_PER_PAGE 64
#define PAGE_BYTES (32 * KIB)
/* Beyond this, an envelope may be one that api has kept, to bring a revoked value back. */
#define ENVELOPE_LIFE (600 * SEC)

static void *tree;
static Locked seal_key;
static void (*watcher)(void);

/* The index */

static int compare(const void *a, const void *b) {
    return strcmp(((const Secret *)a)->path, ((const Secret *)b)->path);
}

Secret *secret_at(const char *path) {
    Secret *const *found = tfind(&(Secret){.path = (char *)path}, &tree, compare);

    return found ? *found : NULL;
}

static void forget(Secret *secret) {
    tdelete(secret, &tree, compare);
    bindings_done(&secret->bindings);
    rules_done(&secret->issuers);
    json_object_put(secret->entry);
    free(secret->path);
    free(secret->rate_name);
    free(secret);
}

static int remember(const char *path, json_object *stored, Error *error) {
    AUTO_JSON json_object *entry = entry_upgrade(stored);
    const char *expires = json_string(entry, "expires_at");
    Secret parsed = {.name = json_string(entry, "name"),
                     .scope = json_string(entry, "scope"),
                     .version = json_string(entry, "version"),
                     .source = json_string(entry, "source"),
                     .unmasked = json_object_get_boolean(json_member(entry, "unmasked")),
                     .rate = (uint64_t)json_integer(entry, "rate_per_minute"),
                     .keeping = kind_keeping(entry),
                     .logs_in = kind_logs_in(entry)};

    if ((*expires && time_parse(expires, &parsed.expires, error) < 0) ||
        (json_object_array_length(json_member(entry, "bindings")) > 0 &&
         bindings_parse(json_member(entry, "bindings"), &parsed.bindings, error) < 0) ||
        kind_adapt(entry, &parsed.bindings, error) < 0)
        return -EINVAL;
    parsed.path = must(strdup(path));
    parsed.entry = json_object_get(entry);
    entry_id(entry, parsed.id);
    parsed.rate_name = text_format("%s/%s", path, parsed.id);
    kind_list_issuers(entry, &parsed.bindings, &parsed.issuers);

    Secret *secret = secret_at(parsed.path);
    if (secret)
        forget(secret);
    *(secret = NEW(Secret)) = parsed;
    must(tsearch(secret, &tree, compare));
    return 0;
}

int secrets_load(Error *error) {
    if (literal_load_key(error) < 0)
        return -EIO;
    json_object_object_foreach (store_entries(), name, entry) {
        const char *path = after_prefix(name, SECRET_PREFIX);
        if (path && remember(path, entry, error) < 0)
            return ERROR_SET(error, ERR_INTERNAL, "the secret %s: %s", path, error->message);
    }
    locked_done(&seal_key);
    return store_derive("seal", &seal_key, error);
}

int secrets_review(const char *entry, Error *error) {
    if (!after_prefix(entry, SECRET_PREFIX))
        return 0;

    AUTO_FREE char *path = must(strdup(entry + strlen(SECRET_PREFIX)));
    if (store_get(entry))
        return remember(path, store_get(entry), error);
    if (secret_at(path))
        forget(secret_at(path));
    return 0;
}

void secrets_notify(void) {
    watcher();
}

void secrets_watch(void (*changed)(void)) {
    watcher = changed;
}

json_object *secrets_public_key(void) {
    uint8_t key[HPKE_KEY_SIZE];
    char text[2 * HPKE_KEY_SIZE + 1];

    hpke_public_key((const uint8_t *)seal_key.data, key);
    hex_encode(key, sizeof(key), text);
    return json_str(text);
}

Secret *secret_find(const Scope *scope, const char *name) {
    AUTO_FREE char *path = secret_path(scope, name);

    return secret_at(path);
}

Secret *secret_source(const Scope *scope, Secret *attached) {
    if (!*attached->source)
        return attached;

    const char *user = json_object_get_string(json_member(attached->entry, "source_user"));
    Secret *source =
        secret_find(&(Scope){scope->organisation, scope->project, "", user}, attached->source);
    if (!source)
        return NULL;
    /* A rule of store format 1 names no id, and a secret from then has none. Such a rule keeps an
     * unbound value from then, but gets no new one before that is bound. */
    bool same = json_member(attached->entry, "source_id")
                    ? streq(json_string(attached->entry, "source_id"), source->id)
                    : !json_member(source->entry, "id");
    return same && !json_member(source->entry, "maker") ? source : NULL;
}

int secret_reveal(const Secret *secret, Locked *ret, Error *error) {
    return store_unwrap(secret->path, json_string(secret->entry, "value"), ret, error);
}

/* Scopes */

int scope_parse(json_object *object, Scope *ret, Error *error) {
    Scope scope = {"", "", ""};

    if (JSON_UNPACK(object, error,
                    FIELD_STRING("organisation", &scope.organisation, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("project", &scope.project, OPTIONAL, 0, NAME_LENGTH_MAX),
                    FIELD_STRING("sandbox", &scope.sandbox, OPTIONAL, 0, ID_LENGTH),
                    FIELD_USER("user", &scope.user, OPTIONAL)) < 0 ||
        name_check("organisation", scope.organisation, error) < 0 ||
        (scope.user && user_name_check(scope.user, error) < 0) ||
        ((*scope.project || *scope.sandbox || scope.user) &&
         name_check("project", scope.project, error) < 0) ||
        (*scope.sandbox && id_check(scope.sandbox, error) < 0))
        return -EINVAL;
    *ret = scope;
    return 0;
}

static json_object *unless_empty(const char *text) {
    return text && *text ? json_str(text) : NULL;
}

json_object *scope_record(const Scope *scope, const char *event, const char *key) {
    return JSON_PACK({"event", json_str(event)}, {"organisation", json_str(scope->organisation)},
                     {"project", unless_empty(scope->project)},
                     {"sandbox", unless_empty(scope->sandbox)}, {"key", unless_empty(key)},
                     {"user", unless_empty(scope->user)});
}

static int compare_names(const void *a, const void *b) {
    return strcmp(json_string(*(json_object *const *)a, "name"),
                  json_string(*(json_object *const *)b, "name"));
}

json_object *secret_entries_of(const Scope *scope) {
    AUTO_FREE char *path = secret_path(scope, "");
    AUTO_FREE char *prefix = text_format(SECRET_PREFIX "%s", path);
    json_object *entries = json_array();

    json_object_object_foreach (store_entries(), name, entry) {
        if (after_prefix(name, prefix))
            json_object_array_add(entries, entry_upgrade(entry));
    }
    json_object_array_sort(entries, compare_names);
    return entries;
}

static void add_projects_entries(const Scope *of_user, json_object *entries) {
    AUTO_JSON json_object *more =
        secret_entries_of(&(Scope){of_user->organisation, of_user->project, ""});

    for (size_t i = 0; i < json_object_array_length(more); i++) {
        json_object *entry = json_object_array_get_idx(more, i);
        if (!secret_find(of_user, json_string(entry, "name")))
            json_object_array_add(entries, json_object_get(entry));
    }
    json_object_array_sort(entries, compare_names);
}

int secret_list(IpcCall *call, Error *error) {
    json_object *where = NULL;
    const char *after = "";
    const char *only = NULL;
    bool with_project = false;
    size_t bytes = 0;
    size_t i = 0;
    Scope scope;

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where),
                    FIELD_STRING("after", &after, OPTIONAL, 0, NAME_LENGTH_MAX),
                    FIELD_BOOLEAN("with_project", &with_project, OPTIONAL),
                    FIELD_STRING("name", &only, OPTIONAL, 0, NAME_LENGTH_MAX)) < 0 ||
        scope_parse(where, &scope, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *entries = secret_entries_of(&scope);
    if (with_project && scope.user)
        add_projects_entries(&scope, entries);
    json_object *page = json_array();
    for (; i < json_object_array_length(entries) && bytes < PAGE_BYTES; i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        if (strcmp(json_string(entry, "name"), after) <= 0 ||
            (only && !streq(json_string(entry, "name"), only)))
            continue;
        json_object *description = entry_describe(entry);
        bytes += strlen(json_text(description));
        json_object_array_add(page, description);
    }
    ipc_reply(
        call,
        JSON_PACK({"secrets", page}, {"more", json_boolean(i < json_object_array_length(entries))}),
        NULL);
    return 0;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(json_string(*(json_object *const *)a, "path"),
                  json_string(*(json_object *const *)b, "path"));
}

int secret_list_owned(IpcCall *call, Error *error) {
    json_object *where = NULL;
    const char *owner = NULL;
    const char *after = "";
    Scope scope;

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where), FIELD_USER("owner", &owner, OPTIONAL),
                    FIELD_STRING("after", &after, OPTIONAL, 0, KIB)) < 0 ||
        scope_parse(where, &scope, error) < 0)
        return -EINVAL;

    AUTO_FREE char *prefix = text_format(SECRET_PREFIX "%s/%s%s", scope.organisation, scope.project,
                                         *scope.project ? "/" : "");
    json_object *found = json_array();
    json_object_object_foreach (store_entries(), name, entry) {
        if (!after_prefix(name, prefix) || !json_member(entry, "owner") ||
            (owner && !streq(json_string(entry, "owner"), owner)) || strcmp(name, after) <= 0)
            continue;
        AUTO_FREE char *parts = must(strdup(strchr(name + strlen(SECRET_PREFIX), '/') + 1));
        char *rest = parts;
        const char *project = strsep(&rest, "/");
        const char *sandbox = strsep(&rest, "/");
        json_object *row = JSON_PACK({"path", json_str(name)}, {"project", unless_empty(project)},
                                     {"sandbox", json_str(id_is_valid(sandbox) ? sandbox : NULL)});
        JSON_COPY(row, entry, "name", "scope", "owner");
        json_object_array_add(found, row);
    }
    json_object_array_sort(found, compare_paths);
    size_t count = json_object_array_length(found);
    if (count > OWNED_PER_PAGE)
        json_object_array_del_idx(found, OWNED_PER_PAGE, count - OWNED_PER_PAGE);
    ipc_reply(call, JSON_PACK({"secrets", found}, {"more", json_boolean(count > OWNED_PER_PAGE)}),
              NULL);
    return 0;
}

/* Changing */

int secret_unseal(const char *sealed, const char *path, json_object **ret, Error *error) {
    AUTO_JSON json_object *definition = NULL;
    AUTO_BUFFER Buffer envelope = {0};
    AUTO_BUFFER Buffer text = {0};
    uint64_t now = time_now();
    uint64_t time = 0;

    if (base64_decode(sealed, &envelope) < 0 ||
        hpke_open((const uint8_t *)seal_key.data, (HpkeContext){SECRET_SEAL_INFO, path},
                  envelope.data, envelope.size, &text) < 0 ||
        json_parse_object(text.data, text.size, &definition, error) < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the envelope was not sealed to this installation's key, for %s", path);
    if (time_parse(json_string(definition, "sealed_at"), &time, error) < 0 ||
        time + ENVELOPE_LIFE < now || time > now + ENVELOPE_LIFE)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the envelope's sealed_at is more than ten minutes from the host's clock");
    json_object_object_del(definition, "sealed_at");
    *ret = TAKE(definition);
    return 0;
}

int secrets_check_plain_allowed(Error *error) {
    return streq(this_daemon.settings.secrets_plain_values, "forbid")
               ? ERROR_SET(error, ERR_PERMISSION_DENIED,
                           "secrets.plain_values forbids a value that is not sealed; use "
                           "`bulkhead secret set`")
               : 0;
}

/* The text around a reference in a header rule is a plain value, unless it is short. */
static int check_literals(json_object *entry, Error *error) {
    AUTO_BINDINGS Bindings own = {0};

    if (bindings_parse(json_member(entry, "bindings"), &own, error) < 0)
        return -EINVAL;
    return bindings_literal_length(&own) > SECRET_UNMASKED_MAX ? secrets_check_plain_allowed(error)
                                                               : 0;
}

/* Ties a header rule's entry to the secret that it refers to, and binds that if it is unbound. */
static int refer(Batch *batch, const Change *change, json_object *entry, Error *error) {
    Change binding = {{change->scope.organisation, change->scope.project, "", change->user},
                      json_string(entry, "source"),
                      change->key,
                      .user = change->user};
    if (!secret_find(&binding.scope, binding.name))
        binding.scope.user = NULL;
    const Secret *source = secret_find(&binding.scope, binding.name);
    json_object *first_use = json_member(change->traits, "first_use");
    json_object *bound = NULL;

    if (!source)
        return ERROR_SET(error, ERR_SECRET_NOT_FOUND, "the project has no secret \"%s\"",
                         binding.name);
    json_object_object_add(entry, "source_id", json_str(source->id));
    if (binding.scope.user)
        json_object_object_add(entry, "source_user", json_str(binding.scope.user));
    if (source->bindings.count > 0)
        return 0;

    if (!streq(json_string(source->entry, "maker"), change->key))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "the secret \"%s\" is not bound to a host yet, so only the API key that "
                         "stored its value may use it in a rule; use that key, or store the value "
                         "again with this one",
                         source->name);
    if (entry_bind(source->entry, first_use ? first_use : json_member(entry, "bindings"), &bound,
                   error) < 0)
        return -EINVAL;
    binding.path = source->path;
    batch_add(batch, &binding, bound);
    return 0;
}

/* The secret may be NULL. */
static int check_owner(const Change *change, const Secret *secret, Error *error) {
    const char *owner = secret ? json_string(secret->entry, "owner") : "";

    if (!change->restricted || !*owner || *change->scope.sandbox ||
        (change->user && streq(owner, change->user)))
        return 0;
    return ERROR_SET(
        error, ERR_PERMISSION_DENIED,
        "the secret \"%s\" belongs to %s, and only its owner or an admin may change it",
        secret->name, owner);
}

#define FIELDS_ASKER(change)                                                                       \
    FIELD_USER("user", &(change).user, OPTIONAL),                                                  \
        FIELD_BOOLEAN("restricted", &(change).restricted, OPTIONAL)

static int set_locked(const Change *change, json_object *definition, Answer *answer, Error *error) {
    AUTO_JSON json_object *siblings = secret_entries_of(&change->scope);
    AUTO_JSON json_object *entry = NULL;
    AUTO_BATCH Batch batch = {0};
    const Secret *old = secret_at(change->path);

    if (!old && json_object_array_length(siblings) >= PER_SCOPE_MAX)
        return ERROR_SET(error, ERR_QUOTA_EXCEEDED, "a scope may have %d secrets", PER_SCOPE_MAX);
    if (check_owner(change, old, error) < 0 ||
        entry_make(change, old ? old->entry : NULL, definition, &entry, error) < 0 ||
        ((json_member(entry, "source") || json_member(change->traits, "conceals")) &&
         check_literals(entry, error) < 0) ||
        (json_member(entry, "source") && refer(&batch, change, entry, error) < 0) ||
        (kind_is_keyless(entry) && issuer_prepare(error) < 0))
        return -EINVAL;
    answer->result = entry_describe(entry);
    return batch_commit(&batch, change, TAKE(entry), answer->result, error);
}

/* An envelope says all there is to say about its secret, so api can add nothing to one. */
static int check_traits(const Change *change, json_object *plain, Error *error) {
    json_object *unused = NULL;
    const char *source = NULL;
    bool flag = false;

    if (JSON_UNPACK(change->traits, error, FIELD_BOOLEAN("unbound", &flag, OPTIONAL),
                    FIELD_BOOLEAN("unmasked", &flag, OPTIONAL),
                    FIELD_BOOLEAN("conceals", &flag, OPTIONAL),
                    FIELD_STRING("source", &source, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_ARRAY("first_use", &unused, OPTIONAL, 1, INT32_MAX),
                    FIELD_OBJECT("metadata", &unused, OPTIONAL, 0, 32)) < 0 ||
        (source && name_check("secret", source, error) < 0))
        return -EINVAL;
    if (!plain || (source && !*change->scope.sandbox) ||
        strlen(json_text(change->traits)) > 9 * KIB)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "only a plain secret has traits, of up to 8 KiB, and only a sandbox's "
                         "refers to another");
    return 0;
}

int secret_set(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *unsealed = NULL;
    json_object *where = NULL;
    json_object *plain = NULL;
    const char *sealed = "";
    const char *since = NULL;
    Change change = {.name = ""};

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where),
                    FIELD_STRING("name", &change.name, REQUIRED, 1, NAME_LENGTH_MAX),
                    FIELD_ID("key", &change.key), FIELDS_ASKER(change),
                    FIELD_OBJECT("plain", &plain, OPTIONAL, 0, 16),
                    FIELD_OBJECT("traits", &change.traits, OPTIONAL, 0, 5),
                    FIELD_STRING("forks_since", &since, OPTIONAL, 1, 64),
                    FIELD_STRING("older_host", &change.older_host, OPTIONAL, 1, 256),
                    FIELD_STRING("unwatching_host", &change.unwatching_host, OPTIONAL, 1, 256),
                    FIELD_STRING("sealed", &sealed, OPTIONAL, 1, IPC_MESSAGE_MAX)) < 0 ||
        scope_parse(where, &change.scope, error) < 0 ||
        name_check("secret", change.name, error) < 0 ||
        (since && time_parse_exactly(since, &change.forks_since, error) < 0))
        return -EINVAL;
    if (change.traits && check_traits(&change, plain, error) < 0)
        return -EINVAL;
    bool has_secret = json_member(plain, "value") && !json_member(change.traits, "unmasked");
    if (has_secret && secrets_check_plain_allowed(error) < 0)
        return -EPERM;

    AUTO_FREE char *path = change.path = secret_path(&change.scope, change.name);
    if (!plain && secret_unseal(sealed, path, &unsealed, error) < 0)
        return -EINVAL;
    /* Otherwise api could choose where the value goes. */
    if (!plain && !json_member(unsealed, "bindings"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "an envelope must hold the bindings too");
    store_lock();
    int r = set_locked(&change, plain ? plain : unsealed, answer, error);
    store_unlock();
    return r;
}

/* Copying and deleting */

static int copy_locked(Change *change, const Scope *from, json_object *entry, Error *error) {
    AUTO_FREE char *original = secret_path(from, change->name = json_string(entry, "name"));
    AUTO_FREE char *path = change->path = secret_path(&change->scope, change->name);
    json_object *earlier = json_member(entry, "ancestors");
    AUTO_BATCH Batch batch = {0};
    json_object *copy = NULL;

    if (entry_copy(entry, original, path, &copy, error) < 0)
        return -EIO;
    /* Only those that still have the secret can change it, which keeps the list short. */
    json_object *ancestors = json_array();
    for (size_t i = 0; earlier && i < json_object_array_length(earlier); i++) {
        const char *id = json_object_get_string(json_object_array_get_idx(earlier, i));
        if (secret_find(&(Scope){from->organisation, from->project, id}, change->name))
            json_object_array_add(ancestors, json_str(id));
    }
    json_object_array_add(ancestors, json_str(from->sandbox));
    json_object_object_add(copy, "ancestors", ancestors);
    return batch_commit(&batch, change, copy, NULL, error);
}

int secret_copy(IpcCall *call, Answer *answer, Error *error) {
    json_object *where = NULL;
    const char *parent = "";
    Change change = {0};
    int r = 0;

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where), FIELD_ID("from", &parent)) < 0 ||
        scope_parse(where, &change.scope, error) < 0 || id_check(parent, error) < 0 ||
        id_check(change.scope.sandbox, error) < 0)
        return -EINVAL;

    const Scope from = {change.scope.organisation, change.scope.project, parent};
    store_lock();
    AUTO_JSON json_object *all = secret_entries_of(&from);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(all); i++)
        r = copy_locked(&change, &from, json_object_array_get_idx(all, i), error);
    store_unlock();
    return r;
}

static int delete_locked(Change *change, const char *name, json_object *result, Error *error) {
    AUTO_BATCH Batch batch = {0};
    AUTO_FREE char *path = change->path = secret_path(&change->scope, name);

    change->name = name;
    if (!secret_at(path))
        return ERROR_SET(error, ERR_NOT_FOUND, "the %s has no secret \"%s\"",
                         scope_name(&change->scope), name);
    return check_owner(change, secret_at(path), error) < 0
               ? -EPERM
               : batch_commit(&batch, change, NULL, result, error);
}

int secret_delete(IpcCall *call, Answer *answer, Error *error) {
    json_object *where = NULL;
    const char *name = NULL;
    const char *since = NULL;
    Change change = {0};

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where),
                    FIELD_STRING("name", &name, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_STRING("key", &change.key, OPTIONAL, ID_LENGTH, ID_LENGTH),
                    FIELDS_ASKER(change),
                    FIELD_STRING("forks_since", &since, OPTIONAL, 1, 64)) < 0 ||
        (since && time_parse_exactly(since, &change.forks_since, error) < 0) ||
        scope_parse(where, &change.scope, error) < 0 ||
        (name ? name_check("secret", name, error) : id_check(change.scope.sandbox, error)) < 0)
        return -EINVAL;

    json_object *result = answer->result = json_empty();
    store_lock();
    AUTO_JSON json_object *all = name ? json_array() : secret_entries_of(&change.scope);
    int r = name ? delete_locked(&change, name, result, error) : 0;
    for (size_t i = 0; r >= 0 && i < json_object_array_length(all); i++)
        r = delete_locked(&change, json_string(json_object_array_get_idx(all, i), "name"), result,
                          error);
    store_unlock();
    return r;
}
