/* The keys that sign evidence. */
#include "services/credd/evidence_keys.h"

#include "services/common/base64.h"
#include "services/common/clock.h"
#include "services/common/evidence_format.h"
#include "services/credd/ledger.h"
#include "services/credd/store.h"

#define PURPOSE "evidence"

static json_object *in_hex(const uint8_t *bytes, size_t size) {
    char text[2 * ED25519_SIGNATURE_SIZE + 1];

    hex_encode(bytes, size, text);
    return json_str(text);
}

static json_object *public_of(const Locked *seed) {
    uint8_t public[ED25519_KEY_SIZE];

    ed25519_sha512_public_key(public, (const uint8_t *)seed->data);
    return in_hex(public, sizeof(public));
}

/* The name of the entry that signs, or NULL. Two have a private half only if two hosts have rotated
 * at once. */
static const char *signing_entry(void) {
    const char *found = NULL;

    json_object_object_foreach (store_entries(), name, entry) {
        if (after_prefix(name, EVIDENCE_KEY_PREFIX) && json_member(entry, "key") &&
            (!found || strcmp(name, found) > 0))
            found = name;
    }
    return found;
}

int evidence_keys_sign(const char *link, json_object **ret, Error *error) {
    AUTO_FREE char *message = text_format(SIGNED_PREFIX "%s", link);
    uint8_t signature[ED25519_SIGNATURE_SIZE];
    uint8_t public[ED25519_KEY_SIZE];
    const char *name = signing_entry();
    AUTO_LOCKED Locked seed = {0};

    if ((name ? store_unwrap(name, json_string(store_get(name), "key"), &seed, error)
              : store_derive(PURPOSE, &seed, error)) < 0)
        return -EIO;
    ed25519_sha512_public_key(public, (const uint8_t *)seed.data);
    ed25519_sha512_sign(public, (const uint8_t *)seed.data, strlen(message),
                        (const uint8_t *)message, signature);
    *ret = JSON_PACK({"key", in_hex(public, sizeof(public))},
                     {"signature", in_hex(signature, sizeof(signature))});
    return 0;
}

static json_object *describe(json_object *entry) {
    uint8_t info[KEY_INFO_SIZE + ED25519_KEY_SIZE] = KEY_INFO;

    hex_decode(json_string(entry, "public"), info + KEY_INFO_SIZE, ED25519_KEY_SIZE);
    AUTO_FREE char *encoded = base64_encode(info, sizeof(info));
    AUTO_FREE char *pem = text_format(KEY_PEM_BEGIN "\n%s\n" KEY_PEM_END "\n", encoded);
    json_object *description =
        JSON_PACK({"key", json_str(json_string(entry, "public"))}, {"pem", json_str(pem)});
    JSON_COPY(description, entry, "created_at");
    return description;
}

int evidence_keys_list(IpcCall *call, Error *error) {
    const char *signing = signing_entry();
    AUTO_LOCKED Locked seed = {0};

    if (store_derive(PURPOSE, &seed, error) < 0)
        return -EIO;
    AUTO_JSON json_object *first = JSON_PACK({"public", public_of(&seed)});
    json_object *keys = json_array();
    if (signing)
        json_object_array_add(keys, describe(store_get(signing)));
    json_object_object_foreach (store_entries(), name, entry) {
        if (after_prefix(name, EVIDENCE_KEY_PREFIX) && name != signing)
            json_object_array_add(keys, describe(entry));
    }
    json_object_array_add(keys, describe(first));
    ipc_reply(call, JSON_PACK({"keys", keys}), NULL);
    return 0;
}

static int rotate(Error *error) {
    AUTO_LOCKED Locked seed = {0};
    char time[TIME_TEXT_SIZE];
    char id[ID_SIZE];

    if (locked_allocate(ED25519_KEY_SIZE, &seed, error) < 0)
        return -ENOMEM;
    random_bytes(seed.data, seed.size);
    id_generate(id);
    AUTO_FREE char *own = text_format(EVIDENCE_KEY_PREFIX "%s", id);
    json_object *changes =
        JSON_PACK({own, JSON_PACK({"key", store_wrap(own, seed.data, seed.size)},
                                  {"public", public_of(&seed)},
                                  {"created_at", json_str(time_format(time_now(), time))})});

    json_object_object_foreach (store_entries(), name, entry) {
        if (!after_prefix(name, EVIDENCE_KEY_PREFIX) || !json_member(entry, "key"))
            continue;
        json_object *retired = json_empty();
        JSON_COPY(retired, entry, "public", "created_at");
        json_object_object_add(changes, name, retired);
    }
    return ledger_change(
        JSON_PACK({"event", json_str("evidence.rotate")}, {"version", json_str(id)}), changes,
        error);
}

int evidence_keys_rotate(IpcCall *call, Answer *answer, Error *error) {
    store_lock();
    int r = rotate(error);
    store_unlock();
    return r;
}
