/* `bulkhead pause`, `suspend`, `resume`, `set`, `fork`, `rollback`, `quarantine`, `release`,
 * `events` and `pool ls`. */
#include <inttypes.h>

#include "cli/base/admin.h"
#include "cli/base/output.h"
#include "cli/client/events.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "cli/commands/selection.h"
#include "services/common/quantity.h"

int command_pause(const Arguments *arguments, Error *error) {
    return sandbox_call(arguments, &(Request){"POST", "/pause"}, NULL, error);
}

static int suspend_one(Api *api, const char *id, const Arguments *arguments, Error *error) {
    return sandbox_request(api, id, "POST", "/suspend", NULL, NULL, error);
}

int command_suspend(const Arguments *arguments, Error *error) {
    return selection_each(arguments, suspend_one, error);
}

int command_resume(const Arguments *arguments, Error *error) {
    return sandbox_call(arguments, &(Request){"POST", "/resume"}, NULL, error);
}

/* What `set` and `fork` change. */
static int pack_changes(const Arguments *arguments, json_object *changes, Error *error) {
    const Strings *removed = &arguments->all[OPTION_REMOVE_LABEL];
    AUTO_JSON json_object *labels = json_empty();
    json_object *variables = NULL;

    for (size_t i = 0; i < removed->count; i++)
        json_without(labels, removed->items[i]);
    if (pairs_add(&arguments->all[OPTION_LABEL], "--label", labels, error) < 0 ||
        environment_pack(arguments, &variables, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *more =
        JSON_PACK({"labels", json_object_object_length(labels) > 0 ? TAKE(labels) : NULL},
                  {"env", variables});
    json_merge(changes, more);
    return option_values_add(arguments, changes, error);
}

int command_set(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *changes = json_empty();

    if (pack_changes(arguments, changes, error) < 0)
        return -EINVAL;
    if (json_object_object_length(changes) == 0)
        return ERROR_SET(error, ERR_USAGE, "set needs an option to set");
    return sandbox_call(arguments, &(Request){"PATCH", "", changes}, NULL, error);
}

int command_fork(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *wanted = json_empty();
    AUTO_JSON json_object *answer = NULL;
    AUTO_JSON json_object *forks = json_array();

    if (pack_changes(arguments, wanted, error) < 0 ||
        sandbox_call(arguments, &(Request){"POST", "/fork", wanted}, &answer, error) < 0)
        return -EINVAL;
    json_array_extend(forks, json_member(answer, "sandboxes"));
    for (size_t i = 0; i < json_object_array_length(forks); i++)
        print_line("%s", json_string(json_object_array_get_idx(forks, i), "id"));
    return EXIT_SUCCESS;
}

int command_rollback(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *wanted = JSON_PACK({"snapshot", json_str(arguments->operands.items[1])});

    int r = option_values_add(arguments, wanted, error);
    return r < 0 ? r
                 : sandbox_call(arguments, &(Request){"POST", "/rollback", wanted}, NULL, error);
}

/* Root on the host reaches the sandboxes of every project. */
static int call_quarantine(const Arguments *arguments, const char *own, const char *method,
                           json_object **ret, Error *error) {
    const char *id = arguments->operands.items[0];

    if (!api_is_local(arguments->values[OPTION_STATE_DIR]))
        return sandbox_call(arguments, &(Request){method, "/quarantine"}, ret, error);
    if (id_check(id, error) < 0)
        return -EINVAL;
    return admin_call_api(arguments, own, JSON_PACK({"id", json_str(id)}), ret, error);
}

int command_quarantine(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *sandbox = NULL;

    int r = call_quarantine(arguments, "sandbox.quarantine", "PUT", &sandbox, error);
    if (r >= 0)
        print_line("%s", json_string(sandbox, "quarantine_snapshot"));
    return r;
}

int command_release(const Arguments *arguments, Error *error) {
    return call_quarantine(arguments, "sandbox.release", "DELETE", NULL, error);
}

int command_widen(const Arguments *arguments, Error *error) {
    return sandbox_call(arguments, &(Request){"DELETE", "/narrowing"}, NULL, error);
}

/* Events */

typedef struct Listener {
    EventReader reader;
    bool as_json, ready;
    uint64_t last;
} Listener;

static int print_event(const ServerEvent *event, void *userdata, Error *error) {
    Listener *listener = userdata;
    json_object *data = event->data;

    if (streq(event->name, "error"))
        return ERROR_SET(error, error_from_name(json_string(data, "code")), "%s",
                         json_string(data, "message"));
    listener->ready = true;
    listener->last = event->id;
    if (!streq(event->name, "lifecycle"))
        return 0;
    if (listener->as_json)
        print_json_line(data);
    else
        print_line("%s %-20s %s%s%s%s%s", json_string(data, "time"),
                   json_member(data, "sandbox") ? json_string(data, "sandbox") : "-",
                   json_string(data, "type"), json_member(data, "snapshot") ? " " : "",
                   json_string(data, "snapshot"), json_member(data, "reason") ? ": " : "",
                   json_string(data, "reason"));
    return fflush(stdout) == 0 ? 0 : ERROR_ERRNO(error, negative_errno(), "cannot write");
}

int command_events(const Arguments *arguments, Error *error) {
    bool follows = arguments->values[OPTION_FOLLOW];
    Listener listener = {.as_json = arguments->values[OPTION_JSON]};
    AUTO_FREE char *path = text_format("/events?follow=%s", follows ? "true" : "false");
    AUTO_FREE char *since = NULL;
    AUTO_API Api api = {0};

    if (time_pack(arguments, OPTION_SINCE, &since, error) < 0)
        return -EINVAL;
    query_add(&path, "sandbox", arguments->values[OPTION_SANDBOX]);
    query_add(&path, "since", since || follows ? since : "1970-01-02T00:00:00Z");
    if (api_open(&api, arguments->values[OPTION_STATE_DIR], error) < 0)
        return -EINVAL;
    /* One who follows outlasts a restart of api, and misses nothing. */
    for (;; sleep(1)) {
        AUTO_FREE char *resume = text_format("Last-Event-ID: %" PRIu64, listener.last);

        listener.reader = (EventReader){.handle = print_event, .userdata = &listener};
        int r = api_request(&api,
                            &(Request){"GET", path, NULL, events_consume, &listener.reader,
                                       .header = listener.ready ? resume : NULL},
                            NULL, error);
        events_done(&listener.reader);
        if (!follows || !listener.ready || (r < 0 && !error_is(error, ERR_UNAVAILABLE)))
            return r;
    }
}

/* Pools */

int command_pool_ls(const Arguments *arguments, Error *error) {
    static const Column columns[] = {
        {"TEMPLATE", "template"},
        {"CPUS", "cpus"},
        {"MEMORY", "memory_mib", true},
        {"DISK", "disk_mib", true},
        {"SIZE", "size"},
        {"READY", "ready"},
        {"PROBLEM", "problem"},
        {0},
    };
    AUTO_JSON json_object *answer = NULL;

    int r = api_call(arguments, &(Request){"GET", "/pools"}, &answer, error);
    if (r >= 0)
        print_rows(arguments, json_member(answer, "pools"), columns);
    return r;
}
