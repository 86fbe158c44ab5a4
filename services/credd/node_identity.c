/* The certificate by which a cluster's hosts know each other. */
#include "services/credd/node_identity.h"

#include "services/common/cluster.h"
#include "services/credd/membership.h"
#include "services/credd/store.h"
#include "services/credd/x509.h"

#define RENEW_WITH (20 * DAY)

static char own_name[HOST_SIZE];

void node_identity_name(const char *node) {
    snprintf(own_name, sizeof(own_name), "%s" NODE_DOMAIN, node);
}

int node_identity_found(Error *error) {
    static const Profile root = {CERTIFICATE_ROOT, "Bulkhead node root", .lifetime = 7300 * DAY};
    json_object *identity = NULL;
    int r = 0;

    store_lock();
    if (!store_get(NODE_ROOT) && (r = identity_create(&root, NULL, &identity, error)) >= 0)
        r = store_change(JSON_PACK({NODE_ROOT, identity}), error);
    store_unlock();
    return r;
}

static int renew(Error *error) {
    const Profile profile = {CERTIFICATE_PEER, .names = (const char *const[]){own_name, NULL},
                             .lifetime = 30 * DAY};
    json_object *identity = NULL;
    char id[ID_SIZE];

    if (identity_create(&profile, store_get(NODE_ROOT), &identity, error) < 0)
        return -EIO;
    id_generate(id);
    json_object_object_add(identity, "id", json_str(id));
    json_object_object_add(identity, "names", json_str(own_name));
    return store_change(JSON_PACK({NODE_OWN, identity}), error);
}

static bool is_current(void) {
    return streq(json_string(store_get(NODE_OWN), "names"), own_name) &&
           json_integer(store_get(NODE_OWN), "expires") > time(NULL) + RENEW_WITH;
}

int node_identity_certificate(IpcCall *call, Answer *answer, Error *error) {
    int r = membership_check(error);

    if (r >= 0 && !is_current()) {
        store_lock();
        r = is_current() ? 0 : renew(error);
        store_unlock();
    }
    answer->result =
        JSON_PACK({"id", json_str(json_string(store_get(NODE_OWN), "id"))},
                  {"chain", json_str(json_string(store_get(NODE_OWN), "certificate"))},
                  {"root", json_str(json_string(store_get(NODE_ROOT), "certificate"))});
    return r;
}
