/* Quarantines a sandbox that has tripped. */
#include "services/api/control/lifecycle/tripwires.h"

#include "services/api/control/audit/trail.h"
#include "services/api/control/common/daemons.h"
#include "services/api/control/lifecycle/quarantine.h"
#include "services/api/control/lifecycle/settle.h"
#include "services/api/control/sandbox/egress.h"
#include "services/common/clock.h"
#include "services/common/egress/ruleset.h"
#include "services/common/log.h"

/* Each try at the snapshot may stop the guest for a while. */
#define RETRY_INTERVAL_MAX (60 * SEC)

static bool awaits_snapshot(const Sandbox *sandbox) {
    return *sandbox->row.tripped && sandbox_is_quarantined(sandbox) &&
           !*sandbox->row.quarantine_snapshot && sandbox->state != STATE_DELETING;
}

static void finish_quarantine(void *userdata) {
    AUTO_SANDBOX Sandbox *sandbox = userdata;
    Error error;

    for (uint64_t wait = SEC; awaits_snapshot(sandbox);
         wait = MIN_OF(2 * wait, RETRY_INTERVAL_MAX)) {
        if (sandbox_finish_quarantine(sandbox, &error) >= 0)
            return;
        if (wait == SEC)
            log_about(LOG_WARNING, sandbox->machine.id, "%s", error.message);
        task_sleep(wait);
    }
}

void tripwires_start(void) {
    AUTO_SANDBOXES Sandboxes all = sandboxes_all();

    for (size_t i = 0; i < all.count; i++)
        if (awaits_snapshot(all.items[i]))
            task_start(finish_quarantine, sandbox_ref(all.items[i]));
}

static void record(json_object *report) {
    trail_add(
        JSON_PACK({"action", json_str("sandbox.trip")}, {"result", json_str("ok")},
                  {"project_id", json_int(json_integer(report, "project"))},
                  {"sandbox", json_str(json_string(report, "sandbox"))},
                  {"details", JSON_PACK({"reason", json_str(json_string(report, "reason"))})}));
}

/* A build's sandbox is only cut off, which fails its step. */
static int store_trip(Sandbox *sandbox, json_object *report, Error *error) {
    json_object *columns = CHANGES(SET(trip, json_string(report, "trip")),
                                   SET(tripped, json_string(report, "reason")), CLEAR(sent_bytes));
    char now[TIME_TEXT_SIZE];

    if (!sandbox->row.helper && !sandbox_is_quarantined(sandbox))
        CHANGE(columns, SET(quarantined_at, time_format(time_now(), now)));
    if (sandbox_amend(sandbox, columns, error) < 0)
        return -EIO;
    record(report);
    return 0;
}

/* A trip may be reported again, even after its sandbox has been released. */
static int store(Sandbox *sandbox, json_object *report, Error *error) {
    const char *trip = json_string(report, "trip");
    int64_t sent = json_integer(report, "sent");

    if (!*trip)
        return sent > sandbox->row.sent_bytes
                   ? sandbox_amend(sandbox, CHANGES(SET(sent_bytes, sent)), error)
                   : 0;
    if (!streq(trip, sandbox->row.trip) && store_trip(sandbox, report, error) < 0)
        return -EIO;
    egress_apply_soon(sandbox);
    task_start(finish_quarantine, sandbox_ref(sandbox));
    return 0;
}

static int take_report(IpcCall *call, Answer *answer, Error *error) {
    const char *id = "";
    const char *trip = NULL;

    if (JSON_UNPACK(call->params, error, FIELD_ID("sandbox", &id),
                    FIELD_INTEGER("project", &(int64_t){0}, REQUIRED, 1, INT64_MAX - 1),
                    FIELD_INTEGER("sent", &(int64_t){0}, REQUIRED, 0, BUDGET_BYTES_MAX),
                    FIELD_STRING("trip", &trip, OPTIONAL, ID_LENGTH, ID_LENGTH),
                    FIELD_STRING("reason", &(const char *){NULL}, OPTIONAL, 0, 512)) < 0)
        return -EINVAL;
    Sandbox *known = sandbox_peek(id);
    if (!known || known->state == STATE_DELETING) {
        if (trip && !(known && streq(trip, known->row.trip)))
            record(call->params);
        return 0;
    }
    AUTO_SANDBOX Sandbox *sandbox = sandbox_ref(known);
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = store(sandbox, call->params, error);
    sandbox_unlock(sandbox);
    return r;
}

int tripwires_take_report(IpcCall *call, Error *error) {
    return task_serve(call, take_report);
}

int tripwires_collect(Sandbox *sandbox, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    if (!sandbox->row.watched || sandbox_is_quarantined(sandbox))
        return 0;
    int r = daemon_call(GATEWAYD, "tripwire.read", JSON_PACK({"id", json_str(sandbox->machine.id)}),
                        NULL, &answer, error);
    return r < 0 ? r : store(sandbox, answer.result, error);
}

int tripwires_check_free(Sandbox *sandbox, Error *error) {
    tripwires_collect(sandbox, error);
    return sandbox_check_free(sandbox, error);
}
