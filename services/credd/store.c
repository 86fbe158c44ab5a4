/* The store. Its file is MAGIC, the data key in a box, and the entries in another. */
#include "services/credd/store.h"

#include <fcntl.h>

#include "services/common/id.h"
#include "services/common/log.h"
#include "services/common/task.h"
#include "services/credd/durable.h"
#include "services/credd/wrapping.h"

#define MAGIC "bulkhead store 2\n"
/* Its secrets lack some members, as entry.h says. The next change rewrites it as format 2. */
#define MAGIC_1 "bulkhead store 1\n"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define KEY_BOX_SIZE (KEY_SIZE + BOX_OVERHEAD)
#define HEAD_SIZE (MAGIC_SIZE + KEY_BOX_SIZE)
#define DERIVED "derived/"
#define SHARED_KEY DERIVED "shared"
#define STORE_MAX (64 * MIB)

static struct {
    int directory;
    MasterKeys masters;
    bool from_credential;
    Locked data_key;
    json_object *entries;
    uint64_t generation;
    Lock lock;
} store;

/* What a store is, or is about to be. */
typedef struct Contents {
    Locked data_key;
    json_object *entries;
} Contents;

static void contents_done(Contents *contents) {
    locked_done(&contents->data_key);
    json_object_put(TAKE(contents->entries));
}

static void compose(const void *master, const void *data_key, const char *text, Buffer *file) {
    buffer_append(file, MAGIC, MAGIC_SIZE);
    box_close(master, MAGIC "key", data_key, KEY_SIZE, file);
    box_close(master, MAGIC "entries", text, strlen(text), file);
}

void store_copy(const void *master, Buffer *file) {
    compose(master, store.data_key.data, json_text(store.entries), file);
}

static int write_file(const void *master, const void *data_key, const char *text, Error *error) {
    AUTO_BUFFER Buffer file = {0};

    compose(master, data_key, text, &file);
    if (file.size > STORE_MAX)
        return ERROR_SET(error, ERR_NO_CAPACITY, "credd's store is full; delete some secrets");

    int r = durable_replace(store.directory, STORE_FILE, file.data, file.size);
    return r < 0 ? ERROR_SET(error, ERR_UNAVAILABLE, "cannot write credd's store: %s", strerror(-r))
                 : 0;
}

/* Returns the index of the master key that fits. */
static int decrypt(const Buffer *file, Error *error) {
    bool whole = file->size >= HEAD_SIZE + BOX_OVERHEAD;
    bool old = whole && memcmp(file->data, MAGIC_1, MAGIC_SIZE) == 0;
    const char *key_context = old ? MAGIC_1 "key" : MAGIC "key";
    const char *entries_context = old ? MAGIC_1 "entries" : MAGIC "entries";
    size_t index = 0;

    if (!whole || (!old && memcmp(file->data, MAGIC, MAGIC_SIZE) != 0))
        return ERROR_SET(error, ERR_INTERNAL,
                         "credd's store is cut short, or is not one that this release can read; "
                         "restore it from a backup");
    while (index < store.masters.count &&
           box_open(master_key(&store.masters, index), key_context, file->data + MAGIC_SIZE,
                    KEY_BOX_SIZE, store.data_key.data) < 0)
        index++;
    if (index == store.masters.count)
        return ERROR_SET(error, ERR_INTERNAL,
                         "%s; give credd the key that the store was written with, in its file "
                         "" MASTER_FILE " or the credential " MASTER_CREDENTIAL,
                         index ? "the master key does not open credd's store"
                               : "credd has a store but no master key");

    size_t size = file->size - HEAD_SIZE;
    AUTO_FREE char *text = must(malloc(size));
    if (box_open(master_key(&store.masters, index), entries_context, file->data + HEAD_SIZE, size,
                 text) < 0 ||
        json_parse_object(text, size - BOX_OVERHEAD, &store.entries, error) < 0)
        return ERROR_SET(error, ERR_INTERNAL, "credd's store is damaged; restore it from a backup");
    return (int)index;
}

static int create(Error *error) {
    if (store.masters.count == 0 && (master_generate(&store.masters, error) < 0 ||
                                     master_write(&store.masters, 1, store.directory, error) < 0))
        return -EIO;
    random_bytes(store.data_key.data, KEY_SIZE);
    store.entries = json_empty();
    log_info("making a new store");
    return write_file(master_key(&store.masters, 0), store.data_key.data, "{}", error);
}

/* Pins a derived key or, without a purpose, the shared one. */
static int keep(const char *purpose, Contents *next, Error *error) {
    AUTO_FREE char *name = text_format(DERIVED "%s", purpose ? purpose : "shared");
    AUTO_LOCKED Locked key = {0};

    if ((purpose ? store_derive(purpose, &key, error) : store_shared_key(&key, error)) < 0)
        return -EIO;
    json_object_object_add(
        next->entries, name,
        JSON_PACK({"key", wrap_under(next->data_key.data, name, key.data, key.size)}));
    return 0;
}

/* Yields the entries under a new data key. The keys stay that something outside the store depends
 * on: records, exported snapshots and evidence, clients that seal, and in a cluster the other
 * hosts. */
static int renew_data_key(Contents *ret, Error *error) {
    static const char *const lasting[] = {"audit",   "snapshots", "seal",
                                          "literal", "lineage",   "evidence"};

    if (locked_allocate(KEY_SIZE, &ret->data_key, error) < 0)
        return -ENOMEM;
    random_bytes(ret->data_key.data, KEY_SIZE);
    int r = entries_rewrap(store.entries, store.data_key.data, ret->data_key.data, &ret->entries,
                           error);
    if (r >= 0 && store_get(MEMBERSHIP_ENTRY))
        return keep(NULL, ret, error);
    for (size_t i = 0; r >= 0 && i < COUNT(lasting); i++)
        r = keep(lasting[i], ret, error);
    return r;
}

static void assume(Contents *next) {
    store_swap_data_key(&next->data_key);
    json_object_put(store.entries);
    store.entries = TAKE(next->entries);
    store.generation++;
}

/* Ends a rotation, or a move from the file to a credential, wherever it had got to. */
static int settle(size_t fitting, Error *error) {
    CLEANUP(contents_done) Contents next = {0};

    if (fitting > 0) {
        if (renew_data_key(&next, error) < 0 ||
            write_file(master_key(&store.masters, 0), next.data_key.data, json_text(next.entries),
                       error) < 0)
            return -EIO;
        assume(&next);
        log_info("encrypted the store under the new master key");
    }
    if (!store.from_credential)
        return store.masters.count > 1 ? master_write(&store.masters, 1, store.directory, error)
                                       : 0;
    if (unlinkat(store.directory, MASTER_FILE, 0) < 0 && errno != ENOENT)
        return ERROR_ERRNO(error, negative_errno(), "cannot remove " MASTER_FILE);
    return 0;
}

int store_open(int directory, MasterKeys *keys, Error *error) {
    AUTO_BUFFER Buffer file = {0};

    store.directory = directory;
    store.from_credential = keys->count > 0;
    store.masters = *keys;
    store.generation = 1;
    *keys = (MasterKeys){0};

    int r = master_read(&store.masters, directory, MASTER_FILE, error);
    if ((r < 0 && r != -ENOENT) || locked_allocate(KEY_SIZE, &store.data_key, error) < 0)
        return -EIO;

    r = durable_read(directory, STORE_FILE, STORE_MAX, &file);
    if (r < 0 && r != -ENOENT)
        return ERROR_ERRNO(error, r, "cannot read credd's store");
    r = r == -ENOENT ? create(error) : decrypt(&file, error);
    return r < 0 ? r : settle((size_t)r, error);
}

void store_close(void) {
    master_done(&store.masters);
    locked_done(&store.data_key);
    json_object_put(TAKE(store.entries));
}

json_object *store_get(const char *name) {
    return json_member(store.entries, name);
}

json_object *store_entries(void) {
    return store.entries;
}

uint64_t store_generation(void) {
    return store.generation;
}

void store_lock(void) {
    lock_acquire(&store.lock, NEVER);
}

void store_unlock(void) {
    lock_release(&store.lock);
}

typedef struct Writing {
    char *text;
    const void *data_key;
    const MasterKeys *keys;
    size_t listed; /* how many of them to put in their file first, if any */
    Error *error;
    int result;
} Writing;

static void write_all_files(void *userdata) {
    Writing *writing = userdata;
    int r = 0;

    if (writing->listed)
        r = master_write(writing->keys, writing->listed, store.directory, writing->error);
    if (r >= 0 && writing->text)
        r = write_file(master_key(writing->keys, 0), writing->data_key, writing->text,
                       writing->error);
    writing->result = r;
}

static int offload(const Contents *contents, const MasterKeys *keys, size_t listed, Error *error) {
    AUTO_FREE char *text = contents ? must(strdup(json_text(contents->entries))) : NULL;
    Writing writing = {text, contents ? contents->data_key.data : NULL, keys, listed, error};

    int r = task_offload(write_all_files, &writing);
    return r < 0 ? ERROR_ERRNO(error, r, "cannot start writing the store") : writing.result;
}

static void overlay(json_object *entries, json_object *changes) {
    json_object_object_foreach (changes, name, entry) {
        if (entry)
            json_object_object_add(entries, name, json_object_get(entry));
        else
            json_object_object_del(entries, name);
    }
}

int store_change(json_object *changes, Error *error) {
    AUTO_JSON json_object *owned = changes;
    AUTO_JSON json_object *next = json_empty();

    overlay(next, store.entries);
    overlay(next, owned);
    int r = offload(&(Contents){store.data_key, next}, &store.masters, 0, error);
    if (r < 0)
        return r;
    json_object_put(store.entries);
    store.entries = TAKE(next);
    store.generation++;
    return 0;
}

/* The file lists both keys for as long as the store may be under either, and so does a credential.
 */
static int list_next_keys(const char *sealed, MasterKeys *keys, Error *error) {
    AUTO_BUFFER Buffer text = {0};

    if (!store.from_credential)
        return master_generate(keys, error) < 0
                   ? -EIO
                   : master_add(keys, master_key(&store.masters, 0), error);
    buffer_add(&text, sealed);
    if (*sealed && master_parse(keys, &text, MASTER_CREDENTIAL, error) < 0)
        return -EINVAL;
    return master_lists(keys, master_key(&store.masters, 0))
               ? 0
               : ERROR_SET(error, ERR_CONFLICT,
                           "the master key is a systemd credential that Bulkhead did not seal; put "
                           "a new key on the line above the old one, restart "
                           "bulkhead-credd.service, and then remove the old one");
}

int store_rotate_master(const char *sealed, Error *error) {
    CLEANUP(contents_done) Contents next = {0};
    AUTO_MASTER MasterKeys keys = {0};

    if (list_next_keys(sealed, &keys, error) < 0 || renew_data_key(&next, error) < 0 ||
        offload(&next, &keys, store.from_credential ? 0 : 2, error) < 0)
        return -EIO;
    master_done(&store.masters);
    store.masters = keys;
    keys = (MasterKeys){0};
    int r = store.from_credential ? 0 : offload(NULL, &store.masters, 1, error);
    assume(&next);
    return r;
}

json_object *store_wrap(const char *context, const void *data, size_t size) {
    return wrap_under(store.data_key.data, context, data, size);
}

int store_unwrap(const char *context, const char *wrapped, Locked *ret, Error *error) {
    return unwrap_under(store.data_key.data, context, wrapped, ret, error);
}

int store_shared_key(Locked *ret, Error *error) {
    return store_get(SHARED_KEY)
               ? store_unwrap(SHARED_KEY, json_string(store_get(SHARED_KEY), "key"), ret, error)
               : locked_copy(store.data_key.data, KEY_SIZE, ret, error);
}

int store_derive(const char *purpose, Locked *ret, Error *error) {
    AUTO_FREE char *name = text_format(DERIVED "%s", purpose);

    if (store_get(name))
        return store_unwrap(name, json_string(store_get(name), "key"), ret, error);
    int r = store_shared_key(ret, error);
    if (r >= 0)
        mac_compute(ret->data, "derive", purpose, strlen(purpose), ret->data);
    return r;
}

const void *store_data_key(void) {
    return store.data_key.data;
}

void store_swap_data_key(Locked *key) {
    Locked old = store.data_key;

    store.data_key = *key;
    *key = old;
}

void store_keep_derived(const char *purpose, const Locked *key, json_object *changes) {
    AUTO_FREE char *name = text_format(DERIVED "%s", purpose);

    json_object_object_add(changes, name,
                           JSON_PACK({"key", store_wrap(name, key->data, key->size)}));
}
