/* Adds, lists, tests and removes a project's sinks. credd checks and keeps each definition. */
#include "services/api/control/native/sinks.h"

#include "services/api/control/common/daemons.h"
#include "services/api/control/common/node.h"
#include "services/api/control/native/record_merge.h"
#include "services/api/control/native/sink_delivery.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/respond.h"
#include "services/api/store/sinks.h"
#include "services/common/sink.h"

#define DEFINITION_BYTES_MAX (32 * KIB)

static int refuse_unknown(const char *name, Error *error) {
    return ERROR_SET(error, ERR_NOT_FOUND, "the project has no sink \"%s\"", name);
}

/* Yields an array. The name may be NULL for all. */
static int describe(const Project *project, const char *name, json_object **ret, Error *error) {
    AUTO_JSON json_object *sinks = NULL;
    AUTO_ANSWER Answer stored = {0};

    if (db_sinks_describe(project->id, name, &sinks, error) < 0 ||
        daemon_call(CREDD, "sink.list", project_secret(project, NULL, NULL), NULL, &stored, error) <
            0)
        return -EIO;
    if (name && json_length(sinks) == 0)
        return refuse_unknown(name, error);
    JSON_FOREACH(sink, sinks) {
        json_merge(sink, json_member(stored.result, json_string(sink, "name")));
    }
    *ret = TAKE(sinks);
    return 0;
}

int route_sink_list(Request *request, Error *error) {
    json_object *sinks = NULL;

    return describe(&request->caller.project, NULL, &sinks, error) < 0
               ? -EIO
               : respond_json(request, 200, JSON_PACK({"sinks", sinks}));
}

static json_object *asker(const Caller *caller) {
    return JSON_PACK({"key", json_str(caller_key(caller))},
                     {"user", json_str(caller_user(caller))});
}

/* A new sink begins with the records of its own addition. */
static int activate(const Request *request, const char *id, json_object *stored, uint64_t began,
                    Error *error) {
    const Caller *caller = &request->caller;
    json_object *sink = json_member(stored, "sink");
    bool is_chat = streq(json_string(sink, "type"), SINK_CHAT);
    bool rewinds = json_member(stored, "since");
    AUTO_BUFFER Buffer kinds = {0};
    AUTO_MERGE Merge merge = {0};
    char time[TIME_TEXT_SIZE];
    bool found = false;

    buffer_add(&kinds, is_chat ? record_kinds[RECORD_LIFECYCLE] : "");
    JSON_FOREACH(kind, json_member(sink, "kinds")) {
        buffer_printf(&kinds, "%s%s", kinds.size ? "," : "", json_object_get_string(kind));
    }
    const MergeOptions from = {.since = rewinds ? json_string(stored, "since")
                                                : time_format(began, time)};
    if (merge_open_for(&merge, caller, &from, error) < 0)
        return -EINVAL;

    AUTO_FREE char *cursor = merge_cursor(&merge);
    AUTO_JSON json_object *columns = JSON_PACK(
        {"id", json_str(id)}, {"kinds", json_str(kinds.size ? buffer_text(&kinds) : NULL)},
        {"is_chat", json_boolean(is_chat)}, {"version", json_str(json_string(stored, "version"))},
        {"key_id", json_str(caller_key(caller))}, {"user_id", json_int(caller->user_id)},
        {"cursor", json_str(cursor)});
    if (db_sink_activate(columns, rewinds, &found, error) < 0)
        return -EIO;
    sinks_review();
    if (found)
        return 0;
    if (sink_remove(&caller->project, request->ids[0], asker(caller), error) < 0)
        return -EIO;
    return ERROR_SET(error, ERR_CONFLICT, "the sink has been removed meanwhile");
}

int route_sink_set(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    const char *name = request->ids[0];
    AUTO_JSON json_object *sinks = NULL;
    AUTO_JSON json_object *body = NULL;
    AUTO_ANSWER Answer stored = {0};
    AUTO_FREE char *id = NULL;
    uint64_t began = time_now();
    const char *sealed = NULL;
    char fresh[ID_SIZE];

    if (name_check("sink", name, error) < 0 || request_json(request, &body, error) < 0 ||
        (json_member(body, "sealed") &&
         JSON_UNPACK(body, error, FIELD_STRING("sealed", &sealed, REQUIRED, 1, INT32_MAX)) < 0))
        return -EINVAL;
    if (strlen(json_text(body)) > DEFINITION_BYTES_MAX)
        return ERROR_SET(error, ERR_TOO_LARGE, "a sink with its token may have %d KiB",
                         (int)(DEFINITION_BYTES_MAX / KIB));
    id_generate(fresh);
    if (db_sink_reserve(caller->project.id, name, fresh, &id, error) < 0)
        return -EIO;
    if (vault_change("sink.set",
                     CHANGE(asker(caller), {"scope", project_scope(&caller->project, NULL)},
                            {"name", json_str(name)}, {"sealed", json_str(sealed)},
                            {"plain", sealed ? NULL : json_object_get(body)}),
                     &stored, error) < 0) {
        /* After any other failure credd may have stored it, so the row waits to be cleared away. */
        if (streq(id, fresh) && error_status(error->code) < 500)
            db_sink_delete(caller->project.id, name, &(Error){0});
        return -EINVAL;
    }
    action_note(request, "sink", json_object_get(json_member(stored.result, "sink")));
    if (activate(request, id, stored.result, began, error) < 0 ||
        describe(&caller->project, name, &sinks, error) < 0)
        return -EIO;
    return respond_json(request, 200, json_object_get(json_object_array_get_idx(sinks, 0)));
}

int route_sink_test(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    const char *name = request->ids[0];
    AUTO_JSON json_object *sinks = NULL;
    char now[TIME_TEXT_SIZE];

    if (name_check("sink", name, error) < 0 || describe(project, name, &sinks, error) < 0)
        return -EINVAL;
    json_object *event = JSON_PACK({"time", json_str(time_format(time_now(), now))},
                                   {"type", json_str(SINK_TEST_EVENT)}, {"reason", json_str(name)});
    AUTO_JSON json_object *items = json_array_of(sink_item(project, RECORD_LIFECYCLE, event, 0));
    int r = sink_send(project, name, NULL, items, error);
    if (r != 0)
        return ERROR_SET(error, ERR_SINK_FAILED, "%s",
                         r < 0 ? error->message : "the collector has rejected the record");
    return respond_done(request, 0);
}

/* After a restore, credd may have one that has no row. */
int route_sink_delete(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    const char *name = request->ids[0];
    bool found = false;

    if (name_check("sink", name, error) < 0 ||
        db_sink_deactivate(caller->project.id, name, &found, error) < 0 ||
        sink_remove(&caller->project, name, asker(caller), error) < 0)
        return -EINVAL;
    return found ? respond_done(request, 0) : refuse_unknown(name, error);
}
