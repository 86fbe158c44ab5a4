/* Moves the gateway's records into the database, and deletes old ones. */
#include "services/api/control/audit/egress_records.h"

#include "services/api/control/audit/command_texts.h"
#include "services/api/control/audit/facts.h"
#include "services/api/control/common/daemons.h"
#include "services/api/store/audit.h"
#include "services/common/daemon.h"
#include "services/common/log.h"

#define PRUNE_INTERVAL (60 * SEC)

static int store_next(char after[static 64], Error *error) {
    AUTO_ANSWER Answer answer = {0};

    int r = daemon_call(GATEWAYD, "audit.read", JSON_PACK({"after", json_str(after)}), NULL,
                        &answer, error);
    json_object *records = json_member(answer.result, "records");
    size_t count = json_length(records);
    if (count == 0 || (r = db_egress_records_add(records, error)) < 0)
        return r;
    facts_expect();
    text_copy(after, 64, json_string(answer.result, "cursor"));
    for (size_t i = 0; i < count && streq(this_daemon.settings.audit_journal, "records"); i++) {
        json_object *record = json_object_array_get_idx(records, i);
        journal_audit("egress", json_string(record, "sandbox"), "", json_text(record));
    }
    return 0;
}

static void keep_storing(void *userdata) {
    char after[64] = "";
    Error error;

    for (unsigned attempts = 0;;) {
        if (store_next(after, &error) >= 0) {
            attempts = 0;
            continue;
        }
        if (attempts == 3)
            log_warning("cannot store the gateway's records yet: %s", error.message);
        task_back_off(&attempts);
    }
}

static void keep_pruning(void *userdata) {
    const Settings *settings = &this_daemon.settings;
    Error error;

    for (;;) {
        int64_t count = 0;
        db_egress_records_prune((int64_t)settings->audit_days, &count, &error);
        task_sleep(count == 10000 ? 10 * MSEC : PRUNE_INTERVAL);
    }
}

void audit_start(void) {
    task_start(keep_storing, NULL);
    task_start(keep_pruning, NULL);
    command_texts_start();
    facts_start();
}
