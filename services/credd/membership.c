/* This host's part in a cluster. */
#include "services/credd/membership.h"

#include "services/common/base64.h"
#include "services/common/cluster.h"
#include "services/common/daemon.h"
#include "services/common/log.h"
#include "services/credd/authority.h"
#include "services/credd/durable.h"
#include "services/credd/ledger.h"
#include "services/credd/node_identity.h"
#include "services/credd/secrets.h"
#include "services/credd/store.h"
#include "services/credd/wrapping.h"

/* {"credentials": wrapped, "identity", "entered"} */
#define ENTRY MEMBERSHIP_ENTRY
#define KEY_CONTEXT "bulkhead cluster key 1"
#define ROOTS_CONTEXT "bulkhead cluster roots 1"
#define KEY_BOX_SIZE (KEY_SIZE + BOX_OVERHEAD)

/* The derived keys are there if the first host had replaced its data key before it joined. */
static const char *const roots[] = {
    "ca/root",      "api/root",        NODE_ROOT,          "derived/snapshots",
    "derived/seal", "derived/literal", "derived/evidence", NULL};
static int home = -EBADF;

static bool has_entered(void) {
    return json_member(store_get(ENTRY), "entered");
}

int membership_check(Error *error) {
    return has_entered() ? 0 : ERROR_SET(error, ERR_CONFLICT, "this host is in no cluster");
}

const char *membership_identity(void) {
    return json_string(store_get(ENTRY), "identity");
}

/* The credentials */

static int read_credentials(json_object **ret, Error *error) {
    AUTO_LOCKED Locked text = {0};

    if (!store_get(ENTRY))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "cluster.address is set, and this host lacks the cluster's credentials; "
                         "run `bulkhead node join FILE`");
    int r = store_unwrap(ENTRY, json_string(store_get(ENTRY), "credentials"), &text, error);
    return r < 0 ? r : json_parse_object(text.data, text.size, ret, error);
}

static int read_cluster_key(Locked *ret, Error *error) {
    AUTO_JSON json_object *credentials = NULL;

    if (read_credentials(&credentials, error) < 0 || locked_allocate(KEY_SIZE, ret, error) < 0)
        return -EIO;
    return hex_decode(json_string(credentials, "cluster_key"), ret->data, KEY_SIZE) < 0
               ? ERROR_SET(error, ERR_INTERNAL, "the cluster's key is not 64 hexadecimal digits")
               : 0;
}

int membership_credentials(const char **ret_id, Locked *ret_secret, Error *error) {
    AUTO_JSON json_object *credentials = NULL;

    if (membership_check(error) < 0 || read_credentials(&credentials, error) < 0)
        return -EIO;
    const char *secret = json_string(credentials, "secret_access_key");
    *ret_id = json_string(store_get(ENTRY), "access_key_id");
    return locked_copy(secret, strlen(secret), ret_secret, error);
}

static json_object *entry_with(json_object *credentials, bool entered) {
    const char *text = json_text(credentials);
    char fresh[ID_SIZE];

    id_generate(fresh);
    return JSON_PACK({"credentials", store_wrap(ENTRY, text, strlen(text))},
                     {"access_key_id", json_str(json_string(credentials, "access_key_id"))},
                     {"identity", json_str(store_get(ENTRY) ? membership_identity() : fresh)},
                     {"entered", entered ? json_boolean(true) : NULL});
}

static int take_in(const Buffer *file, Error *error) {
    AUTO_JSON json_object *given = NULL;
    AUTO_JSON json_object *earlier = NULL;

    if (json_parse_object(file->data, file->size, &given, error) < 0 ||
        (store_get(ENTRY) && read_credentials(&earlier, error) < 0))
        return -EINVAL;
    if (earlier && json_object_equal(earlier, given))
        return 0;
    if (has_entered() &&
        !streq(json_string(earlier, "cluster_key"), json_string(given, "cluster_key")))
        return ERROR_SET(error, ERR_CONFLICT,
                         "this host is in a cluster that has another key, and stays in that");
    if (has_entered() && json_member(earlier, "access_key_id") &&
        !json_member(given, "access_key_id") && !*this_daemon.settings.s3_role)
        return ERROR_SET(
            error, ERR_CONFLICT,
            "the file has no credentials for the object store; start the host with s3.role first");
    return ledger_change(JSON_PACK({"event", json_str("cluster.join")}),
                         JSON_PACK({ENTRY, entry_with(given, has_entered())}), error);
}

int membership_reload(IpcCall *call, Answer *answer, Error *error) {
    AUTO_BUFFER Buffer file = {0};

    int r = durable_read(home, JOIN_FILE, 4 * KIB, &file);
    if (r < 0)
        return r == -ENOENT ? 0 : ERROR_ERRNO(error, r, "cannot read credd's file " JOIN_FILE);
    store_lock();
    r = take_in(&file, error);
    store_unlock();
    if (r >= 0 || error_is(error, ERR_CONFLICT))
        unlinkat(home, JOIN_FILE, 0);
    return r;
}

int membership_open(int directory, Error *error) {
    home = directory;
    int r = membership_reload(NULL, NULL, error);
    if (r >= 0 || !error_is(error, ERR_CONFLICT))
        return r;
    log_error("%s", error->message);
    return 0;
}

/* The box */

int membership_found(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *own = json_empty();
    AUTO_JSON json_object *shared = NULL;
    AUTO_LOCKED Locked common = {0};
    AUTO_LOCKED Locked key = {0};
    AUTO_BUFFER Buffer box = {0};

    if (read_cluster_key(&key, error) < 0 || node_identity_found(error) < 0)
        return -EIO;
    json_copy(own, store_entries(), roots);
    if (store_shared_key(&common, error) < 0 ||
        entries_rewrap(own, store_data_key(), common.data, &shared, error) < 0)
        return -EIO;
    const char *text = json_text(shared);
    box_close(key.data, KEY_CONTEXT, common.data, KEY_SIZE, &box);
    box_close(key.data, ROOTS_CONTEXT, text, strlen(text), &box);

    AUTO_FREE char *encoded = base64_encode(box.data, box.size);
    answer->result = JSON_PACK({"box", json_str(encoded)});
    return 0;
}

static int open_box(const char *encoded, Locked *ret_key, json_object **ret_roots, Error *error) {
    AUTO_LOCKED Locked key = {0};
    AUTO_BUFFER Buffer box = {0};

    if (read_cluster_key(&key, error) < 0 || locked_allocate(KEY_SIZE, ret_key, error) < 0)
        return -EIO;
    bool whole = base64_decode(encoded, &box) >= 0 && box.size >= KEY_BOX_SIZE + BOX_OVERHEAD;
    size_t size = whole ? box.size - KEY_BOX_SIZE : 0;
    AUTO_FREE char *text = must(malloc(size + 1));
    if (!whole || box_open(key.data, KEY_CONTEXT, box.data, KEY_BOX_SIZE, ret_key->data) < 0 ||
        box_open(key.data, ROOTS_CONTEXT, box.data + KEY_BOX_SIZE, size, text) < 0)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "the key that this host joined with is not that of the cluster in "
                         "database.url; run `bulkhead node join` with the first host's file");
    return json_parse_object(text, size - BOX_OVERHEAD, ret_roots, error);
}

/* All that was wrapped under the old key goes. The audit record stays under the key that it has. */
static int adopt(Locked *key, json_object *shared, json_object *credentials, Error *error) {
    AUTO_JSON json_object *changes = json_empty();
    AUTO_LOCKED Locked audit = {0};

    json_object_object_foreach (store_entries(), name, entry) {
        if (entry && (after_prefix(name, "secret/") || has_entered()))
            return ERROR_SET(error, ERR_CONFLICT,
                             "this host has the secrets of another installation, which joining "
                             "would lose; join with an empty state directory");
        if (!after_prefix(name, "audit/"))
            json_without(changes, name);
    }
    if (store_derive("audit", &audit, error) < 0)
        return -EIO;

    store_swap_data_key(key);
    json_copy(changes, shared, roots);
    json_object_object_add(changes, ENTRY, entry_with(credentials, true));
    store_keep_derived("audit", &audit, changes);
    int r = ledger_change(JSON_PACK({"event", json_str("cluster.enter")}), TAKE(changes), error);
    if (r < 0)
        store_swap_data_key(key);
    return r < 0 ? r : secrets_load(error);
}

static int enter(const char *box, Error *error) {
    AUTO_JSON json_object *credentials = NULL;
    AUTO_JSON json_object *shared = NULL;
    AUTO_LOCKED Locked key = {0};
    AUTO_LOCKED Locked own = {0};

    if (store_shared_key(&own, error) < 0 || open_box(box, &key, &shared, error) < 0 ||
        read_credentials(&credentials, error) < 0)
        return -EIO;
    if (!*this_daemon.settings.s3_role && !json_member(credentials, "access_key_id"))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "this host has no credentials for the object store; set s3.role, or run "
                         "`bulkhead node join` with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    if (memcmp(key.data, own.data, KEY_SIZE) != 0)
        return adopt(&key, shared, credentials, error);
    return has_entered() ? 0
                         : ledger_change(JSON_PACK({"event", json_str("cluster.found")}),
                                         JSON_PACK({ENTRY, entry_with(credentials, true)}), error);
}

int membership_enter(IpcCall *call, Answer *answer, Error *error) {
    const char *box = "";

    if (JSON_UNPACK(call->params, error, FIELD_STRING("box", &box, REQUIRED, 1, 32 * KIB)) < 0)
        return -EINVAL;
    store_lock();
    int r = enter(box, error);
    store_unlock();
    answer->result = JSON_PACK({"identity", json_str(membership_identity())});
    return r < 0 ? r : authority_renew(error);
}
