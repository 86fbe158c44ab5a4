/* Vouches for exported snapshots. */
#include "services/credd/attest.h"

#include <nettle/memops.h>

#include "services/credd/store.h"

#define DIGITS (MAC_TEXT_SIZE - 1)
#define FIELD_DIGITS(name, out) FIELD_STRING(name, out, REQUIRED, DIGITS, DIGITS)

static int compute(const char *digest, char ret[static MAC_TEXT_SIZE], Error *error) {
    AUTO_LOCKED Locked key = {0};

    int r = store_derive("snapshots", &key, error);
    if (r >= 0)
        mac_format(key.data, "export 1", digest, DIGITS, ret);
    return r;
}

int attest_sign(IpcCall *call, Error *error) {
    const char *digest = "";
    char mac[MAC_TEXT_SIZE];

    if (JSON_UNPACK(call->params, error, FIELD_DIGITS("digest", &digest)) < 0 ||
        compute(digest, mac, error) < 0)
        return -EINVAL;
    ipc_reply(call, JSON_PACK({"mac", json_str(mac)}), NULL);
    return 0;
}

int attest_verify(IpcCall *call, Error *error) {
    const char *digest = "";
    const char *given = "";
    char mac[MAC_TEXT_SIZE];

    if (JSON_UNPACK(call->params, error, FIELD_DIGITS("digest", &digest),
                    FIELD_DIGITS("mac", &given)) < 0 ||
        compute(digest, mac, error) < 0)
        return -EINVAL;
    ipc_reply(call, JSON_PACK({"authentic", json_boolean(memeql_sec(mac, given, DIGITS))}), NULL);
    return 0;
}
