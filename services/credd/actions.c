/* Takes api's records into the chain. Each is written afresh from known members, with "action" or
 * "fact" first, so that api cannot pass one off as credd's own. */
#include "services/credd/actions.h"

#include "services/common/allowance.h"
#include "services/common/id.h"
#include "services/credd/ledger.h"

/* A record may hold a whole policy, and has to fit in a message. */
#define RECORD_BYTES (48 * KIB)
#define FIELD_TEXT(name, required) FIELD_STRING(name, &(const char *){0}, required, 1, 64)

static int check(json_object *record, Error *error) {
    if (!json_object_is_type(record, json_type_object) || strlen(json_text(record)) > RECORD_BYTES)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a record is an object of up to 48 KiB");
    if (json_member(record, "fact"))
        return JSON_UNPACK(record, error, FIELD_TEXT("fact", REQUIRED),
                           FIELD_TEXT("organisation", REQUIRED), FIELD_TEXT("project", REQUIRED),
                           FIELD_TEXT("sandbox", REQUIRED), FIELD_TEXT("happened_at", OPTIONAL),
                           FIELD_TEXT("id", OPTIONAL),
                           FIELD_OBJECT("details", &(json_object *){0}, REQUIRED, 0, 32));
    return JSON_UNPACK(record, error, FIELD_TEXT("action", REQUIRED),
                       FIELD_TEXT("result", REQUIRED), FIELD_TEXT("reason", OPTIONAL),
                       FIELD_TEXT("organisation", REQUIRED), FIELD_TEXT("project", REQUIRED),
                       FIELD_TEXT("sandbox", OPTIONAL), FIELD_TEXT("key", OPTIONAL),
                       FIELD_TEXT("user", OPTIONAL), FIELD_TEXT("token", OPTIONAL),
                       FIELD_TEXT("address", OPTIONAL), FIELD_TEXT("happened_at", OPTIONAL),
                       FIELD_INTEGER("count", &(int64_t){0}, OPTIONAL, 1, INT64_MAX),
                       FIELD_OBJECT("details", &(json_object *){0}, OPTIONAL, 0, 32));
}

int actions_append(IpcCall *call, Error *error) {
    json_object *records = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_ARRAY("records", &records, REQUIRED, 1, 1024)) < 0)
        return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(records); i++)
        if (check(json_object_array_get_idx(records, i), error) < 0)
            return -EINVAL;
    for (size_t i = 0; i < json_object_array_length(records); i++) {
        json_object *record = json_empty();
        JSON_COPY(record, json_object_array_get_idx(records, i), "action", "fact", "id", "result",
                  "reason", "organisation", "project", "sandbox", "key", "user", "token", "address",
                  "details", "count", "happened_at");
        ledger_add(record);
    }
    if (ledger_commit(error) < 0)
        return -EIO;
    ipc_reply(call, JSON_PACK({"room_bytes", json_int((int64_t)allowances_room())}), NULL);
    return 0;
}
