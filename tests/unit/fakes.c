/* Stand-ins for the daemons and the database. */
#include "tests/unit/fakes.h"

#include <sys/socket.h>

#include "services/api/store/query.h"
#include "services/common/daemon.h"
#include "services/common/digest.h"
#include "services/common/id.h"
#include "tests/unit/support.h"

Fakes fakes = {.vm = -EBADF};
static json_object *prepared, *keys;

static void note_call(const char *name) {
    buffer_printf(&fakes.calls, "%s%s", fakes.calls.size ? " " : "", name);
}

void assert_calls(const char *expected) {
    AUTO_BUFFER Buffer calls = {0};

    buffer_move(&calls, &fakes.calls);
    assert_string_equal(buffer_text(&calls), expected);
    assert_string_equal(json_text(prepared), "[]");
}

/* The daemons */

void fake_result(const char *method, json_object *result) {
    json_object_array_add(prepared, JSON_PACK({"method", json_str(method)}, {"result", result}));
}

void fake_failure(const char *method, ErrorCode code, const char *message) {
    json_object_array_add(prepared,
                          JSON_PACK({"method", json_str(method)}, {"code", json_int(code)},
                                    {"message", json_str(message)}));
}

static json_object *take_prepared(const char *method) {
    json_object *next = json_object_array_get_idx(prepared, 0);

    if (!streq(json_string(next, "method"), method))
        return NULL;
    json_object_get(next);
    json_object_array_del_idx(prepared, 0, 1);
    return next;
}

static int answer(const char *method, IpcCall *call, Error *error) {
    AUTO_JSON json_object *reply = take_prepared(method);
    AUTO_FDS IpcFds fds = {0};

    note_call(method);
    json_object_object_add(fakes.params, method, json_object_get(call->params));
    if (json_member(reply, "code"))
        return ERROR_SET(error, (ErrorCode)json_integer(reply, "code"), "%s",
                         json_string(reply, "message"));
    if (streq(method, "vm.start") && ipc_fds_get(&call->fds, "network") < 0)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "it has no network");
    if (streq(method, "network.create") || streq(method, "vm.attach"))
        close(ipc_pair(&fds, "network"));
    if (streq(method, "vm.attach")) {
        closep(&fakes.vm);
        fakes.vm = ipc_pair(&fds, "process");
    }
    ipc_reply(call, json_object_get(json_member(reply, "result")), &fds);
    return 0;
}

#define HANDLER(name, method)                                                                      \
    static int name(IpcCall *call, Error *error) {                                                 \
        return answer(method, call, error);                                                        \
    }
HANDLER(on_start, "vm.start")
HANDLER(on_attach, "vm.attach")
HANDLER(on_pause, "vm.pause")
HANDLER(on_resume, "vm.resume")
HANDLER(on_stop, "vm.stop")
HANDLER(on_network, "network.create")
HANDLER(on_clear, "sandbox.clear")
HANDLER(on_trim, "sandbox.trim")
HANDLER(on_delete, "sandbox.delete")

static int on_append(IpcCall *call, Error *error) {
    json_object *records = json_member(call->params, "records");

    if (fakes.credd_is_away)
        return ERROR_SET(error, ERR_UNAVAILABLE, "credd is away");
    for (size_t i = 0; i < json_object_array_length(records); i++)
        json_object_array_add(fakes.records,
                              json_object_get(json_object_array_get_idx(records, i)));
    ipc_reply(call, NULL, NULL);
    return 0;
}

static bool allow(uid_t peer, const char *method) {
    return true;
}

void fakes_start(const char *runtime_dir) {
    static struct {
        const char *name;
        IpcMethod methods[6];
        IpcServer *server;
    } daemons[] = {
        {"vmd",
         {{"vm.start", on_start},
          {"vm.attach", on_attach},
          {"vm.pause", on_pause},
          {"vm.resume", on_resume},
          {"vm.stop", on_stop}}},
        {"netd", {{"network.create", on_network}}},
        {"volumed",
         {{"sandbox.clear", on_clear}, {"sandbox.trim", on_trim}, {"sandbox.delete", on_delete}}},
        {"credd", {{"audit.append", on_append}}},
    };

    this_daemon.runtime_dir = runtime_dir;
    settings_init(&this_daemon.settings);
    prepared = json_array();
    keys = json_empty();
    fakes.params = json_empty();
    fakes.records = json_array();
    for (size_t i = 0; i < COUNT(daemons); i++) {
        AUTO_FREE char *path = daemon_socket_path(runtime_dir, daemons[i].name);
        daemons[i].server =
            ipc_server_new(ipc_listen(path, SOCK_SEQPACKET), daemons[i].methods, allow);
    }
}

/* The database */

static json_object *project_row(int64_t id) {
    return JSON_PACK({"id", json_int(id)}, {"name", json_str("p")},
                     {"organisation", json_str(id == 1 ? "default" : "other")});
}

const char *fake_key(int64_t project_id, const char *role) {
    AUTO_FREE char *key =
        text_format(KEY_PREFIX "%0*d", 2 * KEY_BYTES, json_object_object_length(keys));
    json_object *row = project_row(project_id);
    AUTO_JSON json_object *own = JSON_PACK(
        {"id", json_str(role)}, {"role", json_str(role)}, {"project_id", json_int(project_id)},
        {"project", json_str("p")}, {"text", json_str(key)}, {"at_home", json_boolean(true)});
    char digest[DIGEST_TEXT_SIZE];

    json_merge(row, own);
    digest_text(key, digest);
    json_object_object_add(keys, digest, row);
    return json_string(row, "text");
}

static int is_away(Error *error) {
    return ERROR_SET(error, ERR_UNAVAILABLE, "the database is unavailable");
}

int database_get(Query query, json_object **ret, Error *error) {
    json_object *row = NULL;

    if (fakes.database_is_away)
        return is_away(error);
    if (strstr(query.sql, "UPDATE sandboxes")) {
        AUTO_JSON json_object *changes = json_tokener_parse(query.params[1]);
        note_call("UPDATE");
        json_merge(fakes.sandbox, changes);
        if (fakes.loses_answer) {
            fakes.loses_answer = false;
            return is_away(error);
        }
        row = fakes.sandbox;
    } else if (strstr(query.sql, "DELETE FROM sandboxes")) {
        note_call("DELETE");
        json_object_put(TAKE(fakes.sandbox));
    } else if (query.count == 1 && streq(query.params[0], FAKE_ID)) {
        row = fakes.sandbox;
    } else if (query.count == 1 && strstr(query.sql, "k.sha256 = $1")) {
        row = json_member(keys, query.params[0]);
    } else if (query.count == 1 && strstr(query.sql, "p.id = $1")) {
        *ret = project_row(strtoll(query.params[0], NULL, 10));
        return 0;
    }
    *ret = NULL;
    return row ? json_object_deep_copy(row, ret, NULL) : 0;
}

int database_run(Query query, json_object **ret, Error *error) {
    AUTO_JSON json_object *row = NULL;

    int r = database_get(query, &row, error);
    if (r >= 0 && ret)
        *ret = json_array();
    if (row && ret)
        json_object_array_add(*ret, TAKE(row));
    return r;
}

int database_run_urgently(Query query, uint64_t patience, json_object **ret, Error *error) {
    return database_run(query, ret, error);
}

int database_get_value(Query query, json_object **ret, Error *error) {
    *ret = NULL;
    return database_run(query, NULL, error);
}

int database_get_text(Query query, char **ret, Error *error) {
    *ret = NULL;
    return database_run(query, NULL, error);
}

int database_get_integer(Query query, int64_t *ret, Error *error) {
    *ret = 0;
    return database_run(query, NULL, error);
}

int database_get_flag(Query query, bool *ret, Error *error) {
    *ret = false;
    return database_run(query, NULL, error);
}
