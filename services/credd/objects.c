/* What api needs of credd to use the object store. */
#include "services/credd/objects.h"

#include <inttypes.h>

#include "services/common/base64.h"
#include "services/common/cluster.h"
#include "services/common/daemon.h"
#include "services/credd/membership.h"
#include "services/credd/store.h"
#include "services/credd/web_identity.h"
#include "services/credd/worker/sigv4.h"
#include "services/credd/wrapping.h"

#define HEX "0123456789abcdef"

int objects_sign(IpcCall *call, Error *error) {
    const Settings *settings = &this_daemon.settings;
    SignedRequest request = {.method = "", .sha256 = "", .region = settings->s3_region};
    AUTO_LOCKED Locked secret = {0};
    TemporaryCredentials keys = {0};
    const char *name = "";
    char now[SIGV4_TIME_SIZE];
    S3Url url;

    if (JSON_UNPACK(call->params, error, FIELD_STRING("method", &request.method, REQUIRED, 3, 6),
                    FIELD_STRING("name", &name, REQUIRED, 1, 64),
                    FIELD_STRING("sha256", &request.sha256, REQUIRED, 64, 64)) < 0 ||
        s3_url_parse(settings->s3_url, &url, error) < 0 ||
        (*settings->s3_role ? web_identity_credentials(&keys, error)
                            : membership_credentials(&keys.key_id, &secret, error)) < 0)
        return -EINVAL;
    if ((!streq(request.method, "GET") && !streq(request.method, "PUT") &&
         !streq(request.method, "DELETE")) ||
        name[strspn(name, HEX "-")] || request.sha256[strspn(request.sha256, HEX)])
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "credd signs only a GET, PUT or DELETE of one of Bulkhead's objects");

    AUTO_FREE char *path = text_format("%s/%s", url.path, name);
    request.host = url.endpoint.authority;
    request.path = path;
    request.time = sigv4_now(now);
    request.session_token = keys.session_token;
    AUTO_FREE char *authorization =
        sigv4_authorization(&request, keys.key_id, keys.secret ? keys.secret : secret.data);
    ipc_reply(call,
              JSON_PACK({"time", json_str(now)}, {"authorization", json_str(authorization)},
                        {"session_token", json_str(keys.session_token)},
                        {"renew", json_boolean(keys.renew)}),
              NULL);
    return 0;
}

/* Equal chunks of one project get equal keys, so they are stored once. No project can learn from
 * that what another has. */
int objects_chunk_keys(IpcCall *call, Error *error) {
    AUTO_BUFFER Buffer list = {0};
    AUTO_LOCKED Locked key = {0};
    const char *digests = "";
    int64_t project = 0;

    if (JSON_UNPACK(call->params, error,
                    FIELD_INTEGER("project", &project, REQUIRED, 0, INT64_MAX - 1),
                    FIELD_STRING("digests", &digests, REQUIRED, 1,
                                 INT64_C(2) * CHUNKS_AT_ONCE * MAC_SIZE)) < 0 ||
        membership_check(error) < 0 || store_derive("chunks", &key, error) < 0)
        return -EINVAL;
    if (base64_decode(digests, &list) < 0 || list.size % MAC_SIZE != 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"digests\" is not a list of them in base64");

    AUTO_FREE char *context = text_format("chunk 1 %" PRId64, project);
    for (size_t at = 0; at < list.size; at += MAC_SIZE)
        mac_compute(key.data, context, list.data + at, MAC_SIZE, list.data + at);
    AUTO_FREE char *keys = base64_encode(list.data, list.size);
    ipc_reply(call, JSON_PACK({"keys", json_str(keys)}), NULL);
    return 0;
}

int objects_manifest_key(IpcCall *call, Error *error) {
    AUTO_LOCKED Locked shared = {0};
    AUTO_LOCKED Locked key = {0};
    const char *wrapped = NULL;
    const char *id = "";
    char text[2 * KEY_SIZE + 1];

    if (JSON_UNPACK(call->params, error, FIELD_ID("id", &id),
                    FIELD_STRING("wrapped", &wrapped, OPTIONAL, 1, 256)) < 0 ||
        id_check(id, error) < 0 || membership_check(error) < 0 ||
        store_shared_key(&shared, error) < 0)
        return -EINVAL;
    AUTO_FREE char *context = text_format("manifest 1 %s", id);
    if ((wrapped ? unwrap_under(shared.data, context, wrapped, &key, error)
                 : locked_allocate(KEY_SIZE, &key, error)) < 0)
        return -EINVAL;
    if (!wrapped)
        random_bytes(key.data, KEY_SIZE);

    hex_encode(key.data, KEY_SIZE, text);
    ipc_reply(
        call,
        JSON_PACK({"key", json_str(text)},
                  {"wrapped", wrapped ? json_str(wrapped)
                                      : wrap_under(shared.data, context, key.data, KEY_SIZE)}),
        NULL);
    explicit_bzero(text, sizeof(text));
    return 0;
}
