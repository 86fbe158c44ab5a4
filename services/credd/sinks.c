/* Where a project's sinks lead, and their tokens. */
#include "services/credd/sinks.h"

#include "services/common/clock.h"
#include "services/common/restore.h"
#include "services/common/sink.h"
#include "services/credd/batch.h"
#include "services/credd/errands.h"
#include "services/credd/ledger.h"
#include "services/credd/rendering.h"
#include "services/credd/sink_definition.h"
#include "services/credd/store.h"

#define SINKS_MAX 8
/* For a chat's, which is its secret. Every rule that denies a path matches this one, and none that
 * allows one does. */
#define UNKNOWN_PATH "/%"
/* Each record is sent in turn, so one for every use would never end. */
#define RECORDING_INTERVAL (3600 * SEC)

#define FIELDS_SINK(where, change)                                                                 \
    FIELD_SCOPE(&(where)), FIELD_STRING("name", &(change).name, REQUIRED, 1, NAME_LENGTH_MAX)
#define FIELDS_CHANGER(change)                                                                     \
    FIELD_STRING("key", &(change).key, OPTIONAL, ID_LENGTH, ID_LENGTH),                            \
        FIELD_USER("user", &(change).user, OPTIONAL)

static int parse_scope(json_object *where, Scope *ret, Error *error) {
    Scope scope;

    if (scope_parse(where, &scope, error) < 0 || name_check("project", scope.project, error) < 0)
        return -EINVAL;
    *ret = (Scope){scope.organisation, scope.project, "", .of_sinks = true};
    return 0;
}

/* Changing */

static int make_entry(const Change *change, json_object *definition, json_object **ret,
                      Error *error) {
    const char *token = json_string(definition, "token");
    AUTO_JSON json_object *bindings = json_array();
    AUTO_BINDINGS Bindings parsed = {0};
    AUTO_JSON json_object *sink = NULL;
    char now[TIME_TEXT_SIZE];
    char version[ID_SIZE];
    HttpsUrl url;

    if (sink_definition_parse(definition, &sink, error) < 0 || sink_address(sink, &url, error) < 0)
        return -EINVAL;
    json_object_array_add(bindings,
                          JSON_PACK({"host", json_str(url.endpoint.authority)},
                                    {"header", json_object_get(json_member(sink, "header"))}));
    if (bindings_parse(bindings, &parsed, error) < 0)
        return -EINVAL;
    id_generate(version);
    time_format(time_now(), now);
    *ret = JSON_PACK(
        {"id", json_str(version)}, {"version", json_str(version)}, {"name", json_str(change->name)},
        {"scope", json_str(scope_name(&change->scope))}, {"created_at", json_str(now)},
        {"updated_at", json_str(now)}, {"bindings", TAKE(bindings)}, {"sink", TAKE(sink)},
        {"value", store_wrap(change->path, token, strlen(token))});
    return 0;
}

static int set_locked(const Change *change, json_object *definition, Answer *answer, Error *error) {
    AUTO_JSON json_object *siblings = secret_entries_of(&change->scope);
    AUTO_BATCH Batch batch = {0};
    json_object *entry = NULL;

    if (!secret_at(change->path) && json_length(siblings) >= SINKS_MAX)
        return ERROR_SET(error, ERR_QUOTA_EXCEEDED, "a project may have %d sinks", SINKS_MAX);
    if (make_entry(change, definition, &entry, error) < 0)
        return -EINVAL;
    answer->result = json_empty();
    JSON_COPY(answer->result, entry, "sink", "version");
    JSON_COPY(answer->result, definition, "since");
    return batch_commit(&batch, change, entry, NULL, error);
}

int sink_set(IpcCall *call, Answer *answer, Error *error) {
    AUTO_JSON json_object *unsealed = NULL;
    json_object *where = NULL;
    json_object *plain = NULL;
    const char *sealed = "";
    Change change = {.name = ""};

    if (JSON_UNPACK(call->params, error, FIELDS_SINK(where, change), FIELDS_CHANGER(change),
                    FIELD_OBJECT("plain", &plain, OPTIONAL, 0, 16),
                    FIELD_STRING("sealed", &sealed, OPTIONAL, 1, IPC_MESSAGE_MAX)) < 0 ||
        parse_scope(where, &change.scope, error) < 0 || name_check("sink", change.name, error) < 0)
        return -EINVAL;
    if (json_member(plain, "token") && secrets_check_plain_allowed(error) < 0)
        return -EPERM;

    AUTO_FREE char *path = change.path = secret_path(&change.scope, change.name);
    if (!plain && secret_unseal(sealed, path, &unsealed, error) < 0)
        return -EINVAL;
    store_lock();
    int r = set_locked(&change, plain ? plain : unsealed, answer, error);
    store_unlock();
    return r;
}

int sink_delete(IpcCall *call, Answer *answer, Error *error) {
    AUTO_BATCH Batch batch = {0};
    json_object *where = NULL;
    Change change = {.name = ""};

    if (JSON_UNPACK(call->params, error, FIELDS_SINK(where, change), FIELDS_CHANGER(change)) < 0 ||
        parse_scope(where, &change.scope, error) < 0)
        return -EINVAL;
    AUTO_FREE char *path = change.path = secret_path(&change.scope, change.name);
    store_lock();
    int r = secret_at(path) ? batch_commit(&batch, &change, NULL, NULL, error) : 0;
    store_unlock();
    return r;
}

int sink_list(IpcCall *call, Error *error) {
    json_object *where = NULL;
    Scope scope;

    if (JSON_UNPACK(call->params, error, FIELD_SCOPE(&where)) < 0 ||
        parse_scope(where, &scope, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *entries = secret_entries_of(&scope);
    json_object *sinks = json_empty();
    for (size_t i = 0; i < json_length(entries); i++) {
        json_object *entry = json_object_array_get_idx(entries, i);
        json_object_object_add(sinks, json_string(entry, "name"),
                               json_object_get(json_member(entry, "sink")));
    }
    ipc_reply(call, sinks, NULL);
    return 0;
}

/* Sending */

static int find_usable(const char *path, Secret **ret, Error *error) {
    if (!(*ret = secret_at(path)))
        return ERROR_SET(error, ERR_NOT_FOUND, "credd does not have its address; add it again");
    return json_member((*ret)->entry, "held")
               ? ERROR_SET(error, ERR_PERMISSION_DENIED, "it " IS_HELD)
               : 0;
}

/* No allowance limits these, or a sandbox could silence the sink by using that up. */
static int record_use(const Scope *scope, Secret *secret, const char *host, Error *error) {
    if (!json_object_get_boolean(json_member(json_member(secret->entry, "sink"), "has_token")) ||
        (secret->recorded_at && loop_now() < secret->recorded_at + RECORDING_INTERVAL))
        return 0;

    json_object *record = scope_record(scope, "use", NULL);
    JSON_COPY(record, secret->entry, "scope", "version");
    json_object_object_add(record, "secret", json_str(secret->name));
    json_object_object_add(record, "host", json_str(host));
    json_object_object_add(record, "result", json_str("ok"));
    ledger_add(record);
    if (ledger_commit(error) < 0)
        return -EIO;
    secret->recorded_at = loop_now();
    return 0;
}

/* The secret may have changed while the connection was being made. */
static int make_order(const Scope *scope, const char *path, json_object *entry, const HttpsUrl *url,
                      json_object **ret, Error *error) {
    json_object *sink = json_member(entry, "sink");
    AUTO_LOCKED Locked token = {0};
    Secret *secret = NULL;

    if (find_usable(path, &secret, error) < 0)
        return -ENOENT;
    if (!streq(secret->version, json_string(entry, "version")))
        return ERROR_SET(error, ERR_CONFLICT, "it has just been changed");
    if (record_use(scope, secret, url->endpoint.host, error) < 0 ||
        secret_reveal(secret, &token, error) < 0)
        return -EIO;
    *ret = JSON_PACK({"value", json_str(token.data)}, {"host", json_str(url->endpoint.host)});
    JSON_COPY(*ret, sink, "type", "url", "format");
    if (json_member(sink, "header")) {
        AUTO_JSON json_object *rendered = binding_render(secret->bindings.items, token.data);
        AUTO_FREE char *field =
            text_format("%s: %s", json_string(rendered, "header"), json_string(rendered, "value"));
        json_object_object_add(*ret, "field", json_str(field));
    }
    return 0;
}

int sink_send(IpcCall *call, Answer *answer, Error *error) {
    json_object *where = NULL;
    json_object *order = NULL;
    Secret *secret = NULL;
    Change sink = {.name = ""};
    const char *version = NULL;
    uint16_t port = 0;
    HttpsUrl url;

    if (JSON_UNPACK(call->params, error, FIELDS_SINK(where, sink),
                    FIELD_STRING("version", &version, OPTIONAL, ID_LENGTH, ID_LENGTH)) < 0 ||
        parse_scope(where, &sink.scope, error) < 0)
        return -EINVAL;
    AUTO_FREE char *path = secret_path(&sink.scope, sink.name);
    if (find_usable(path, &secret, error) < 0)
        return -ENOENT;
    if (version && !streq(version, secret->version))
        return ERROR_SET(
            error, ERR_CONFLICT,
            "a change to it was cut short, or came after a restored backup; add it again");
    AUTO_JSON json_object *entry = json_object_get(secret->entry);
    if (sink_address(json_member(entry, "sink"), &url, error) < 0 ||
        !port_parse(url.endpoint.port, &port))
        return -EINVAL;

    const char *type = json_string(json_member(entry, "sink"), "type");
    const char *target = streq(type, SINK_SYSLOG) ? NULL
                         : streq(type, SINK_CHAT) ? UNKNOWN_PATH
                         : *url.target            ? url.target
                                                  : "/";
    int server = courier_connect(url.endpoint.host, port, target ? "POST" : NULL, target, error);
    AUTO_FDS IpcFds fds = {0};
    ipc_fds_put(&fds, "records", ipc_fds_take(&call->fds, "records"));
    if (ipc_fds_put(&fds, "server", server) < 0 ||
        make_order(&sink.scope, path, entry, &url, &order, error) < 0 ||
        errand_run_with("sink", order, &fds, answer, error) < 0)
        return ERROR_SET(error, error->code, "%.300s: %.400s", url.endpoint.authority,
                         error->message);
    return 0;
}
