/* The host's metrics in Prometheus's text format, and a sandbox's use of its resources. */
#include <inttypes.h>

#include "services/api/control/audit/trail.h"
#include "services/api/control/common/counters.h"
#include "services/api/control/lifecycle/admission.h"
#include "services/api/control/lifecycle/guard.h"
#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/control/native/native.h"
#include "services/api/control/native/sink_delivery.h"
#include "services/api/control/sandbox/guest.h"
#include "services/api/control/space/accounts.h"
#include "services/common/clock.h"
#include "services/common/daemon.h"

static const uint64_t create_bounds_ms[] = {CREATE_BOUNDS_MS};

static struct {
    uint64_t time;
    int64_t drifting;
    bool audit_intact;
} report;

void metrics_note_check(int64_t drifting, bool audit_intact) {
    report.time = time_now();
    report.drifting = drifting;
    report.audit_intact = audit_intact;
}

static void declare(Buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP bulkhead_%s %s\n# TYPE bulkhead_%s %s\n", name, help, name, type);
}

static void put_single(Buffer *out, const char *name, const char *type, const char *help,
                       uint64_t value) {
    declare(out, name, type, help);
    buffer_printf(out, "bulkhead_%s %" PRIu64 "\n", name, value);
}

static void put_sandboxes(Buffer *out) {
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();
    size_t states[STATE_COUNT] = {0};
    const Load most = capacity_of(&this_daemon.settings, admission_host());
    const Load *load = sandboxes_load();
    uint64_t quarantined = 0;

    for (size_t i = 0; i < all.count; i++) {
        states[all.items[i]->state]++;
        quarantined += sandbox_is_quarantined(all.items[i]);
    }
    declare(out, "sandboxes", "gauge", "Sandboxes in each state.");
    for (State state = 0; state < STATE_COUNT; state++)
        buffer_printf(out, "bulkhead_sandboxes{state=\"%s\"} %zu\n", state_name(state),
                      states[state]);
    put_single(out, "committed_cpus", "gauge", "Virtual CPUs that sandboxes have been given.",
               (uint64_t)load->cpus);
    put_single(out, "committed_memory_bytes", "gauge", "Memory that sandboxes have been given.",
               (uint64_t)load->memory_mib * MIB);
    put_single(out, "host_memory_bytes", "gauge", "The host's memory.",
               (uint64_t)admission_host()->memory_mib * MIB);
    put_single(out, "capacity_memory_bytes", "gauge", "Memory that sandboxes may be given.",
               (uint64_t)most.memory_mib * MIB);
    put_single(out, "quarantined_sandboxes", "gauge", "Sandboxes in quarantine.", quarantined);
    put_single(out, "queue_length", "gauge", "Requests that wait for room.", admission_waiting());
    put_single(out, "queue_refusals_total", "counter", "Requests that got no room.",
               admission_refusals());
}

static void put_counters(Buffer *out, json_object *responses) {
    const uint64_t total = counters.creates[COUNT(create_bounds_ms)];

    declare(out, "http_responses_total", "counter", "Responses by the class of their status.");
    for (int digit = 1; responses && digit <= 5; digit++)
        buffer_printf(out, "bulkhead_http_responses_total{class=\"%dxx\"} %" PRIu64 "\n", digit,
                      json_object_get_uint64(json_object_array_get_idx(responses, (size_t)digit)));
    declare(out, "create_seconds", "histogram", "The time of each create that succeeded.");
    for (size_t i = 0; i < COUNT(create_bounds_ms); i++)
        buffer_printf(out, "bulkhead_create_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                      (double)create_bounds_ms[i] / 1000, counters.creates[i]);
    buffer_printf(out,
                  "bulkhead_create_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n"
                  "bulkhead_create_seconds_sum %f\nbulkhead_create_seconds_count %" PRIu64 "\n",
                  total, (double)counters.create_time / SEC, total);
    put_single(out, "create_failures_total", "counter", "Creates that failed or were refused.",
               counters.failed_creates);
    put_single(out, "commands_total", "counter", "Commands that have started.", counters.commands);
}

static void put_checks(Buffer *out) {
    put_single(out, "audit_backlog", "gauge", "Records that credd has yet to take.",
               trail_backlog());
    put_single(out, "failing_sinks", "gauge", "Sinks that this host cannot send their records.",
               sinks_failing());
    if (!report.time)
        return;
    put_single(out, "check_timestamp_seconds", "gauge", "When `bulkhead check` last ran.",
               report.time / SEC);
    put_single(out, "drifting_processes", "gauge",
               "Processes that then differed from their declarations.", (uint64_t)report.drifting);
    put_single(out, "audit_intact", "gauge", "Whether the audit record then passed.",
               report.audit_intact);
}

static void put_credd(Buffer *out, json_object *status) {
    put_single(out, "audit_writable", "gauge", "Whether credd can write the audit record.",
               json_flag(status, "audit_writable") != 0);
    declare(out, "certificate_expiry_timestamp_seconds", "gauge", "When each certificate ends.");
    buffer_printf(out,
                  "bulkhead_certificate_expiry_timestamp_seconds{certificate=\"api\"} %" PRId64 "\n"
                  "bulkhead_certificate_expiry_timestamp_seconds{certificate=\"ca\"} %" PRId64 "\n",
                  json_integer(status, "api_expires"), json_integer(status, "ca_expires"));
}

static void put_engine(Buffer *out, json_object *vmd) {
    declare(out, "engine_info", "gauge", "The engine that runs this host's VMs.");
    buffer_printf(out, "bulkhead_engine_info{engine=\"%s\"} 1\n", json_string(vmd, "engine"));
}

static void put_waivers(Buffer *out) {
    static const char *const parts[] = {"cgroups", "landlock"};

    declare(out, "confinement_waived", "gauge", "Whether this host does without each part.");
    for (size_t i = 0; i < COUNT(parts); i++)
        buffer_printf(out, "bulkhead_confinement_waived{part=\"%s\"} %d\n", parts[i],
                      settings_waives(&this_daemon.settings, parts[i]));
}

static void put_daemons(Buffer *out) {
    static const Peer peers[] = {CREDD, GATEWAYD, NETD, VMD, VOLUMED};
    AUTO_JSON json_object *storage = NULL;
    AUTO_JSON json_object *credd = NULL;
    AUTO_JSON json_object *vmd = NULL;

    declare(out, "daemon_up", "gauge", "Whether each daemon answers.");
    for (size_t i = 0; i < COUNT(peers); i++) {
        AUTO_JSON json_object *status = daemon_probe(peers[i]);
        buffer_printf(out, "bulkhead_daemon_up{daemon=\"%s\"} %d\n", daemon_name(peers[i]),
                      status != NULL);
        if (peers[i] == VOLUMED)
            storage = TAKE(status);
        if (peers[i] == CREDD)
            credd = TAKE(status);
        if (peers[i] == VMD)
            vmd = TAKE(status);
    }
    if (vmd)
        put_engine(out, vmd);
    if (credd)
        put_credd(out, credd);
    if (!storage)
        return;
    put_single(out, "storage_size_bytes", "gauge", "The size of the storage.",
               (uint64_t)json_integer(storage, "size_bytes"));
    put_single(out, "storage_available_bytes", "gauge", "What is free of it.",
               (uint64_t)json_integer(storage, "available_bytes"));
    put_single(out, "storage_kept_free_bytes", "gauge",
               "The reserve, and the room that a shutdown needs.", (uint64_t)accounts_floor());
    put_single(out, "storage_paused_sandboxes", "gauge",
               "Sandboxes that are paused for want of storage.", guard_paused_count());
}

int route_metrics(Request *request, Error *error) {
    AUTO_BUFFER Buffer out = {0};

    put_daemons(&out);
    put_waivers(&out);
    put_sandboxes(&out);
    put_counters(&out, request->shown.responses);
    put_checks(&out);
    respond(request, 200, "text/plain; version=0.0.4", out.data, out.size);
    return 0;
}

int route_sandbox_usage(Request *request, Error *error) {
    static const char *const names[USAGE_NUMBERS] = {
        "cpu_busy_ms",        "cpu_idle_ms",     "memory_used_bytes", "memory_cache_bytes",
        "memory_total_bytes", "disk_used_bytes", "disk_total_bytes"};
    uint64_t numbers[USAGE_NUMBERS + ACTIVITY_NUMBERS];
    Sandbox *sandbox = request->sandbox;

    /* Watching a sandbox neither wakes it nor keeps it awake. */
    if (sandbox_await_running(sandbox, false, error) < 0 ||
        guest_usage(&sandbox->machine, AGENT_PATIENCE, numbers, error) < 0)
        return -EINVAL;

    json_object *usage = json_empty();
    for (size_t i = 0; i < COUNT(names); i++)
        json_object_object_add(usage, names[i], json_from_count(numbers[i]));
    return respond_json(request, 200, usage);
}
