/* `bulkhead check`: what only root can find out, for api to show in its metrics and its console. */
#include "cli/base/terminal.h"
#include "host/commands/commands.h"
#include "host/privileges/privileges.h"

static void report_drift(json_object *processes) {
    for (size_t i = 0; i < json_object_array_length(processes); i++) {
        json_object *process = json_object_array_get_idx(processes, i);
        json_object *drift = json_member(process, "drift");
        if (json_length(drift) == 0)
            continue;
        say("%s differs from its declaration: %s", json_string(process, "policy"),
            json_object_get_string(json_object_array_get_idx(drift, 0)));
    }
}

/* So that the report fits in one message, however many sandboxes run. */
#define SAMPLES_MAX 4

static void add_sample(json_object *set, json_object *value) {
    if (value && json_object_array_length(set) < SAMPLES_MAX)
        json_set_add(set, json_object_get(value));
}

static void add_samples(json_object *set, json_object *values) {
    for (size_t i = 0; i < json_length(values); i++)
        add_sample(set, json_object_array_get_idx(values, i));
}

static json_object *begin_kind(const char *name, json_object *policy) {
    json_object *calls = json_member(policy, "system_calls");
    json_object *declared = JSON_PACK({"system_calls", json_int((int64_t)json_length(calls))});

    JSON_COPY(declared, policy, "user", "capabilities", "paths");
    return JSON_PACK(
        {"name", json_str(name)}, {"declared", declared}, {"drift", json_array()},
        {"observed", JSON_PACK({"uids", json_array()}, {"capabilities", json_array()},
                               {"filters", json_array()}, {"namespaces", json_array()})});
}

static void add_process(json_object *kind, json_object *process) {
    json_object *seen = json_member(process, "observed");
    json_object *all = json_member(kind, "observed");
    json_object *permitted = json_member(json_member(seen, "capabilities"), "permitted");
    json_object *namespaces = json_member(seen, "namespaces");

    json_object_object_add(kind, "processes", json_int(json_integer(kind, "processes") + 1));
    add_samples(json_member(kind, "drift"), json_member(process, "drift"));
    add_samples(json_member(all, "uids"), json_member(seen, "uids"));
    add_sample(json_member(all, "filters"), json_member(seen, "filter"));
    for (size_t i = 0; i < json_length(permitted); i++)
        json_set_add(json_member(all, "capabilities"),
                     json_object_get(json_object_array_get_idx(permitted, i)));
    for (size_t i = 0; i < json_length(namespaces); i++)
        json_set_add(json_member(all, "namespaces"),
                     json_object_get(json_object_array_get_idx(namespaces, i)));
}

/* One entry for each kind of process that runs. */
static json_object *summarise(json_object *report) {
    json_object *processes = json_member(report, "processes");
    AUTO_JSON json_object *by_name = json_empty();
    json_object *kinds = json_array();

    for (size_t i = 0; i < json_object_array_length(processes); i++) {
        json_object *process = json_object_array_get_idx(processes, i);
        const char *name =
            json_member(process, "policy") ? json_string(process, "policy") : "unknown";
        if (!json_member(by_name, name)) {
            json_object *kind =
                begin_kind(name, json_member(json_member(report, "policies"), name));
            json_object_object_add(by_name, name, kind);
            json_object_array_add(kinds, json_object_get(kind));
        }
        add_process(json_member(by_name, name), process);
    }
    return kinds;
}

int command_check(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *report = NULL;

    int drifting = privileges_report(arguments->values[OPTION_STATE_DIR], &report, error);
    if (drifting < 0)
        return drifting;
    report_drift(json_member(report, "processes"));
    bool intact = admin_call_credd(arguments, "audit.verify", NULL, NULL, error) >= 0;
    if (!intact && !error_is(error, ERR_AUDIT_DAMAGED))
        return -EIO;
    if (!intact)
        say("the audit record is damaged: %s", error->message);

    if (admin_call_api(arguments, "host.report",
                       JSON_PACK({"drifting", json_int(drifting)},
                                 {"audit_intact", json_boolean(intact)},
                                 {"kinds", summarise(report)}),
                       NULL, error) < 0)
        return -EIO;
    if (drifting > 0 || !intact)
        return EXIT_FAILURE;
    puts("every process is as declared, and the audit record is intact");
    return EXIT_SUCCESS;
}
